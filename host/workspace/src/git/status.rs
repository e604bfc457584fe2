//! Parses `git status`.

use std::collections::{BTreeMap, BTreeSet};

use ralph_model::CommitId;

use super::command::Git;
use super::objects::{GitEntry, fields, text};
use crate::error::Result;
use crate::path::RepoPath;

/// What `git status` says of a work tree.
#[derive(Debug, Default)]
pub(crate) struct Status {
    /// The commit that is checked out, if the branch has any.
    pub head: Option<CommitId>,
    /// The branch that is checked out, unless HEAD is detached.
    pub branch: Option<String>,
    /// The paths whose index entry or content differs from HEAD.
    pub dirty: BTreeMap<RepoPath, Dirty>,
    /// What git ignores. A directory is listed, and not walked.
    pub ignored: BTreeSet<RepoPath>,
}

/// What git knows of a path that differs from HEAD.
#[derive(Debug, Clone, Default)]
pub(crate) struct Dirty {
    /// The path's entry in HEAD, unless it is new.
    pub in_head: Option<GitEntry>,
    /// The path's entry in the index, where that differs from HEAD's.
    pub staged: Option<GitEntry>,
    /// Whether the path belongs to a repository inside this one, so that this one cannot commit it.
    pub is_nested: bool,
    /// Whether the path is the top of such a repository.
    is_repository: bool,
}

impl Dirty {
    /// Returns the index entry that takes back what is staged, if anything is.
    pub(crate) fn unstaged_entry(&self) -> Option<GitEntry> {
        let absent = GitEntry::absent_like(&self.staged.as_ref()?.id);
        Some(self.in_head.clone().unwrap_or(absent))
    }
}

impl Status {
    /// Runs `git status`, and puts `prefix` before each path.
    pub(crate) fn read(git: &Git, prefix: &RepoPath) -> Result<Self> {
        let words = "status --porcelain=v2 -z --branch --no-ahead-behind --untracked-files=all \
            --ignored=matching --ignore-submodules=none --no-renames";
        let mut status = Self::default();
        for line in fields(&git.run(words, &[])?) {
            status.add_line(line, prefix);
        }
        Ok(status)
    }

    /// Yields the dirty paths that are repositories of their own.
    pub(crate) fn repositories(&self) -> impl Iterator<Item = RepoPath> {
        let repositories = self.dirty.iter().filter(|(_, dirty)| dirty.is_repository);
        repositories.map(|(path, _)| path.clone())
    }

    fn add_line(&mut self, line: &[u8], prefix: &RepoPath) {
        // The last word is a path or a name, which may hold spaces.
        let word_count = match line[0] {
            b'#' => 3,
            b'1' => 9,
            b'u' => 11,
            _ => 2,
        };
        let full = |path: &[u8]| prefix.join(RepoPath::new(path));
        match Vec::from_iter(line.splitn(word_count, |byte| *byte == b' '))[..] {
            [b"#", b"branch.oid", id] => {
                self.head = (id != b"(initial)").then(|| CommitId::new(text(id)));
            }
            [b"#", b"branch.head", name] => {
                self.branch = (name != b"(detached)").then(|| text(name));
            }
            // A tracked path that has changed.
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
                let dirty = self.dirty.entry(full(path)).or_default();
                dirty.staged = (index != head).then_some(index);
                dirty.in_head = head.exists().then_some(head);
                dirty.is_repository = kind[0] == b'S';
            }
            // A path in conflict.
            [b"u", _, _, _, our_mode, _, _, _, our_id, _, path] => {
                let dirty = Dirty {
                    in_head: Some(GitEntry::new(our_mode, our_id)).filter(GitEntry::exists),
                    // No entry stands for a conflict. This one says that the index is not HEAD's.
                    staged: Some(GitEntry::absent_like(&text(our_id))),
                    ..Dirty::default()
                };
                self.dirty.insert(full(path), dirty);
            }
            [b"!", path] => _ = self.ignored.insert(full(path)),
            // An untracked path. Git lists a directory only where it is a repository.
            [b"?", path] => {
                let dirty = self.dirty.entry(full(path)).or_default();
                dirty.is_repository |= path.ends_with(b"/");
                dirty.is_nested |= path.ends_with(b"/");
            }
            _ => {}
        }
    }
}
