//! The *allowlist*: what ordinary work needs from the closed home directory. That is toolchains,
//! tools' settings, and the project's path dependencies.

pub(crate) mod credentials;
mod dependencies;
mod projects;
mod settings;
pub(super) mod toolchains;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use self::settings::ToolSettings;
use super::rules::SandboxRules;
use crate::paths::{is_too_wide, is_under};

/// The paths that a process may read in the closed home directory. They are found once, before the
/// first confined process, so that nothing which an agent writes adds to them.
#[derive(Debug, Default)]
pub(super) struct Allowlist {
    /// The paths that can be read.
    readable: Vec<PathBuf>,
    /// Secrets in what is readable.
    hidden: Vec<PathBuf>,
    /// Settings without their credentials.
    copies: BTreeMap<PathBuf, String>,
}

impl Allowlist {
    /// Finds what work on the user's checkout at `root` needs.
    pub(super) fn of(root: &Path) -> Self {
        let mut allowlist = Self::default();
        let installed = toolchains::listed();
        let directories = [
            toolchains::on_path(),
            toolchains::in_variables(),
            dependencies::of(root),
        ];
        for directory in directories.into_iter().flatten() {
            if !is_under(&directory, &installed) {
                allowlist.add_foreign_dir(directory);
            }
        }
        let settings = ToolSettings::find(root);
        allowlist.hidden.extend(settings.copies.keys().cloned());
        allowlist.copies = settings.copies;
        let readable = &mut allowlist.readable;
        readable.extend(installed);
        readable.extend(toolchains::of_virtual_environments(root));
        readable.extend(std::env::current_exe());
        readable.extend(settings.readable);
        readable.retain(|it| !is_too_wide(it));
        allowlist
    }

    /// Adds a directory that may be another project's, without that project's secrets.
    fn add_foreign_dir(&mut self, directory: PathBuf) {
        let is_in_home = std::env::home_dir().is_some_and(|it| directory.starts_with(it));
        if is_in_home && !is_too_wide(&directory) {
            self.hidden.extend(projects::secrets_in(&directory));
        }
        self.readable.push(directory);
    }

    /// Adds the allowlist to `rules`.
    pub(super) fn apply(&self, rules: &mut SandboxRules) {
        let is_allowed = |path: &Path| {
            let named = rules.unprotected.iter().chain(&rules.readable);
            let mut roots = rules.checkouts().chain(named);
            roots.any(|root| path.starts_with(root) && !is_too_wide(root))
        };
        // What the user has allowed by name is seen as it is.
        let hidden = Vec::from_iter(self.hidden.iter().filter(|it| !is_allowed(it)).cloned());
        let mut copies = self.copies.clone();
        copies.retain(|path, _| !is_allowed(path));
        rules.needed.extend(self.readable.iter().cloned());
        // Without a home of its own, a process has no place for the copies.
        if rules.user_home.is_some() {
            rules.hidden.extend(hidden);
            rules.copies.extend(copies);
        }
    }
}
