//! Lets a run follow its checkout to another path, as when a scheduler starts it again elsewhere.
//!
//! A checkout names its latest run in a *mark*, a file in git's directory. A move takes that file
//! along and a clone does not, so the two can be told apart.

use std::io;
use std::path::Path;

use fs_err as fs;
use ralph_journal::RunDir;
use ralph_model::ports::{Journal, ProjectFiles};
use ralph_model::{Diagnostic, Step, Stored};
use ralph_util::pid_lock;
use ralph_workspace::ConfinedFiles;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::open::point_out_unsaved_work;
use super::user::MARK_FILE;
use crate::app::App;
use crate::stored_run::{StoredRun, runner_lock};

const MARK_FORMAT: u32 = 1;
const MARK_LIMIT: u64 = 1 << 10;
/// The file in a run's directory that holds its checkout's id.
const CHECKOUT_FILE: &str = "checkout";

#[derive(Serialize, Deserialize)]
struct Mark {
    format: u32,
    /// A random id of the checkout, kept from run to run. An unconfined agent can write the mark,
    /// so naming a run must not be enough to claim it.
    checkout: String,
    /// The id of the latest run.
    run: String,
}

impl Mark {
    fn read(root: &Path) -> Option<Self> {
        let files = ConfinedFiles::open(&root.join(".git")).ok()?;
        let bytes = files.read(MARK_FILE.as_ref(), MARK_LIMIT).ok()??;
        let mark: Self = serde_json::from_slice(&bytes).ok()?;
        (mark.format == MARK_FORMAT).then_some(mark)
    }
}

/// Marks `run` as the latest of the checkout at `root`. A linked worktree gets no mark, since git
/// itself cannot follow its move.
pub(crate) fn mark_latest_run(root: &Path, run: &RunDir) -> io::Result<()> {
    let Ok(files) = ConfinedFiles::open(&root.join(".git")) else {
        return Ok(());
    };
    let new_id = || format!("{:032x}", fastrand::u128(..));
    let mark = Mark {
        format: MARK_FORMAT,
        checkout: Mark::read(root).map_or_else(new_id, |it| it.checkout),
        run: run.id.to_string(),
    };
    files.write(MARK_FILE.as_ref(), &serde_json::to_vec(&mark)?)?;
    ralph_util::atomic::write(&run.path.join(CHECKOUT_FILE), mark.checkout.as_bytes())
}

fn checkout_id_of(run: &RunDir) -> Option<String> {
    fs::read_to_string(run.path.join(CHECKOUT_FILE)).ok()
}

/// Whether a run's checkout is no longer at its path. A new clone there has none of its work.
pub(crate) fn has_lost_checkout(run: &RunDir) -> bool {
    let Some((id, [_, root])) = checkout_id_of(run).zip(run.places()) else {
        return false;
    };
    Mark::read(&root).is_none_or(|mark| mark.checkout != id)
}

/// If the project's checkout has moved since its latest run, records that in the run's journal.
pub fn follow_move(app: &App) -> Result<(), Diagnostic> {
    let mut ancestors = app.project.root.ancestors();
    let Some(root) = ancestors.find(|it| it.join(".git").exists()) else {
        return Ok(());
    };
    // After a copy the original is still in its place, and the run stays with that.
    let moved_run = || {
        let mark = Mark::read(root)?;
        let dir = app.runs().find(&mark.run)?;
        let has_moved = checkout_id_of(&dir) == Some(mark.checkout) && has_lost_checkout(&dir);
        dir.places().filter(|_| has_moved).zip(Some(dir))
    };
    let Some(([old_project, old_root], dir)) = moved_run() else {
        return Ok(());
    };
    app.warn_of_recovery(&ralph_process::recover_moved(&app.home, &old_root, root));
    let Some(_running) = pid_lock::take(&runner_lock(&dir))? else {
        return Ok(());
    };
    let Ok(mut run) = StoredRun::read(dir.clone()) else {
        return Ok(());
    };

    let journal = dir.open_journal(run.journal_length)?;
    let mut setup = run.setup()?.clone();
    for stored in [&mut setup.workflow, &mut setup.flags] {
        let mut value: Value = dir.load(stored)?;
        move_paths(&mut value, &old_root, root);
        *stored = Stored::Blob(journal.put_blob(value.to_string().as_bytes())?);
    }
    let below_root = old_project.iter().skip(old_root.iter().count());
    let step = Step::RunMoved {
        project: root.iter().chain(below_root).collect(),
        repository: root.to_owned(),
        setup,
    };
    dir.note_move(&run.append(step, None)?)?;
    let from = old_root.display();
    app.note(format!(
        "Run {} has moved here with its checkout, from `{from}`.",
        dir.id
    ));
    point_out_unsaved_work(app, &old_root, &dir);
    Ok(())
}

/// Has every string in `value` that begins with the path `from` begin with `to`.
fn move_paths(value: &mut Value, from: &Path, to: &Path) {
    match value {
        Value::String(text) if Path::new(text).starts_with(from) => {
            // The rest stays as it is: it may be a command line, or end in a slash that counts.
            if let Some(rest) = text.strip_prefix(&*from.to_string_lossy()) {
                *text = format!("{}{rest}", to.display());
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|it| move_paths(it, from, to)),
        Value::Object(fields) => fields.values_mut().for_each(|it| move_paths(it, from, to)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn only_paths_under_the_old_root_move() {
        let mut value =
            json!({"a": ["/old/x/", "/older/x", "/old/run --fast"], "b": "/old", "c": 1});
        super::move_paths(&mut value, "/old".as_ref(), "/new".as_ref());
        let moved = json!({"a": ["/new/x/", "/older/x", "/new/run --fast"], "b": "/new", "c": 1});
        assert_eq!(value, moved);
    }
}
