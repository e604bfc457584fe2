//! Takes parts of a checkout out for a *trial*, a further run of the checks, and puts them back.
//!
//! Each file that is in the way moves to a directory outside the checkout, which also has a list of
//! them. After a kill, the next run that opens the checkout ends the trial from that list.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Permissions;
use fs_err as fs;
use jiff::Timestamp;
use ralph_model::{Diagnostic, Part, Since, WorkParts};
use serde::{Deserialize, Serialize};

use crate::checkout::ignored_writes;
use crate::checkout::state::Checkout;
use crate::content::{Content, Files};
use crate::disk::{self, parent_in, remove_all};
use crate::error::Result;
use crate::parts::{Work, declared_packages, without_user_edits};
use crate::path::RepoPath;
use crate::tree_sync::TreeSync;

/// The file, in the trial's directory, that holds the [`Trial`].
const LIST: &str = "trial.json";
/// The directory there that holds what has been moved out.
const MOVED: &str = "moved";
/// The file there that holds the time at which all had been moved out.
const READY: &str = "ready";

/// A trial that has begun.
#[derive(Serialize, Deserialize)]
struct Trial {
    /// The paths that the trial changes, each with what it holds meanwhile.
    targets: Files,
    /// The outermost of the targets at which there was something to move out.
    moved: BTreeSet<RepoPath>,
    /// The permissions of the directories around those, which go if they are left empty.
    #[serde(rename = "folders")]
    directories: BTreeMap<RepoPath, u32>,
    /// The files of the last scan before the trial.
    before: Files,
}

impl Trial {
    fn new(checkout: &Checkout, targets: Files) -> Self {
        let present = BTreeSet::from_iter(targets.keys().filter(|it| checkout.files.has(it)));
        let mut moved = BTreeSet::new();
        let mut directories = BTreeMap::new();
        for &path in &present {
            if !path.parents().any(|it| present.contains(&RepoPath::of(it))) {
                moved.insert(path.clone());
            }
            for directory in path.parents().filter(|it| it.file_name().is_some()) {
                if let Ok(metadata) = checkout.full_path(directory).symlink_metadata() {
                    directories.insert(RepoPath::of(directory), metadata.permissions().mode());
                }
            }
        }
        Self {
            targets,
            moved,
            directories,
            before: checkout.scan.files.clone(),
        }
    }
}

/// Returns the directory in which trials in the user's own checkout keep what they take out. It is
/// the same for every run, so that any of them can end a trial that another has begun.
pub(crate) fn dir_in_place(run_dir: &Path, root: &Path) -> io::Result<PathBuf> {
    let runs = fs::canonicalize(run_dir.join(".."))?;
    let name = &ralph_model::digest(root.as_os_str().as_encoded_bytes())[..16];
    Ok(runs.with_file_name("trials").join(name))
}

/// Lists the paths in each part that a trial could leave out.
pub(crate) fn parts(checkout: &mut Checkout, since: Since) -> Result<WorkParts> {
    let work = Work::since(checkout, since)?;
    let mut parts = work.describe(checkout)?;
    parts
        .check_changes
        .extend(checkout.shown_all(changed_dependencies(checkout, &work)));
    parts.ignored_files = checkout.shown_all(ignored_files(checkout));
    parts.users_files = checkout.shown_all(without_user_edits(checkout)?.keys());
    Ok(parts)
}

/// Yields the ignored files that agents have written, unless they are part of the work by now.
fn ignored_files(checkout: &Checkout) -> impl Iterator<Item = &RepoPath> {
    let is_ignored = |path: &Path| checkout.scan.ignored.contains(&RepoPath::of(path));
    let writes = &checkout.ledger.writes;
    let written = writes.files.iter().chain(&writes.stale);
    written.filter(move |path| path.ancestors().any(is_ignored))
}

/// Lists what agents have written among the dependencies, other than by installing the packages
/// that the project asks for.
fn changed_dependencies<'a>(checkout: &'a Checkout, work: &Work) -> Vec<&'a RepoPath> {
    let written = &checkout.ledger.writes.dependencies;
    if written.is_empty() {
        return Vec::new();
    }
    let adds_packages = work.changes_dependencies();
    let declared = declared_packages(checkout);
    let is_installation = |path: &RepoPath| {
        let name = disk::file_name(path).to_lowercase();
        let package = name
            .split(['-', '_', '.', '@'])
            .find(|word| !word.is_empty());
        // A single file of such a name, such as `pytest.pth`, is no package.
        let is_declared =
            declared.contains(package.unwrap_or_default()) && checkout.files.dir.is_dir(path);
        // Installing what a project lacked makes a whole directory of dependencies.
        adds_packages || is_declared || checkout.scan.ignored.contains(path)
    };
    let is_change = |path: &&RepoPath| {
        let is_new = written[*path];
        !(is_new && is_installation(path))
    };
    written.keys().filter(is_change).collect()
}

/// Takes the parts in `without` out of the work since some point.
pub(crate) fn begin(checkout: &mut Checkout, since: Since, without: &[Part]) -> Result<()> {
    checkout.rescan()?;
    let work = Work::since(checkout, since)?;
    let mut targets = Files::new();
    for (path, content) in work.without(checkout, without)? {
        if checkout.capture(&path)? != content {
            targets.insert(path, content);
        }
    }
    let mut ignored = Vec::new();
    if without.contains(&Part::IgnoredFiles) {
        ignored.extend(ignored_files(checkout));
    }
    if without.contains(&Part::CheckChanges) {
        ignored.extend(changed_dependencies(checkout, &work));
    }
    targets.extend(ignored.iter().map(|&path| (path.clone(), Content::Absent)));
    tracing::debug!(?without, files = targets.len(), "beginning a trial");
    let trial = Trial::new(checkout, targets);

    let trial_dir = &checkout.trial_dir;
    ralph_util::atomic::write(&trial_dir.join(LIST), &serde_json::to_vec(&trial)?)?;
    if !trial.targets.is_empty() {
        ignored_writes::outdate_builds(checkout)?;
    }
    for path in &trial.moved {
        move_path(&checkout.repository.root, &trial_dir.join(MOVED), path)?;
        // An empty directory would still be found, as a Python package for one.
        let inside_project = path.parents().take_while(|it| **it != *checkout.prefix);
        checkout.files.remove_while_empty(inside_project);
    }
    for (path, content) in trial.targets.iter().filter(|(_, it)| !it.is_absent()) {
        checkout.restore(path, content)?;
    }
    if let Some(copy) = &checkout.copy {
        // The user's own build output is from before the work, and must not stand in for it.
        ignored.retain(|path| !checkout.ledger.writes.stale.contains(path));
        for path in ignored {
            copy.copy_again(path)?;
        }
    }
    Ok(fs::write(
        trial_dir.join(READY),
        Timestamp::now().to_string(),
    )?)
}

/// Ends the trial, if one has begun. In a copy, nothing that its checks have written stays.
pub(crate) fn end(checkout: &mut Checkout) -> Result<()> {
    let Ok(list) = fs::read(checkout.trial_dir.join(LIST)) else {
        return Ok(());
    };
    let trial: Trial = serde_json::from_slice(&list)?;
    tracing::debug!(files = trial.targets.len(), "ending a trial");
    let ready = checkout.trial_dir.join(READY);
    if let Ok(began) = fs::read_to_string(&ready).unwrap_or_default().parse() {
        checkout.disable_hooks_of_new_repositories()?;
        checkout.rescan()?;
        ignored_writes::after_trial(checkout, began)?;
        if checkout.is_copy() {
            undo_visible_writes(checkout, &trial)?;
        }
        fs::remove_file(ready)?;
    }
    put_back(checkout, &trial)?;
    remove_all(&checkout.trial_dir)?;
    checkout.rescan()
}

/// Undoes what the checks have done to the files that git sees, other than the trial's targets.
fn undo_visible_writes(checkout: &Checkout, trial: &Trial) -> Result<()> {
    let is_target = |path: &Path| trial.targets.contains_key(&RepoPath::of(path));
    for path in checkout.changed_since(&trial.before) {
        match trial.before.get(&path) {
            _ if path.ancestors().any(is_target) => continue,
            Some(earlier) => checkout.restore(&path, earlier)?,
            None => checkout.restore(&path, &checkout.head_content(&path)?)?,
        };
    }
    Ok(())
}

/// Removes what the trial has put in the checkout, and moves the originals back.
fn put_back(checkout: &mut Checkout, trial: &Trial) -> Result<()> {
    let root = checkout.repository.root.clone();
    let moved = checkout.trial_dir.join(MOVED);
    let is_out = |path: &RepoPath| disk::exists(&moved.join(path));
    // One that was to move and is not in the directory has not left yet, or is back already.
    let mut due = trial.targets.clone();
    due.retain(|path, _| is_out(path) || !trial.moved.contains(path));
    for (path, target) in &due {
        // In place the user may have saved the file, during the trial or after a kill.
        let now = checkout.capture(path)?;
        if !checkout.is_copy() && now != *target && !now.is_absent() {
            shelve_users_version(checkout, path, now)?;
        }
        if disk::has_no_links(&parent_in(&root, path)) {
            remove_all(&root.join(path))?;
        }
    }
    let writes = &checkout.ledger.writes;
    for path in due.keys().filter(|path| is_out(path)) {
        checkout.files.make_room(path)?;
        move_path(&moved, &root, path)?;
        // A source file has to be newer than what the trial has built without it.
        if !writes.files.contains(path) && !writes.dependencies.contains_key(path) {
            ignored_writes::set_times(checkout, path, SystemTime::now());
        }
    }
    for (directory, mode) in &trial.directories {
        let permissions = Permissions::from_std(PermissionsExt::from_mode(*mode));
        if let Err(error) = checkout.files.dir.set_permissions(directory, permissions) {
            tracing::debug!(%error, "cannot restore a directory's permissions");
        }
    }
    Ok(())
}

/// Saves what the user has written at a path that a trial had out, and tells them where.
fn shelve_users_version(checkout: &Checkout, path: &RepoPath, content: Content) -> Result<()> {
    let name = format!("trial-{}-yours", Timestamp::now().as_millisecond());
    let shelf = checkout.save_shelf(&name, &[(path.clone(), content)].into())?;
    let message = format!(
        "`{}` was changed while a trial of the checks had it out, and is now as it was before",
        checkout.shown(path)
    );
    let directory = shelf.unwrap_or_default().directory;
    let hint = format!("The changed version is in `{}`.", directory.display());
    checkout
        .repository
        .sandbox
        .report(&Diagnostic::new(message, hint));
    Ok(())
}

/// Moves a path from one directory to the same place in another, even on another file system.
fn move_path(from: &Path, to: &Path, path: &Path) -> io::Result<()> {
    let parent = parent_in(to, path);
    fs::create_dir_all(&parent)?;
    if !disk::has_no_links(&parent) {
        let message = format!("a link is in the way of `{}`", path.display());
        return Err(io::Error::other(message));
    }
    match std::fs::rename(from.join(path), to.join(path)) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            // Only a whole copy takes the name, so that a kill leaves no half of one to put back.
            let draft = tempfile::tempdir_in(to)?;
            TreeSync::new(from, draft.path()).copy(path)?;
            fs::rename(draft.path().join(path), to.join(path))?;
            remove_all(&from.join(path))
        }
        moved => moved,
    }
}
