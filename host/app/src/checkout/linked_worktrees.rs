//! The linked git worktrees that runs of format 1 have left in ralph's home. Such a run had one
//! for `--worktree`, and one for each worker.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_journal::RunDir;
use ralph_model::Diagnostic;
use ralph_util::dir;

use crate::app::App;
use crate::checkout::user::UserCheckout;

/// The path of the worktree with this name. Today's runs with `--worktree` make nothing there,
/// and use the path only to tell which of them share a branch.
pub(crate) fn path(home: &Path, name: &str) -> PathBuf {
    home.join(format!("worktrees/ralph-worktree-{name}"))
}

/// The worktrees whose names begin with `prefix`, each with the rest of its name.
pub(crate) fn named(home: &Path, prefix: &str) -> BTreeMap<PathBuf, String> {
    let prefix = path(home, prefix);
    let with_rest = |path: PathBuf| {
        let rest = path.to_str()?.strip_prefix(prefix.to_str()?)?.to_owned();
        Path::new(&rest)
            .extension()
            .is_none()
            .then_some((path, rest))
    };
    dir::entries(&home.join("worktrees"))
        .filter_map(with_rest)
        .collect()
}

/// Moves a worktree onto a run's shelves, if it is there, and has git forget it. That frees its
/// branch.
pub(crate) fn shelve(
    app: &App,
    user: &UserCheckout,
    run: &RunDir,
    worktree: &Path,
) -> Result<(), Diagnostic> {
    if worktree.exists() {
        let shelves = run.path.join("shelves");
        let shelf = shelves.join(worktree.file_name().unwrap_or_default());
        fs::create_dir_all(shelves)?;
        fs::rename(worktree, &shelf)?;
        app.note(format!(
            "What an earlier worktree held is in `{}`.",
            shelf.display()
        ));
    }
    if let Some(repository) = &user.repository {
        repository.forget_worktree(worktree)?;
    }
    Ok(())
}
