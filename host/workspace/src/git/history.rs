//! Reads and makes commits without a checkout: merges, and copies with another message.

use std::collections::BTreeMap;
use std::path::Path;

use ralph_model::text::headline;
use ralph_model::{Commit, CommitId, Identity};

use super::command::Git;
use super::objects::{GitEntry, fields, text};
use super::repository::Repository;
use super::sign::Signer;
use crate::error::{Error, RepositoryError, Result};
use crate::path::RepoPath;

/// The most bytes of the account of a merge's conflicts.
const DIFF_LIMIT: usize = 256 << 10;

/// A merge commit that no branch has.
#[derive(Debug)]
pub struct Merge {
    /// The commit.
    pub commit: CommitId,
    /// Where the two sides conflicted, if anywhere.
    pub conflicts: Option<Conflicts>,
}

/// Where the two sides of a merge conflict.
#[derive(Debug)]
pub struct Conflicts {
    /// The files.
    pub paths: Vec<String>,
    /// The lines, between git's markers.
    pub diff: String,
}

/// Returns a commit's id as an argument for git. It may have come from a file or a forge.
pub(super) fn checked(commit: &CommitId) -> Result<&str> {
    if commit.is_empty() || !commit.bytes().all(|it| it.is_ascii_hexdigit()) {
        return Err(RepositoryError::NoCommit(headline(commit, 80)).into());
    }
    Ok(commit)
}

/// Commits that are not checked out.
impl Repository {
    /// Whether the repository has a commit.
    pub fn has_commit(&self, commit: &CommitId) -> Result<bool> {
        Ok(self.git.resolve(checked(commit)?)?.is_some())
    }

    /// Whether `ancestor` is `commit`, or is in its history.
    pub fn descends_from(&self, commit: &CommitId, ancestor: &CommitId) -> Result<bool> {
        checked(commit).and(checked(ancestor))?;
        self.git.contains(commit, ancestor)
    }

    /// Returns the tip of one of this clone's branches, if it exists.
    pub fn branch_tip(&self, branch: &str) -> Result<Option<CommitId>> {
        self.tip_of(Some(branch))
    }

    /// Moves a branch of ralph's own to a commit, or with `None` deletes it. It refuses one that is
    /// checked out.
    pub fn set_own_branch(&self, branch: &str, commit: Option<&CommitId>) -> Result<()> {
        match commit {
            Some(commit) => self
                .git
                .run("branch -q --force --", &[branch, checked(commit)?])?,
            None if self.branch_tip(branch)?.is_none() => return Ok(()),
            None => self.git.run("branch -q -D --", &[branch])?,
        };
        Ok(())
    }

    /// Returns the messages of the commits after `start`, up to `tip`, oldest first.
    pub fn messages(&self, start: &CommitId, tip: &CommitId) -> Result<String> {
        let range = format!("{}..{}", checked(start)?, checked(tip)?);
        let words = "rev-list --reverse --no-commit-header --format=%B";
        self.git.text(words, &[&range])
    }

    /// Makes a commit with the files and the author of `original`, and other parents and message.
    /// If the user signs commits, it is signed, with `signing_dir` as a repository for that.
    pub fn recommit(
        &self,
        original: &CommitId,
        parents: &[&CommitId],
        message: &str,
        signing_dir: &Path,
    ) -> Result<CommitId> {
        let words = "rev-list -1 --no-commit-header --format=%an%n%ae";
        let author = self.git.text(words, &[checked(original)?])?;
        let (name, email) = author.split_once('\n').unwrap_or((&author, ""));
        let git = self.git.as_author(name, email);
        let id = git.commit_tree(&format!("{original}^{{tree}}"), parents, message)?;
        let Some(signer) = Signer::configured(self, signing_dir)? else {
            return Ok(id);
        };
        let subject = String::new();
        signer.sign(&self.git, &[Commit { id, subject }])
    }

    /// Whether merging two commits would leave conflicts.
    pub fn would_conflict(&self, ours: &CommitId, theirs: &CommitId) -> Result<bool> {
        let scratch = self.sandbox.scratch()?;
        let git = self.merge_in(&scratch.path().join("plain"), ours, theirs, &[])?;
        Ok(!unmerged(&git)?.is_empty())
    }

    /// Merges two commits. Wherever they conflict, the result is as in `theirs`: it has no markers,
    /// so its manifests and its tests can still be read.
    pub fn merge_preferring(&self, ours: &CommitId, theirs: &CommitId) -> Result<Merge> {
        let scratch = self.sandbox.scratch()?;
        let mut git = self.merge_in(&scratch.path().join("plain"), ours, theirs, &[])?;
        let conflicted = unmerged(&git)?;
        let mut conflicts = None;
        if !conflicted.is_empty() {
            let words = "diff --no-color --no-ext-diff --no-textconv --diff-filter=U";
            let diff = git.command(words).stdout_up_to(DIFF_LIMIT)?;
            conflicts = Some(Conflicts {
                paths: conflicted
                    .keys()
                    .map(|it| it.display().to_string())
                    .collect(),
                diff: text(&diff.unwrap_or_default()),
            });
            git = self.merge_in(&scratch.path().join("theirs"), ours, theirs, &["--theirs"])?;
            // That option settles lines, and leaves files that one side has deleted or renamed.
            let rest = unmerged(&git)?;
            git.set_index_entries(rest.iter().map(|(path, entry)| (path, entry.clone())))?;
        }
        let mut identity = Identity::default();
        self.complete_identity(&mut identity)?;
        let mut author = self.clone();
        author.commit_as(&identity);
        let tree = git.write_tree()?;
        let commit = author.git.commit_tree(&tree.0, &[ours, theirs], "Merge")?;
        Ok(Merge { commit, conflicts })
    }

    /// Merges in a new index and work tree under `directory`, and returns the git that sees those.
    fn merge_in(
        &self,
        directory: &Path,
        ours: &CommitId,
        theirs: &CommitId,
        options: &[&str],
    ) -> Result<Git> {
        let tree = directory.join("tree");
        fs_err::create_dir_all(&tree)?;
        let mut git = self.git.with_index(directory, "index");
        git = git.with_env("GIT_DIR", &self.git_dir);
        git = git.with_env("GIT_WORK_TREE", &tree);
        git = git.with_env("GIT_LFS_SKIP_SMUDGE", "1");
        git.directory = tree;
        let sides = [checked(ours)?, checked(theirs)?];
        let bases = self.git.text("merge-base --all", &sides)?;
        let settings = [
            "merge.conflictStyle=diff3",
            "core.sparseCheckout=false",
            "core.splitIndex=false",
        ];
        git.command_with(&settings, "read-tree")
            .args([sides[0]])
            .run()?;
        let command = git.command_with(&settings, "merge-recursive").args(options);
        let command = command.args(bases.lines()).args(["--"]).args(sides);
        // A merge driver is one of the user's programs.
        let output = command.runs_users_programs(true).output()?;
        if !output.succeeded() && unmerged(&git)?.is_empty() {
            return Err(Error::Git {
                subcommand: "merge-recursive",
                exit: output.exit,
                stderr: text(&[output.stdout, output.stderr].concat()),
            });
        }
        Ok(git)
    }
}

/// Returns each path that a merge has left in conflict, with its entry on the second side.
fn unmerged(git: &Git) -> Result<BTreeMap<RepoPath, GitEntry>> {
    let mut entries = BTreeMap::new();
    for line in fields(&git.run("ls-files -z --unmerged", &[])?) {
        // Each is `MODE ID STAGE`, a tab and the path. The stages of a path are in order.
        let tab = line.iter().position(|byte| *byte == b'\t').unwrap_or(0);
        let entry = match Vec::from_iter(text(&line[..tab]).split(' '))[..] {
            [mode, id, "3"] => GitEntry::new(mode, id),
            [_, id, _] => GitEntry::absent_like(id),
            _ => continue,
        };
        entries.insert(RepoPath::new(&line[tab + 1..]), entry);
    }
    Ok(entries)
}

impl Git {
    /// Returns a git whose commits have this author and committer.
    pub(super) fn as_author(&self, name: &str, email: &str) -> Self {
        let mut git = self.clone();
        for role in ["AUTHOR", "COMMITTER"] {
            git = git.with_env(format!("GIT_{role}_NAME"), name);
            git = git.with_env(format!("GIT_{role}_EMAIL"), email);
        }
        git
    }

    /// Makes an unsigned commit, and moves no branch.
    pub(super) fn commit_tree(
        &self,
        tree: &str,
        parents: &[&CommitId],
        message: &str,
    ) -> Result<CommitId> {
        let mut command = self.command("commit-tree --no-gpg-sign").args([tree]);
        for parent in parents {
            command = command.args(["-p", checked(parent)?]);
        }
        let message = format!("{}\n", message.trim_end());
        let id = command.with(|it| it.stdin(message.into_bytes())).run()?;
        Ok(CommitId::new(text(&id)))
    }
}
