//! The sandbox of one process, as a supervisor receives it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::incidents::IncidentLog;
use super::rules::SandboxRules;
use super::tier::{Kernel, Tier};

/// Everything needed to enforce sandbox rules on one process.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SandboxSpec {
    /// The means of enforcement.
    pub tier: Tier,
    /// The kernel's sandboxing features.
    pub kernel: Kernel,
    /// The rules, already [resolved](SandboxRules::resolved).
    #[serde(rename = "policy")]
    pub rules: SandboxRules,
    /// Ralph's own directory, which holds private homes and the baselines of protected files.
    #[serde(rename = "home")]
    pub ralph_home: PathBuf,
    /// Where to report what was refused or undone.
    pub incidents: IncidentLog,
}

#[cfg(test)]
impl SandboxSpec {
    /// Returns a Landlock sandbox with these rules, whose own files are in `root`.
    pub(super) fn for_test(root: &std::path::Path, rules: &SandboxRules) -> Self {
        Self {
            tier: Tier::Landlock,
            kernel: Kernel::default(),
            rules: rules.resolved(),
            ralph_home: root.join("ralph"),
            incidents: IncidentLog(root.join("incidents")),
        }
    }
}
