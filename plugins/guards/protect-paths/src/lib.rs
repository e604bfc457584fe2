//! Refuses changes to the paths that the user lists.

use ralph_plugin_sdk::{Finding, Globs, Guard, Run, Severity, Since, export_guard};
use serde::Deserialize;

/// This plugin's settings.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// The files that no run may change.
    #[serde(alias = "globs")]
    paths: Globs,
}

struct ProtectPaths;

impl Guard for ProtectPaths {
    fn inspect(run: &Run) -> Result<Vec<Finding>, String> {
        let settings: Settings = run.settings_as()?;
        let changed = run
            .changes(Since::Accepted)
            .into_iter()
            .map(|file| file.path);
        let committed = run.pending_patches().into_iter().map(|patch| patch.path);
        let finding = |path: String| {
            let message = format!(
                "it is protected by `{}`, and must be as it was",
                settings.paths.find(&path)?
            );
            Some(Finding::at(&path, Severity::BlocksWork, message))
        };
        Ok(changed.chain(committed).filter_map(finding).collect())
    }
}

export_guard!(ProtectPaths);
