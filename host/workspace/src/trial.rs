//! Takes parts of a checkout out for a trial of the checks, and puts them back.
//!
//! Each file that is in the way moves to a directory outside the checkout, which also has a list of
//! them. After a kill, the next run that opens the checkout ends the trial from that list.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Permissions;
use fs_err as fs;
use jiff::Timestamp;
use ralph_model::{Diagnostic, Part, Since, WorkParts};
use serde::{Deserialize, Serialize};

use crate::copy::mirror::{Mirror, remove_all};
use crate::parts::{Work, declared_packages, without_users_edits};
use crate::path::RepoPath;
use crate::scan::Files;
use crate::store::Content;
use crate::{Result, Workspace, ignored_writes};

const LIST: &str = "trial.json";
const MOVED: &str = "moved";
/// Written once all has been moved out.
const READY: &str = "ready";

/// A trial that has begun.
#[derive(Serialize, Deserialize)]
struct Trial {
    /// The paths that it changes, each with what it holds during the trial.
    targets: Files,
    /// Those among them at which there was something.
    moved: BTreeSet<RepoPath>,
    /// The permissions of the directories around those, which are removed if that leaves them empty.
    #[serde(rename = "folders")]
    directories: BTreeMap<RepoPath, u32>,
    /// What git saw before.
    before: Files,
}

/// Where trials in the user's own checkout keep what they take out. It is the same for every run,
/// so that any of them can end a trial that another has begun.
pub(crate) fn dir_in_place(run_dir: &Path, root: &Path) -> io::Result<PathBuf> {
    let runs = fs::canonicalize(run_dir.join(".."))?;
    let name = &ralph_model::digest(root.as_os_str().as_encoded_bytes())[..16];
    Ok(runs.with_file_name("trials").join(name))
}

/// The paths in each part that a trial could leave out.
pub(crate) fn parts(tree: &mut Workspace, since: Since) -> Result<WorkParts> {
    tree.refresh()?;
    let work = Work::since(tree, since)?;
    let mut parts = work.describe(tree)?;
    parts
        .check_changes
        .extend(tree.shown_all(changed_dependencies(tree, &work)));
    parts.ignored_files = tree.shown_all(ignored_files(tree));
    parts.users_files = tree.shown_all(without_users_edits(tree)?.keys());
    Ok(parts)
}

/// Those that agents have written, unless they are part of the work by now.
fn ignored_files(tree: &Workspace) -> impl Iterator<Item = &RepoPath> {
    let is_ignored = |path: &Path| tree.scan.ignored.contains(&RepoPath::default().join(path));
    tree.ledger
        .writes
        .files
        .iter()
        .chain(&tree.ledger.writes.stale)
        .filter(move |path| path.as_path().ancestors().any(is_ignored))
}

/// What agents have written among the dependencies, other than packages that the project asks for.
fn changed_dependencies<'a>(
    tree: &'a Workspace,
    work: &Work,
) -> impl Iterator<Item = &'a RepoPath> + use<'a> {
    let adds_packages = work.changes_dependencies();
    let declared = if tree.ledger.writes.dependencies.is_empty() {
        BTreeSet::new()
    } else {
        declared_packages(tree)
    };
    let is_change = move |(path, is_new): &(&RepoPath, &bool)| {
        let name = path
            .as_path()
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        let package = name
            .split(['-', '_', '.', '@'])
            .find(|word| !word.is_empty())
            .unwrap_or_default();
        // A single file of such a name, such as `pytest.pth`, is no package.
        let is_declared = declared.contains(package) && tree.files.dir.is_dir(path.as_path());
        // Installing what a project lacked makes a whole directory of dependencies.
        let is_installation = adds_packages || is_declared || tree.scan.ignored.contains(path);
        !(**is_new && is_installation)
    };
    tree.ledger
        .writes
        .dependencies
        .iter()
        .filter(is_change)
        .map(|(path, _)| path)
}

pub(crate) fn begin(tree: &mut Workspace, since: Since, without: &[Part]) -> Result<()> {
    tree.rescan()?;
    let work = Work::since(tree, since)?;
    let mut targets = Files::new();
    for (path, content) in work.without(tree, without)? {
        if tree.store.capture(&tree.files, &path)? != content {
            targets.insert(path, content);
        }
    }
    let mut ignored = Vec::new();
    ignored.extend(ignored_files(tree).filter(|_| without.contains(&Part::IgnoredFiles)));
    ignored.extend(
        changed_dependencies(tree, &work).filter(|_| without.contains(&Part::CheckChanges)),
    );
    targets.extend(
        ignored
            .iter()
            .map(|path| ((*path).clone(), Content::Absent)),
    );
    // The user's own build output is from before the work, and must not stand in for it.
    ignored.retain(|path| !tree.ledger.writes.stale.contains(path));
    let root = &tree.repository.root;
    let is_there = |path: &&RepoPath| tree.files.dir.symlink_metadata(path.as_path()).is_ok();
    let there: BTreeSet<_> = targets
        .keys()
        .filter(is_there)
        .map(RepoPath::as_path)
        .collect();
    let outermost = there
        .iter()
        .filter(|path| !path.ancestors().skip(1).any(|it| there.contains(it)));
    let moved = outermost
        .map(|path| RepoPath::default().join(path))
        .collect();
    let with_mode = |directory: &Path| {
        let mode = root
            .join(directory)
            .symlink_metadata()
            .ok()?
            .permissions()
            .mode();
        Some((RepoPath::default().join(directory), mode))
    };
    let around = there.iter().flat_map(|path| path.ancestors().skip(1));
    let directories = around
        .filter(|it| it.file_name().is_some())
        .filter_map(with_mode)
        .collect();
    let trial = Trial {
        targets,
        moved,
        directories,
        before: tree.scan.files.clone(),
    };

    fs::create_dir_all(&tree.trial_dir)?;
    let mut list = tempfile::NamedTempFile::new_in(&tree.trial_dir)?;
    list.write_all(&serde_json::to_vec(&trial)?)?;
    list.as_file().sync_data()?;
    list.persist(tree.trial_dir.join(LIST))
        .map_err(|it| it.error)?;
    if !trial.targets.is_empty() {
        ignored_writes::outdate_builds(tree)?;
    }
    for path in &trial.moved {
        move_path(root, &tree.trial_dir.join(MOVED), path.as_path())?;
        // An empty directory would still be found, as a Python package for one.
        let directories = path
            .as_path()
            .ancestors()
            .skip(1)
            .take_while(|it| *it != tree.prefix.as_path());
        directories
            .take_while(|directory| tree.files.dir.remove_dir(directory).is_ok())
            .for_each(drop);
    }
    for (path, content) in trial
        .targets
        .iter()
        .filter(|(_, it)| **it != Content::Absent)
    {
        tree.store.restore(&tree.files, path, content)?;
    }
    for (origin, path) in tree
        .origin
        .iter()
        .flat_map(|it| ignored.iter().map(move |path| (it, path)))
    {
        origin.copy_again(path.as_path())?;
    }
    Ok(fs::write(
        tree.trial_dir.join(READY),
        Timestamp::now().to_string(),
    )?)
}

/// Ends the trial, if one has begun. In a copy, nothing that its checks have written stays.
pub(crate) fn end(tree: &mut Workspace) -> Result<()> {
    let Ok(list) = fs::read(tree.trial_dir.join(LIST)) else {
        return Ok(());
    };
    let trial: Trial = serde_json::from_slice(&list)?;
    let ready = tree.trial_dir.join(READY);
    if let Some(began) = fs::read_to_string(&ready)
        .ok()
        .and_then(|it| it.parse().ok())
    {
        tree.disable_hooks_of_new_repositories()?;
        tree.rescan()?;
        ignored_writes::after_trial(tree, began)?;
        if tree.origin.is_some() {
            undo_visible_writes(tree, &trial)?;
        }
        fs::remove_file(ready)?;
    }
    put_back(tree, &trial)?;
    remove_all(&tree.trial_dir)?;
    tree.rescan()
}

fn undo_visible_writes(tree: &Workspace, trial: &Trial) -> Result<()> {
    let mut changed = tree.changed_since(&trial.before);
    changed.retain(|path| {
        !path
            .as_path()
            .ancestors()
            .any(|it| trial.targets.contains_key(&RepoPath::default().join(it)))
    });
    for path in changed {
        let earlier = trial
            .before
            .get(&path)
            .cloned()
            .map_or_else(|| tree.head_content(&path), Ok)?;
        tree.store.restore(&tree.files, &path, &earlier)?;
    }
    Ok(())
}

fn put_back(tree: &mut Workspace, trial: &Trial) -> Result<()> {
    let root = tree.repository.root.clone();
    let moved = tree.trial_dir.join(MOVED);
    let is_out = |path: &RepoPath| moved.join(path.as_path()).symlink_metadata().is_ok();
    // One that was to move and is not in the directory has not left yet, or is back already.
    let due: Vec<_> = trial
        .targets
        .iter()
        .filter(|(path, _)| is_out(path) || !trial.moved.contains(path))
        .collect();
    for (path, target) in &due {
        let parent = parent_of(&root, path.as_path());
        // In place the user may have saved the file, during the trial or after a kill.
        let now = tree.store.capture(&tree.files, path)?;
        if tree.origin.is_none() && now != **target && now != Content::Absent {
            let name = format!("trial-{}-yours", Timestamp::now().as_millisecond());
            let shelf = tree
                .save_shelf(&name, &[((*path).clone(), now)].into())?
                .unwrap_or_default();
            tree.repository.sandbox.report(&Diagnostic::new(
                format!("`{}` was changed while a trial of the checks had it out, and is now as it was before", tree.shown(path)),
                format!("The changed version is in `{}`.", shelf.directory.display()),
            ));
        }
        if ralph_process::real_path(&parent) == parent {
            remove_all(&root.join(path.as_path()))?;
        }
    }
    for (path, _) in due.iter().filter(|(path, _)| is_out(path)) {
        tree.files.free(path.as_path())?;
        move_path(&moved, &root, path.as_path())?;
        if !tree.ledger.writes.files.contains(path)
            && !tree.ledger.writes.dependencies.contains_key(path)
        {
            ignored_writes::set_times(tree, path.as_path(), SystemTime::now());
        }
    }
    for (directory, mode) in &trial.directories {
        let _ = tree.files.dir.set_permissions(
            directory.as_path(),
            Permissions::from_std(PermissionsExt::from_mode(*mode)),
        );
    }
    Ok(())
}

/// Moves a path from one directory to the same place in another, which may be on another file system.
fn move_path(from: &Path, to: &Path, path: &Path) -> io::Result<()> {
    let parent = parent_of(to, path);
    fs::create_dir_all(&parent)?;
    if ralph_process::real_path(&parent) != parent {
        return Err(io::Error::other(format!(
            "a link is in the way of `{}`",
            path.display()
        )));
    }
    match std::fs::rename(from.join(path), to.join(path)) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            // Only a whole copy takes the name, so that a kill leaves no half of one to put back.
            let draft = tempfile::tempdir_in(to)?;
            fs::create_dir_all(parent_of(draft.path(), path))?;
            Mirror::new(from, draft.path()).copy(path)?;
            fs::rename(draft.path().join(path), to.join(path))?;
            remove_all(&from.join(path))
        }
        moved => moved,
    }
}

fn parent_of(root: &Path, path: &Path) -> PathBuf {
    root.join(path)
        .parent()
        .unwrap_or(root)
        .components()
        .collect()
}
