//! Puts right what an attempt did to the branch, the index and the user's files.

use std::collections::BTreeSet;

use ralph_model::CommitId;
use ralph_model::checkout::{OpenAttempt, Reconciled};
use ralph_model::text::list;

use super::ledger::UserEdit;
use super::snapshot::Snapshot;
use super::state::Checkout;
use super::{attribution, history, ignore, ignored_writes, repair, shelf, stage};
use crate::content::Files;
use crate::error::Result;
use crate::path::RepoPath;

const REPOSITORY_REMADE: &str = "The agent destroyed the repository of the run's checkout, which \
    was made anew. Yours was not touched.";
const HISTORY_RESTORED: &str =
    "The agent rewrote the branch's history, so the branch was moved back and the files kept.";

/// Reconciles the checkout after an attempt. `label` names the shelves and references it makes.
pub(crate) fn reconcile(
    checkout: &mut Checkout,
    label: &str,
    attempt: &OpenAttempt,
) -> Result<Reconciled> {
    let mut before = checkout.load(&attempt.snapshot_before)?;
    let mut remarks = Vec::new();
    if checkout.is_copy() {
        let accepted = checkout.ledger.accepted.clone();
        if repair::repair_git(checkout, accepted.as_ref())? {
            remarks.push(REPOSITORY_REMADE.to_owned());
        }
        // Pending commits are only in the copy's repository, and may have gone with it.
        if let Some(head) = &before.head
            && before.head != accepted
            && !checkout.git().has_object(head.as_str())?
        {
            before.head = accepted;
        }
    }
    history::forget_lost_cycle_start(checkout)?;
    checkout.disable_hooks_of_new_repositories()?;
    checkout.rescan()?;
    attribution::attribute_unignored_to_user(checkout, &before.files);
    // The agent's own commits are those after `floor`.
    let floor = if checkout.is_copy() {
        keep_to_the_runs_branch(checkout, label, &before.head, &mut remarks)?;
        before.head.clone()
    } else {
        follow_the_agents_branch(checkout, label, &before, &mut remarks)?
    };
    let mut shelf = None;
    if !attempt.may_edit {
        if checkout.scan.branch == before.branch
            && let Some(reference) = history::move_back(checkout, Some(label), &floor)?
        {
            remarks.push(format!(
                "The agent committed in a phase that may not edit, so the branch was moved back. \
                 Its commits are at `{reference}`."
            ));
        }
        shelf = shelf::shelve_since(checkout, label, &before)?;
    }
    ignored_writes::after_attempt(checkout, attempt.started_at, attempt.may_edit)?;
    if checkout.is_copy() {
        remarks.extend(repair::restore_user_files(checkout)?);
    } else {
        remarks.extend(ignore::note_lost_ignored(checkout));
        remarks.extend(rescue_user_edits(checkout, label, &before)?);
    }
    stage::restore_staging(checkout)?;
    attribute_protected_files_to_user(checkout)?;
    tracing::debug!(label, remarks = remarks.len(), "reconciled an attempt");
    Ok(Reconciled { remarks, shelf })
}

/// Brings a copy back to the run's branch, which was at `old`. Only commits that the agent has
/// added to that can be delivered. After anything else, the files stay and the branch goes back.
fn keep_to_the_runs_branch(
    checkout: &mut Checkout,
    label: &str,
    old: &Option<CommitId>,
    remarks: &mut Vec<String>,
) -> Result<()> {
    if checkout.repository.operation_in_progress() == Some("rebase") {
        return Ok(());
    }
    let found = checkout.scan.branch.as_deref();
    if let Some(branch) = checkout.copy()?.branch().filter(|it| Some(*it) != found) {
        let found = found.unwrap_or("HEAD");
        remarks.push(format!(
            "The agent switched its checkout to `{found}`. Its work goes to `{branch}` all the \
             same."
        ));
        let name = format!("refs/heads/{branch}");
        if let Some(head) = &checkout.scan.head {
            checkout.git().run("update-ref", &[&name, head.as_str()])?;
        }
        checkout.git().run("symbolic-ref HEAD", &[&name])?;
        checkout.rescan()?;
    }
    if checkout.scan.head == *old {
        return Ok(());
    }
    let is_ahead = match (old, &checkout.scan.head) {
        (Some(old), Some(new)) => checkout.git().contains(new, old)?,
        _ => old.is_none(),
    };
    if let Some(remark) = withdraw_what_is_not_the_agents(checkout, label, old)? {
        remarks.push(remark);
    } else if !is_ahead || history::newest_foreign_commit(checkout, old)?.is_some() {
        history::move_back(checkout, None, old)?;
        remarks.push(HISTORY_RESTORED.to_owned());
    }
    Ok(())
}

/// Lets a run in place go on wherever the agent has left the checkout. Returns the commit after
/// which the agent's own begin.
fn follow_the_agents_branch(
    checkout: &mut Checkout,
    label: &str,
    before: &Snapshot,
    remarks: &mut Vec<String>,
) -> Result<Option<CommitId>> {
    if let Some(change) = checkout.branch_change(before) {
        remarks.push(format!("The agent {change}."));
    }
    let mut floor = before.head.clone();
    if let Some(foreign) = history::newest_foreign_commit(checkout, &floor)? {
        floor = Some(foreign);
        checkout.ledger.accepted.clone_from(&floor);
    }
    let new = checkout.scan.head.clone();
    if new == floor {
        return Ok(floor);
    }
    let is_ahead = checkout.git().merge_base(floor.as_ref(), new.as_ref())? == floor;
    let is_same_branch = checkout.scan.branch == before.branch;
    // Moving any other branch back would take away commits that are not the agent's.
    if (is_ahead || is_same_branch)
        && let Some(remark) = withdraw_what_is_not_the_agents(checkout, label, &floor)?
    {
        remarks.push(remark);
    } else if let Some(old_tip) = floor.as_ref().filter(|_| !is_ahead) {
        let kept = history::keep_commit(checkout, label, old_tip)?;
        if is_same_branch {
            let accepted = checkout.ledger.accepted.as_ref();
            checkout.ledger.accepted = checkout.git().merge_base(accepted, new.as_ref())?;
            remarks.push(format!(
                "The agent rewrote the branch's history. The old tip is at `{kept}`."
            ));
        } else {
            checkout.ledger.accepted = new;
        }
    }
    Ok(floor)
}

/// Moves the branch back to `old` if a commit since has the user's edits or a protected file.
/// Returns what a reviewer should then be told.
fn withdraw_what_is_not_the_agents(
    checkout: &mut Checkout,
    label: &str,
    old: &Option<CommitId>,
) -> Result<Option<String>> {
    let commits = history::own_commits(checkout, old)?;
    let mut forbidden = checkout.git().touched(commits.iter().map(|it| &it.id))?;
    forbidden.retain(|path| {
        if checkout.is_backlog(path) {
            // A backlog that differs from HEAD's has had to be put right.
            return !checkout.ledger.commits_backlog || checkout.is_dirty(path);
        }
        checkout.has_user_edit(path) || checkout.is_protected(path)
    });
    if forbidden.is_empty() {
        return Ok(None);
    }
    let mut remark = format!(
        "The agent committed what is not its to commit ({}), so the branch was moved back and the \
         files kept.",
        list(checkout.shown_all(&forbidden))
    );
    if let Some(reference) = history::withdraw_user_work(checkout, label, old)? {
        remark += &format!(" Its commits are at `{reference}`.");
    }
    Ok(Some(remark))
}

/// Records each dirty protected file as the user's, and unstages it. The sandbox has put these back
/// as the user had them, so they are never the run's to commit.
fn attribute_protected_files_to_user(checkout: &mut Checkout) -> Result<()> {
    let is_due = |path: &&RepoPath| checkout.is_protected(path) && !checkout.has_user_edit(path);
    let paths = BTreeSet::from_iter(checkout.scan.dirty.keys().filter(is_due).cloned());
    for (path, content) in checkout.contents(paths.clone()) {
        checkout
            .ledger
            .user_edits
            .insert(path, UserEdit::over_head(content));
    }
    stage::restore_staging(checkout)?;
    attribution::attribute_to_user(checkout, paths, &Files::new())
}

/// Shelves the user's uncommitted files that an attempt in place has removed, reset or written
/// over. Returns what a reviewer should then be told.
fn rescue_user_edits(
    checkout: &mut Checkout,
    label: &str,
    before: &Snapshot,
) -> Result<Option<String>> {
    let mut lost = before.ledger.user_versions();
    // In a work source's folder an edit may well be the source's, so only a removal counts.
    lost.retain(|path, content| {
        checkout.is_in_source_folder(path) && !content.is_absent() && !checkout.files.has(path)
    });
    for (path, mut edit) in checkout.ledger.user_edits.clone() {
        if checkout.is_backlog(&path) {
            continue;
        }
        if !checkout.is_dirty(&path) {
            // A file that git has merely come to ignore is still there, and still the user's.
            if checkout.capture(&path)? != edit.with {
                checkout.ledger.user_edits.remove(&path);
                lost.insert(path, edit.with);
            }
            continue;
        }
        if !edit.is_rescued && !checkout.holds_edit(&path, &edit, &checkout.scan.files[&path])? {
            lost.insert(path.clone(), edit.with.clone());
            edit.is_rescued = true;
            checkout.ledger.user_edits.insert(path, edit);
        }
    }
    let Some(shelf) = checkout.save_shelf(&format!("{label}-yours"), &lost)? else {
        return Ok(None);
    };
    Ok(Some(format!(
        "The agent altered or discarded your uncommitted changes to {}. Copy your versions back \
         from `{}`, or use `ralph undo`.",
        list(&shelf.paths),
        shelf.directory.display(),
    )))
}
