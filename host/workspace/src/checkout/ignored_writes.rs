//! Tracks what agents and trials write among the files that git ignores, which no snapshot holds.
//!
//! It goes by the time at which a file's status last changed, which no process can set back.

use std::path::Path;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use ralph_model::Shelf;

use super::state::Checkout;
use crate::conventions::{has_extension, is_build_dir, is_bytecode, is_cache, is_dependency_dir};
use crate::disk::{self, changed_at, files_at, system_time};
use crate::error::Result;
use crate::path::RepoPath;
use crate::tree_sync::TreeSync;

/// The span from 1970 to a time before any source file. A build tool makes a file of that age anew.
const LONG_AGO: Duration = Duration::from_secs(400_000_000);

/// Further directories that an installer fills, each with a file that lies beside it if that is so.
const VENDOR_DIRS: [(&str, &str); 6] = [
    ("deps", "mix.lock"),
    ("vendor", "go.mod"),
    ("vendor", "composer.json"),
    ("vendor", "Gemfile"),
    ("Pods", "Podfile"),
    ("bower_components", "bower.json"),
];
/// The shelf for new files that are removed from build directories.
const SHELF: &str = "build-output";
/// The size of the largest file or directory that goes onto that shelf.
const SHELVED_LIMIT: u64 = 5 << 20;

/// What an ignored path is for.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    /// A tool's cache, which it makes anew.
    Cache,
    Dependency,
    BuildOutput,
    Other,
}

/// A file that has been written, or a directory that has been created.
struct Written {
    path: RepoPath,
    kind: Kind,
    /// Whether it was created, and not only changed.
    is_created: bool,
}

/// Deals with what an attempt that began at `since` has written.
///
/// In a copy its build output is undone, so that the checks build from the sources. So is all that
/// an agent which may not edit has written.
pub(crate) fn after_attempt(
    checkout: &mut Checkout,
    since: Timestamp,
    may_edit: bool,
) -> Result<()> {
    let is_copy = checkout.is_copy();
    // Walking the ignored directories takes time, and without checks nothing can depend on them.
    if checkout.check_commands.is_empty() && (may_edit || !is_copy) {
        return Ok(());
    }
    let mut writes = checkout.ledger.writes.clone();
    if may_edit {
        writes.undone.clear();
    }
    let mut has_more = false;
    for written in written_since(checkout, since) {
        let path = &written.path;
        let is_known = path.is_under_any(writes.files.iter().chain(writes.dependencies.keys()));
        match written.kind {
            // In place there is nothing to undo it with, and the user's own files would be at risk.
            Kind::Cache | Kind::BuildOutput if !is_copy => {}
            Kind::Other if !is_copy && !written.is_created => {}
            Kind::BuildOutput if may_edit => {
                if user_has(checkout, path) {
                    has_more |= writes.stale.insert(path.clone());
                } else if shelve(checkout, path)? {
                    writes.shelved.insert(path.clone());
                }
                undo(checkout, &written)?;
                writes.undone.insert(path.clone());
            }
            Kind::Cache | Kind::BuildOutput => undo(checkout, &written)?,
            _ if !may_edit && is_copy && !is_known => undo(checkout, &written)?,
            Kind::Dependency => {
                if !is_known {
                    let is_new = written.is_created && !user_has(checkout, path);
                    writes.dependencies.insert(path.clone(), is_new);
                }
                has_more = true;
            }
            Kind::Other => {
                if is_copy {
                    backdate(checkout, path);
                }
                if !is_known {
                    writes.files.insert(path.clone());
                }
                has_more = true;
            }
        }
    }
    if is_copy {
        writes.undone.extend(remove_empty_dirs(checkout, since)?);
    }
    writes.noted_at = Timestamp::now();
    writes.version += u32::from(has_more);
    checkout.ledger.writes = writes;
    Ok(())
}

/// Forgets the files that are gone, or that the checks have made anew and so do not need.
pub(crate) fn after_checks(checkout: &mut Checkout) {
    let root = &checkout.repository.root;
    let writes = &mut checkout.ledger.writes;
    let noted_at = system_time(writes.noted_at);
    let is_later = |time: std::io::Result<SystemTime>| time.is_ok_and(|it| it > noted_at);
    let files = |path: &RepoPath| files_at(&root.join(path)).map(|(_, metadata)| metadata);
    writes
        .files
        .retain(|path| files(path).any(|file| !is_later(file.created())));
    // Checks that write to those directories do a build of their own.
    if writes
        .stale
        .iter()
        .flat_map(files)
        .any(|file| is_later(file.modified()))
    {
        writes.stale.clear();
    }
}

/// Describes the new build output that was removed after an attempt, and that no check has made
/// again. It may be the work itself, in a directory that is only named like a build's.
pub(crate) fn shelved_output(checkout: &Checkout) -> Option<Shelf> {
    let shelved = checkout.ledger.writes.shelved.iter();
    let gone = shelved.filter(|path| !checkout.files.dir.exists(path));
    checkout.shelves.describe(SHELF, checkout.shown_all(gone))
}

/// Copies a file or a directory to the shelf, unless it is large. Returns whether it has.
fn shelve(checkout: &Checkout, path: &RepoPath) -> Result<bool> {
    let size: u64 = files_at(&checkout.full_path(path))
        .map(|(_, it)| it.len())
        .sum();
    let shelf = checkout.shelves.directory.join(SHELF);
    Ok(size <= SHELVED_LIMIT && TreeSync::new(&checkout.repository.root, &shelf).copy(path)?)
}

/// Removes the empty directories that have been created since then, which no commit can hold.
fn remove_empty_dirs(checkout: &Checkout, since: Timestamp) -> Result<Vec<RepoPath>> {
    let mut pending = checkout.repository.untracked(&["--exclude-standard"])?;
    let mut removed = Vec::new();
    while let Some(path) = pending.pop().map(RepoPath::of) {
        let full = checkout.full_path(&path);
        let Ok(metadata) = full.symlink_metadata() else {
            continue;
        };
        let is_new = metadata.created().is_ok_and(|it| it > system_time(since));
        let is_exempt = checkout.holds_own_files(&path)
            || checkout.scan.ignored.contains(&path)
            || path.ends_with(".git");
        if !metadata.is_dir() || !is_new || is_exempt {
            continue;
        }
        if files_at(&full).next().is_none() && !user_has(checkout, &path) {
            disk::remove_all(&full)?;
            removed.push(path);
        } else {
            let entries = disk::list(&full)?;
            pending.extend(
                entries
                    .iter()
                    .map(|(name, _)| path.join(name).to_path_buf()),
            );
        }
    }
    Ok(removed)
}

/// Makes all that has been built from the pending work count as out of date. A build tool does not
/// notice that a file has gone, or that its own settings have changed.
pub(crate) fn outdate_builds(checkout: &Checkout) -> Result<()> {
    let ledger = &checkout.ledger;
    for written in written_since(checkout, ledger.writes.accepted_at.max(ledger.ignored_at)) {
        let path = &written.path;
        match written.kind {
            Kind::Dependency => {}
            // Python goes by a source file's size and second, which two versions may share.
            _ if is_bytecode(path) => disk::remove_all(&checkout.full_path(path))?,
            _ => outdate(checkout, path),
        }
    }
    for path in ledger.build_artifacts.keys() {
        backdate(checkout, path);
    }
    Ok(())
}

/// Undoes what the checks of a trial that began at `since` have written.
pub(crate) fn after_trial(checkout: &Checkout, since: Timestamp) -> Result<()> {
    for written in written_since(checkout, since) {
        let is_agents = written.path.is_under_any(&checkout.ledger.writes.files);
        let is_disposable = is_bytecode(&written.path) || (checkout.is_copy() && !is_agents);
        match written.kind {
            Kind::Dependency => {}
            _ if is_disposable => undo(checkout, &written)?,
            _ => outdate(checkout, &written.path),
        }
    }
    Ok(())
}

/// Makes a path what the user has there or, if it is new, removes it. Either way a build tool will
/// not take it for up to date.
fn undo(checkout: &Checkout, written: &Written) -> Result<()> {
    let path = &written.path;
    let is_cache = written.kind == Kind::Cache;
    if is_cache || written.is_created || user_has(checkout, path) {
        disk::remove_all(&checkout.full_path(path))?;
    }
    if let Some(copy) = checkout.copy.as_ref().filter(|_| !is_cache) {
        copy.copy_again(path)?;
    }
    backdate(checkout, path);
    Ok(())
}

/// Whether this is a copy, and the user's checkout has something at the path.
fn user_has(checkout: &Checkout, path: &Path) -> bool {
    checkout
        .copy
        .as_ref()
        .is_some_and(|it| it.has_original(path))
}

/// Backdates a file that a build may have made. In place, any other may be the user's own.
fn outdate(checkout: &Checkout, path: &Path) {
    if checkout.is_copy() || has_extension(path, "o a so") || path.ancestors().any(is_build_dir) {
        backdate(checkout, path);
    }
}

fn backdate(checkout: &Checkout, path: &Path) {
    set_times(checkout, path, SystemTime::UNIX_EPOCH + LONG_AGO);
}

/// Sets the modification time of each file at or below a path.
pub(crate) fn set_times(checkout: &Checkout, path: &Path, time: SystemTime) {
    let root = &checkout.repository.root;
    for (file, _) in files_at(&root.join(path)).filter(|(_, it)| it.is_file()) {
        checkout
            .files
            .set_modified(file.strip_prefix(root).unwrap_or(&file), time);
    }
}

/// Walks the ignored paths for what has been written since then. A new directory counts as a whole.
fn written_since(checkout: &Checkout, since: Timestamp) -> Vec<Written> {
    let since = system_time(since);
    let root = &checkout.repository.root;
    let mut pending = Vec::new();
    for path in &checkout.scan.ignored {
        if let Ok(metadata) = root.join(path).symlink_metadata() {
            let outermost_first = Vec::from_iter(path.ancestors()).into_iter().rev().skip(1);
            let kind = outermost_first.fold(Kind::Other, |outer, path| kind_of(root, path, outer));
            pending.push((path.clone(), metadata, kind));
        }
    }
    let mut found = Vec::new();
    while let Some((path, metadata, kind)) = pending.pop() {
        // The Rust compiler checks its own work there by content, and is slow without it.
        let is_incremental = kind == Kind::Cache && path.ends_with("incremental");
        let is_ralphs = checkout.is_own_file(&path) || checkout.is_backlog(&path);
        if is_incremental || is_ralphs || checkout.is_protected(&path) {
            continue;
        }
        let is_changed = changed_at(&metadata) > since;
        // Some file systems do not know when a file was created.
        let is_created = is_changed
            && metadata
                .created()
                .map_or(!metadata.is_dir(), |it| it > since);
        if metadata.is_dir() && (!is_created || checkout.holds_own_files(&path)) {
            for (name, metadata) in disk::list(&root.join(&path)).unwrap_or_default() {
                let inner = path.join(name);
                let inherits = !metadata.is_dir() && kind != Kind::Other;
                let kind = if inherits {
                    kind
                } else {
                    kind_of(root, &inner, kind)
                };
                pending.push((inner, metadata, kind));
            }
        } else if is_changed {
            found.push(Written {
                path,
                kind,
                is_created,
            });
        }
    }
    found
}

/// Returns the kind of what lies at a path, in a directory of the kind `outer`.
fn kind_of(root: &Path, path: &Path, outer: Kind) -> Kind {
    let name = disk::file_name(path);
    let full = root.join(path);
    // A plain `cache` may be anybody's.
    let is_tools_cache = name.starts_with('.') && (is_cache(path) || name.starts_with(".vite"));
    let is_vendored =
        |&(dir, marker): &(&str, &str)| dir == name && full.with_file_name(marker).exists();
    let is_python_package = || full.join("pyvenv.cfg").exists() || name.ends_with(".egg-info");
    match outer {
        Kind::Other if name == ".cache" => Kind::BuildOutput,
        _ if is_tools_cache || is_bytecode(path) => Kind::Cache,
        Kind::Other if is_dependency_dir(path) || is_python_package() => Kind::Dependency,
        Kind::Other if VENDOR_DIRS.iter().any(is_vendored) => Kind::Dependency,
        Kind::Other if is_build_dir(path) && full.join("CACHEDIR.TAG").exists() => Kind::Cache,
        Kind::Other if is_build_dir(path) => Kind::BuildOutput,
        outer => outer,
    }
}
