//! Finds the run's commits whose changes the user has taken back.
//!
//! It goes by content. A squash or a rebase gives a change another id and keeps it, while
//! `git revert` keeps the commit and drops its change.

use std::collections::BTreeSet;

use ralph_model::CommitId;

use crate::git::{Git, fields, path_list};
use crate::path::RepoPath;
use crate::{Repository, Result};

/// The user's side of the comparison.
pub(crate) struct UsersWork<'a> {
    pub repository: &'a Repository,
    pub tip: &'a str,
    /// Whether their files count too, since `git reset HEAD~` leaves a commit's change there.
    pub is_checked_out: bool,
    /// Its statuses change with every commit, and are no part of the work.
    pub backlog: Option<&'a RepoPath>,
}

impl UsersWork<'_> {
    /// Those of the commits, oldest first, that could be applied again.
    pub(crate) fn lacks(&self, commits: &[CommitId]) -> Result<Vec<CommitId>> {
        let git = &self.repository.git;
        let Some(last) = commits.last() else {
            return Ok(Vec::new());
        };
        let differences = git.differences(Some(last.as_str()), Some(self.tip))?;
        let mut changed: BTreeSet<_> = differences.into_iter().map(|it| it.path).collect();
        changed.retain(|path| Some(path) != self.backlog);
        let suspects = commits_touching(git, commits, &changed)?;
        if suspects.is_empty() {
            return Ok(Vec::new());
        }
        let scratch = git.sandbox.scratch()?;
        let runs = git.with_index(scratch.path(), "run", last.as_str())?;
        let users = git.with_index(scratch.path(), "user", self.tip)?;
        if self.is_checked_out {
            let args = [
                "update-index",
                "--add",
                "--remove",
                "--replace",
                "-z",
                "--stdin",
            ];
            // It fails where a directory has taken a file's place, and the commit's version counts.
            let _ = users.feed(&args, &path_list(&changed));
        }
        let mut lacking = Vec::new();
        for commit in suspects {
            let parent = git.tree_ish(git.resolve(&format!("{commit}^"))?.as_deref())?;
            let patch = git.patch(&parent, commit.as_str(), self.backlog)?;
            let apply = ["apply", "--cached", "--whitespace=nowarn"];
            // A later commit of the run's own may have reversed it.
            let is_superseded = runs
                .feed(&[&apply[..], &["--check"]].concat(), &patch)
                .is_ok();
            if !is_superseded && users.feed(&apply, &patch).is_ok() {
                lacking.push(commit.clone());
            }
        }
        Ok(lacking)
    }
}

fn commits_touching<'a>(
    git: &Git,
    commits: &'a [CommitId],
    paths: &BTreeSet<RepoPath>,
) -> Result<Vec<&'a CommitId>> {
    let ids: String = commits
        .iter()
        .flat_map(|commit| [commit.as_str(), "\n"])
        .collect();
    let args = [
        "diff-tree",
        "--stdin",
        "--always",
        "--root",
        "-r",
        "-z",
        "--name-only",
    ];
    let output = git.feed(&args, ids.as_bytes())?;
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
