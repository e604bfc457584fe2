//! Tracks what agents and trials write among the files that git ignores, which no snapshot holds.
//!
//! It goes by the time at which a file's status last changed, which no process can set back.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use ralph_model::Shelf;
use serde::{Deserialize, Serialize};

use crate::copy::limit::{is_build_dir, is_dependency_dir};
use crate::copy::mirror::{Mirror, changed_at, list, remove_all};
use crate::ignore::is_cache;
use crate::path::RepoPath;
use crate::{Result, Workspace};

/// Seconds from 1970 to a time before any source file, so that a build tool makes a file anew.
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
/// The shelf for new files that are removed from build directories, and the most bytes of one of them.
const SHELF: &str = "build-output";
const SHELVED_LIMIT: u64 = 5 << 20;

/// What agents have written among the ignored files of one checkout.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct AgentWrites {
    /// Files and directories that are neither dependencies nor build output.
    pub files: BTreeSet<RepoPath>,
    /// What they have written among the dependencies since the last commit, each with whether it is new.
    pub dependencies: BTreeMap<RepoPath, bool>,
    /// The build directories in which the last attempt's writes were undone.
    pub undone: BTreeSet<RepoPath>,
    /// Build output that an agent has made anew, and that is the user's older version again.
    pub stale: BTreeSet<RepoPath>,
    /// New build output that has been moved to a shelf.
    pub shelved: BTreeSet<RepoPath>,
    /// When the last attempt's writes were noted.
    pub noted_at: Timestamp,
    /// Grows with each attempt that adds to `files`, `dependencies` or `stale`.
    pub version: u32,
    /// When work was last accepted.
    pub accepted_at: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    /// A tool's cache, which it makes anew.
    Cache,
    Dependency,
    BuildOutput,
    Other,
}

/// A file that has been written, or a directory that has been made.
struct Written {
    path: RepoPath,
    kind: Kind,
    /// Whether it was made then, and not only changed.
    is_made: bool,
}

/// Deals with what an attempt that began at `since` has written.
///
/// In a copy its build output is undone, so that the checks build from the sources. So is all that
/// an agent which may not edit has written.
pub(crate) fn after_attempt(tree: &mut Workspace, since: Timestamp, may_edit: bool) -> Result<()> {
    let is_copy = tree.origin.is_some();
    // Walking the ignored directories takes time, and without checks nothing can depend on them.
    if tree.check_commands.is_empty() && (may_edit || !is_copy) {
        return Ok(());
    }
    let mut writes = tree.ledger.writes.clone();
    if may_edit {
        writes.undone.clear();
    }
    let mut has_more = false;
    for written in written_since(tree, since) {
        let path = &written.path;
        let is_within = |known: &RepoPath| path.as_path().starts_with(known.as_path());
        let is_known = writes
            .files
            .iter()
            .chain(writes.dependencies.keys())
            .any(is_within);
        match written.kind {
            // In place there is nothing to undo it with, and the user's own files would be at risk.
            Kind::Cache | Kind::BuildOutput if !is_copy => {}
            Kind::Other if !is_copy && !written.is_made => {}
            Kind::Cache => undo(tree, &written)?,
            Kind::BuildOutput => {
                if may_edit && user_has(tree, path) {
                    has_more |= writes.stale.insert(path.clone());
                } else if may_edit && shelve(tree, path)? {
                    writes.shelved.insert(path.clone());
                }
                undo(tree, &written)?;
                writes.undone.extend(may_edit.then(|| path.clone()));
            }
            _ if !may_edit && is_copy && !is_known => undo(tree, &written)?,
            Kind::Dependency => {
                let is_new = written.is_made && !user_has(tree, path);
                writes
                    .dependencies
                    .extend((!is_known).then(|| (path.clone(), is_new)));
                has_more = true;
            }
            Kind::Other => {
                if is_copy {
                    backdate(tree, path.as_path());
                }
                writes.files.extend((!is_known).then(|| path.clone()));
                has_more = true;
            }
        }
    }
    if is_copy {
        writes.undone.extend(remove_empty_dirs(tree, since)?);
    }
    writes.noted_at = Timestamp::now();
    writes.version += u32::from(has_more);
    tree.ledger.writes = writes;
    Ok(())
}

/// Forgets the files that are gone, or that the checks have made anew and so do not need.
pub(crate) fn after_checks(tree: &mut Workspace) {
    let root = &tree.repository.root;
    let writes = &mut tree.ledger.writes;
    let noted_at = system_time(writes.noted_at);
    writes.files.retain(|path| {
        let files = files_at(&root.join(path.as_path()));
        files
            .iter()
            .any(|(_, metadata)| !metadata.created().is_ok_and(|it| it > noted_at))
    });
    // Checks that write to those directories do a build of their own.
    let mut stale = writes
        .stale
        .iter()
        .flat_map(|path| files_at(&root.join(path.as_path())));
    if stale.any(|(_, metadata)| metadata.modified().is_ok_and(|it| it > noted_at)) {
        writes.stale.clear();
    }
}

/// The new build output that was removed after an attempt, and that no check has made again. It
/// may be the work itself, in a directory that is only named like a build's.
pub(crate) fn shelved_output(tree: &Workspace) -> Option<Shelf> {
    let is_gone = |path: &&RepoPath| !tree.files.dir.exists(path.as_path());
    let paths = tree.shown_all(tree.ledger.writes.shelved.iter().filter(is_gone));
    (!paths.is_empty()).then(|| Shelf {
        name: SHELF.to_owned(),
        directory: tree.shelves.join(SHELF),
        paths,
    })
}

/// Copies a file or a directory to the shelf, unless it is large. Returns whether it has.
fn shelve(tree: &Workspace, path: &RepoPath) -> Result<bool> {
    let root = &tree.repository.root;
    let size: u64 = files_at(&root.join(path.as_path()))
        .iter()
        .map(|(_, it)| it.len())
        .sum();
    Ok(size <= SHELVED_LIMIT
        && Mirror::new(root, &tree.shelves.join(SHELF)).copy(path.as_path())?)
}

/// Removes the empty directories that have been made since then, which no commit can hold.
fn remove_empty_dirs(tree: &Workspace, since: Timestamp) -> Result<Vec<RepoPath>> {
    let root = &tree.repository.root;
    let mut pending = tree.repository.list_others(&["--exclude-standard"])?;
    let mut removed = Vec::new();
    while let Some(directory) = pending.pop() {
        let path = RepoPath::default().join(&directory);
        let Ok(metadata) = root.join(&directory).symlink_metadata() else {
            continue;
        };
        let is_new =
            metadata.is_dir() && metadata.created().is_ok_and(|it| it > system_time(since));
        if !is_new
            || tree.holds_own_files(&path)
            || tree.scan.ignored.contains(&path)
            || directory.ends_with(".git")
        {
            continue;
        }
        if files_at(&root.join(&directory)).is_empty() && !user_has(tree, &path) {
            remove(tree, &path)?;
            removed.push(path);
        } else {
            pending.extend(
                list(&root.join(&directory))?
                    .into_iter()
                    .map(|(name, _)| directory.join(name)),
            );
        }
    }
    Ok(removed)
}

/// A time of the ledger's, as the file system gives times.
pub(crate) fn system_time(time: Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + time.as_duration().unsigned_abs()
}

/// Makes all that has been built from the pending work count as out of date. A build tool does not
/// notice that a file has gone, or that its own settings have changed.
pub(crate) fn outdate_builds(tree: &Workspace) -> Result<()> {
    let since = tree.ledger.writes.accepted_at.max(tree.ledger.ignored_at);
    for written in written_since(tree, since) {
        match written.kind {
            Kind::Dependency => {}
            // Python goes by a source file's size and second, which two versions may share.
            _ if is_bytecode(written.path.as_path()) => remove(tree, &written.path)?,
            _ => outdate(tree, &written),
        }
    }
    tree.ledger
        .build_artifacts
        .keys()
        .for_each(|path| backdate(tree, path.as_path()));
    Ok(())
}

/// Undoes what the checks of a trial that began at `since` have written.
pub(crate) fn after_trial(tree: &Workspace, since: Timestamp) -> Result<()> {
    for written in written_since(tree, since) {
        let is_agents = tree
            .ledger
            .writes
            .files
            .iter()
            .any(|it| written.path.as_path().starts_with(it.as_path()));
        let is_disposable =
            is_bytecode(written.path.as_path()) || (tree.origin.is_some() && !is_agents);
        match written.kind {
            Kind::Dependency => {}
            _ if is_disposable => undo(tree, &written)?,
            _ => outdate(tree, &written),
        }
    }
    Ok(())
}

/// Makes a path what the user has there or, if it is new, removes it. Either way a build tool will
/// not take it for up to date.
fn undo(
    tree: &Workspace,
    Written {
        path,
        kind,
        is_made,
    }: &Written,
) -> Result<()> {
    if *kind == Kind::Cache || *is_made || user_has(tree, path) {
        remove(tree, path)?;
    }
    if let Some(origin) = tree.origin.as_ref().filter(|_| *kind != Kind::Cache) {
        origin.copy_again(path.as_path())?;
    }
    backdate(tree, path.as_path());
    Ok(())
}

fn remove(tree: &Workspace, path: &RepoPath) -> Result<()> {
    Ok(remove_all(&tree.repository.root.join(path.as_path()))?)
}

fn user_has(tree: &Workspace, path: &RepoPath) -> bool {
    tree.origin
        .as_ref()
        .is_some_and(|origin| origin.has_original(path.as_path()))
}

/// Backdates a file that a build may have made. In place, any other may be the user's own.
fn outdate(tree: &Workspace, Written { path, .. }: &Written) {
    let is_object = path
        .as_path()
        .extension()
        .is_some_and(|it| it == "o" || it == "a" || it == "so");
    if tree.origin.is_some() || is_object || path.as_path().ancestors().any(is_build_dir) {
        backdate(tree, path.as_path());
    }
}

fn long_ago() -> SystemTime {
    SystemTime::UNIX_EPOCH + LONG_AGO
}

fn backdate(tree: &Workspace, path: &Path) {
    set_times(tree, path, long_ago());
}

/// Sets the time of each file at a path. One that cannot be opened keeps its own.
pub(crate) fn set_times(tree: &Workspace, path: &Path, time: SystemTime) {
    let root = &tree.repository.root;
    for (file, _) in files_at(&root.join(path))
        .iter()
        .filter(|(_, it)| it.is_file())
    {
        let file = tree
            .files
            .open_file(file.strip_prefix(root).unwrap_or(file));
        let _ = file.and_then(|file| file.into_std().set_modified(time));
    }
}

/// The file at a path, or all in the directory there. It follows no link.
fn files_at(path: &Path) -> Vec<(PathBuf, Metadata)> {
    let mut pending = Vec::from_iter(path.symlink_metadata().map(|it| (path.to_owned(), it)));
    let mut files = Vec::new();
    while let Some((path, metadata)) = pending.pop() {
        if metadata.is_dir() {
            pending.extend(
                list(&path)
                    .unwrap_or_default()
                    .into_iter()
                    .map(|(name, it)| (path.join(name), it)),
            );
        } else {
            files.push((path, metadata));
        }
    }
    files
}

fn written_since(tree: &Workspace, since: Timestamp) -> Vec<Written> {
    let since = system_time(since);
    let root = &tree.repository.root;
    let top = |path: &RepoPath| {
        let metadata = root.join(path.as_path()).symlink_metadata().ok()?;
        let mut ancestors = Vec::from_iter(path.as_path().ancestors());
        ancestors.reverse();
        let kind = ancestors
            .iter()
            .skip(1)
            .fold(Kind::Other, |outer, it| kind_of(root, it, outer));
        Some((path.clone(), metadata, kind))
    };
    let mut pending: Vec<_> = tree.scan.ignored.iter().filter_map(top).collect();
    let mut found = Vec::new();
    while let Some((path, metadata, kind)) = pending.pop() {
        // The Rust compiler checks its own work there by content, and is slow without it.
        let is_incremental = kind == Kind::Cache && path.as_path().ends_with("incremental");
        if tree.is_own_file(&path)
            || tree.is_backlog(&path)
            || tree.is_protected(&path)
            || is_incremental
        {
            continue;
        }
        let is_changed = changed_at(&metadata) > since;
        let is_made = is_changed
            && metadata
                .created()
                .map_or(!metadata.is_dir(), |it| it > since);
        if metadata.is_dir() && (!is_made || tree.holds_own_files(&path)) {
            for (name, metadata) in list(&root.join(path.as_path())).unwrap_or_default() {
                let inner = path.join(name);
                let kind = if metadata.is_dir() || kind == Kind::Other {
                    kind_of(root, inner.as_path(), kind)
                } else {
                    kind
                };
                pending.push((inner, metadata, kind));
            }
        } else if is_changed {
            found.push(Written {
                path,
                kind,
                is_made,
            });
        }
    }
    found
}

/// The kind of what lies at a path, in a directory of the kind `outer`.
fn kind_of(root: &Path, path: &Path, outer: Kind) -> Kind {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    // A plain `cache` may be anybody's.
    let is_tools_cache = name.starts_with('.') && (is_cache(path) || name.starts_with(".vite"));
    let has = |marker: &str| root.join(path).join(marker).exists();
    match outer {
        Kind::Other if name == ".cache" => Kind::BuildOutput,
        _ if is_tools_cache || is_bytecode(path) => Kind::Cache,
        Kind::Other
            if is_dependency_dir(path)
                || VENDOR_DIRS.iter().any(|(it, mark)| {
                    *it == name && root.join(path).with_file_name(mark).exists()
                })
                || has("pyvenv.cfg")
                || name.ends_with(".egg-info") =>
        {
            Kind::Dependency
        }
        Kind::Other if is_build_dir(path) && has("CACHEDIR.TAG") => Kind::Cache,
        Kind::Other if is_build_dir(path) => Kind::BuildOutput,
        outer => outer,
    }
}

fn is_bytecode(path: &Path) -> bool {
    path.ends_with("__pycache__") || path.extension().is_some_and(|it| it == "pyc")
}
