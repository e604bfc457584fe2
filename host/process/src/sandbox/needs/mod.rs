//! What ordinary work needs from the closed home directory: toolchains, tools' settings, and the
//! project's path dependencies.

mod credentials;
mod dependencies;
mod projects;
mod settings;
mod toolchains;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use self::credentials::without_credentials;
pub(super) use self::toolchains::{of_program, pinned_variables};
use super::policy::{Policy, is_under};

/// Found once, before the first confined process, so that nothing which an agent writes adds to it.
#[derive(Debug, Default)]
pub(super) struct Needs {
    readable: Vec<PathBuf>,
    /// Secrets in what is readable.
    hidden: Vec<PathBuf>,
    /// Settings without their credentials.
    copies: BTreeMap<PathBuf, String>,
}

impl Needs {
    /// For work on the user's checkout at `root`.
    pub(super) fn of(root: &Path) -> Self {
        let mut needs = Self::default();
        let installed = toolchains::listed();
        let directories = [
            toolchains::on_path(),
            toolchains::in_variables(),
            dependencies::of(root),
        ];
        for directory in directories.into_iter().flatten() {
            if !is_under(&directory, &installed) {
                needs.add_foreign_dir(directory);
            }
        }
        needs.readable.extend(installed);
        needs
            .readable
            .extend(toolchains::of_virtual_environments(root));
        needs.readable.extend(std::env::current_exe());
        settings::add_all(&mut needs, root);
        needs.readable.retain(|it| !is_too_wide(it));
        needs
    }

    /// Adds a directory that may be another project's, without that project's secrets.
    fn add_foreign_dir(&mut self, directory: PathBuf) {
        if std::env::home_dir().is_some_and(|it| directory.starts_with(it))
            && !is_too_wide(&directory)
        {
            self.hidden.extend(projects::secrets_in(&directory));
        }
        self.readable.push(directory);
    }

    pub(super) fn apply(&self, policy: &mut Policy) {
        let original = policy.view.as_ref().map(|view| &view.original);
        let is_own = |path: &Path| {
            let is_allowed = |it: &PathBuf| path.starts_with(it) && !is_too_wide(it);
            original
                .into_iter()
                .chain(&policy.work_tree)
                .any(is_allowed)
                || policy
                    .unprotected
                    .iter()
                    .chain(&policy.readable)
                    .any(is_allowed)
        };
        // What the user has allowed by name is seen as it is.
        let hidden = Vec::from_iter(self.hidden.iter().filter(|it| !is_own(it)).cloned());
        let copies = Vec::from_iter(self.copies.clone().into_iter().filter(|it| !is_own(&it.0)));
        policy.needed.extend(self.readable.iter().cloned());
        // Without a home of its own, a process has no place for the copies.
        if policy.user_home.is_some() {
            policy.hidden.extend(hidden);
            policy.copies.extend(copies);
        }
    }
}

/// Whether a directory holds the user's files in general, and not one tool's.
pub(super) fn is_too_wide(directory: &Path) -> bool {
    let home = std::env::home_dir().unwrap_or_default();
    [".config", ".cache", ".local/share", "Library"]
        .iter()
        .any(|it| home.join(it).starts_with(directory))
}
