//! Makes sure that held-out checks are really held out, before any agent runs.

use std::path::{Path, PathBuf};

use ralph_model::{Diagnostic, Workflow};
use ralph_process::{Command, Sandbox};

/// Refuses a run in which agents could read a held-out check's files, or the check could not.
pub(crate) fn require_hidden(
    workflow: &Workflow,
    root: &Path,
    sandbox: &Sandbox,
) -> Result<(), Diagnostic> {
    for path in workflow
        .checks
        .iter()
        .filter_map(|check| check.held_out.as_deref())
    {
        let refuse = |fault: &str, hint| {
            Err(Diagnostic::new(
                format!("the held-out `{}` {fault}", path.display()),
                hint,
            ))
        };
        let apart = "Move it to a folder of its own outside the project, which the sandbox does not allow or hide otherwise.";
        if path.starts_with(root) || root.starts_with(path) {
            return refuse("is not apart from the project", apart);
        }
        if !sandbox.tier().confines() {
            return refuse(
                "cannot be hidden without the sandbox",
                "Turn the sandbox on; `ralph doctor` shows its state.",
            );
        }
        let Some(file) = any_file(path) else {
            return refuse("has no file in it", "Put the check's files there.");
        };
        let sandbox = sandbox.apart_from_runs();
        let read = Command::new("/bin/sh", root)
            .args(["-c", r#"read -r line <"$1" || test -n "$line""#, "sh"])
            .args([&file]);
        let can_read = |sandbox: &Sandbox| sandbox.output(&read).is_ok_and(|it| it.succeeded());
        if can_read(&sandbox) {
            return refuse("can be read by agents", apart);
        }
        if !can_read(&sandbox.revealing(path)) {
            return refuse("cannot be read by its check", apart);
        }
    }
    Ok(())
}

/// A file at or below a path that is not empty.
fn any_file(path: &Path) -> Option<PathBuf> {
    let metadata = path.symlink_metadata().ok()?;
    if metadata.is_dir() {
        return path
            .read_dir()
            .ok()?
            .flatten()
            .find_map(|entry| any_file(&entry.path()));
    }
    (metadata.is_file() && metadata.len() > 0).then(|| path.to_owned())
}
