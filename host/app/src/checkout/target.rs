//! Whether a run has a checkout of its own, and which branch gets its commits. Both are fixed
//! when the run begins.

use std::io;

use fs_err as fs;
use ralph_config::Flags;
use ralph_journal::RunDir;
use ralph_model::{Diagnostic, Workflow};
use ralph_workspace::Repository;
use serde::{Deserialize, Serialize};

const FILE: &str = "target.json";

/// Where a run that has a checkout of its own delivers. A run in place has no target.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Target {
    /// The user's branch, or `None` outside git and for a detached HEAD.
    pub branch: Option<String>,
}

impl Target {
    /// Chooses a new run's target.
    pub(crate) fn for_new_run(
        repository: Option<&Repository>,
        workflow: &Workflow,
        flags: &Flags,
    ) -> Result<Option<Self>, Diagnostic> {
        if flags.in_place && flags.worktree().is_some() {
            return Err(Diagnostic::new(
                "`--worktree` keeps a run out of your checkout, and `--in-place` puts it there",
                "Leave out one of them.",
            ));
        }
        // Another tool's unfinished work is in the user's checkout, and has to be finished there.
        if (workflow.in_place || workflow.adopts_changes) && flags.worktree().is_none() {
            return Ok(None);
        }
        let branch = match (&flags.delivery, repository) {
            (Some(delivery), _) => Some(delivery.branch.clone()),
            (None, Some(repository)) => repository.branch()?,
            (None, None) => None,
        };
        Ok(Some(Self { branch }))
    }

    /// Reads a run's target. A run of format 1 saved none, and had one only with `--worktree`.
    pub(crate) fn read(run: &RunDir, flags: &Flags) -> Result<Option<Self>, Diagnostic> {
        let path = run.path.join(FILE);
        if !path.exists() {
            let delivery = flags.delivery.as_ref().filter(|it| it.worktree.is_some());
            return Ok(delivery.map(|it| Self {
                branch: Some(it.branch.clone()),
            }));
        }
        serde_json::from_slice(&fs::read(&path)?)
            .map(Some)
            .map_err(|error| {
                let message = format!("`{}` is damaged: {error}", path.display());
                Diagnostic::new(message, "Start a new run.")
            })
    }

    /// Whether the run has saved a target, and so works in a copy.
    pub(crate) fn is_saved_in(run: &RunDir) -> bool {
        run.path.join(FILE).exists()
    }

    pub(crate) fn save(&self, run: &RunDir) -> io::Result<()> {
        ralph_util::atomic::write(&run.path.join(FILE), &serde_json::to_vec(self)?)
    }
}
