//! `/tmp`, which many tools write whatever `TMPDIR` says.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::paths::real_path;
use super::policy::{Policy, StandIn};

/// By its real path, which on macOS is another.
pub(crate) static TMP: LazyLock<PathBuf> = LazyLock::new(|| real_path("/tmp".as_ref()));

/// Gives a process `folder` as its `/tmp`, unless the user has allowed the real one.
pub(super) fn make_private(policy: &mut Policy, directory: &Path) {
    let is_allowed = policy
        .writable
        .iter()
        .chain(&policy.readable)
        .any(|it| real_path(it) == *TMP);
    if !is_allowed && policy.user_home.as_ref() != Some(&TMP) {
        policy.closed.push(TMP.clone());
        let stand_in = StandIn {
            place: TMP.clone(),
            source: directory.to_owned(),
            is_writable: true,
        };
        policy.stand_ins.push(stand_in);
    }
}

/// The first thing in `/tmp` that keeps it from being shared. Without mounts, a directory can be made
/// writable only with all that is in it.
pub(super) fn obstacle(policy: &Policy) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let programs = std::env::split_paths(&path).chain(std::env::current_exe());
    let original = policy.view.as_ref().map(|view| &view.original);
    let guarded = [&policy.closed, &policy.hidden].into_iter().flatten();
    let guarded = original
        .into_iter()
        .chain(&policy.work_tree)
        .chain(guarded)
        .cloned();
    let settings = policy
        .settings
        .iter()
        .filter_map(|it| it.path.parent())
        .map(Path::to_owned);
    let mut resolver = super::paths::Resolver::default();
    guarded
        .chain(settings)
        .chain(programs.filter(|it| it.is_absolute()))
        .map(|it| resolver.resolve(&it))
        .find(|it| it.exists && it.links.iter().chain([&it.real]).any(|it| lies_inside(it)))
        .map(|it| it.real)
}

fn lies_inside(path: &Path) -> bool {
    path.starts_with(&*TMP)
}
