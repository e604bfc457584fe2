//! Clears out old runs. `docs/overnight.md` states the rule.

use std::path::Path;
use std::time::Duration;

use fs_err as fs;
use ralph_journal::RunDir;
use ralph_model::Diagnostic;

use ralph_workspace::Slot;

use crate::loops::Loop;
use crate::machine::{AppContext, runner_of};
use crate::target::Target;

const DAY: Duration = Duration::from_hours(24);
/// The journal is small, and `ralph usage` and `ralph receipt` need no more.
const JOURNAL_DAYS: u32 = 365;
const MARK: &str = "pruned";

/// Does its work once a day at most. What cannot be removed now is tried again then.
pub(crate) fn old_runs(machine: &AppContext, keep_days: u32) {
    let age = |path: &Path| {
        path.metadata()
            .and_then(|it| it.modified())
            .ok()?
            .elapsed()
            .ok()
    };
    let stamp = machine.home.join(MARK);
    if keep_days == 0
        || age(&stamp).is_some_and(|age| age < DAY)
        || fs::write(&stamp, "\n").is_err()
    {
        return;
    }
    let copies = fs::read_dir(machine.home.join("sandbox/protected"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| it.path());
    copies
        .filter(|it| age(it).is_some_and(|age| age >= DAY * keep_days))
        .for_each(|it| _ = fs::remove_dir_all(it));
    Slot::prune(&machine.home, DAY * keep_days);
    let of_loops: Vec<_> = Loop::all()
        .into_iter()
        .flatten()
        .filter_map(|it| it.extras().ok()?.run)
        .collect();
    for run in machine
        .runs()
        .newest_first()
        .filter(|it| !of_loops.contains(&it.id))
    {
        let age = age(&run.journal_path())
            .or_else(|| age(&run.path))
            .unwrap_or_default();
        if age < DAY * keep_days || runner_of(&run).is_some() || holds_users_work(&run) {
            continue;
        }
        let _ = if age >= DAY * keep_days.max(JOURNAL_DAYS) {
            fs::remove_dir_all(&run.path)
        } else {
            keep_journal_only(&run)
        };
    }
}

/// Whether a shelf may have the only copy of something of the user's. In place any may, since what
/// they saved during the run was taken for the run's.
fn holds_users_work(run: &RunDir) -> bool {
    let mut shelves = fs::read_dir(run.path.join("shelves"))
        .into_iter()
        .flatten()
        .flatten();
    let was_in_place = !Target::is_saved_in(run);
    shelves.any(|shelf| was_in_place || shelf.file_name().to_string_lossy().ends_with("-yours"))
}

fn keep_journal_only(run: &RunDir) -> std::io::Result<()> {
    fs::write(run.path.join(MARK), "")?;
    let mut directories = fs::read_dir(&run.path)?
        .flatten()
        .map(|it| it.path())
        .filter(|it| it.is_dir());
    directories.try_for_each(fs::remove_dir_all)
}

pub(crate) fn check_whole(run: &RunDir) -> Result<(), Diagnostic> {
    let message = format!("run {} is old, and only its journal is left", run.id);
    let hint = "`ralph receipt` still works. `keep_days` in your `ralph-workflow.toml` keeps runs for longer.";
    if run.path.join(MARK).exists() {
        Err(Diagnostic::new(message, hint))
    } else {
        Ok(())
    }
}
