//! Runs the `git` program in the sandbox. Every git command of Ralph's goes through here.
//!
//! A command is given in two parts. `words` is the subcommand with its fixed options, and is split
//! at spaces; it is `'static`, so no name or path is ever split. `args` are passed as they are.

use std::collections::{BTreeSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ralph_model::{Channel, Commit, CommitId, Exit, Halt};
use ralph_process::{Command, Output, ProcessError, Sandbox};
use ralph_util::lock;

use super::objects::{Difference, GitEntry, TreeId, TreeIsh, commit_list, fields, text};
use crate::error::{Error, Result};
use crate::path::RepoPath;

/// The longest that a command may take. Hooks and filters are the user's programs, and may take
/// long, but not all night.
pub(crate) const TIME_LIMIT: Duration = Duration::from_mins(30);

/// How many outputs [`Git::run_cached`] keeps, and the size of the largest.
const CACHE_ENTRIES: usize = 16;
const CACHE_ENTRY_LIMIT: usize = 256 << 10;

/// The `git` program, set up for one directory.
#[derive(Debug, Clone)]
pub(crate) struct Git {
    pub sandbox: Sandbox,
    pub directory: PathBuf,
    /// Whether the configuration names programs, other than LFS, that git runs unasked.
    pub has_filters: bool,
    env: Vec<(OsString, OsString)>,
    /// The latest outputs of [`Self::run_cached`], newest first.
    cache: Arc<Mutex<VecDeque<CachedOutput>>>,
}

#[derive(Debug)]
struct CachedOutput {
    command_line: Vec<OsString>,
    stdout: Vec<u8>,
}

/// A git command that has not run yet, for the cases that [`Git`]'s own methods do not cover.
#[must_use]
pub(crate) struct GitCommand<'a> {
    git: &'a Git,
    subcommand: &'static str,
    command: Command,
}

impl GitCommand<'_> {
    pub(crate) fn args(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.with(|command| command.args(args))
    }

    /// Changes the underlying command, as for its input or its time limit.
    pub(crate) fn with(mut self, change: impl FnOnce(Command) -> Command) -> Self {
        self.command = change(self.command);
        self
    }

    /// Has git write its messages in English, for a caller that has to recognise them.
    pub(crate) fn in_english(self) -> Self {
        self.with(|command| command.env("LC_ALL", "C"))
    }

    /// Says whether the command may start a program that the user has configured, such as a filter
    /// or a merge driver. If so, it is fully confined.
    pub(crate) fn runs_users_programs(self, runs: bool) -> Self {
        self.with(|command| command.runs_users_programs(runs))
    }

    /// Runs the command like an agent's or a check's: it is supervised, and can be interrupted.
    pub(crate) fn supervised(self, limit: Duration) -> Self {
        self.with(|it| it.time_limit(limit).interruptible(true).plumbing(false))
    }

    /// Runs the command, and returns its output whether or not it succeeds.
    pub(crate) fn output(self) -> Result<Output> {
        self.traced(Sandbox::output, |output| output.exit)
    }

    /// Runs the command, and returns its standard output. A failure is an error.
    pub(crate) fn run(self) -> Result<Vec<u8>> {
        let subcommand = self.subcommand;
        let output = self.output()?;
        if output.succeeded() {
            return Ok(output.stdout);
        }
        Err(Error::Git {
            subcommand,
            exit: output.exit,
            stderr: text(&output.stderr),
        })
    }

    /// Runs a command that git may refuse. Returns git's words if it does.
    pub(crate) fn refusal(self) -> Result<Option<String>> {
        let output = self.output()?;
        Ok((!output.succeeded()).then(|| text(&output.stderr)))
    }

    /// Runs the command until it has printed `limit` bytes. Returns `None` if it fails before.
    pub(crate) fn stdout_up_to(self, limit: usize) -> Result<Option<Vec<u8>>> {
        let mut stdout = Vec::new();
        let mut keep = |channel, bytes: &[u8]| {
            if channel == Channel::Stdout {
                stdout.extend(bytes.iter().take(limit - stdout.len()));
            }
            (stdout.len() < limit)
                .then_some(())
                .ok_or(Halt::Interrupted)
        };
        let exit = self.traced(|sandbox, git| sandbox.run(git, &mut keep), |exit| *exit);
        Ok((stdout.len() == limit || exit? == Exit::Code(0)).then_some(stdout))
    }

    /// Starts the command through `run`, inside a `git` span. The arguments are not logged, since
    /// they can hold a remote's credentials.
    fn traced<T>(
        self,
        run: impl FnOnce(&Sandbox, &Command) -> Result<T, ProcessError>,
        exit_of: impl FnOnce(&T) -> Exit,
    ) -> Result<T> {
        let directory = self.git.directory.display();
        let _span = tracing::debug_span!("git", subcommand = self.subcommand, %directory).entered();
        let started = Instant::now();
        let result = run(&self.git.sandbox, &self.command);
        let elapsed = started.elapsed();
        match result.as_ref().map(exit_of) {
            Ok(exit) => tracing::debug!(?exit, ?elapsed, "git ended"),
            Err(error) => tracing::debug!(%error, ?elapsed, "git did not run to its end"),
        }
        Ok(result?)
    }
}

impl Git {
    pub(crate) fn new(sandbox: Sandbox, directory: &Path) -> Self {
        Self {
            sandbox,
            directory: directory.to_owned(),
            has_filters: false,
            env: Vec::new(),
            cache: Arc::default(),
        }
    }

    /// Returns a git for a repository inside this one's work tree.
    pub(crate) fn nested(&self, sandbox: &Sandbox, directory: &Path) -> Self {
        Self {
            has_filters: self.has_filters,
            ..Self::new(sandbox.clone(), directory)
        }
    }

    pub(crate) fn with_env(&self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        let mut git = self.clone();
        git.env.push((name.into(), value.into()));
        git
    }

    /// Returns a git that reads neither the user's global settings nor the system's.
    pub(crate) fn without_global_config(&self) -> Self {
        self.with_env("GIT_CONFIG_GLOBAL", "/dev/null")
            .with_env("GIT_CONFIG_SYSTEM", "/dev/null")
    }

    /// Returns a git whose index is the file `name` in `directory`.
    pub(crate) fn with_index(&self, directory: &Path, name: &str) -> Self {
        let mut git = self.with_env("GIT_INDEX_FILE", directory.join(name));
        git.sandbox = git.sandbox.allowing([directory]);
        git
    }

    /// Prepares a command that runs no hook, and so most often nothing that an agent has written.
    pub(crate) fn command(&self, words: &'static str) -> GitCommand<'_> {
        self.command_with(&[], words)
    }

    /// Prepares a command that runs no hook, and has further settings of the form `key=value`.
    pub(crate) fn command_with(&self, settings: &[&str], words: &'static str) -> GitCommand<'_> {
        self.prepare(&[&["core.hooksPath=/dev/null"], settings].concat(), words)
    }

    /// Prepares a command that runs the user's hooks, or has to see where they are.
    pub(crate) fn command_with_hooks(&self, words: &'static str) -> GitCommand<'_> {
        self.prepare(&[], words)
    }

    fn prepare(&self, settings: &[&str], words: &'static str) -> GitCommand<'_> {
        let mut command = Command::new("git", &self.directory)
            // These two would leave a process behind.
            .args(["-c", "core.fsmonitor=false", "-c", "maintenance.auto=false"])
            // Git streams a file over this size, and so needs no more memory for a larger one.
            .args(["-c", "core.bigFileThreshold=8m"])
            .args(settings.iter().flat_map(|setting| ["-c", setting]))
            .args(words.split_whitespace())
            // This keeps `status` from writing the index.
            .env("GIT_OPTIONAL_LOCKS", "0")
            .env("GIT_TERMINAL_PROMPT", "0")
            .time_limit(TIME_LIMIT)
            .interruptible(false)
            .plumbing(true)
            .runs_users_programs(self.has_filters);
        for (name, value) in &self.env {
            command = command.env(name, value);
        }
        GitCommand {
            git: self,
            subcommand: words.split(' ').next().unwrap_or_default(),
            command,
        }
    }

    /// Runs a command, and returns its standard output. A failure is an error.
    pub(crate) fn run(&self, words: &'static str, args: &[&str]) -> Result<Vec<u8>> {
        self.command(words).args(args).run()
    }

    /// Like [`Self::run`], with `stdin` as the command's input.
    pub(crate) fn run_with_stdin(&self, words: &'static str, stdin: &[u8]) -> Result<Vec<u8>> {
        self.command(words).with(|it| it.stdin(stdin)).run()
    }

    /// Like [`Self::run`], for a query about objects that are named by their ids. The output of
    /// that never changes, so the latest are kept.
    pub(crate) fn run_cached(
        &self,
        words: &'static str,
        args: &[impl AsRef<OsStr>],
    ) -> Result<Vec<u8>> {
        let mut command_line = vec![OsString::from(words)];
        command_line.extend(args.iter().map(OsString::from));
        let mut cache = lock(&self.cache);
        if let Some(cached) = cache.iter().find(|it| it.command_line == command_line) {
            return Ok(cached.stdout.clone());
        }
        // Such a query needs no index, and in a large repository reading that takes the most time.
        let without_index = |command: Command| command.env("GIT_INDEX_FILE", "/nonexistent/index");
        let stdout = self.command(words).args(args).with(without_index).run()?;
        if stdout.len() <= CACHE_ENTRY_LIMIT {
            cache.push_front(CachedOutput {
                command_line,
                stdout: stdout.clone(),
            });
            cache.truncate(CACHE_ENTRIES);
        }
        Ok(stdout)
    }

    /// Like [`Self::run`], and returns the output as text.
    pub(crate) fn text(&self, words: &'static str, args: &[&str]) -> Result<String> {
        Ok(text(&self.run(words, args)?))
    }

    /// Runs a command whose failure means "no" or "none". Returns its output if it succeeds.
    pub(crate) fn try_run(&self, words: &'static str, args: &[&str]) -> Result<Option<String>> {
        let output = self.command(words).args(args).output()?;
        Ok(output.succeeded().then(|| text(&output.stdout)))
    }

    /// Returns the commit that is checked out, if the branch has any.
    pub(crate) fn head(&self) -> Result<Option<CommitId>> {
        self.resolve("HEAD")
    }

    /// Returns the commit that a name stands for, if any.
    pub(crate) fn resolve(&self, name: &str) -> Result<Option<CommitId>> {
        let id = self.try_run(
            "rev-parse --quiet --verify",
            &[&format!("{name}^{{commit}}")],
        )?;
        Ok(id.map(CommitId::new))
    }

    /// Returns a commit's first parent.
    pub(crate) fn parent(&self, commit: &CommitId) -> Result<Option<CommitId>> {
        self.resolve(&format!("{commit}^"))
    }

    /// Returns the newest commit that both have in their history.
    pub(crate) fn merge_base(
        &self,
        one: Option<&CommitId>,
        other: Option<&CommitId>,
    ) -> Result<Option<CommitId>> {
        let (Some(one), Some(other)) = (one, other) else {
            return Ok(None);
        };
        let id = self.try_run("merge-base", &[one.as_str(), other.as_str()])?;
        Ok(id.map(CommitId::new))
    }

    /// Whether the repository has an object, named by its id or as `COMMIT:PATH`.
    pub(crate) fn has_object(&self, name: &str) -> Result<bool> {
        Ok(self.try_run("cat-file -e", &[name])?.is_some())
    }

    /// Whether `ancestor` is `commit`, or is in its history.
    pub(crate) fn contains(&self, commit: &CommitId, ancestor: &CommitId) -> Result<bool> {
        let args = [ancestor.as_str(), commit.as_str()];
        Ok(self.try_run("merge-base --is-ancestor", &args)?.is_some())
    }

    /// Returns an id that git takes for this tree, even if it is the empty one.
    pub(crate) fn tree_id(&self, tree: &impl TreeIsh) -> Result<TreeId> {
        match tree.id() {
            Some(id) => Ok(TreeId(id.to_owned())),
            None => self.text("hash-object -t tree --stdin", &[]).map(TreeId),
        }
    }

    /// Lists the paths in which two trees differ, with both entries of each.
    pub(crate) fn differences(
        &self,
        old: &impl TreeIsh,
        new: &impl TreeIsh,
    ) -> Result<Vec<Difference>> {
        if old.id() == new.id() {
            return Ok(Vec::new());
        }
        let output = self.diff_trees(&[], &self.tree_id(old)?, &self.tree_id(new)?)?;
        Ok(Difference::parse_all(&output).0)
    }

    /// Lists the paths in which two trees differ.
    pub(crate) fn differing_paths(
        &self,
        old: &impl TreeIsh,
        new: &impl TreeIsh,
    ) -> Result<BTreeSet<RepoPath>> {
        let differences = self.differences(old, new)?;
        Ok(differences.into_iter().map(|it| it.path).collect())
    }

    /// Compares two trees, for [`Difference::parse_all`]. What `options` make git print comes in
    /// the order of the differences. A file over `core.bigFileThreshold` counts as binary.
    pub(crate) fn diff_trees(
        &self,
        options: &[&str],
        old: &TreeId,
        new: &TreeId,
    ) -> Result<Vec<u8>> {
        let args = [options, &[&old.0, &new.0]].concat();
        self.run_cached("diff-tree -r -z --raw --ignore-submodules=none", &args)
    }

    /// Returns the changes between two trees as `git apply` reads them, less those to `excluded`.
    pub(crate) fn patch(
        &self,
        old: &TreeId,
        new: &TreeId,
        excluded: Option<&RepoPath>,
    ) -> Result<Vec<u8>> {
        self.command("diff-tree -p --binary --full-index --no-ext-diff --no-textconv")
            .args([&old.0, &new.0, "--"])
            .args(excluded.map(|path| format!(":(top,exclude,literal){}", path.display())))
            .run()
    }

    /// Prepares a fetch from a repository on this machine. Unlike `update-ref`, a fetch refuses to
    /// move a branch that another worktree has checked out.
    pub(crate) fn fetch(&self, from: &Path, refspec: &str) -> GitCommand<'_> {
        let settings = ["protocol.file.allow=always", "fetch.writeCommitGraph=false"];
        let words = "fetch --quiet --no-tags --no-write-fetch-head --no-recurse-submodules";
        self.command_with(&settings, words)
            .args([from.as_os_str(), refspec.as_ref()])
            // It runs no filter, so it needs none of the confinement that would hide a copy.
            .runs_users_programs(false)
            .in_english()
    }

    /// Lists how the index differs from a tree.
    pub(crate) fn staged(&self, tree: &impl TreeIsh) -> Result<Vec<Difference>> {
        let tree = self.tree_id(tree)?;
        let output = self.run("diff-index --cached --raw -z", &[&tree.0, "--"])?;
        Ok(Difference::parse_all(&output).0)
    }

    /// Lists the commits in a range, oldest first. `excluded` has lines of the form `^ID`.
    pub(crate) fn commits(&self, range: &str, excluded: &[u8]) -> Result<Vec<Commit>> {
        let listed = self
            .command("rev-list --reverse --topo-order --no-commit-header")
            .args(["--format=%H %s", range, "--ignore-missing", "--stdin"])
            .with(|command| command.stdin(excluded))
            .run()?;
        let commit = |line: &str| {
            let (id, subject) = line.split_once(' ').unwrap_or((line, ""));
            Commit {
                id: CommitId::new(id),
                subject: subject.to_owned(),
            }
        };
        Ok(text(&listed).lines().map(commit).collect())
    }

    /// Lists every path that any of the commits changes, even if a later one changes it back.
    pub(crate) fn touched<'a>(
        &self,
        commits: impl IntoIterator<Item = &'a CommitId>,
    ) -> Result<BTreeSet<RepoPath>> {
        let words = "diff-tree --stdin --root -r -c -z --name-only --no-commit-id";
        let listed = self.run_with_stdin(words, &commit_list(commits))?;
        Ok(fields(&listed).map(RepoPath::new).collect())
    }

    /// Sets these entries in the index, without looking at the files.
    pub(crate) fn set_index_entries<'a>(
        &self,
        entries: impl IntoIterator<Item = (&'a RepoPath, GitEntry)>,
    ) -> Result<()> {
        let mut lines = Vec::new();
        for (path, GitEntry { mode, id }) in entries {
            lines.extend([format!("{mode} {id}\t").as_bytes(), path.bytes(), b"\0"].concat());
        }
        if !lines.is_empty() {
            self.run_with_stdin("update-index --add --replace -z --index-info", &lines)?;
        }
        Ok(())
    }

    /// Notes each file's size and time in the index. Without this, every `status` would read each
    /// file that has been given a new entry.
    pub(crate) fn refresh_index(&self) -> Result<()> {
        self.try_run("update-index -q --unmerged --refresh", &[])?;
        Ok(())
    }

    /// Stores the index as a tree.
    pub(crate) fn write_tree(&self) -> Result<TreeId> {
        self.text("write-tree", &[]).map(TreeId)
    }

    /// Runs `git reset` in `mode`, which is `--hard` or `--mixed`. Submodules stay as they are.
    pub(crate) fn reset(&self, mode: &str, revision: &str) -> Result<()> {
        self.run(
            "reset --quiet --no-recurse-submodules",
            &[mode, revision, "--"],
        )?;
        Ok(())
    }
}
