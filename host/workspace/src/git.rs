//! Runs the `git` program, and reads its answers.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use ralph_model::{Commit, CommitId};
use ralph_process::{Command, Output, Sandbox};
use serde::{Deserialize, Serialize};

use crate::path::RepoPath;
use crate::{Error, Result};

/// Hooks and filters are the user's programs, and may take long, but not all night.
pub(crate) const TIME_LIMIT: Duration = Duration::from_mins(30);

const ANSWERS_KEPT: usize = 16;
const LONGEST_ANSWER: usize = 256 << 10;

/// With the arguments that gave it.
type Answer = (Vec<OsString>, Vec<u8>);

#[derive(Debug, Clone)]
pub(crate) struct Git {
    pub sandbox: Sandbox,
    pub directory: PathBuf,
    /// Whether its configuration names programs, other than LFS, that git runs unasked.
    pub has_filters: bool,
    env: Vec<(OsString, OsString)>,
    /// The latest answers of `recall`, newest first.
    answers: Arc<Mutex<VecDeque<Answer>>>,
}

/// A path's entry in an index or a tree. The mode `000000` means that it has none.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct GitEntry {
    pub mode: String,
    pub id: String,
}

impl GitEntry {
    pub(crate) fn new(mode: &[u8], id: &[u8]) -> Self {
        Self {
            mode: text(mode),
            id: text(id),
        }
    }

    pub(crate) fn exists(&self) -> bool {
        self.mode != "000000"
    }

    pub(crate) fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }

    pub(crate) fn absent_like(id: &str) -> Self {
        Self {
            mode: "000000".to_owned(),
            id: "0".repeat(id.len()),
        }
    }
}

/// How one path differs between two trees.
pub(crate) struct Difference {
    pub path: RepoPath,
    pub old: GitEntry,
    pub new: GitEntry,
}

impl Git {
    pub(crate) fn new(sandbox: Sandbox, directory: &Path) -> Self {
        Self {
            sandbox,
            directory: directory.to_owned(),
            has_filters: false,
            env: Vec::new(),
            answers: Arc::default(),
        }
    }

    pub(crate) fn with_env(&self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        let mut git = self.clone();
        git.env.push((name.into(), value.into()));
        git
    }

    /// A git with an index of its own, the file `name` in `folder`, which holds `commit`.
    pub(crate) fn with_index(&self, directory: &Path, name: &str, commit: &str) -> Result<Self> {
        let mut git = self.with_env("GIT_INDEX_FILE", directory.join(name));
        git.sandbox = git.sandbox.allowing([directory]);
        git.run(&["read-tree", commit])?;
        Ok(git)
    }

    /// It runs no hook, and so most often nothing that an agent could have written.
    pub(crate) fn command(&self, args: &[impl AsRef<OsStr>]) -> Command {
        self.with_hooks(&["-c", "core.hooksPath=/dev/null"])
            .args(args)
    }

    pub(crate) fn with_hooks(&self, args: &[impl AsRef<OsStr>]) -> Command {
        let command = Command::new("git", &self.directory)
            // Neither may leave a process behind, nor `status` write the index.
            .args(["-c", "core.fsmonitor=false", "-c", "maintenance.auto=false"])
            // Git streams a file over this size, and so needs no more memory for a larger one.
            .args(["-c", "core.bigFileThreshold=8m"])
            .args(args)
            .env("GIT_OPTIONAL_LOCKS", "0")
            .env("GIT_TERMINAL_PROMPT", "0")
            .time_limit(TIME_LIMIT)
            .interruptible(false)
            .plumbing(true)
            .runs_users_programs(self.has_filters);
        self.env
            .iter()
            .fold(command, |command, (name, value)| command.env(name, value))
    }

    pub(crate) fn output(&self, command: &Command) -> Result<Output> {
        Ok(self.sandbox.output(command)?)
    }

    pub(crate) fn feed(&self, args: &[impl AsRef<OsStr>], stdin: &[u8]) -> Result<Vec<u8>> {
        let output = self.output(&self.command(args).stdin(stdin))?;
        if output.succeeded() {
            return Ok(output.stdout);
        }
        let mut words = args
            .iter()
            .map(|word| word.as_ref().to_string_lossy().into_owned());
        let command = words.find(|word| word != "-c" && !word.contains('='));
        Err(Error::Git {
            command: command.unwrap_or_default(),
            output: text(&output.stderr),
        })
    }

    pub(crate) fn run(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        self.feed(args, &[])
    }

    /// For a question about objects that are named by their ids, whose answer never changes.
    pub(crate) fn recall(&self, args: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        let (question, mut answers) = (
            Vec::from_iter(args.iter().map(OsString::from)),
            self.answers.lock().unwrap_or_else(PoisonError::into_inner),
        );
        if let Some((_, answer)) = answers.iter().find(|it| it.0 == question) {
            return Ok(answer.clone());
        }
        // Such a question needs no index, which in a large repository takes longer to read than the answer.
        let answer = self
            .with_env("GIT_INDEX_FILE", "/nonexistent/index")
            .run(args)?;
        if answer.len() <= LONGEST_ANSWER {
            answers.push_front((question, answer.clone()));
            answers.truncate(ANSWERS_KEPT);
        }
        Ok(answer)
    }

    pub(crate) fn line(&self, args: &[&str]) -> Result<String> {
        Ok(text(&self.run(args)?))
    }

    /// For questions that git answers with a failure when the answer is "none".
    pub(crate) fn ask(&self, args: &[&str]) -> Result<Option<String>> {
        let output = self.output(&self.command(args))?;
        Ok(output.succeeded().then(|| text(&output.stdout)))
    }

    pub(crate) fn head(&self) -> Result<Option<String>> {
        self.resolve("HEAD")
    }

    /// The commit that a name stands for, if any.
    pub(crate) fn resolve(&self, name: &str) -> Result<Option<String>> {
        self.ask(&[
            "rev-parse",
            "--quiet",
            "--verify",
            &format!("{name}^{{commit}}"),
        ])
    }

    pub(crate) fn has_object(&self, id: &str) -> Result<bool> {
        Ok(self.ask(&["cat-file", "-e", id])?.is_some())
    }

    /// Whether `ancestor` is `commit`, or is in its history.
    pub(crate) fn contains(&self, commit: &str, ancestor: &str) -> Result<bool> {
        Ok(self
            .ask(&["merge-base", "--is-ancestor", ancestor, commit])?
            .is_some())
    }

    /// Runs a command that git may refuse. Returns its words, in English, if it does.
    pub(crate) fn refusal(&self, args: &[&str]) -> Result<Option<String>> {
        let output = self.output(&self.command(args).env("LC_ALL", "C"))?;
        Ok((!output.succeeded()).then(|| text(&output.stderr)))
    }

    /// The commit itself, or the empty tree for a branch that has none yet.
    pub(crate) fn tree_ish(&self, commit: Option<&str>) -> Result<String> {
        match commit {
            Some(commit) => Ok(commit.to_owned()),
            None => self.line(&["hash-object", "-t", "tree", "--stdin"]),
        }
    }

    pub(crate) fn differences(
        &self,
        old: Option<&str>,
        new: Option<&str>,
    ) -> Result<Vec<Difference>> {
        if old == new {
            return Ok(Vec::new());
        }
        let (old, new) = (self.tree_ish(old)?, self.tree_ish(new)?);
        Ok(self.differences_with(&[], &old, &new)?.0)
    }

    /// Also gives what `options` make git print about them, in the same order. It takes a file over the threshold for binary.
    pub(crate) fn differences_with(
        &self,
        options: &[&str],
        old: &str,
        new: &str,
    ) -> Result<(Vec<Difference>, Vec<u8>)> {
        let start = ["diff-tree", "-r", "-z", "--raw", "--ignore-submodules=none"];
        let output = self.recall(&[&start, options, &[old, new]].concat())?;
        let (mut differences, mut rest) = (Vec::new(), &output[..]);
        while let [header, path, after] = Vec::from_iter(rest.splitn(3, |it| *it == 0))[..]
            && let Some(found) = difference(header, path)
        {
            differences.push(found);
            rest = after;
        }
        Ok((
            differences,
            rest.strip_prefix(b"\0").unwrap_or(rest).to_vec(),
        ))
    }

    /// The changes between two trees as `git apply` reads them, but for those to `excluded`.
    pub(crate) fn patch(
        &self,
        old: &str,
        new: &str,
        excluded: Option<&RepoPath>,
    ) -> Result<Vec<u8>> {
        let options = [
            "-p",
            "--binary",
            "--full-index",
            "--no-ext-diff",
            "--no-textconv",
        ];
        let excluded =
            excluded.map(|it| format!(":(top,exclude,literal){}", it.as_path().display()));
        let paths = Vec::from_iter(excluded.as_deref());
        self.run(&[&["diff-tree"], &options[..], &[old, new, "--"], &paths].concat())
    }

    /// Fetches from a repository on this machine. Returns git's words if it refuses.
    ///
    /// Unlike `update-ref`, this refuses a branch that another worktree has checked out.
    pub(crate) fn fetch(&self, from: &Path, refspec: &str) -> Result<Option<String>> {
        let settings = [
            "-c",
            "protocol.file.allow=always",
            "-c",
            "fetch.writeCommitGraph=false",
        ];
        let options = [
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
        ];
        let command = self.command(&settings).args(["fetch"]).args(options);
        // It runs no filter, and so needs none of the confinement that would hide a copy from it.
        let command = command
            .args([from.as_os_str(), refspec.as_ref()])
            .runs_users_programs(false);
        let output = self.output(&command.env("LC_ALL", "C"))?;
        Ok((!output.succeeded()).then(|| text(&output.stderr)))
    }

    /// How the index differs from a commit.
    pub(crate) fn staged(&self, commit: Option<&str>) -> Result<Vec<Difference>> {
        let output = self.run(&[
            "diff-index",
            "--cached",
            "--raw",
            "-z",
            &self.tree_ish(commit)?,
            "--",
        ])?;
        let fields: Vec<_> = fields(&output).collect();
        Ok(fields
            .chunks_exact(2)
            .filter_map(|pair| difference(pair[0], pair[1]))
            .collect())
    }

    /// The commits that `new` has and `old` lacks, oldest first. `excluded` has lines of `^ID`.
    pub(crate) fn commits(
        &self,
        old: Option<&str>,
        new: Option<&str>,
        excluded: &[u8],
    ) -> Result<Vec<Commit>> {
        let Some(range) = range(old, new) else {
            return Ok(Vec::new());
        };
        let args = [
            "rev-list",
            "--reverse",
            "--topo-order",
            "--no-commit-header",
            "--format=%H %s",
            &range,
            "--ignore-missing",
            "--stdin",
        ];
        let commit = |line: &str| {
            let (id, subject) = line.split_once(' ').unwrap_or((line, ""));
            Commit {
                id: CommitId::new(id),
                subject: subject.to_owned(),
            }
        };
        Ok(text(&self.feed(&args, excluded)?)
            .lines()
            .map(commit)
            .collect())
    }

    /// Every path that any of the commits changes, even if a later one changes it back.
    pub(crate) fn touched<'a>(
        &self,
        commits: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<RepoPath>> {
        let ids: String = commits.flat_map(|commit| [commit, "\n"]).collect();
        let args = [
            "diff-tree",
            "--stdin",
            "--root",
            "-r",
            "-c",
            "-z",
            "--name-only",
            "--no-commit-id",
        ];
        Ok(fields(&self.feed(&args, ids.as_bytes())?)
            .map(RepoPath::new)
            .collect())
    }

    pub(crate) fn set_index_entries<'a>(
        &self,
        entries: impl IntoIterator<Item = (&'a RepoPath, &'a GitEntry)>,
    ) -> Result<()> {
        let line = |(path, entry): (&RepoPath, &GitEntry)| {
            [
                format!("{} {}\t", entry.mode, entry.id).as_bytes(),
                path.bytes(),
                b"\0",
            ]
            .concat()
        };
        let lines: Vec<u8> = entries.into_iter().flat_map(line).collect();
        if !lines.is_empty() {
            self.feed(
                &["update-index", "--add", "--replace", "-z", "--index-info"],
                &lines,
            )?;
        }
        Ok(())
    }
}

/// `None` if it is plainly empty.
pub(crate) fn range(old: Option<&str>, new: Option<&str>) -> Option<String> {
    let new = new.filter(|new| Some(*new) != old)?;
    Some(old.map_or_else(|| new.to_owned(), |old| format!("{old}..{new}")))
}

/// Reads `:old-mode new-mode old-id new-id status`.
fn difference(header: &[u8], path: &[u8]) -> Option<Difference> {
    let words: Vec<_> = header
        .strip_prefix(b":")?
        .split(|byte| *byte == b' ')
        .collect();
    let [old_mode, new_mode, old_id, new_id, _] = words[..] else {
        return None;
    };
    let (old, new) = (
        GitEntry::new(old_mode, old_id),
        GitEntry::new(new_mode, new_id),
    );
    Some(Difference {
        path: RepoPath::new(path),
        old,
        new,
    })
}

/// The fields of `-z` output.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output
        .split(|byte| *byte == 0)
        .filter(|field| !field.is_empty())
}

/// Paths as `-z --stdin` reads them.
pub(crate) fn path_list<'a>(paths: impl IntoIterator<Item = &'a RepoPath>) -> Vec<u8> {
    paths
        .into_iter()
        .flat_map(|path| [path.bytes(), b"\0"].concat())
        .collect()
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end().to_owned()
}
