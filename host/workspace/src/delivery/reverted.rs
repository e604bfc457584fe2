//! Finds the run's delivered commits whose changes the user has since reverted or dropped.
//!
//! It goes by content. A squash or a rebase gives a change another id and keeps it, while
//! `git revert` keeps the commit and drops its change.

use std::collections::BTreeSet;

use ralph_model::CommitId;

use crate::error::Result;
use crate::git::command::Git;
use crate::git::objects::{commit_list, fields, path_list};
use crate::path::RepoPath;

/// What the user has, to be compared with the run's commits.
pub(super) struct UsersWork<'a> {
    pub git: &'a Git,
    /// The tip of their branch.
    pub tip: CommitId,
    /// Whether their files count too, since `git reset HEAD~` leaves a commit's change there.
    pub is_checked_out: bool,
    /// The backlog, whose statuses change with every commit and are no part of the work.
    pub backlog: Option<&'a RepoPath>,
}

impl UsersWork<'_> {
    /// Returns those of the commits, oldest first, that could be applied again.
    pub(super) fn reverted(&self, commits: &[CommitId]) -> Result<Vec<CommitId>> {
        let git = self.git;
        let Some(last) = commits.last() else {
            return Ok(Vec::new());
        };
        let mut changed = git.differing_paths(last, &self.tip)?;
        changed.retain(|path| Some(path) != self.backlog);
        let suspects = commits_touching(git, commits, &changed)?;
        if suspects.is_empty() {
            return Ok(Vec::new());
        }
        let scratch = git.sandbox.scratch()?;
        let runs = git.with_index(scratch.path(), "run");
        runs.run("read-tree", &[last.as_str()])?;
        let users = git.with_index(scratch.path(), "user");
        users.run("read-tree", &[self.tip.as_str()])?;
        if self.is_checked_out {
            let words = "update-index --add --remove --replace -z --stdin";
            // It fails where a directory has taken a file's place, and the commit's version counts.
            let _ = users.run_with_stdin(words, &path_list(&changed));
        }
        let mut reverted = Vec::new();
        for commit in suspects {
            let parent = git.tree_id(&git.parent(commit)?)?;
            let patch = git.patch(&parent, &commit.into(), self.backlog)?;
            let succeeds = |git: &Git, words| git.run_with_stdin(words, &patch).is_ok();
            // A later commit of the run's own may have reversed it.
            let is_superseded = succeeds(&runs, "apply --cached --whitespace=nowarn --check");
            // This one is really applied, to the private index, since later patches may need it.
            if !is_superseded && succeeds(&users, "apply --cached --whitespace=nowarn") {
                reverted.push(commit.clone());
            }
        }
        Ok(reverted)
    }
}

/// Returns those of the commits that change any of `paths`.
fn commits_touching<'a>(
    git: &Git,
    commits: &'a [CommitId],
    paths: &BTreeSet<RepoPath>,
) -> Result<Vec<&'a CommitId>> {
    // Git prints each commit's id, and then its paths.
    let words = "diff-tree --stdin --always --root -r -z --name-only";
    let output = git.run_with_stdin(words, &commit_list(commits))?;
    let mut upcoming = commits.iter().peekable();
    let mut current = None;
    let mut touching = Vec::new();
    for field in fields(&output) {
        if let Some(commit) = upcoming.next_if(|commit| commit.as_str().as_bytes() == field) {
            current = Some(commit);
        } else if paths.contains(&RepoPath::new(field)) {
            touching.extend(current.take());
        }
    }
    Ok(touching)
}
