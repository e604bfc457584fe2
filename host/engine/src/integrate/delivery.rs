//! What passes between the run and the user's checkout: commits and changes one way, and the
//! user's own changes the other.

use std::time::Duration;

use ralph_model::checkout::{CommitDelivery, PatchDelivery};
use ralph_model::text::list;
use ralph_model::{Halt, Shelf, Step};

use crate::worker::Worker;

/// How often delivery is tried while git is locked. An editor's `git status` holds the index for a
/// moment, and a commit for as long as its hooks.
const LOCKED_TRIES: u32 = 150;
/// The pause between those tries.
const LOCKED_PAUSE: Duration = Duration::from_millis(200);

/// Delivers the commits that the user's branch lacks. If that cannot be done, they wait on the
/// run's own branch.
pub(crate) fn deliver_commits(worker: &mut Worker) -> Result<(), Halt> {
    // A lock that has outlasted the tries once may be stale, so it is not waited for again.
    let has_waited = worker.shared(|shared| shared.branch.is_deferred_by_lock());
    let mut tries = if has_waited { 1 } else { LOCKED_TRIES };
    let (reason, locked) = loop {
        tries -= 1;
        match worker.request(|coordinator| coordinator.branch().try_delivery())? {
            CommitDelivery::Delivered => return Ok(()),
            CommitDelivery::Obstructed(reason) => break (reason, false),
            CommitDelivery::Locked if tries > 0 && worker.wait(LOCKED_PAUSE).is_ok() => {}
            CommitDelivery::Locked => break ("another git command holds a lock".to_owned(), true),
        }
    };
    tracing::debug!(reason, "the commits cannot be delivered");
    worker.request(|coordinator| coordinator.branch().defer_delivery(reason, locked))
}

/// Applies a copy's uncommitted changes to the user's checkout. Returns why not, if it cannot.
pub(crate) fn deliver_changes(worker: &mut Worker) -> Result<Option<String>, Halt> {
    match worker.tree().deliver_changes()? {
        PatchDelivery::NothingToDeliver => Ok(None),
        PatchDelivery::Obstructed(reason) => Ok(Some(reason)),
        PatchDelivery::Delivered { patch, replaced } => {
            worker.record_with_snapshot(Step::ChangesDelivered { patch })?;
            if let Some(shelf) = replaced {
                worker.note_in_receipt(format!(
                    "The run changed lines that you had not committed, in {}. Your versions are \
                     in `{}`, and `ralph undo` brings them back.",
                    list(&shelf.paths),
                    shelf.directory.display()
                ))?;
            }
            Ok(None)
        }
    }
}

/// Notices delivered commits that the user has taken back while the run is going, and returns
/// whether there are any. Their stories are open again, but are left for a later build, since the
/// user did not want what this one made.
pub(crate) fn notice_taken_back(worker: &mut Worker) -> Result<bool, Halt> {
    if worker.tree().is_in_place() {
        return Ok(false);
    }
    worker.request(|coordinator| {
        let commits = coordinator.state().branch.delivered_commits().to_vec();
        coordinator.reopen_taken_back(&commits, true)
    })
}

/// Reopens the stories that the user has taken back since the run stopped, also by deleting the
/// branch on which they were waiting.
pub(crate) fn reopen_taken_back(lead: &mut Worker) -> Result<(), Halt> {
    if lead.tree().is_in_place() || lead.workflow().backlog().is_none() {
        return Ok(());
    }
    lead.request(|coordinator| {
        let is_dropped = coordinator.branch().is_dropped()?;
        let branch = coordinator.state().branch.clone();
        let commits = if is_dropped {
            &branch.commits
        } else {
            branch.delivered_commits()
        };
        coordinator.reopen_taken_back(commits, false)?;
        // The user has dealt with those that waited, by merging or dropping them.
        if is_dropped && let Some(commit) = branch.undelivered().cloned() {
            coordinator.recorder.record(Step::Delivered { commit })?;
        }
        Ok(())
    })
}

/// Moves the lead's checkout on to what numbered workers have landed.
pub(crate) fn catch_up_with_workers(lead: &mut Worker) -> Result<(), Halt> {
    let branch = lead.shared(|shared| shared.branch.clone());
    let Some(tip) = branch.tip.filter(|_| !branch.ahead_of_lead.is_empty()) else {
        return Ok(());
    };
    lead.intend_move()?;
    lead.tree().advance(&tip, &branch.ahead_of_lead)?;
    lead.record_with_snapshot(Step::Followed { commit: Some(tip) })
}

/// Takes what the user has changed into the lead's checkout, at a moment when no agent is at work.
pub(crate) fn follow_user(lead: &mut Worker) -> Result<(), Halt> {
    let state = &lead.state().tree;
    let Some(before) = state.snapshot.clone().filter(|_| state.is_at_rest()) else {
        return Ok(());
    };
    // A copy cannot follow a checkout that lacks commits which the copy has to keep.
    let is_waiting = lead.shared(|shared| shared.branch.undelivered().is_some());
    let is_in_place = lead.tree().is_in_place();
    if (is_waiting && !is_in_place) || !lead.tree().is_behind_user()? {
        return Ok(());
    }
    let before = if is_in_place {
        before
    } else {
        lead.intend_move()?
    };
    let remark = lead.tree().follow_user(&before)?;
    let undelivered = lead.shared(|shared| shared.branch.undelivered().cloned());
    let commit = undelivered.or(lead.tree().accepted_commit());
    lead.record_with_snapshot(Step::Followed { commit })?;
    if let Some(remark) = remark {
        lead.note_in_receipt(remark)?;
    }
    Ok(())
}

/// Keeps what the checkout holds and the user has not received, and says where.
pub(crate) fn keep_undelivered(worker: &mut Worker, label: &str) -> Result<(), Halt> {
    const IGNORED: &str = "Made by the run and ignored by git, so not delivered";
    const BUILT: &str =
        "Made by an agent in a folder that git ignores, so removed before the checks";
    let kept = worker.tree().keep_undelivered(label)?;
    let line = |remark: &str, shelf: Shelf| {
        let paths = list(&shelf.paths);
        format!("{remark}: {paths}. See `{}`.", shelf.directory.display())
    };
    if let Some(shelf) = kept.changes {
        let text = line("Changed by the run, and not in your checkout", shelf);
        worker.record(Step::ChangesWithheld { text })?;
    }
    for (shelf, remark) in [(kept.ignored, IGNORED), (kept.build_output, BUILT)] {
        if let Some(shelf) = shelf {
            worker.note_in_receipt(line(remark, shelf))?;
        }
    }
    Ok(())
}
