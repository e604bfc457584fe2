//! Decides what a process gets as `/tmp`, which many tools write whatever `TMPDIR` says.

use std::path::{Path, PathBuf};

use super::rules::{PathMapping, SandboxRules};
use crate::paths::{Resolver, TMP};

/// Gives a process `directory` as its `/tmp`, unless the user has allowed the real one.
pub(super) fn make_private(rules: &mut SandboxRules, directory: &Path) {
    let mut allowed = rules.writable.iter().chain(&rules.readable);
    let mut resolver = Resolver::default();
    let is_allowed = allowed.any(|it| resolver.resolve(it).real == *TMP);
    if !is_allowed && rules.user_home.as_ref() != Some(&TMP) {
        rules.closed.push(TMP.clone());
        let mapping = PathMapping::writable(TMP.clone(), directory.to_owned());
        rules.mappings.push(mapping);
    }
}

/// Returns the first thing in `/tmp` that must not be writable, and so keeps `/tmp` from being
/// shared. Without mounts, a directory can be made writable only with all that is in it.
pub(super) fn obstacle(rules: &SandboxRules) -> Option<PathBuf> {
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let programs = std::env::split_paths(&search_path).chain(std::env::current_exe());
    let guarded = rules.checkouts().chain(&rules.closed).chain(&rules.hidden);
    let settings = rules.settings.iter().filter_map(|it| it.path.parent());
    let is_in_tmp = |path: &PathBuf| path.starts_with(&*TMP);
    let mut resolver = Resolver::default();
    guarded
        .cloned()
        .chain(settings.map(Path::to_owned))
        .chain(programs.filter(|it| it.is_absolute()))
        .map(|it| resolver.resolve(&it))
        .find(|it| it.exists && (is_in_tmp(&it.real) || it.links.iter().any(is_in_tmp)))
        .map(|it| it.real)
}
