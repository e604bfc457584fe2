//! Finds out what the work tree holds, at the cost of one `git status`.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::git::{Git, GitEntry, fields, text};
use crate::ledger::{RunChanges, UserEdit};
use crate::path::RepoPath;
use crate::store::Content;
use crate::workspace::Snapshot;
use crate::{Result, Workspace};

/// One step of the engine asks several questions in a row, and one look serves them all.
const FRESH_FOR: Duration = Duration::from_millis(250);
/// Where a look takes long, so does answering them.
const FRESH_FOR_LOOKS: u32 = 10;
/// A person's edit during a wait has to be in the next snapshot.
const FRESH_AT_MOST: Duration = Duration::from_secs(1);

pub(crate) type Files = BTreeMap<RepoPath, Content>;

#[derive(Debug, Default)]
pub(crate) struct Scan {
    pub head: Option<String>,
    pub branch: Option<String>,
    /// Paths whose index entry or content differs from HEAD.
    pub dirty: BTreeMap<RepoPath, Dirty>,
    /// The content of every path that is dirty or differs from the anchor, a commit at or
    /// after the run's start. All others are as in that commit.
    pub files: Files,
    /// What git ignores. A directory is listed, and not walked.
    pub ignored: BTreeSet<RepoPath>,
    /// Whether the index differs from HEAD, even in one of Ralph's own files.
    pub has_staged: bool,
    fresh_until: Option<Instant>,
    /// What `run_tree` last gave, and for which changes.
    pub run_tree: RefCell<Option<(RunChanges, String)>>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Dirty {
    pub in_head: Option<GitEntry>,
    /// Its index entry, where that differs from HEAD.
    pub staged: Option<GitEntry>,
    /// It belongs to a repository inside this one, so this one cannot commit it.
    pub is_nested: bool,
    is_repository: bool,
}

impl Workspace {
    /// Looks at the work tree, unless that has just been done. Whatever runs an agent, a check or a
    /// hook, or changes files, has to `rescan`. So this can miss only a person's last moment.
    pub(crate) fn refresh(&mut self) -> Result<()> {
        if self.scan.fresh_until.is_some_and(|it| Instant::now() < it) {
            self.capture_backlog()
        } else {
            self.rescan()
        }
    }

    /// Looks at the work tree anew.
    pub(crate) fn rescan(&mut self) -> Result<()> {
        self.scan.fresh_until = None;
        let begun = Instant::now();
        let mut scan = status(&self.repository.git, &RepoPath::default())
            .or_else(|error| self.require_base().and(Err(error)))?;
        scan.has_staged = scan.dirty.values().any(|it| it.staged.is_some());
        let mut pending: Vec<_> = scan.repositories().collect();
        while let Some(path) = pending.pop() {
            // With its `.git` gone, git would answer for the repository around it.
            if self
                .files
                .dir
                .symlink_metadata(path.as_path().join(".git"))
                .is_ok()
            {
                let directory = self.repository.root.join(path.as_path());
                let inner = status(&self.repository.git_in(&directory), &path)?;
                pending.extend(inner.repositories());
                scan.files
                    .insert(path, Content::Repository { head: inner.head });
                let nest = |(path, dirty)| {
                    (
                        path,
                        Dirty {
                            is_nested: true,
                            ..dirty
                        },
                    )
                };
                scan.dirty.extend(inner.dirty.into_iter().map(nest));
            }
        }
        scan.dirty.retain(|path, _| !self.is_own_file(path));
        scan.ignored.retain(|path| !self.is_own_file(path));

        if self.committed.0.as_ref() != Some(&scan.head) {
            let anchor = self.ledger.anchor.as_ref().or(self.ledger.base.as_ref());
            let differences = self
                .repository
                .git
                .differences(anchor.map(String::as_str), scan.head.as_deref());
            let differences = differences.or_else(|error| self.require_base().and(Err(error)))?;
            let content = |entry: GitEntry| {
                entry.is_submodule().then_some(Content::Repository {
                    head: Some(entry.id),
                })
            };
            let paths = differences.into_iter().map(|it| (it.path, content(it.new)));
            self.committed = (Some(scan.head.clone()), paths.collect());
        }
        let committed = self
            .committed
            .1
            .keys()
            .filter(|path| !self.is_own_file(path));
        let paths: BTreeSet<_> = scan.dirty.keys().chain(committed).cloned().collect();
        for path in paths {
            if !scan.files.contains_key(&path) {
                let content = match self.committed.1.get(&path) {
                    Some(Some(submodule)) if !scan.dirty.contains_key(&path) => submodule.clone(),
                    _ => self.store.capture(&self.files, &path)?,
                };
                scan.files.insert(path, content);
            }
        }
        let fresh_for = (begun.elapsed() * FRESH_FOR_LOOKS).clamp(FRESH_FOR, FRESH_AT_MOST);
        self.scan = Scan {
            fresh_until: Some(Instant::now() + fresh_for),
            ..scan
        };
        self.capture_backlog()
    }

    /// It changes all the time, and is never the run's work. As a standing edit of the user's it is
    /// neither committed, staged nor shelved.
    fn capture_backlog(&mut self) -> Result<()> {
        if let Some(path) = &self.backlog {
            // Even one that git ignores is saved.
            let now = self.store.capture(&self.files, path)?;
            self.scan.files.insert(path.clone(), now.clone());
            let edit = self
                .ledger
                .user_edits
                .entry(path.clone())
                .or_insert(UserEdit::over_head(Content::Absent));
            (edit.without, edit.with) = (None, now);
        }
        Ok(())
    }

    /// The paths whose content differs between `before` and the latest scan.
    pub(crate) fn changed_since(&self, before: &Files) -> BTreeSet<RepoPath> {
        let now = &self.scan.files;
        let paths = before.keys().chain(now.keys());
        paths
            .filter(|path| before.get(path) != now.get(path) && !self.is_backlog(path))
            .cloned()
            .collect()
    }

    /// The paths in which HEAD differs from a snapshot's.
    pub(crate) fn committed_since(&self, before: &Snapshot) -> Result<BTreeSet<RepoPath>> {
        let differences = self
            .repository
            .git
            .differences(before.head.as_deref(), self.scan.head.as_deref())?;
        Ok(differences.into_iter().map(|it| it.path).collect())
    }

    /// Completes "It was ..." or "The agent ...".
    pub(crate) fn branch_change(&self, before: &Snapshot) -> Option<String> {
        let [old, new] =
            [&before.branch, &self.scan.branch].map(|it| it.as_deref().unwrap_or("HEAD"));
        (old != new).then(|| format!("switched from `{old}` to `{new}`, and the run went on there"))
    }
}

impl Scan {
    fn repositories(&self) -> impl Iterator<Item = RepoPath> {
        self.dirty
            .iter()
            .filter(|(_, dirty)| dirty.is_repository)
            .map(|(path, _)| path.clone())
    }
}

/// The status of the repository at `prefix`, without contents.
pub(crate) fn status(git: &Git, prefix: &RepoPath) -> Result<Scan> {
    let output = git.run(&[
        "status",
        "--porcelain=v2",
        "-z",
        "--branch",
        "--no-ahead-behind",
        "--untracked-files=all",
        "--ignored=matching",
        "--ignore-submodules=none",
        "--no-renames",
    ])?;
    let mut scan = Scan::default();
    for line in fields(&output) {
        let words = |count: usize| line.splitn(count, |byte| *byte == b' ').collect::<Vec<_>>();
        let count = match line[0] {
            b'#' => 3,
            b'1' => 9,
            b'u' => 11,
            _ => 2,
        };
        let full = |path: &[u8]| prefix.join(RepoPath::new(path).as_path());
        match words(count)[..] {
            [b"#", b"branch.oid", id] => scan.head = (id != b"(initial)").then(|| text(id)),
            [b"#", b"branch.head", name] => {
                scan.branch = (name != b"(detached)").then(|| text(name))
            }
            [
                b"1",
                _,
                kind,
                head_mode,
                index_mode,
                _,
                head_id,
                index_id,
                path,
            ] => {
                let head = GitEntry::new(head_mode, head_id);
                let index = GitEntry::new(index_mode, index_id);
                let dirty = scan.dirty.entry(full(path)).or_default();
                dirty.staged = (index != head).then_some(index);
                dirty.in_head = head.exists().then_some(head);
                dirty.is_repository = kind[0] == b'S';
            }
            [b"u", _, _, _, our_mode, _, _, _, our_id, _, path] => {
                let in_head = Some(GitEntry::new(our_mode, our_id)).filter(GitEntry::exists);
                // No entry stands for a conflict. This one only says that the index is not HEAD's.
                let staged = Some(GitEntry::absent_like(&text(our_id)));
                scan.dirty.insert(
                    full(path),
                    Dirty {
                        in_head,
                        staged,
                        ..Dirty::default()
                    },
                );
            }
            [b"!", path] => _ = scan.ignored.insert(full(path)),
            [b"?", path] => {
                // Git lists a directory only where it is a repository.
                let dirty = scan.dirty.entry(full(path)).or_default();
                dirty.is_repository |= path.ends_with(b"/");
                dirty.is_nested |= path.ends_with(b"/");
            }
            _ => {}
        }
    }
    Ok(scan)
}
