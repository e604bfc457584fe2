//! Removes the checkouts and the workers' directories that a project's runs have left.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_config::Mode;
use ralph_model::{Diagnostic, WORKERS_DIR};
use ralph_process::real_path;
use ralph_util::dir;
use ralph_workspace::{Slot, WorkTreeLock};

use crate::app::App;
use crate::checkout::{UserCheckout, linked_worktrees};

/// What runs have left and no run is using. Each part is locked for as long as this lives.
pub struct Leftovers<'a> {
    app: &'a App,
    checkout: UserCheckout,
    worker_dirs: BTreeSet<PathBuf>,
    linked_worktrees: Vec<(PathBuf, WorkTreeLock)>,
    copies: Vec<Slot>,
}

impl<'a> Leftovers<'a> {
    /// Finds the project's leftovers, and warns of any that hold a killed run's work.
    pub fn find(app: &'a App) -> Result<Self, Diagnostic> {
        let checkout = UserCheckout::discover(app, app.sandbox_for_git()?)?;
        let workers = app.project.root.join(WORKERS_DIR);
        if real_path(&workers) != workers {
            let message = format!("a link leads `{WORKERS_DIR}` elsewhere");
            return Err(Diagnostic::new(message, "Remove the link."));
        }
        let lock_if_ours = |path: PathBuf| {
            checkout
                .repository
                .as_ref()
                .filter(|it| it.has_worktree(&path))?;
            let lock = WorkTreeLock::exclusive(&path).ok()??;
            Some((path, lock))
        };
        let worktrees = linked_worktrees::named(&app.home, "").into_keys();
        let copies = Slot::unused(&app.home, &checkout.root);
        for run in BTreeSet::from_iter(copies.iter().filter_map(Slot::run_with_unsaved_work)) {
            app.warn(format!(
                "run {run} has unfinished work there, and would go back to its last snapshot"
            ));
        }
        Ok(Self {
            worker_dirs: dir::entries(&workers).collect(),
            linked_worktrees: worktrees.filter_map(lock_if_ours).collect(),
            app,
            checkout,
            copies,
        })
    }

    /// The directories that would be removed.
    pub fn paths(&self) -> Vec<&Path> {
        let mut paths = Vec::from_iter(self.worker_dirs.iter().map(PathBuf::as_path));
        paths.extend(self.linked_worktrees.iter().map(|(path, _)| &**path));
        paths.extend(self.copies.iter().map(Slot::directory));
        paths
    }

    /// Removes them all, if `confirm` succeeds. It is called once no run can begin to use them.
    pub fn remove(
        self,
        confirm: impl FnOnce() -> Result<(), Diagnostic>,
    ) -> Result<(), Diagnostic> {
        let lock = || self.checkout.lock(self.app, &Mode::Pipeline);
        let _lock = (!self.worker_dirs.is_empty()).then(lock).transpose()?;
        confirm()?;
        for path in &self.worker_dirs {
            if path.symlink_metadata()?.is_dir() {
                fs::remove_dir_all(path)?;
            } else {
                fs::remove_file(path)?;
            }
        }
        for (path, _) in &self.linked_worktrees {
            fs::remove_dir_all(path)?;
            if let Some(repository) = &self.checkout.repository {
                repository.forget_worktree(path)?;
            }
        }
        Ok(self.copies.into_iter().try_for_each(Slot::remove)?)
    }
}
