//! Which tools a caller may use.
//!
//! Each tool needs one *capability*. In a run, the class of the phase's work decides which the
//! agent has. A client of `ralph mcp` has all, or those that its session names.

use std::collections::BTreeSet;
use std::path::PathBuf;

use ralph_model::text;

// The capabilities. Their names are public: see docs/tools.md.
pub(crate) const READ: &str = "workspace.read";
pub(crate) const METADATA: &str = "workspace.metadata_read";
pub(crate) const WRITE: &str = "workspace.write_tracked";
/// Allows writing only new files, and those in directories of build artifacts.
pub(crate) const WRITE_EPHEMERAL: &str = "workspace.write_ephemeral";
pub(crate) const EDIT: &str = "workspace.edit";
pub(crate) const DELETE: &str = "workspace.delete";
pub(crate) const GIT_STATUS: &str = "git.status_read";
pub(crate) const GIT_DIFF: &str = "git.diff_read";
pub(crate) const EXEC: &str = "process.exec_bounded";
pub(crate) const SHELL: &str = "process.exec_unbounded";
pub(crate) const ENV: &str = "env.read";
pub(crate) const SUBMIT: &str = "artifact.submit";
pub(crate) const PLAN_READ: &str = "artifact.plan_read";
pub(crate) const PLAN_WRITE: &str = "artifact.plan_write";
pub(crate) const PROGRESS: &str = "run.report_progress";
pub(crate) const SEARCH: &str = "web.search";
pub(crate) const VISIT: &str = "web.visit";
pub(crate) const DOWNLOAD: &str = "web.download";
pub(crate) const MEDIA: &str = "media.read";
/// Allows the tools of the user's own servers.
pub(crate) const UPSTREAM: &str = "upstream.tool_use";

/// What every class of work has.
const EVERY_CLASS: &[&str] = &[
    READ, METADATA, GIT_STATUS, GIT_DIFF, EXEC, SUBMIT, PLAN_READ, MEDIA,
];
/// What reaches beyond this machine.
const OUTSIDE: &[&str] = &[SEARCH, VISIT, UPSTREAM];
/// What changes the project's files.
const CHANGES: &[&str] = &[WRITE, WRITE_EPHEMERAL, EDIT, DELETE, DOWNLOAD];
/// What an agent's program has tools of its own for.
const FILES_AND_SHELL: &[&str] = &[
    READ,
    METADATA,
    WRITE,
    WRITE_EPHEMERAL,
    EDIT,
    DELETE,
    GIT_STATUS,
    GIT_DIFF,
    EXEC,
    SHELL,
    ENV,
];

/// The capabilities of one caller, and the directories in which it may write.
#[derive(Debug, Clone)]
pub struct Access {
    capabilities: BTreeSet<&'static str>,
    /// The only directories in which the file tools may write, with their links followed. If there
    /// are none, the whole project is allowed.
    pub roots: Vec<PathBuf>,
}

/// The error for a name that is no capability.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("there is no capability `{}`", text::headline(.0, 80))]
#[diagnostic(help("The capabilities are {}.", text::list(Access::everything().capabilities)))]
pub struct UnknownCapability(String);

ralph_model::into_diagnostic!(UnknownCapability);

impl Access {
    /// Allows every tool.
    pub fn everything() -> Self {
        let others = [SHELL, ENV, PROGRESS, PLAN_WRITE];
        Self::of(&[EVERY_CLASS, OUTSIDE, CHANGES, &others])
    }

    /// Allows the tools for a class of work. Unless it `may_edit`, none of them changes a file.
    pub fn of_class(class: &str, may_edit: bool) -> Self {
        let access = match class {
            "development" | "fix" => Self::everything().without(&[PLAN_WRITE]),
            "planning" => Self::of(&[EVERY_CLASS, OUTSIDE, &[PLAN_WRITE]]),
            "commit" => Self::of(&[EVERY_CLASS, &[WRITE_EPHEMERAL, PROGRESS]]),
            _ => Self::of(&[EVERY_CLASS, OUTSIDE, &[PROGRESS]]),
        };
        access.without(if may_edit { &[] } else { CHANGES })
    }

    /// Allows only the capabilities with these names.
    pub fn only(names: &[String]) -> Result<Self, UnknownCapability> {
        let mut access = Self::everything();
        if let Some(name) = names.iter().find(|name| !access.allows(name)) {
            return Err(UnknownCapability(name.clone()));
        }
        let is_named = |capability: &&str| names.iter().any(|name| name == capability);
        access.capabilities.retain(is_named);
        Ok(access)
    }

    /// Takes away the tools on files, git and commands, for an agent that has its own.
    #[must_use]
    pub fn without_files_and_shell(self) -> Self {
        self.without(FILES_AND_SHELL)
    }

    /// Whether the caller has this capability.
    pub(crate) fn allows(&self, capability: &str) -> bool {
        self.capabilities.contains(capability)
    }

    fn of(groups: &[&[&'static str]]) -> Self {
        Self {
            capabilities: groups.concat().into_iter().collect(),
            roots: Vec::new(),
        }
    }

    fn without(mut self, capabilities: &[&str]) -> Self {
        self.capabilities.retain(|it| !capabilities.contains(it));
        self
    }
}
