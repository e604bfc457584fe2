//! Makes sure, before any agent runs, that the files of held-out checks are hidden from agents.

use std::path::{Path, PathBuf};

use ralph_model::Diagnostic;
use ralph_process::{Command, Sandbox};
use ralph_util::dir;

const MOVE_IT: &str = "Move it to a folder of its own outside the project, which the sandbox does \
                       not allow or hide otherwise.";

/// Refuses the held-out files at `path` if agents could read them, or if their check could not.
pub(super) fn require_hidden(
    path: &Path,
    root: &Path,
    sandbox: &Sandbox,
) -> Result<(), Diagnostic> {
    let refuse = |why: &str, hint: &str| {
        let message = format!("the held-out `{}` {why}", path.display());
        Err(Diagnostic::new(message, hint))
    };
    if path.starts_with(root) || root.starts_with(path) {
        return refuse("is not apart from the project", MOVE_IT);
    }
    if !sandbox.tier().confines() {
        let hint = "Turn the sandbox on; `ralph doctor` shows its state.";
        return refuse("cannot be hidden without the sandbox", hint);
    }
    let Some(file) = any_file(path) else {
        return refuse("has no file in it", "Put the check's files there.");
    };
    let sandbox = sandbox.apart_from_runs();
    let script = r#"read -r line <"$1" || test -n "$line""#;
    let read = Command::new("/bin/sh", root)
        .args(["-c", script, "sh"])
        .args([&file]);
    let can_read = |sandbox: &Sandbox| sandbox.output(&read).is_ok_and(|it| it.succeeded());
    if can_read(&sandbox) {
        return refuse("can be read by agents", MOVE_IT);
    }
    if !can_read(&sandbox.revealing(path)) {
        return refuse("cannot be read by its check", MOVE_IT);
    }
    Ok(())
}

/// Finds a file that is not empty, at or below `path`.
fn any_file(path: &Path) -> Option<PathBuf> {
    let metadata = path.symlink_metadata().ok()?;
    if metadata.is_dir() {
        return dir::entries(path).find_map(|entry| any_file(&entry));
    }
    (metadata.is_file() && metadata.len() > 0).then(|| path.to_owned())
}
