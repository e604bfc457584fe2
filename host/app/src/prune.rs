//! Clears out old runs, by the rule that `docs/overnight.md` states.

use std::io;
use std::path::Path;
use std::time::Duration;

use fs_err as fs;
use ralph_compat::loop_dir::LoopDir;
use ralph_journal::{RunDir, Runs};
use ralph_util::dir;
use ralph_workspace::Slot;

use crate::checkout::Target;
use crate::stored_run::{PRUNED_MARK, runner_of};

const DAY: Duration = Duration::from_hours(24);
/// How long a journal is kept. It is small, and `ralph usage` and `ralph receipt` need no more.
const JOURNAL_AGE: Duration = Duration::from_hours(365 * 24);
/// The file in ralph's home whose age is the time since the last pruning.
const STAMP: &str = "pruned";

/// Removes what is older than `keep_days`, unless that is zero. It does so once a day at most, and
/// what it cannot remove now it tries again then.
pub(crate) fn old_runs(home: &Path, keep_days: u32) {
    let stamp = home.join(STAMP);
    let is_due = keep_days > 0 && age(&stamp).is_none_or(|age| age >= DAY);
    if !is_due || fs::write(&stamp, "\n").is_err() {
        return;
    }
    let limit = DAY * keep_days;
    let saved = ["sandbox/protected", "pieces"].map(|it| dir::entries(&home.join(it)));
    for saved_files in saved.into_iter().flatten() {
        if age(&saved_files) >= Some(limit) {
            let _ = fs::remove_dir_all(saved_files);
        }
    }
    Slot::prune(home, limit);

    let loop_runs = Vec::from_iter(LoopDir::all(home).iter().filter_map(LoopDir::run_id));
    for run in Runs::new(home).newest_first() {
        let age = age(&run.journal_path())
            .or_else(|| age(&run.path))
            .unwrap_or_default();
        if age < limit
            || loop_runs.iter().any(|id| run.id == id)
            || runner_of(&run).is_some()
            || holds_users_work(&run)
        {
            continue;
        }
        let removed = if age >= limit.max(JOURNAL_AGE) {
            fs::remove_dir_all(&run.path)
        } else {
            keep_journal_only(&run)
        };
        tracing::debug!(run = %run.id, ?removed, "pruned");
    }
}

fn age(path: &Path) -> Option<Duration> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok()
}

/// Whether one of a run's shelves may have the only copy of something of the user's. For a run in
/// place any may, since what the user saved meanwhile was taken for the run's.
fn holds_users_work(run: &RunDir) -> bool {
    let was_in_place = !Target::is_saved_in(run);
    let mut shelves = dir::entries(&run.path.join("shelves"));
    shelves.any(|shelf| was_in_place || shelf.to_string_lossy().ends_with("-yours"))
}

fn keep_journal_only(run: &RunDir) -> io::Result<()> {
    fs::write(run.path.join(PRUNED_MARK), "")?;
    for path in dir::entries(&run.path) {
        if path.is_dir() {
            fs::remove_dir_all(path)?;
        } else if path.extension().is_some_and(|it| it == "log") {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A run in place with a snapshot store, a log and the named shelves, last written `days` ago.
    fn old_run(home: &Path, days: u32, shelves: &[&str]) -> RunDir {
        let run = Runs::new(home).create().unwrap();
        for shelf in shelves {
            fs::create_dir_all(run.path.join("shelves").join(shelf)).unwrap();
        }
        fs::create_dir(run.path.join("snapshots")).unwrap();
        fs::write(run.path.join("debug.log"), "").unwrap();
        let journal = std::fs::File::create(run.journal_path()).unwrap();
        journal
            .set_modified(std::time::SystemTime::now() - DAY * days)
            .unwrap();
        run
    }

    fn is_whole(run: &RunDir) -> bool {
        run.path.join("snapshots").exists()
    }

    #[test]
    fn an_old_run_keeps_its_journal_for_a_year() {
        let home = tempfile::tempdir().unwrap();
        let [recent, old, ancient] = [29, 31, 366].map(|days| old_run(home.path(), days, &[]));
        old_runs(home.path(), 30);
        assert!(is_whole(&recent));
        assert!(!is_whole(&old) && old.journal_path().exists());
        assert!(!old.path.join("debug.log").exists());
        assert!(!ancient.path.exists());
    }

    #[test]
    fn a_run_that_may_hold_the_users_work_is_never_pruned() {
        let home = tempfile::tempdir().unwrap();
        let in_place = old_run(home.path(), 400, &["failed"]);
        let [users, agents] = ["undo-yours", "failed"].map(|it| old_run(home.path(), 400, &[it]));
        for in_a_copy in [&users, &agents] {
            Target { branch: None }.save(in_a_copy).unwrap();
        }
        old_runs(home.path(), 30);
        assert!(is_whole(&in_place) && is_whole(&users) && !is_whole(&agents));
    }

    #[test]
    fn pruning_happens_once_a_day_and_never_with_zero_days() {
        let home = tempfile::tempdir().unwrap();
        let first = old_run(home.path(), 40, &[]);
        old_runs(home.path(), 0);
        assert!(is_whole(&first));
        old_runs(home.path(), 30);
        let second = old_run(home.path(), 40, &[]);
        old_runs(home.path(), 30);
        assert!(!is_whole(&first) && is_whole(&second));
    }
}
