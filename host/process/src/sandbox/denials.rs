//! Tells the user what the sandbox has refused, and the line that allows it.
//!
//! The kernel tells only the process, so this reads that one's complaints. A path counts if the
//! sandbox does fence it off, and the user could use it outside.

use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use aho_corasick::{AhoCorasick, MatchKind};
use ralph_model::{Channel, Halt, Host, Problem};
use rustix::fs::Access;

use super::paths::real_path;
use super::policy::{Policy, is_under};
use crate::launch::Fence;
use crate::{Next, Watcher};

/// Each lacks its first letter, whose case varies.
const REFUSALS: [&str; 8] = [
    "ermission denied",
    "ead-only file system",
    "peration not permitted",
    "esource busy",
    "EACCES",
    "EROFS",
    "annot connect",
    "nable to connect",
];
/// These count only for a hidden path. Under bubblewrap, a hidden folder looks empty.
const ABSENCES: [&str; 3] = ["o such file", "ENOENT", "ailed to read"];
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

pub(super) fn secret_source(path: &Path) -> Problem {
    let target = real_path(path).display().to_string();
    Problem::new(
        format!("`{}` would show agents `{target}`, which is hidden from them", path.display()),
        allow("read", &target),
    )
}

fn not_copied(path: &Path) -> Problem {
    Problem::new(
        format!("`{}` was too large to copy, and can only be read", path.display()),
        "Name it in `copy` under `[worktree]`, raise `copy_limit` there, or use `--in-place`.",
    )
}

fn not_the_copy(path: &Path) -> Problem {
    Problem::new(
        format!("a command used `{}`, which is your file and not the run's copy", path.display()),
        "Have the project name its files by relative paths, use bubblewrap, or use `--in-place`.",
    )
}

pub(super) fn withheld_variable(name: &str) -> Problem {
    Problem::new(
        format!("the sandbox withheld `{name}`, which a failing command names"),
        allow("env", name),
    )
}

pub(super) fn refused_host(host: &Host) -> Problem {
    let entry = if matches!(host.port, Some(80 | 443)) && !host.is_loopback() {
        Host { port: None, ..host.clone() }
    } else {
        host.clone()
    };
    Problem::new(
        format!("{REFUSED_HOST}{entry}`"),
        format!(
            "To allow it, add `\"{entry}\"` to `network` under `[sandbox]` in `~/.config/ralph-workflow.toml`."
        ),
    )
}

/// Whether `incident` is the refusal of a host, and `output` speaks of it.
pub(super) fn is_host_refused_in(incident: &Problem, output: &str) -> bool {
    let host = incident.message.strip_prefix(REFUSED_HOST).map(|it| it.trim_end_matches('`'));
    host.is_some_and(|host| output.contains(host) || output.contains("403"))
}

pub(super) fn explain(policy: &Policy, folder: &Path, line: &str) -> Option<Problem> {
    let has = |words: &[&str]| words.iter().any(|it| line.contains(it));
    let is_refusal = has(&REFUSALS);
    let is_edge = |it: char| it.is_whitespace() || "'\"`‘’:,()\\".contains(it);
    // A quoted path may have spaces. The last on a line is most often what was refused.
    let words = line.split(is_edge).chain(line.split(['\'', '"', '‘', '’']).skip(1).step_by(2));
    let words: Vec<_> =
        words.filter(|it| it.contains('/') && (is_refusal || has(&ABSENCES))).collect();
    words.iter().rev().find_map(|word| {
        let path = real_path(&folder.join(word.trim_end_matches('.')));
        let shown = |path: &Path| path.display().to_string();
        let path = match &policy.view {
            Some(view) if view.shared.iter().any(|it| path.starts_with(view.original.join(it))) => {
                return is_refusal.then(|| not_copied(&path));
            }
            Some(view) if policy.mounts_copy => view.in_copy(&path),
            Some(view) if path.starts_with(&view.original) => {
                return is_refusal.then(|| not_the_copy(&path));
            }
            _ => path,
        };
        let denial = |action: &str, key: &str, allowed: &str| {
            Some(Problem::new(
                format!("the sandbox refused {action} `{}`", shown(&path)),
                allow(key, allowed),
            ))
        };
        if path.metadata().is_ok_and(|it| it.file_type().is_socket()) {
            return denial("the socket", "sockets", &shown(&path))
                .filter(|_| !is_under(&path, &policy.sockets));
        }
        if let Some(hidden) = policy.hiding(&path).filter(|_| path.exists()) {
            // One file is enough, where the whole folder would be too much.
            return denial("reading", "read", &shown(if path.is_file() { &path } else { hidden }));
        }
        if let Some(frozen) = policy.frozen().find(|it| is_refusal && path.starts_with(it)) {
            return denial("a change to", "write", &shown(frozen));
        }
        let existing = path.ancestors().find(|it| it.exists())?;
        let can = |access| rustix::fs::access(existing, access).is_ok();
        // A program names itself, and a URL has slashes too.
        let is_other = (existing.is_file() && can(Access::EXEC_OK)) || existing.parent().is_none();
        // As the system's own error is quoted, and not as a test or a model might speak of one.
        let is_quoted = |(at, _)| {
            line.get(..at).is_some_and(|it: &str| {
                [": ", "] "]
                    .iter()
                    .any(|end| it.trim_end_matches(char::is_alphabetic).ends_with(end))
            })
        };
        let is_refusal = has(&["EACCES: ", "EROFS: ", " denied @"])
            || REFUSALS[..3].iter().any(|it| line.match_indices(it).any(is_quoted));
        if !is_refusal
            || is_other
            || policy.may_write(existing)
            || !can(Access::WRITE_OK)
            || policy.hiding(&path).is_some()
        {
            return None;
        }
        if path.starts_with(real_path(folder)) {
return Some(Problem::new(format!("the sandbox refused writing `{}`", shown(&path)), "A work unit may write only its `allowed_directories`, and the `build_directories`."));
}
// All of the home folder would be too much. With a trailing slash, a folder is made.
        let is_wide = std::env::home_dir().is_some_and(|it| real_path(&it).starts_with(existing))
            && existing != real_path("/tmp".as_ref());
        match path.ancestors().find(|it| it.parent() == Some(existing)).filter(|_| is_wide) {
            Some(new) if new != path || line.contains("dir") => {
                denial("writing", "write", &format!("{}/", shown(new)))
            }
            Some(new) => denial("writing", "write", &shown(new))
                .map(|it| Problem { remedy: it.remedy.map(|it| it + " It has to exist."), ..it }),
            None => denial("writing", "write", &shown(existing)),
        }
    })
}

/// Reads a process's output on its way to a watcher.
pub(super) struct DenialScanner<'a> {
    fence: &'a Fence,
    folder: &'a Path,
    watcher: &'a mut dyn Watcher,
    /// The end of each output's unfinished line.
    unfinished: [Vec<u8>; 2],
    lines_read: usize,
    found: Vec<Problem>,
}

impl<'a> DenialScanner<'a> {
    pub(super) fn new(fence: &'a Fence, folder: &'a Path, watcher: &'a mut dyn Watcher) -> Self {
        Self {
            fence,
            folder,
            watcher,
            unfinished: Default::default(),
            lines_read: 0,
            found: Vec::new(),
        }
    }

    pub(super) fn finish(mut self) {
        std::mem::take(&mut self.unfinished).iter().for_each(|line| self.scan(line, true));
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
            if let Some(denial) = explain(&self.fence.policy, self.folder, &line)
                .filter(|new| self.found.iter().all(|it| it.remedy != new.remedy))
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
        let line_start = text[tail..].iter().rposition(|it| *it == b'\n').map(|at| tail + at + 1);
        self.scan(&text[..line_start.unwrap_or(tail)], line_start.is_some());
        text.drain(..line_start.unwrap_or(tail.saturating_sub(REACH)));
        self.unfinished[index] = text;
        self.watcher.output(channel, bytes)
    }

    fn tick(&mut self, cpu: &dyn Fn() -> Duration) -> Result<Next, Halt> {
        self.watcher.tick(cpu)
    }

    fn keys(&mut self) -> Option<String> {
        self.watcher.keys()
    }
}
