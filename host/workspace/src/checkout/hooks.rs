//! Runs the user's commit hooks: on Ralph's own commits, and on those that agents have made, since
//! an agent can skip them with `--no-verify`.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use ralph_model::CommitId;
use ralph_model::text::tail;
use ralph_process::ProcessError;

use super::state::Checkout;
use super::{history, stage};
use crate::error::{Error, Result};
use crate::git::command::{Git, GitCommand, TIME_LIMIT};
use crate::git::objects::text;

/// The hooks that can refuse a commit.
const REFUSING_HOOKS: [&str; 3] = ["pre-commit", "prepare-commit-msg", "commit-msg"];
/// How much of the end of a hook's output is passed on to the agent.
const OUTPUT_LIMIT: usize = 6000;

/// Runs a `git commit` that has its hooks. Returns what git or a hook has said, if it fails.
pub(crate) fn commit(
    checkout: &Checkout,
    command: GitCommand<'_>,
    limit: Duration,
) -> Result<Option<String>> {
    let output = command.supervised(limit.min(TIME_LIMIT)).output();
    checkout.disable_hooks_of_new_repositories()?;
    if let Err(Error::Process(ProcessError::TimedOut { seconds, .. })) = output {
        return Ok(Some(format!("A git hook was ended after {seconds} s.")));
    }
    let output = output?;
    if output.succeeded() {
        return Ok(None);
    }
    let said = text(&[output.stdout, output.stderr].concat());
    Ok(Some(tail(&said, OUTPUT_LIMIT).to_owned()))
}

/// Makes each pending commit that the hooks have not seen again, and then goes back to the
/// originals. Returns the objection, if a hook refuses or changes one.
pub(crate) fn replay(checkout: &mut Checkout, limit: Duration) -> Result<Option<String>> {
    let mut unseen = history::pending_commits(checkout)?;
    let last_seen = checkout.ledger.hooked.as_ref();
    if let Some(index) = unseen.iter().position(|it| Some(&it.id) == last_seen) {
        unseen.drain(..=index);
    }
    let Some(tip) = checkout.scan.head.clone().filter(|_| !unseen.is_empty()) else {
        return Ok(None);
    };
    if checkout.repository.operation_in_progress().is_some() || !has_hooks(checkout.git())? {
        return Ok(None);
    }
    tracing::debug!(
        commits = unseen.len(),
        "replaying commits through the hooks"
    );
    let before = checkout.fingerprint()?;
    // HEAD has to go back to the tip even after an error, so the error waits.
    let mut results = unseen.iter().map(|it| replay_one(checkout, &it.id, limit));
    let first_failure = results.find_map(Result::transpose);
    set_head(checkout.git(), &tip)?;
    checkout.rescan()?;
    let has_changed = checkout.fingerprint()? != before;
    let objection = first_failure.transpose()?;
    let objection = objection.or(has_changed.then(|| "It changed files.".to_owned()));
    checkout.ledger.hooked = objection.is_none().then_some(tip);
    Ok(objection)
}

/// Makes one commit again on its parent, and leaves HEAD there. Returns any objection.
fn replay_one(checkout: &Checkout, id: &CommitId, limit: Duration) -> Result<Option<String>> {
    let git = stage::private_index(checkout, id)?;
    match git.parent(id)? {
        Some(parent) => set_head(&git, &parent)?,
        None => _ = git.run("update-ref -d HEAD", &[])?,
    }
    let command = git.command_with_hooks("commit --quiet --allow-empty --reuse-message");
    if let Some(refusal) = commit(checkout, command.args([id.as_str()]), limit)? {
        return Ok(Some(refusal));
    }
    let is_same = git.differences(id, &git.head()?)?.is_empty();
    Ok((!is_same).then(|| "It changed what was committed.".to_owned()))
}

fn set_head(git: &Git, commit: &CommitId) -> Result<()> {
    git.run("update-ref -m", &["ralph: hooks", "HEAD", commit.as_str()])?;
    Ok(())
}

/// Whether the repository has a hook that could refuse a commit.
fn has_hooks(git: &Git) -> Result<bool> {
    let command = git.command_with_hooks("rev-parse --git-path hooks");
    let directory = git.directory.join(text(&command.output()?.stdout));
    let directory = git.sandbox.host_path(&directory);
    let mut hooks = REFUSING_HOOKS
        .iter()
        .flat_map(|name| directory.join(name).metadata());
    Ok(hooks.any(|hook| hook.permissions().mode() & 0o111 != 0))
}
