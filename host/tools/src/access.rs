//! Who may use which tools.

use std::collections::BTreeSet;
use std::path::PathBuf;

use ralph_model::{Diagnostic, text};

pub(crate) const READ: &str = "workspace.read";
pub(crate) const METADATA: &str = "workspace.metadata_read";
pub(crate) const WRITE: &str = "workspace.write_tracked";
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
pub(crate) const UPSTREAM: &str = "upstream.tool_use";

const EVERY_CLASS: &[&str] = &[
    READ, METADATA, GIT_STATUS, GIT_DIFF, EXEC, SUBMIT, PLAN_READ, MEDIA,
];
const OUTSIDE: &[&str] = &[SEARCH, VISIT, UPSTREAM];
const CHANGES: &[&str] = &[WRITE, WRITE_EPHEMERAL, EDIT, DELETE, DOWNLOAD];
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

#[derive(Debug, Clone)]
pub struct Access {
    capabilities: BTreeSet<&'static str>,
    /// If there are any, the file tools write nowhere else. They have their links followed.
    pub roots: Vec<PathBuf>,
}

impl Access {
    pub fn everything() -> Self {
        Self::of(&[
            EVERY_CLASS,
            OUTSIDE,
            CHANGES,
            &[SHELL, ENV, PROGRESS, PLAN_WRITE],
        ])
    }

    pub fn of_class(class: &str, may_edit: bool) -> Self {
        let access = match class {
            "development" | "fix" => Self::everything().without(&[PLAN_WRITE]),
            "planning" => Self::of(&[EVERY_CLASS, OUTSIDE, &[PLAN_WRITE]]),
            "commit" => Self::of(&[EVERY_CLASS, &[WRITE_EPHEMERAL, PROGRESS]]),
            _ => Self::of(&[EVERY_CLASS, OUTSIDE, &[PROGRESS]]),
        };
        access.without(if may_edit { &[] } else { CHANGES })
    }

    pub fn only(names: &[String]) -> Result<Self, Diagnostic> {
        let mut access = Self::everything();
        if let Some(name) = names.iter().find(|it| !access.allows(it)) {
            let message = format!("there is no capability `{}`", text::headline(name, 80));
            return Err(Diagnostic::new(
                message,
                format!("The capabilities are {}.", text::list(&access.capabilities)),
            ));
        }
        access
            .capabilities
            .retain(|it| names.iter().any(|name| name == it));
        Ok(access)
    }

    /// For an agent that has its own.
    #[must_use]
    pub fn without_files_and_shell(self) -> Self {
        self.without(FILES_AND_SHELL)
    }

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
