//! Changing to a branch, and pushing it.

use std::path::Path;
use std::time::Duration;

use ralph_model::Diagnostic;
use ralph_model::text::headline;

use crate::Repository;
use crate::git::{Git, text};

const PUSH_LIMIT: Duration = Duration::from_mins(10);

pub struct Remote {
    pub name: String,
    pub url: String,
}

impl Repository {
    /// `None` if HEAD is detached.
    pub fn branch(&self) -> Result<Option<String>, Diagnostic> {
        let reference = self.git.ask(&["symbolic-ref", "--quiet", "HEAD"])?;
        Ok(reference.and_then(|it| it.strip_prefix("refs/heads/").map(String::from)))
    }

    /// The tip of a branch or, for `None`, of a HEAD that is detached.
    pub(crate) fn tip_of(&self, branch: Option<&str>) -> crate::Result<Option<String>> {
        match branch {
            Some(name) => self.git.resolve(&format!("refs/heads/{name}")),
            None if self.branch()?.is_none() => self.git.head(),
            None => Ok(None),
        }
    }

    /// Why the checkout does not have this branch's files at present, if it does not.
    pub(crate) fn why_not_on(&self, branch: Option<&str>) -> crate::Result<Option<String>> {
        if let Some(operation) = self.operation_in_progress() {
            return Ok(Some(format!(
                "a {operation} is in progress in your checkout"
            )));
        }
        let left = || format!("your checkout has left `{}`", branch.unwrap_or("HEAD"));
        Ok((self.branch()?.as_deref() != branch).then(left))
    }

    /// Makes a branch at a remote's of that name, or else at HEAD, unless there is one already.
    /// Returns whether it has.
    pub fn create_branch(&self, name: &str) -> Result<bool, Diagnostic> {
        if self.has_branch(name)? && self.tip_of(Some(name))?.is_some() {
            return Ok(false);
        }
        let remotes = self.git.line(&[
            "for-each-ref",
            "--format=%(refname)",
            &format!("refs/remotes/*/{name}"),
        ])?;
        match self.git.refusal(&[
            "branch",
            "--quiet",
            name,
            remotes.lines().next().unwrap_or("HEAD"),
        ])? {
            None => Ok(true),
            Some(said) => Err(Diagnostic::new(
                format!("git cannot make the branch `{name}`: {said}"),
                "It needs a commit to start from.",
            )),
        }
    }

    pub fn delete_merged_branch(&self, name: &str) -> Result<(), Diagnostic> {
        Ok(self
            .git
            .run(&["branch", "--quiet", "--delete", name])
            .map(drop)?)
    }

    /// Whether this directory is one of its linked worktrees, or was before that was deleted.
    pub fn has_worktree(&self, directory: &Path) -> bool {
        directory
            .file_name()
            .is_some_and(|name| self.common_dir.join("worktrees").join(name).exists())
    }

    /// Removes git's entry for a linked worktree, so that its branch is no longer checked out.
    pub fn forget_worktree(&self, directory: &Path) -> Result<(), Diagnostic> {
        let entry = self
            .common_dir
            .join("worktrees")
            .join(directory.file_name().unwrap_or_default());
        Ok(if self.has_worktree(directory) {
            fs_err::remove_dir_all(entry)
        } else {
            Ok(())
        }?)
    }

    /// Whether this clone or a remote has it. A name that no branch can have is an error.
    pub fn has_branch(&self, name: &str) -> Result<bool, Diagnostic> {
        let reference = format!("refs/heads/{name}");
        if name.starts_with('-')
            || name == "@"
            || self.git.ask(&["check-ref-format", &reference])?.is_none()
        {
            let message = format!("a branch cannot be named `{}`", headline(name, 80));
            return Err(Diagnostic::new(
                message,
                "Use a name such as `ralph/login`, as `--branch=NAME`.",
            ));
        }
        let listed = self.git.line(&[
            "for-each-ref",
            "--format=%(refname)",
            &reference,
            &format!("refs/remotes/*/{name}"),
        ])?;
        Ok(listed.lines().any(|it| it.ends_with(&format!("/{name}"))))
    }

    /// Makes the branch if need be. Uncommitted changes come along.
    pub fn switch_to(&self, name: &str) -> Result<(), Diagnostic> {
        let how = if self.has_branch(name)? {
            "--guess"
        } else {
            "--create"
        };
        let output = self.git.output(&self.git.command(&[
            "switch",
            "--quiet",
            "--no-overwrite-ignore",
            how,
            name,
        ]))?;
        if output.succeeded() {
            return Ok(());
        }
        Err(Diagnostic::new(
            format!(
                "git cannot change to the branch `{name}`: {}",
                text(&output.stderr)
            ),
            "Nothing was changed. Mend that, or name another.",
        ))
    }

    /// The one that git would push `branch` to, or else the only one.
    pub fn remote_for(&self, branch: &str) -> Result<Option<Remote>, Diagnostic> {
        let (listed, mut wanted) = (self.git.line(&["remote"])?, Vec::new());
        for key in [
            format!("branch.{branch}.pushRemote"),
            "remote.pushDefault".to_owned(),
            format!("branch.{branch}.remote"),
        ] {
            wanted.extend(self.git.ask(&["config", &key])?);
        }
        let Some(name) = wanted
            .into_iter()
            .chain(["origin".to_owned(), listed.clone()])
            .find(|name| listed.lines().any(|it| it == name))
        else {
            return Ok(None);
        };
        Ok(Some(Remote {
            url: self
                .git
                .line(&["remote", "get-url", "--push", "--", &name])?,
            name,
        }))
    }

    /// As far as this clone knows.
    pub fn remote_has(&self, remote: &Remote, branch: &str) -> Result<bool, Diagnostic> {
        Ok(self
            .git
            .ask(&[
                "show-ref",
                "--verify",
                &format!("refs/remotes/{}/{branch}", remote.name),
            ])?
            .is_some())
    }

    /// Whether it is the one that pull requests lead to.
    pub fn is_trunk(&self, branch: &str) -> Result<bool, Diagnostic> {
        let heads = self.git.line(&[
            "for-each-ref",
            "--format=%(symref:lstrip=3)",
            "refs/remotes/*/HEAD",
        ])?;
        Ok(heads
            .lines()
            .chain(["main", "master"])
            .any(|it| it == branch))
    }

    /// Pushes the branch `source` as the remote's `branch`.
    ///
    /// It runs outside the sandbox, where the credentials are. So it runs no hook, which could run what an
    /// agent has written, and does itself what the hook of Git LFS would.
    pub fn push(&self, remote: &Remote, source: &str, branch: &str) -> Result<(), Diagnostic> {
        let (git, name) = (
            Git::new(self.sandbox.unconfined(), &self.root),
            remote.name.as_str(),
        );
        let refspec = format!("refs/heads/{source}:refs/heads/{branch}");
        let large_files = self
            .common_dir
            .join("lfs/objects")
            .is_dir()
            .then(|| vec!["lfs", "push", "--", name, source]);
        let commits = vec![
            "push",
            "--quiet",
            "--set-upstream",
            "--no-follow-tags",
            "--recurse-submodules=no",
            "--",
            name,
            &refspec,
        ];
        for args in large_files.into_iter().chain([commits]) {
            let output = git.output(
                &git.command(&args)
                    .time_limit(PUSH_LIMIT)
                    .interruptible(true)
                    .plumbing(false),
            )?;
            if !output.succeeded() {
                let message = format!(
                    "failed to push `{branch}` to `{name}`: {}",
                    text(&output.stderr)
                );
                return Err(Diagnostic::new(
                    message,
                    "The work is on that branch. Mend the cause, and push it yourself.",
                ));
            }
        }
        Ok(())
    }
}
