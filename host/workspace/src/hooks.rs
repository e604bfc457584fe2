//! Shows the user's git hooks the commits that agents have made, since `--no-verify` skips them.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use ralph_process::{Command, Output, ProcessError};

use crate::git::{Git, TIME_LIMIT, text};
use crate::{Error, Result, Workspace};

/// The hooks that can refuse a commit.
const REFUSING_HOOKS: [&str; 3] = ["pre-commit", "prepare-commit-msg", "commit-msg"];
const OUTPUT_LIMIT: usize = 6000;

/// Runs a `git commit` with its hooks. Returns what git or a hook has said, if it fails.
pub(crate) fn commit(
    tree: &mut Workspace,
    git: &Git,
    command: Command,
    limit: Duration,
) -> Result<Option<String>> {
    let output = git.output(
        &command
            .time_limit(limit.min(TIME_LIMIT))
            .interruptible(true)
            .plumbing(false),
    );
    tree.disable_hooks_of_new_repositories()?;
    match output {
        Err(Error::Process(ProcessError::TimedOut { seconds, .. })) => {
            Ok(Some(format!("A git hook was ended after {seconds} s.")))
        }
        Err(error) => Err(error),
        Ok(output) if output.succeeded() => Ok(None),
        Ok(Output { stdout, stderr, .. }) => Ok(Some(
            ralph_model::text::tail(&text(&[stdout, stderr].concat()), OUTPUT_LIMIT).to_owned(),
        )),
    }
}

/// Makes each pending commit that the hooks have not seen again, and then goes back to the
/// originals. Returns the objection, if a hook refuses or changes one.
pub(crate) fn replay(tree: &mut Workspace, limit: Duration) -> Result<Option<String>> {
    let git = tree.repository.git.clone();
    let mut unseen = tree.unaccepted_commits()?;
    let seen = unseen
        .iter()
        .position(|it| Some(it.id.as_str()) == tree.ledger.hooked.as_deref());
    unseen.drain(..seen.map_or(0, |index| index + 1));
    let Some(tip) = tree.scan.head.clone().filter(|_| !unseen.is_empty()) else {
        return Ok(None);
    };
    if tree.repository.operation_in_progress().is_some() || !has_hooks(&git)? {
        return Ok(None);
    }
    let before = tree.digest_of_files()?;
    let objection = unseen
        .iter()
        .find_map(|it| replay_one(tree, it.id.as_str(), limit).transpose());
    git.run(&["update-ref", "-m", "ralph: hooks", "HEAD", &tip])?;
    tree.rescan()?;
    let has_changed = tree.digest_of_files()? != before;
    let objection = objection
        .transpose()?
        .or(has_changed.then(|| "It changed files.".to_owned()));
    tree.ledger.hooked = Some(tip).filter(|_| objection.is_none());
    Ok(objection)
}

fn replay_one(tree: &mut Workspace, id: &str, limit: Duration) -> Result<Option<String>> {
    let git = tree.private_index(Some(id))?;
    match git.resolve(&format!("{id}^"))? {
        Some(parent) => git.run(&["update-ref", "-m", "ralph: hooks", "HEAD", &parent])?,
        None => git.run(&["update-ref", "-d", "HEAD"])?,
    };
    let command = git.with_hooks(&["commit", "--quiet", "--allow-empty", "--reuse-message", id]);
    if let Some(refusal) = commit(tree, &git, command, limit)? {
        return Ok(Some(refusal));
    }
    let is_same = git
        .differences(Some(id), git.head()?.as_deref())?
        .is_empty();
    Ok((!is_same).then(|| "It changed what was committed.".to_owned()))
}

fn has_hooks(git: &Git) -> Result<bool> {
    let directory = git
        .output(&git.with_hooks(&["rev-parse", "--git-path", "hooks"]))?
        .stdout;
    let directory = git.sandbox.host_path(&git.directory.join(text(&directory)));
    let is_program = |name| {
        directory
            .join(name)
            .metadata()
            .is_ok_and(|it| it.permissions().mode() & 0o111 != 0)
    };
    Ok(REFUSING_HOOKS.into_iter().any(is_program))
}
