//! Recognises in a line of a process's output what the sandbox has refused.
//!
//! The kernel tells only the process, so its error messages are all that there is to go by. A path
//! in one counts if the sandbox does forbid it, and the user could use it outside.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use ralph_model::Diagnostic;
use rustix::fs::Access;

use super::home::layout::in_user_home;
use super::messages::{self, refused, refused_write};
use super::rules::SandboxRules;
use super::spec::SandboxSpec;
use crate::paths::{TMP, is_under, real_path};

/// Phrases that say that something was refused. Where the case of a first letter varies, it is left
/// out. The first three are the system's own messages.
pub(super) const REFUSALS: [&str; 9] = [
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
/// Phrases that say that something is missing. They count only for a hidden path, since under
/// bubblewrap a hidden directory looks empty.
pub(super) const ABSENCES: [&str; 5] = [
    "o such file",
    "ENOENT",
    "ailed to read",
    "irectory nonexistent",
    ": not found",
];
/// The system's refusals as they are printed, with or without a path.
const ERRORS: [&str; 6] = [
    "EACCES",
    "EPERM",
    "EROFS",
    "Operation not permitted",
    "Permission denied",
    "Read-only file system",
];

/// Finds a refusal by the system in `output`, even if it names no path that the sandbox forbids.
pub(super) fn unexplained(output: &str) -> Option<Diagnostic> {
    let quotes_error = |line: &&str| {
        ERRORS.iter().any(|error| {
            // Some runtimes print a message in lower case, but none does so with a code.
            let is_message = error.contains(' ');
            is_quoted(line, error) || (is_message && is_quoted(line, &error.to_lowercase()))
        })
    };
    let line = output.lines().find(quotes_error)?;
    Some(messages::likely_refused(line))
}

/// Whether `line` has `error` as programs quote one, and not as a test's name or source mentions
/// it.
fn is_quoted(line: &str, error: &str) -> bool {
    const LEAD_INS: [&str; 6] = [": ", "] ", " (", "listen ", "connect ", "spawn "];
    line.match_indices(error)
        .any(|(at, _)| at == 0 || LEAD_INS.iter().any(|it| line[..at].ends_with(it)))
}

/// Returns what the sandbox has refused, if a line of output from a process in `directory` shows
/// it.
pub(super) fn explain(spec: &SandboxSpec, directory: &Path, line: &str) -> Option<Diagnostic> {
    let rules = &spec.rules;
    let error = ErrorLine {
        rules,
        directory,
        line,
    };
    if !error.has(&REFUSALS) && !error.has(&ABSENCES) {
        return None;
    }
    let is_separator = |it: char| it.is_whitespace() || "'\"`‘’:,()\\".contains(it);
    // A quoted path may have spaces. The last path on a line is most often what was refused.
    let quoted = line.split(['\'', '"', '‘', '’']).skip(1).step_by(2);
    let words = line.split(is_separator).chain(quoted);
    let paths = Vec::from_iter(words.filter(|it| it.contains('/')));
    paths.iter().rev().find_map(|word| {
        let path = directory.join(word.trim_end_matches('.'));
        let user_home = rules.user_home.as_ref();
        let users_path = user_home.and_then(|home| in_user_home(&path, &spec.ralph_home, home));
        error.denial_of(real_path(&users_path.unwrap_or(path)))
    })
}

/// A line of output that says that something was refused or is missing.
struct ErrorLine<'a> {
    rules: &'a SandboxRules,
    /// The working directory of the process that printed it.
    directory: &'a Path,
    line: &'a str,
}

impl ErrorLine<'_> {
    /// Whether the line has one of `phrases`.
    fn has(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|it| self.line.contains(it))
    }

    /// Returns the denial, if a rule about `path` accounts for the line.
    fn denial_of(&self, mut path: PathBuf) -> Option<Diagnostic> {
        let rules = self.rules;
        let is_refusal = self.has(&REFUSALS);
        if let Some(view) = &rules.view {
            if view.shared_paths().any(|it| path.starts_with(it)) {
                return is_refusal.then(|| messages::not_copied(&path));
            } else if rules.mounts_copy {
                path = view.in_copy(&path);
            } else if path.starts_with(&view.original) {
                return is_refusal.then(|| messages::not_the_copy(&path));
            }
        }
        if path.metadata().is_ok_and(|it| it.file_type().is_socket()) {
            let is_allowed = is_under(&path, &rules.sockets);
            return (!is_allowed).then(|| refused("the socket", &path, "sockets", &path));
        }
        let hidden = rules.hiding(&path);
        let is_closed = hidden.is_some_and(|it| rules.closed.contains(it));
        let is_closed_dir_itself = is_closed && hidden == Some(&path);
        let is_write = self.has(&["cannot touch", "cannot create"]);
        if let Some(hidden) = hidden
            && path.exists()
            && !is_write
            && !is_closed_dir_itself
        {
            // One file is enough, where the whole directory would be too much.
            let is_narrow = path.is_file() || is_closed;
            let allowed = if is_narrow { &path } else { hidden };
            return Some(refused("reading", &path, "read", allowed));
        }
        if is_refusal && let Some(frozen) = rules.frozen().find(|it| path.starts_with(it)) {
            return Some(refused("a change to", &path, "write", frozen));
        }
        // Under bubblewrap, the directories in a closed one are missing.
        let is_refused =
            self.quotes_refusal() || (is_closed && is_write && path.parent()?.exists());
        if !is_refused || (hidden.is_some() && !is_closed) {
            return None;
        }
        self.denial_of_write(&path)
    }

    /// Whether the line has the system's own error, and not just a test's or a model's mention of
    /// one.
    fn quotes_refusal(&self) -> bool {
        let is_quoted = |(at, _)| {
            let before = self.line.get(..at).unwrap_or_default();
            let before = before.trim_end_matches(char::is_alphabetic);
            before.ends_with(": ") || before.ends_with("] ")
        };
        let quotes = |phrase: &&str| self.line.match_indices(phrase).any(is_quoted);
        self.has(&["EACCES: ", "EROFS: ", "EPERM: ", " denied @"])
            || REFUSALS[..3].iter().any(quotes)
    }

    /// Returns the denial, if only the sandbox keeps the user from writing `path`.
    fn denial_of_write(&self, path: &Path) -> Option<Diagnostic> {
        const IN_PROJECT: &str =
            "A work unit may write only its `allowed_directories`, and the `build_directories`.";
        const IN_TMP: &str = "Install bubblewrap, which gives it a `/tmp` of its own, or keep the \
             project and `RALPH_HOME` out of `/tmp`.";
        let existing = path.ancestors().find(|it| it.exists())?;
        let can = |access| rustix::fs::access(existing, access).is_ok();
        // A program names itself in its errors, and a URL has slashes too.
        let is_program = existing.is_file() && can(Access::EXEC_OK);
        let is_no_target = is_program || existing.parent().is_none();
        if is_no_target || self.rules.may_write(existing) || !can(Access::WRITE_OK) {
            return None;
        }
        if path.starts_with(real_path(self.directory)) {
            return Some(refused_write(path, IN_PROJECT));
        }
        if existing == *TMP {
            return Some(refused_write(path, IN_TMP));
        }
        // All of the home directory would be too much, so the hint names what is new in it.
        let holds_home =
            std::env::home_dir().is_some_and(|it| real_path(&it).starts_with(existing));
        let new = path.ancestors().find(|it| it.parent() == Some(existing));
        let allow = |allowed: &Path| messages::allow("write", &allowed.to_string_lossy());
        let hint = match new.filter(|_| holds_home) {
            // A directory that is allowed with a trailing slash is made.
            Some(new) if new != path || self.has(&["dir"]) => allow(&new.join("")),
            Some(new) => allow(new) + " It has to exist.",
            None => allow(existing),
        };
        Some(refused_write(path, &hint))
    }
}
