//! Tells the user what the sandbox has refused, and the line that allows it.
//!
//! The kernel tells only the process, so this reads that one's complaints. A path counts if the
//! sandbox does fence it off, and the user could use it outside.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use ralph_model::text::list;
use ralph_model::{Channel, Diagnostic, Halt, Host};
use rustix::fs::Access;

use super::home::in_user_home;
use super::paths::real_path;
use super::policy::{Policy, is_under};
use super::shared_tmp::TMP;
use crate::launch::Fence;
use crate::{Load, Next, Watcher};

/// Each lacks its first letter, whose case varies.
const REFUSALS: [&str; 9] = [
    "ermission denied",
    "ead-only file system",
    "peration not permitted",
    "esource busy",
    "EACCES",
    "EROFS",
    "EPERM",
    "annot connect",
    "nable to connect",
];
/// These count only for a hidden path. Under bubblewrap, a hidden directory looks empty.
const ABSENCES: [&str; 5] = [
    "o such file",
    "ENOENT",
    "ailed to read",
    "irectory nonexistent",
    ": not found",
];
/// How the system's refusals are printed, with or without a path.
const ERRORS: [&str; 6] = [
    "EACCES",
    "EPERM",
    "EROFS",
    "Operation not permitted",
    "Permission denied",
    "Read-only file system",
];
/// How far from such words a path is looked for, and how many are looked into.
const REACH: usize = 600;
const MOST_LINES: usize = 500;
const MOST_INCIDENTS: usize = 5;
const REFUSED_HOST: &str = "the sandbox refused a connection to `";

/// All output passes through it, and only this kind of match is searched for with SIMD.
static COMPLAINTS: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .build(REFUSALS.iter().chain(&ABSENCES))
        .ok()
});

fn allow(key: &str, value: &str) -> String {
    format!(
        "To allow it, put `{key} = [{value:?}]` under `[sandbox]` in `~/.config/ralph-workflow.toml`."
    )
}

pub(super) fn secret_source(path: &Path) -> Diagnostic {
    let target = real_path(path).display().to_string();
    Diagnostic::new(
        format!(
            "`{}` would show agents `{target}`, which is hidden from them",
            path.display()
        ),
        allow("read", &target),
    )
}

fn not_copied(path: &Path) -> Diagnostic {
    Diagnostic::new(
        format!(
            "`{}` was too large to copy, and can only be read",
            path.display()
        ),
        "Name it in `copy` under `[worktree]`, raise `copy_limit` there, or use `--in-place`.",
    )
}

fn not_the_copy(path: &Path) -> Diagnostic {
    Diagnostic::new(
        format!(
            "a command used `{}`, which is your file and not the run's copy",
            path.display()
        ),
        "Have the project name its files by relative paths, use bubblewrap, or use `--in-place`.",
    )
}

pub(super) fn written_to_private_home(path: &Path, kept: &Path) -> Diagnostic {
    let directory = path
        .ancestors()
        .skip(1)
        .find(|it| it.exists())
        .unwrap_or(path);
    let is_home = std::env::home_dir().is_some_and(|it| real_path(&it) == directory);
    let allowed = if is_home { path } else { directory };
    Diagnostic::new(
        format!(
            "`{}` was written only in the sandbox's own home folder",
            path.display()
        ),
        format!(
            "What was written is in `{}`. {} It has to exist.",
            kept.display(),
            allow("write", &allowed.to_string_lossy())
        ),
    )
}

pub(super) fn changed_settings(paths: &[&Path]) -> Diagnostic {
    Diagnostic::new(
        format!(
            "the sandbox did not keep a change to {}",
            list(paths.iter().map(|it| it.to_string_lossy()))
        ),
        "Agents get a copy of their settings. To let them change yours, name that path in `sandbox.write`.",
    )
}

/// For output that shows a refusal by the system, though no path in it is known to be fenced off.
pub(super) fn unexplained(output: &str) -> Option<Diagnostic> {
    // As an error is quoted, and not as a test's name or source speaks of one.
    let is_quoted = |line: &str, error: &str| {
        let lower = [error.to_owned(), error.to_lowercase()];
        let mut found = lower[..if error.contains(' ') { 2 } else { 1 }]
            .iter()
            .flat_map(|it| line.match_indices(it));
        found.any(|(at, _)| {
            [": ", "] ", " (", "listen ", "connect ", "spawn "]
                .iter()
                .any(|it| line[..at].ends_with(it))
                || at == 0
        })
    };
    let line = output
        .lines()
        .find(|line| ERRORS.iter().any(|it| is_quoted(line, it)))?;
    Some(Diagnostic::new(
        format!(
            "something was refused, most likely by the sandbox: {}",
            ralph_model::text::headline(line.trim(), 300)
        ),
        "`ralph doctor --checks` shows whether it passes outside the sandbox, and `[sandbox]` in \
         `~/.config/ralph-workflow.toml` allows more. If that error is what the agent is to mend, name it in the task.",
    ))
}

pub(super) fn withheld_variable(name: &str) -> Diagnostic {
    Diagnostic::new(
        format!("the sandbox withheld `{name}`, which a failing command names"),
        allow("env", name),
    )
}

pub(super) fn refused_host(host: &Host) -> Diagnostic {
    let entry = if matches!(host.port, Some(80 | 443)) && !host.is_loopback() {
        Host {
            port: None,
            ..host.clone()
        }
    } else {
        host.clone()
    };
    Diagnostic::new(
        format!("{REFUSED_HOST}{entry}`"),
        format!(
            "To allow it, add `\"{entry}\"` to `network` under `[sandbox]` in `~/.config/ralph-workflow.toml`."
        ),
    )
}

/// Whether `incident` is the refusal of a host, and `output` speaks of it.
pub(super) fn is_host_refused_in(incident: &Diagnostic, output: &str) -> bool {
    let host = incident
        .message
        .strip_prefix(REFUSED_HOST)
        .map(|it| it.trim_end_matches('`'));
    host.is_some_and(|host| output.contains(host) || output.contains("403"))
}

/// What the sandbox has refused, if a line of output from a process in `folder` shows that.
pub(super) fn explain(fence: &Fence, directory: &Path, line: &str) -> Option<Diagnostic> {
    let complaint = Complaint {
        policy: &fence.policy,
        directory,
        line,
    };
    if !complaint.has(&REFUSALS) && !complaint.has(&ABSENCES) {
        return None;
    }
    let is_edge = |it: char| it.is_whitespace() || "'\"`‘’:,()\\".contains(it);
    // A quoted path may have spaces. The last on a line is most often what was refused.
    let words = line
        .split(is_edge)
        .chain(line.split(['\'', '"', '‘', '’']).skip(1).step_by(2));
    let words: Vec<_> = words.filter(|it| it.contains('/')).collect();
    words.iter().rev().find_map(|word| {
        let path = directory.join(word.trim_end_matches('.'));
        let meant = fence
            .policy
            .user_home
            .as_ref()
            .and_then(|it| in_user_home(&path, &fence.home, it));
        complaint.about(real_path(&meant.unwrap_or(path)))
    })
}

/// A line that says that something was refused or is missing.
struct Complaint<'a> {
    policy: &'a Policy,
    directory: &'a Path,
    line: &'a str,
}

impl Complaint<'_> {
    fn has(&self, words: &[&str]) -> bool {
        words.iter().any(|it| self.line.contains(it))
    }

    fn about(&self, path: PathBuf) -> Option<Diagnostic> {
        let policy = self.policy;
        let is_refusal = self.has(&REFUSALS);
        let path = match &policy.view {
            Some(view)
                if view
                    .shared
                    .iter()
                    .any(|it| path.starts_with(view.original.join(it))) =>
            {
                return is_refusal.then(|| not_copied(&path));
            }
            Some(view) if policy.mounts_copy => view.in_copy(&path),
            Some(view) if path.starts_with(&view.original) => {
                return is_refusal.then(|| not_the_copy(&path));
            }
            _ => path,
        };
        if path.metadata().is_ok_and(|it| it.file_type().is_socket()) {
            return (!is_under(&path, &policy.sockets))
                .then(|| refused("the socket", &path, "sockets", &path));
        }
        let hidden = policy.hiding(&path);
        let is_closed = hidden.is_some_and(|it| policy.closed.contains(it));
        let is_write = self.has(&["cannot touch", "cannot create"]);
        if let Some(hidden) =
            hidden.filter(|it| path.exists() && !is_write && !(is_closed && **it == path))
        {
            // One file is enough, where the whole directory would be too much.
            return Some(refused(
                "reading",
                &path,
                "read",
                if path.is_file() || is_closed {
                    &path
                } else {
                    hidden
                },
            ));
        }
        if let Some(frozen) = policy
            .frozen()
            .find(|it| is_refusal && path.starts_with(it))
        {
            return Some(refused("a change to", &path, "write", frozen));
        }
        // Under bubblewrap, the directories in a closed one are missing.
        let is_refused =
            self.quotes_refusal() || (is_closed && is_write && path.parent()?.exists());
        (is_refused && (hidden.is_none() || is_closed)).then(|| self.about_write(&path))?
    }

    /// Whether it has the system's own error, and not just a test or a model that speaks of one.
    fn quotes_refusal(&self) -> bool {
        let is_quoted = |(at, _)| {
            let before = self
                .line
                .get(..at)
                .unwrap_or_default()
                .trim_end_matches(char::is_alphabetic);
            before.ends_with(": ") || before.ends_with("] ")
        };
        self.has(&["EACCES: ", "EROFS: ", "EPERM: ", " denied @"])
            || REFUSALS[..3]
                .iter()
                .any(|it| self.line.match_indices(it).any(is_quoted))
    }

    fn about_write(&self, path: &Path) -> Option<Diagnostic> {
        let existing = path.ancestors().find(|it| it.exists())?;
        let can = |access| rustix::fs::access(existing, access).is_ok();
        // A program names itself, and a URL has slashes too.
        let is_other = (existing.is_file() && can(Access::EXEC_OK)) || existing.parent().is_none();
        if is_other || self.policy.may_write(existing) || !can(Access::WRITE_OK) {
            return None;
        }
        if path.starts_with(real_path(self.directory)) {
            return Some(Diagnostic::new(
                format!("the sandbox refused writing `{}`", path.display()),
                "A work unit may write only its `allowed_directories`, and the `build_directories`.",
            ));
        }
        if existing == *TMP {
            return Some(Diagnostic::new(
                format!("the sandbox refused writing `{}`", path.display()),
                "Install bubblewrap, which gives it a `/tmp` of its own, or keep the project and `RALPH_HOME` out of `/tmp`.",
            ));
        }
        // All of the home directory would be too much. With a trailing slash, a directory is made.
        let is_wide = std::env::home_dir().is_some_and(|it| real_path(&it).starts_with(existing));
        Some(
            match path
                .ancestors()
                .find(|it| it.parent() == Some(existing))
                .filter(|_| is_wide)
            {
                Some(new) if new != path || self.has(&["dir"]) => {
                    refused("writing", path, "write", &new.join(""))
                }
                Some(new) => {
                    let problem = refused("writing", path, "write", new);
                    Diagnostic {
                        hint: problem.hint.map(|it| it + " It has to exist."),
                        ..problem
                    }
                }
                None => refused("writing", path, "write", existing),
            },
        )
    }
}

fn refused(action: &str, path: &Path, key: &str, allowed: &Path) -> Diagnostic {
    let message = format!("the sandbox refused {action} `{}`", path.display());
    Diagnostic::new(message, allow(key, &allowed.to_string_lossy()))
}

/// Reads a process's output on its way to a watcher.
pub(super) struct DenialScanner<'a> {
    fence: &'a Fence,
    directory: &'a Path,
    watcher: &'a mut dyn Watcher,
    /// The end of each output's unfinished line.
    unfinished: [Vec<u8>; 2],
    lines_read: usize,
    found: Vec<Diagnostic>,
}

impl<'a> DenialScanner<'a> {
    pub(super) fn new(fence: &'a Fence, directory: &'a Path, watcher: &'a mut dyn Watcher) -> Self {
        Self {
            fence,
            directory,
            watcher,
            unfinished: Default::default(),
            lines_read: 0,
            found: Vec::new(),
        }
    }

    pub(super) fn finish(mut self) {
        std::mem::take(&mut self.unfinished)
            .iter()
            .for_each(|line| self.scan(line, true));
    }

    fn scan(&mut self, bytes: &[u8], is_whole: bool) {
        for found in COMPLAINTS.iter().flat_map(|it| it.find_iter(bytes)) {
            if self.lines_read == MOST_LINES || self.found.len() == MOST_INCIDENTS {
                return;
            }
            self.lines_read += 1;
            // An agent quotes its tools' output in JSON.
            let text = |bytes| {
                let text = ["\\n", "\":\"", "\",\""]
                    .iter()
                    .fold(String::from_utf8_lossy(bytes).into_owned(), |text, end| {
                        text.replace(end, "\n")
                    });
                text.replace("\\u2018", "'").replace("\\u2019", "'")
            };
            let (before, after) = (
                text(&bytes[found.start().saturating_sub(REACH)..found.start()]),
                text(&bytes[found.start()..bytes.len().min(found.end() + REACH)]),
            );
            // A window that ends inside a line may end inside a word.
            let start = before
                .rsplit_once('\n')
                .or(before.split_once(' ').filter(|_| found.start() > REACH))
                .map_or(&*before, |it| it.1);
            let end = after
                .split_once('\n')
                .or(after
                    .rsplit_once(' ')
                    .filter(|_| !is_whole || found.end() + REACH < bytes.len()))
                .map_or(&*after, |it| it.0);
            let line = format!("{start}{end}");
            if let Some(denial) = explain(self.fence, self.directory, &line)
                .filter(|new| self.found.iter().all(|it| it.hint != new.hint))
            {
                self.fence.incidents.add(&denial);
                self.found.push(denial);
            }
        }
    }
}

impl Watcher for DenialScanner<'_> {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Halt> {
        let index = usize::from(channel == Channel::Stderr);
        let mut text = std::mem::take(&mut self.unfinished[index]);
        text.extend_from_slice(bytes);
        let tail = text.len().saturating_sub(2 * REACH);
        let line_start = text[tail..]
            .iter()
            .rposition(|it| *it == b'\n')
            .map(|at| tail + at + 1);
        self.scan(&text[..line_start.unwrap_or(tail)], line_start.is_some());
        text.drain(..line_start.unwrap_or(tail.saturating_sub(REACH)));
        self.unfinished[index] = text;
        self.watcher.output(channel, bytes)
    }

    fn tick(&mut self, load: &dyn Fn() -> Load) -> Result<Next, Halt> {
        self.watcher.tick(load)
    }

    fn keys(&mut self) -> Option<String> {
        self.watcher.keys()
    }
}
