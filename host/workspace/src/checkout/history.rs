//! The commits on a checkout's branch: which are the run's own, keeping them from `git gc`, and
//! moving the branch back.
//!
//! An agent may merge or fetch others' commits. Only the run's own are ever signed, moved off the
//! branch or reported.

use ralph_model::ports::ProjectFiles;
use ralph_model::{Commit, CommitId, DOCUMENT_LIMIT};

use super::stage;
use super::state::Checkout;
use crate::error::Result;
use crate::git::objects::{TreeId, range, run_reference};

/// Lists the commits after `old` on the branch, less those that were there before or were fetched.
pub(crate) fn own_commits(checkout: &Checkout, old: &Option<CommitId>) -> Result<Vec<Commit>> {
    let Some(range) = range(old, &checkout.scan.head) else {
        return Ok(Vec::new());
    };
    let known = match &checkout.ledger.known_tips {
        Some(blob) => checkout.store.get(blob)?,
        None => Vec::new(),
    };
    let fetched = checkout
        .git_files
        .read("FETCH_HEAD".as_ref(), DOCUMENT_LIMIT);
    let fetched = fetched.ok().flatten().unwrap_or_default();
    // In both, each line begins with a commit's id.
    let mut excluded = Vec::new();
    for line in [known, fetched].join(&b'\n').split(|byte| *byte == b'\n') {
        let digits = line.iter().take_while(|it| it.is_ascii_hexdigit()).count();
        if digits >= 40 {
            excluded.extend([b"^", &line[..digits], b"\n"].concat());
        }
    }
    checkout.git().commits(&range, &excluded)
}

/// Lists the run's own commits that have not been accepted, oldest first.
pub(crate) fn pending_commits(checkout: &Checkout) -> Result<Vec<Commit>> {
    own_commits(checkout, &checkout.ledger.accepted)
}

/// Returns the newest commit after `old`, along first parents, that the agent has not made.
pub(crate) fn newest_foreign_commit(
    checkout: &Checkout,
    old: &Option<CommitId>,
) -> Result<Option<CommitId>> {
    let Some(range) = range(old, &checkout.scan.head) else {
        return Ok(None);
    };
    let run_commits = own_commits(checkout, old)?;
    let listed = checkout.git().text("rev-list --first-parent", &[&range])?;
    let is_foreign = |id: &CommitId| run_commits.iter().all(|commit| commit.id != *id);
    Ok(listed.lines().map(CommitId::new).find(is_foreign))
}

/// Keeps the starting commit, and what the user had staged, from an agent's `git gc`. The next run
/// takes these references over.
pub(crate) fn pin_start(checkout: &Checkout) -> Result<()> {
    let git = checkout.git();
    if let Some(base) = &checkout.ledger.base {
        git.run("update-ref refs/ralph/start", &[base.as_str()])?;
    }
    let mut staged = Vec::new();
    for (path, edit) in &checkout.ledger.user_edits {
        if let (Some(entry), Some(dirty)) = (&edit.staged, checkout.scan.dirty.get(path))
            && !dirty.is_nested
        {
            staged.push((path, entry.clone()));
        }
    }
    if !staged.is_empty() {
        let index = stage::private_index(checkout, &None::<TreeId>)?;
        index.set_index_entries(staged)?;
        git.run("update-ref refs/ralph/staged", &[&index.write_tree()?.0])?;
    }
    Ok(())
}

/// Gives a commit a reference in the user's repository, so that git keeps it, and returns that. In
/// a copy, the commit has to be HEAD.
pub(crate) fn keep_commit(checkout: &Checkout, label: &str, commit: &CommitId) -> Result<String> {
    let reference = run_reference(&checkout.run, label);
    match &checkout.copy {
        Some(copy) => copy.export(&checkout.repository, &reference, &[])?,
        None => {
            _ = checkout
                .git()
                .run("update-ref", &[&reference, commit.as_str()])?
        }
    }
    Ok(reference)
}

/// Moves the branch to `target`, and keeps the files. With a label it also keeps the old tip, and
/// returns the reference to that.
pub(crate) fn move_back(
    checkout: &mut Checkout,
    label: Option<&str>,
    target: &Option<CommitId>,
) -> Result<Option<String>> {
    let tip = checkout.scan.head.clone();
    if tip == *target {
        return Ok(None);
    }
    tracing::debug!(from = ?tip, to = ?target, "moving the branch back");
    let reference = match (label, &tip) {
        (Some(label), Some(tip)) => Some(keep_commit(checkout, label, tip)?),
        _ => None,
    };
    let git = checkout.git();
    // The index goes first: after a crash in between, the commits are still there to be found.
    let differences = git.differences(&tip, target)?;
    git.set_index_entries(differences.iter().map(|it| (&it.path, it.new.clone())))?;
    let expected = tip.as_ref().map_or("", CommitId::as_str);
    match target.as_ref().map(CommitId::as_str) {
        Some(target) => git.run(
            "update-ref -m",
            &["ralph: withdraw", "HEAD", target, expected],
        )?,
        None => git.run("update-ref -d HEAD", &[expected])?,
    };
    git.refresh_index()?;
    checkout.rescan()?;
    stage::restore_staging(checkout)?;
    Ok(reference)
}

/// Moves the branch back from commits that hold the user's uncommitted work. They are kept only in
/// place: from a copy, a commit with the user's secrets is never stored in their repository.
pub(crate) fn withdraw_user_work(
    checkout: &mut Checkout,
    label: &str,
    target: &Option<CommitId>,
) -> Result<Option<String>> {
    let label = (!checkout.is_copy()).then_some(label);
    move_back(checkout, label, target)
}

/// Forgets a merge or the like that an agent has left half done. The files stay as they are.
pub(crate) fn quit_operation(checkout: &Checkout) -> Result<()> {
    if let Some(operation) = checkout.repository.operation_in_progress() {
        checkout.git().run(operation, &["--quit"])?;
    }
    Ok(())
}

/// Counts the cycle from the accepted commit, if the tree at which it began is gone. That tree is
/// in no commit, so an agent's `git gc` can remove it.
pub(crate) fn forget_lost_cycle_start(checkout: &mut Checkout) -> Result<()> {
    let accepted = checkout.ledger.accepted.as_ref().map(TreeId::from);
    if let Some(tree) = &checkout.ledger.cycle_start
        && Some(tree) != accepted.as_ref()
        && !checkout.git().has_object(&tree.0)?
    {
        checkout.ledger.cycle_start = accepted;
    }
    Ok(())
}
