//! The texts that tell the user what the sandbox has refused or undone, and how to allow it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ralph_model::text::{headline, list};
use ralph_model::{Diagnostic, Host};

use crate::paths::real_path;

/// The user's settings file, as hints name it.
const SETTINGS: &str = "`~/.config/ralph-workflow.toml`";

/// Returns the hint that allows `value` under a key of `[sandbox]`.
pub(super) fn allow(key: &str, value: &str) -> String {
    format!("To allow it, put `{key} = [{value:?}]` under `[sandbox]` in {SETTINGS}.")
}

/// Reports that `action` on `path` was refused, and that `allowed` under `key` would permit it.
pub(super) fn refused(action: &str, path: &Path, key: &str, allowed: &Path) -> Diagnostic {
    let message = format!("the sandbox refused {action} `{}`", path.display());
    Diagnostic::new(message, allow(key, &allowed.to_string_lossy()))
}

/// Reports a refused write, with a hint of the caller's.
pub(super) fn refused_write(path: &Path, hint: &str) -> Diagnostic {
    let message = format!("the sandbox refused writing `{}`", path.display());
    Diagnostic::new(message, hint)
}

/// Reports a write to something that a run's copy shares with the user's checkout.
pub(super) fn not_copied(path: &Path) -> Diagnostic {
    let path = path.display();
    Diagnostic::new(
        format!("`{path}` was too large to copy, and can only be read"),
        "Name it in `copy` under `[worktree]`, raise `copy_limit` there, or use `--in-place`.",
    )
}

/// Reports that a command reached for the user's checkout, and not for the run's copy.
pub(super) fn not_the_copy(path: &Path) -> Diagnostic {
    let path = path.display();
    Diagnostic::new(
        format!("a command used `{path}`, which is your file and not the run's copy"),
        "Have the project name its files by relative paths, use bubblewrap, or use `--in-place`.",
    )
}

/// Reports a file that was saved in a private home as the user's `path`, and was moved to `kept`.
pub(super) fn written_to_private_home(path: &Path, kept: &Path) -> Diagnostic {
    let existing = path.ancestors().skip(1).find(|it| it.exists());
    let directory = existing.unwrap_or(path);
    let is_home = std::env::home_dir().is_some_and(|it| real_path(&it) == directory);
    let allowed = if is_home { path } else { directory };
    let hint = allow("write", &allowed.to_string_lossy());
    let [path, kept] = [path, kept].map(Path::display);
    Diagnostic::new(
        format!("`{path}` was written only in the sandbox's own home folder"),
        format!("What was written is in `{kept}`. {hint} It has to exist."),
    )
}

/// Reports that an agent changed its copies of these settings, which are thrown away.
pub(super) fn changed_settings(paths: &[&Path]) -> Diagnostic {
    let paths = list(paths.iter().map(|it| it.to_string_lossy()));
    Diagnostic::new(
        format!("the sandbox did not keep a change to {paths}"),
        "Agents get a copy of their settings. To let them change yours, name that \
             path in `sandbox.write`.",
    )
}

/// Reports that changes to protected `paths` were undone. `kept` holds what was taken out, if any
/// was.
pub(super) fn undone(paths: &BTreeSet<PathBuf>, kept: Option<&Path>) -> Diagnostic {
    let paths = list(paths.iter().map(|it| it.to_string_lossy()));
    let kept = kept.map(|it| format!("What was taken out is in `{}`. ", it.display()));
    let hint = kept.unwrap_or_default()
        + "If the change was yours, make it again between runs; to let agents make \
             it, name that path in `sandbox.write`.";
    Diagnostic::new(format!("the sandbox undid a change to {paths}"), hint)
}

/// Reports a line of output that shows a refusal, which cannot be traced to a rule.
pub(super) fn likely_refused(line: &str) -> Diagnostic {
    let line = headline(line.trim(), 300);
    Diagnostic::new(
        format!("something was refused, most likely by the sandbox: {line}"),
        format!(
            "`ralph doctor --checks` shows whether it passes outside the sandbox, and \
                 `[sandbox]` in {SETTINGS} allows more. If that error is what the agent is \
                 to mend, name it in the task."
        ),
    )
}

/// Reports that a failing command's output names a variable that it did not get.
pub(super) fn withheld_variable(name: &str) -> Diagnostic {
    let message = format!("the sandbox withheld `{name}`, which a failing command names");
    Diagnostic::new(message, allow("env", name))
}

/// Returns the entry of `sandbox.network` that would allow `host`. A usual web port is left out.
pub(super) fn network_entry(host: &Host) -> String {
    let mut entry = host.clone();
    if matches!(host.port, Some(80 | 443)) && !host.is_loopback() {
        entry.port = None;
    }
    entry.to_string()
}

/// Reports a refused connection to a host, given as its [`network_entry`].
pub(super) fn refused_host(entry: &str) -> Diagnostic {
    Diagnostic::new(
        format!("the sandbox refused a connection to `{entry}`"),
        format!("To allow it, add `\"{entry}\"` to `network` under `[sandbox]` in {SETTINGS}."),
    )
}
