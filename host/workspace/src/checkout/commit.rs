//! Commits the run's changes, and accepts the commits that are pending.

use ralph_model::Commit;
use ralph_model::checkout::{CommitRequest, Proposal};
use ralph_model::text::headline;

use super::ledger::FingerprintAlias;
use super::state::{Checkout, RunChanges};
use super::{history, hooks, stage};
use crate::content::Content;
use crate::error::{CommitError, Result};
use crate::git::command::Git;
use crate::git::objects::{Difference, GitEntry, TIP_LABEL, run_reference};
use crate::merge::merge_text;
use crate::path::RepoPath;

/// The trailer that marks a commit as one step's, so that a resumed run can tell that the step was
/// done.
const STEP_TRAILER: &str = "Ralph-Step";
const STORY_TRAILER: &str = "Ralph-Story";
/// The file in which git shows the hooks a message. It is written once `pre-commit` has passed.
const MESSAGE_FILE: &str = "COMMIT_EDITMSG";

/// Commits the run's changes through the user's hooks. The commit is pending.
pub(crate) fn propose(checkout: &mut Checkout, request: &CommitRequest<'_>) -> Result<Proposal> {
    checkout.refresh()?;
    let before = checkout.scan.head.clone();
    // A story that was sent back still lands as one commit of Ralph's.
    let amends = before != checkout.ledger.accepted && is_head_ralphs(checkout)?;
    let stage = stage::stage(checkout, &checkout.run_changes()?)?;
    if stage.git.differences(&before, &stage.tree)?.is_empty() {
        if amends {
            return Ok(Proposal::Made);
        } else if !request.allow_empty {
            return Ok(Proposal::NothingToCommit);
        }
    }
    if request.message.trim().is_empty() {
        return Ok(Proposal::Refused("The commit needs a message.".to_owned()));
    }
    if let Some(operation) = checkout.repository.operation_in_progress() {
        return Ok(Proposal::Refused(format!(
            "A {operation} is in progress, so nothing can be committed. Finish or abort it."
        )));
    }

    tracing::debug!(label = request.label, amends, "committing");
    let message = with_trailers(&stage.git, &checkout.run, request)?;
    let words = "commit --quiet --allow-empty --cleanup=whitespace --file=-";
    let command = stage.git.command_with_hooks(words);
    let command = command
        .args(amends.then_some("--amend"))
        .with(|it| it.stdin(message));
    checkout.git_files.remove(MESSAGE_FILE.as_ref())?;
    let refusal = hooks::commit(checkout, command, request.time_limit)?;
    checkout.rescan()?;
    if let Some(said) = refusal.filter(|_| checkout.scan.head == before) {
        let said = said.replace('\n', "\n    ");
        let reason = format!(
            "Git refused the commit.\n\n    {said}\n\nFix the cause, in the files or in the \
             message. Do not change or bypass a hook."
        );
        if checkout.git_files.dir.exists(MESSAGE_FILE) {
            return Ok(Proposal::MessageRefused(reason));
        }
        return Ok(Proposal::Refused(reason));
    }
    checkout.ledger.hooked.clone_from(&checkout.scan.head);

    let by_hooks = stage
        .git
        .differing_paths(&stage.tree, &checkout.scan.head)?;
    // A source's own tool may have a hook that adds its folder, which `amend_backlog` undoes.
    let is_users = |it: &&RepoPath| checkout.has_user_edit(it) && !checkout.is_in_source_folder(it);
    let users = checkout.shown_all(by_hooks.iter().filter(is_users));
    if !users.is_empty() {
        history::withdraw_user_work(checkout, request.label, &before)?;
        return Err(CommitError::HookAddedUserEdits(users).into());
    }
    Ok(Proposal::Made)
}

/// Whether Ralph has made the newest commit in this run, and no agent.
fn is_head_ralphs(checkout: &Checkout) -> Result<bool> {
    let search = format!("--grep=^{STEP_TRAILER}: {}/", checkout.run);
    Ok(!checkout
        .git()
        .run("rev-list", &[&search, "HEAD^!"])?
        .is_empty())
}

/// Returns the request's message, with the trailers that name its story and its step.
fn with_trailers(git: &Git, run: &str, request: &CommitRequest<'_>) -> Result<Vec<u8>> {
    let mut command = git.command("interpret-trailers --no-divider");
    if let Some(id) = request.story {
        command = command.args([
            "--trailer",
            &format!("{STORY_TRAILER}: {}", headline(id, 80)),
        ]);
    }
    let step = format!("{STEP_TRAILER}: {run}/{}", request.label);
    let message = format!("{}\n", request.message.replace('\0', "").trim());
    command
        .args(["--trailer", &step])
        .with(|it| it.stdin(message))
        .run()
}

/// Puts the backlog's file into the last pending commit, or takes out what a hook has added of a
/// work source's folder, without running the hooks again. If that leaves the commit empty, it is
/// dropped.
pub(crate) fn amend_backlog(checkout: &mut Checkout, backlog: Option<&[u8]>) -> Result<()> {
    checkout.refresh()?;
    let head = &checkout.scan.head;
    if head.is_none() || *head == checkout.ledger.accepted {
        return Ok(());
    }
    let mut stage = None;
    if let (Some(path), Some(bytes)) = (&checkout.backlog, backlog) {
        let executable = checkout
            .scan
            .files
            .get(path)
            .is_some_and(Content::is_executable);
        let content = Content::file(checkout.store.put(bytes)?, executable);
        let mut changes = RunChanges::default();
        changes.merged.insert(path.clone(), content);
        stage = Some(stage::stage(checkout, &changes)?);
    }
    let git = checkout.git();
    let parent = git.resolve("HEAD^")?;
    if checkout.source_folder.is_some() {
        let mut added = git.differences(&parent, head)?;
        added.retain(|it| checkout.is_in_source_folder(&it.path));
        if !added.is_empty() {
            let git = stage::private_index(checkout, head)?;
            git.set_index_entries(added.iter().map(|it| (&it.path, it.old.clone())))?;
            let tree = git.write_tree()?;
            stage = Some(stage::Stage { git, tree });
        }
    }
    let differences = match &stage {
        Some(stage) => git.differences(&parent, &stage.tree)?,
        None => git.differences(&parent, head)?,
    };
    if differences.is_empty() {
        history::move_back(checkout, None, &parent)?;
    } else if let Some(stage) = stage {
        let words = "commit --quiet --amend --allow-empty --no-edit --cleanup=verbatim";
        stage.git.run(words, &[])?;
        checkout.rescan()?;
    }
    Ok(())
}

/// Signs the pending commits if the user signs, stores them in the user's repository, and records
/// them as accepted. Returns them.
pub(crate) fn accept(checkout: &mut Checkout) -> Result<Vec<Commit>> {
    checkout.refresh()?;
    let accepted = checkout.ledger.accepted.clone();
    if accepted == checkout.scan.head {
        return Ok(Vec::new());
    }
    tracing::debug!(tip = ?checkout.scan.head, "accepting commits");
    let differences = checkout.git().differences(&accepted, &checkout.scan.head)?;
    update_index(checkout, &differences)?;
    sign_pending(checkout)?;
    if let Some(copy) = &checkout.copy {
        let reference = run_reference(&checkout.run, TIP_LABEL);
        copy.export(&checkout.repository, &reference, &differences)?;
    }
    let earlier = checkout.fingerprint()?;
    checkout.rescan()?;
    let Checkout { ledger, scan, .. } = checkout;
    for Difference { path, .. } in differences {
        let dirty = scan.dirty.get(&path);
        // The commit, and no patch, brings the user this change.
        if ledger.synced.remove(&path).is_some() && dirty.is_some() {
            ledger
                .synced
                .insert(path.clone(), scan.files[&path].clone());
        }
        // The run's part is in HEAD now, so what is left over HEAD is the user's.
        if let Some(edit) = ledger.user_edits.get_mut(&path) {
            edit.without = None;
            edit.with = checkout.store.capture(&checkout.files, &path)?;
            edit.staged = dirty.and_then(|dirty| dirty.staged.clone());
        }
        ledger.committed.insert(path);
    }
    ledger.accepted.clone_from(&scan.head);
    ledger.writes.dependencies.clear();
    ledger.writes.stale.clear();
    ledger.writes.accepted_at = jiff::Timestamp::now();
    // In place, `ralph undo` compares any two snapshots, so all have the same anchor.
    if checkout.is_copy() {
        checkout.set_anchor()?;
        let found = checkout.fingerprint()?;
        checkout.ledger.fingerprint_alias = Some(FingerprintAlias { found, earlier });
    }
    history::own_commits(checkout, &accepted)
}

/// Replaces the pending commits with signed ones, if the user signs.
fn sign_pending(checkout: &Checkout) -> Result<()> {
    if let (Some(signer), Some(tip)) = (&checkout.signer, &checkout.scan.head)
        && let commits = history::pending_commits(checkout)?
        && !commits.is_empty()
    {
        let signed = signer.sign(checkout.git(), &commits)?;
        let args = ["ralph: sign", "HEAD", signed.as_str(), tip.as_str()];
        checkout.git().run("update-ref -m", &args)?;
    }
    Ok(())
}

/// Brings the checkout's index up to the new HEAD, keeping what the user had staged.
fn update_index(checkout: &Checkout, differences: &[Difference]) -> Result<()> {
    let git = checkout.git();
    let mut entries = Vec::new();
    for Difference { path, old, new } in differences {
        let edit = checkout.ledger.user_edits.get(path);
        let entry = match edit.and_then(|edit| edit.staged.as_ref()) {
            Some(staged) => merge_entries(git, old, staged, new)?.unwrap_or(staged.clone()),
            None => new.clone(),
        };
        entries.push((path, entry));
    }
    git.set_index_entries(entries)?;
    git.refresh_index()
}

/// Applies the change from `base` to `theirs` to `ours`. Returns `None` on a conflict, or if any of
/// them is not a plain file.
fn merge_entries(
    git: &Git,
    base: &GitEntry,
    ours: &GitEntry,
    theirs: &GitEntry,
) -> Result<Option<GitEntry>> {
    if ![base, ours, theirs].into_iter().all(GitEntry::is_file) {
        return Ok(None);
    }
    let read = |entry: &GitEntry| git.run("cat-file blob", &[&entry.id]);
    let Some(merged) = merge_text(&read(base)?, &read(ours)?, &read(theirs)?) else {
        return Ok(None);
    };
    let id = git.run_with_stdin("hash-object -w --stdin --no-filters", &merged)?;
    Ok(Some(GitEntry::new(&ours.mode, id)))
}
