//! Changing to a branch, and pushing it.

use std::time::Duration;

use ralph_model::Problem;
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
    pub fn branch(&self) -> Result<Option<String>, Problem> {
        let reference = self.git.ask(&["symbolic-ref", "--quiet", "HEAD"])?;
        Ok(reference.and_then(|it| it.strip_prefix("refs/heads/").map(String::from)))
    }

    /// Whether this clone or a remote has it. A name that no branch can have is an error.
    pub(crate) fn has_branch(&self, name: &str) -> Result<bool, Problem> {
        let reference = format!("refs/heads/{name}");
        if name.starts_with('-')
            || name == "@"
            || self.git.ask(&["check-ref-format", &reference])?.is_none()
        {
            let message = format!("a branch cannot be named `{}`", headline(name, 80));
            return Err(Problem::new(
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
    pub fn switch_to(&self, name: &str) -> Result<(), Problem> {
        let how = if self.has_branch(name)? { "--guess" } else { "--create" };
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
        Err(Problem::new(
            format!("git cannot change to the branch `{name}`: {}", text(&output.stderr)),
            "Nothing was changed. Mend that, or name another.",
        ))
    }

    /// The one that git would push `branch` to, or else the only one.
    pub fn remote_for(&self, branch: &str) -> Result<Option<Remote>, Problem> {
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
            url: self.git.line(&["remote", "get-url", "--push", "--", &name])?,
            name,
        }))
    }

    /// As far as this clone knows.
    pub fn remote_has(&self, remote: &Remote, branch: &str) -> Result<bool, Problem> {
        Ok(self
            .git
            .ask(&["show-ref", "--verify", &format!("refs/remotes/{}/{branch}", remote.name)])?
            .is_some())
    }

    /// Whether it is the one that pull requests lead to.
    pub fn is_trunk(&self, branch: &str) -> Result<bool, Problem> {
        let heads = self.git.line(&[
            "for-each-ref",
            "--format=%(symref:lstrip=3)",
            "refs/remotes/*/HEAD",
        ])?;
        Ok(heads.lines().chain(["main", "master"]).any(|it| it == branch))
    }

    /// Outside the sandbox, where the credentials are. So it runs no hook, which could run what an
    /// agent has written, and does itself what the hook of Git LFS would.
    pub fn push(&self, remote: &Remote, branch: &str) -> Result<(), Problem> {
        let (git, name) = (Git::new(self.sandbox.lifted(), &self.root), remote.name.as_str());
        let refspec = format!("refs/heads/{branch}:refs/heads/{branch}");
        let large_files = self
            .common_dir
            .join("lfs/objects")
            .is_dir()
            .then(|| vec!["lfs", "push", "--", name, branch]);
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
                &git.command(&args).time_limit(PUSH_LIMIT).interruptible(true).plumbing(false),
            )?;
            if !output.succeeded() {
                let message =
                    format!("failed to push `{branch}` to `{name}`: {}", text(&output.stderr));
                return Err(Problem::new(
                    message,
                    "The work is on that branch. Mend the cause, and push it yourself.",
                ));
            }
        }
        Ok(())
    }
}
