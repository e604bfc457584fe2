//! Remotes: finding them, and cloning, fetching and pushing.
//!
//! These commands run outside the sandbox, where the credentials are. So they run no hook, which
//! could run what an agent has written. No push to a branch is forced.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use ralph_model::CommitId;
use ralph_model::text::headline;
use ralph_process::{Command, Output, Sandbox};

use super::command::Git;
use super::history::checked;
use super::objects::text;
use super::repository::Repository;
use crate::error::{Error, RepositoryError, Result};

const TIME_LIMIT: Duration = Duration::from_mins(10);
/// The limit of a command that the user cannot interrupt.
const SHORT_TIME_LIMIT: Duration = Duration::from_secs(30);
/// A credential helper that answers from the environment, so that the token is in no argument list
/// and no file.
const HELPER: &str = r#"!f() { test "$1" != get || printf 'username=%s\npassword=%s\n' "$RALPH_GIT_USER" "$RALPH_GIT_TOKEN"; }; f"#;
pub(super) const PUSH: &str = "push --porcelain --no-follow-tags --recurse-submodules=no";

/// One of a clone's remotes.
#[derive(Clone)]
pub struct Remote {
    /// The remote's name, such as `origin`.
    pub name: String,
    /// The address that pushes go to.
    pub url: String,
    /// Its `url` as the settings have it, before any `pushurl` or `insteadOf`.
    pub written_url: String,
}

/// A repository's address, with a token for when the user's own credentials do not serve.
#[derive(Clone)]
pub struct GitRemote {
    /// The address.
    pub url: String,
    /// The token.
    pub login: Option<GitLogin>,
}

/// A token with which git logs in over HTTP.
#[derive(Clone)]
pub struct GitLogin {
    /// The one scheme, host and port that gets it, such as `https://example.org`.
    pub origin: String,
    /// The user's name that goes with it.
    pub user: String,
    /// The token.
    pub token: String,
}

/// Leaves out the address too, which may have a password.
impl fmt::Debug for GitRemote {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("GitRemote").finish_non_exhaustive()
    }
}

/// What has come of a push.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Pushed {
    /// The branch is at the commit.
    Done,
    /// Somebody else has moved the branch, and it is left as it is.
    BranchMoved,
}

/// The clone's remotes.
impl Repository {
    /// Returns the remote that git would push `branch` to, or else the only one.
    pub fn remote_for(&self, branch: &str) -> Result<Option<Remote>> {
        let remotes = self.git.text("remote", &[])?;
        let mut wanted = Vec::new();
        for key in [
            &format!("branch.{branch}.pushRemote"),
            "remote.pushDefault",
            &format!("branch.{branch}.remote"),
        ] {
            wanted.extend(self.git.try_run("config", &[key])?);
        }
        // The whole list is a remote's name if there is only one.
        wanted.extend(["origin".to_owned(), remotes.clone()]);
        let exists = |name: &String| remotes.lines().any(|remote| remote == name);
        let name = wanted.into_iter().find(exists);
        name.map(|name| self.remote(&name)).transpose()
    }

    /// Returns all the remotes.
    pub fn remotes(&self) -> Result<Vec<Remote>> {
        let names = self.git.text("remote", &[])?;
        names.lines().map(|name| self.remote(name)).collect()
    }

    /// Whether the user has told a forge's own program that requests go to this remote.
    pub fn is_chosen_base(&self, remote: &Remote) -> Result<bool> {
        let pattern = r"^remote\..*\.[a-z]+-resolved$";
        let chosen = self
            .git
            .try_run("config --name-only --get-regexp", &[pattern, "^base$"])?;
        let section = format!("remote.{}", remote.name);
        let is_its = |key: &str| key.rsplit_once('.').is_some_and(|it| it.0 == section);
        Ok(chosen.unwrap_or_default().lines().any(is_its))
    }

    /// Whether a remote has a branch, as far as this clone knows.
    pub fn remote_has(&self, remote: &Remote, branch: &str) -> Result<bool> {
        let name = format!("refs/remotes/{}/{branch}", remote.name);
        Ok(self.git.try_run("show-ref --verify", &[&name])?.is_some())
    }

    fn remote(&self, name: &str) -> Result<Remote> {
        let written = self
            .git
            .try_run("config", &[&format!("remote.{name}.url")])?;
        Ok(Remote {
            name: name.to_owned(),
            url: self.git.text("remote get-url --push --", &[name])?,
            written_url: written.unwrap_or_default(),
        })
    }
}

/// Cloning, fetching and pushing.
impl Repository {
    /// Clones a repository into `directory`, which must be missing or empty.
    pub fn clone_from(remote: &GitRemote, directory: &Path, sandbox: &Sandbox) -> Result<Self> {
        fs_err::create_dir_all(directory)?;
        let transport = Transport::new(sandbox, directory, remote.login.as_ref());
        let output = transport.run(
            "clone --quiet --no-recurse-submodules",
            &["--", &remote.url, "."],
        )?;
        succeeded("clone", &output)?;
        Self::require(directory, sandbox)
    }

    /// Fetches a branch's commits, and returns its tip, or `None` if the remote has no such branch.
    /// None of the user's references moves.
    pub fn fetch_branch(&self, remote: &GitRemote, branch: &str) -> Result<Option<CommitId>> {
        self.fetch_reference(remote, &self.branch_ref(branch)?)
    }

    pub(super) fn fetch_reference(
        &self,
        remote: &GitRemote,
        reference: &str,
    ) -> Result<Option<CommitId>> {
        // A name of its own keeps fetches that run at once apart.
        let landing = format!("refs/ralph/fetched/{:016x}", fastrand::u64(..));
        let refspec = format!("{reference}:{landing}");
        let words =
            "fetch --quiet --no-tags --no-write-fetch-head --no-recurse-submodules --refmap=";
        let transport = self.transport(remote);
        let output = transport.run(words, &["--", &remote.url, &refspec])?;
        if text(&output.stderr).contains("couldn't find remote ref") {
            return Ok(None);
        }
        succeeded("fetch", &output)?;
        let tip = self.git.resolve(&landing)?;
        self.git.run("update-ref -d", &[&landing])?;
        Ok(tip)
    }

    /// Moves a remote's branch forward to `commit`, or makes it. With `expected`, the branch has to
    /// be exactly there, so that commits which somebody has taken off it do not come back.
    pub fn push_commit(
        &self,
        remote: &GitRemote,
        commit: &CommitId,
        branch: &str,
        expected: Option<&CommitId>,
    ) -> Result<Pushed> {
        let target = self.branch_ref(branch)?;
        // Git would take an empty source to mean that the branch is to be deleted.
        checked(commit)?;
        // A lease lets git push whatever the history is, so that is checked here.
        if let Some(expected) = expected
            && !self.git.contains(commit, expected)?
        {
            return Ok(Pushed::BranchMoved);
        }
        let lease = expected.map(|expected| format!("--force-with-lease={target}:{expected}"));
        let transport = self.transport(remote);
        let output = self.push_with(&transport, lease.as_deref(), &remote.url, commit, &target)?;
        if text(&output.stdout).contains("\t[rejected]") {
            tracing::debug!(branch, "the remote's branch has moved");
            return Ok(Pushed::BranchMoved);
        }
        succeeded("push", &output)?;
        Ok(Pushed::Done)
    }

    /// Pushes the branch `source` as the remote's `branch`, and has it track that.
    pub fn push(
        &self,
        remote: &Remote,
        login: Option<&GitLogin>,
        source: &str,
        branch: &str,
    ) -> Result<()> {
        let transport = Transport::new(&self.sandbox, &self.root, login);
        let source = self.branch_ref(source)?;
        let target = self.branch_ref(branch)?;
        let option = Some("--set-upstream");
        let output = self.push_with(&transport, option, &remote.name, &source, &target)?;
        if output.succeeded() {
            return Ok(());
        }
        Err(Error::from(RepositoryError::Push {
            branch: branch.to_owned(),
            remote: remote.name.clone(),
            stderr: complaint(&output),
        }))
    }

    /// Pushes, and first does what the hook of Git LFS would. Returns the last command's output.
    fn push_with(
        &self,
        transport: &Transport<'_>,
        option: Option<&str>,
        remote: &str,
        source: &str,
        target: &str,
    ) -> Result<Output> {
        if self.common_dir.join("lfs/objects").is_dir() {
            let output = transport.run("lfs push", &["--", remote, source])?;
            if !output.succeeded() {
                return Ok(output);
            }
        }
        let refspec = format!("{source}:{target}");
        let args = Vec::from_iter(option.into_iter().chain(["--", remote, &refspec]));
        transport.run(PUSH, &args)
    }

    pub(super) fn transport<'a>(&self, remote: &'a GitRemote) -> Transport<'a> {
        Transport::new(&self.sandbox, &self.root, remote.login.as_ref())
    }

    /// Returns a branch's full name. A forge may have given the name, so it is checked.
    fn branch_ref(&self, branch: &str) -> Result<String> {
        let name = format!("refs/heads/{branch}");
        match self.git.try_run("check-ref-format", &[&name])? {
            Some(_) => Ok(name),
            None => Err(RepositoryError::BadBranchName(headline(branch, 80)).into()),
        }
    }
}

/// Runs the commands that reach a remote.
pub(super) struct Transport<'a> {
    git: Git,
    is_uninterrupted: bool,
    login: Option<&'a GitLogin>,
}

impl<'a> Transport<'a> {
    fn new(sandbox: &Sandbox, directory: &Path, login: Option<&'a GitLogin>) -> Self {
        let git = Git::new(sandbox.unconfined(), directory);
        Self {
            git,
            is_uninterrupted: false,
            login,
        }
    }

    /// Has commands run even once the user has asked for a stop, but only briefly.
    pub(super) fn uninterrupted(self, is_uninterrupted: bool) -> Self {
        Self {
            is_uninterrupted,
            ..self
        }
    }

    /// Runs a command with the user's own credentials and, if it fails, with the token.
    pub(super) fn run(&self, words: &'static str, args: &[&str]) -> Result<Output> {
        let run = |git: &Git, settings: &[&str]| {
            let command = git.command_with(settings, words).args(args);
            let command = command.in_english().supervised(TIME_LIMIT);
            if self.is_uninterrupted {
                let briefly = |it: Command| it.time_limit(SHORT_TIME_LIMIT).interruptible(false);
                return command.with(briefly).output();
            }
            command.output()
        };
        let output = run(&self.git, &[])?;
        // A push prints each reference once the server has let it in.
        let is_settled = output.succeeded() || output.stdout.starts_with(b"To ");
        let Some(login) = self.login.filter(|_| !is_settled) else {
            return Ok(output);
        };
        tracing::debug!("trying git again, with the forge's token");
        // The empty value drops the user's helpers, which would store the token.
        let key = format!("credential.{}.helper", login.origin);
        let git = self.git.with_env("RALPH_GIT_USER", &login.user);
        let git = git.with_env("RALPH_GIT_TOKEN", &login.token);
        run(&git, &[&format!("{key}="), &format!("{key}={HELPER}")])
    }
}

pub(super) fn succeeded(subcommand: &'static str, output: &Output) -> Result<()> {
    if output.succeeded() {
        return Ok(());
    }
    Err(Error::Git {
        subcommand,
        exit: output.exit,
        stderr: complaint(output),
    })
}

/// Returns what git has said of a failure. A push gives its reason on standard output.
fn complaint(output: &Output) -> String {
    let stdout = text(&output.stdout);
    let refusals = stdout.lines().filter(|line| line.starts_with('!'));
    let stderr = text(&output.stderr);
    let reasons = refusals.filter_map(|line| line.rsplit('\t').next());
    Vec::from_iter(reasons.chain([stderr.as_str()])).join("\n")
}
