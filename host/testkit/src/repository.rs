//! A stand-in for git: commits that map paths to text, and a merge that takes each file whole.

use std::collections::{BTreeMap, BTreeSet};

use ralph_model::{Commit, CommitId, digest};

/// The text of each file, by its path in the project.
pub type Files = BTreeMap<String, String>;

/// A commit, with all of its files.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct StoredCommit {
    /// The commit before this one, or `None` for the root.
    pub parent: Option<CommitId>,
    /// The first line of the message.
    pub subject: String,
    /// The rest of the message.
    pub body: String,
    /// Every file in the commit, changed or not.
    pub files: Files,
    /// The label under which the engine asked for the commit, if it did.
    pub label: Option<String>,
}

/// The commits of the user and of all checkouts.
#[derive(Default)]
pub(crate) struct Repository {
    commits: BTreeMap<CommitId, StoredCommit>,
}

impl Repository {
    /// Stores a commit, and returns its id.
    pub(crate) fn add(&mut self, commit: StoredCommit) -> CommitId {
        let id = CommitId::new(digest(format!("{commit:?}")));
        self.commits.insert(id.clone(), commit);
        id
    }

    /// Stores a commit that has no body and no label, and returns its id.
    pub(crate) fn commit(&mut self, parent: &CommitId, subject: &str, files: Files) -> CommitId {
        self.add(StoredCommit {
            parent: Some(parent.clone()),
            subject: subject.to_owned(),
            files,
            ..StoredCommit::default()
        })
    }

    pub(crate) fn get(&self, id: &CommitId) -> &StoredCommit {
        &self.commits[id]
    }

    pub(crate) fn files(&self, id: &CommitId) -> &Files {
        &self.get(id).files
    }

    /// Returns a commit's id and subject, as the engine knows them.
    pub(crate) fn describe(&self, id: &CommitId) -> Commit {
        Commit {
            id: id.clone(),
            subject: self.get(id).subject.clone(),
        }
    }

    /// Returns the commits up to `tip`, oldest first.
    pub(crate) fn history(&self, tip: &CommitId) -> Vec<CommitId> {
        let ids = std::iter::successors(Some(tip.clone()), |id| self.get(id).parent.clone());
        let mut ids: Vec<_> = ids.collect();
        ids.reverse();
        ids
    }

    /// Returns whether `ancestor` is `tip`, or is in its history.
    pub(crate) fn contains(&self, tip: &CommitId, ancestor: &CommitId) -> bool {
        self.history(tip).contains(ancestor)
    }
}

/// Returns the paths at which two sets of files differ.
pub(crate) fn differences(one: &Files, other: &Files) -> Vec<String> {
    let paths: BTreeSet<_> = one.keys().chain(other.keys()).collect();
    paths
        .into_iter()
        .filter(|path| one.get(*path) != other.get(*path))
        .cloned()
        .collect()
}

/// Copies one file from `source` to `target`, or deletes it if `source` lacks it.
pub(crate) fn copy_file(source: &Files, path: &str, target: &mut Files) {
    match source.get(path) {
        Some(text) => target.insert(path.to_owned(), text.clone()),
        None => target.remove(path),
    };
}

/// The first line of a file with a conflict.
pub(crate) const CONFLICT_MARKER: &str = "<<<<<<<";

/// Applies the changes from `before` to `after` to `target`.
///
/// Returns the paths that `target` has changed in another way. Those files get conflict markers.
pub(crate) fn apply(before: &Files, after: &Files, target: &mut Files) -> Vec<String> {
    let mut conflicts = Vec::new();
    for path in differences(before, after) {
        let current = target.get(&path);
        if current == before.get(&path) || current == after.get(&path) {
            copy_file(after, &path, target);
            continue;
        }
        let theirs = current.cloned().unwrap_or_default();
        let ours = after.get(&path).cloned().unwrap_or_default();
        let marked = format!("{CONFLICT_MARKER}\n{theirs}\n=======\n{ours}\n>>>>>>>");
        target.insert(path.clone(), marked);
        conflicts.push(path);
    }
    conflicts
}
