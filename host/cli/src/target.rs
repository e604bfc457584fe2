//! Where a run works, and which branch gets its commits. Both are fixed when the run begins.

use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_config::Flags;
use ralph_journal::RunDir;
use ralph_model::ports::ProjectFiles;
use ralph_model::{Diagnostic, Workflow};
use ralph_workspace::{ConfinedFiles, Repository};
use serde::{Deserialize, Serialize};

use crate::display;
use crate::machine::AppContext;
use crate::site::RunCheckout;

/// In the directory of a run that has a checkout of its own.
const FILE: &str = "target.json";
const WORKTREE_PREFIX: &str = "ralph-worktree-";

/// The branch of a run that has a checkout of its own. A run in place has no target.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Target {
    /// `None` outside git, and for a detached HEAD.
    pub branch: Option<String>,
}

impl Target {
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
        let branch = match &flags.delivery {
            Some(delivery) => Some(delivery.branch.clone()),
            None => repository.map(Repository::branch).transpose()?.flatten(),
        };
        Ok(Some(Self { branch }))
    }

    /// A run of format 1 has no such file. It worked in place, unless it had `--worktree`.
    pub(crate) fn of(dir: &RunDir, flags: &Flags) -> Result<Option<Self>, Diagnostic> {
        let path = dir.path.join(FILE);
        if !path.exists() {
            let delivery = flags.delivery.as_ref().filter(|it| it.worktree.is_some());
            return Ok(delivery.map(|it| Self {
                branch: Some(it.branch.clone()),
            }));
        }
        serde_json::from_slice(&fs::read(&path)?)
            .map(Some)
            .map_err(|error| {
                Diagnostic::new(
                    format!("`{}` is damaged: {error}", path.display()),
                    "Start a new run.",
                )
            })
    }

    pub(crate) fn is_saved_in(dir: &RunDir) -> bool {
        dir.path.join(FILE).exists()
    }

    pub(crate) fn save(&self, dir: &RunDir) -> Result<(), Diagnostic> {
        let content = serde_json::to_vec(self).unwrap_or_default();
        Ok(ConfinedFiles::open(&dir.path)?.write(FILE.as_ref(), &content)?)
    }
}

/// The path by which runs with `--worktree` on one branch know each other. In format 1, it and
/// each worker's were linked worktrees.
pub(crate) fn worktree_path(machine: &AppContext, name: &str) -> PathBuf {
    machine
        .home
        .join("worktrees")
        .join(format!("{WORKTREE_PREFIX}{name}"))
}

/// The linked worktrees of format 1 whose names begin so, with the rest of each name.
pub(crate) fn linked_worktrees(machine: &AppContext, start: &str) -> Vec<(PathBuf, String)> {
    let start = worktree_path(machine, start);
    let entries = start
        .parent()
        .and_then(|it| it.read_dir().ok())
        .into_iter()
        .flatten()
        .flatten();
    let with_rest = |path: PathBuf| {
        let rest = path.to_str()?.strip_prefix(start.to_str()?)?.to_owned();
        Path::new(&rest)
            .extension()
            .is_none()
            .then_some((path, rest))
    };
    let mut found: Vec<_> = entries
        .filter_map(|entry| with_rest(entry.path()))
        .collect();
    found.sort();
    found
}

/// Moves a linked worktree of format 1, if it is there, onto a run's shelves. That frees its branch.
pub(crate) fn shelve_worktree(
    site: &RunCheckout,
    dir: &RunDir,
    directory: &Path,
) -> Result<(), Diagnostic> {
    if directory.exists() {
        let shelf = dir
            .path
            .join("shelves")
            .join(directory.file_name().unwrap_or_default());
        fs::create_dir_all(dir.path.join("shelves"))?;
        fs::rename(directory, &shelf)?;
        display::note(&format!(
            "What an earlier worktree held is in `{}`.",
            shelf.display()
        ));
    }
    site.repository
        .iter()
        .try_for_each(|repository| repository.forget_worktree(directory))
}
