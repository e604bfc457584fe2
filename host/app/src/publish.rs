//! `--pr`: pushes a run's branch, and opens or updates its pull request.

use ralph_config::BranchFlags;
use ralph_journal::{Receipt, RunDir};
use ralph_model::forge::{ForgeError, ForgeResult, Head, NewRequest, Request, RequestState};
use ralph_model::text::{head, headline};
use ralph_model::{Diagnostic, RunResult};
use ralph_process::{sanitize, secrets};
use ralph_workspace::Repository;

use crate::app::App;
use crate::forge::{Forges, Route, push_remote};
use crate::receipt;

/// The most bytes of a receipt in a request's text. Forges take at least 65,536 characters.
const BODY_LIMIT: usize = 60_000;
const TITLE_LIMIT: usize = 100;

/// Checks that `branch` can be published: that it is no trunk, and that its forge takes the token.
pub(crate) fn check(
    app: &App,
    forges: &Forges,
    repository: &Repository,
    branch: &str,
) -> Result<(), Diagnostic> {
    let is_trunk = Diagnostic::new(
        format!("`--pr` would push straight to `{branch}`"),
        "Name another branch with `--branch`.",
    );
    if repository.is_trunk(branch)? {
        return Err(is_trunk);
    }
    let connection = forges.open_remote(&push_remote(repository, branch)?)?;
    match connection.forge.repository() {
        Ok(info) if info.default_branch == branch => return Err(is_trunk),
        Ok(_) => {}
        Err(error) if error.is_transient() => {
            app.warn(format!("{error}; `--pr` will try again when the run ends"));
        }
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

/// Pushes a run's commits, if it has any, and opens or updates the pull request for them.
pub(crate) fn pull_request(
    app: &App,
    forges: &Forges,
    repository: &Repository,
    delivery: &BranchFlags,
    task: &str,
    run: &RunDir,
) -> Result<(), Diagnostic> {
    let receipt = receipt::read(run)?;
    if receipt.commits.is_empty() {
        app.warn("the run has made no commit, so nothing is pushed");
        return Ok(());
    }
    let branch = &delivery.branch;
    let remote = push_remote(repository, branch)?;
    let login = forges.open_remote(&remote)?.remote().login;
    let source = receipt.waiting.as_ref().map_or(branch, |it| &it.branch);
    repository.push(&remote, login.as_ref(), source, branch)?;

    let publish = || -> Result<Request, Diagnostic> {
        let route = forges.of_clone(repository, branch)?;
        let base = match &delivery.base {
            Some(base) if repository.remote_has(&route.base_remote, base)? => base.clone(),
            _ => route.base.forge.repository()?.default_branch,
        };
        let request = NewRequest {
            head: Head {
                // The repository may have been renamed since it was cloned.
                repository: route.head.forge.repository()?.name,
                branch: branch.clone(),
            },
            base,
            title: title(task, &receipt),
            body: markdown(&receipt),
            is_draft: receipt.result != RunResult::Success,
        };
        Ok(open_or_update(&route, &request)?)
    };
    let request = publish().map_err(|error| {
        Diagnostic::new(
            format!("the branch is pushed, but {}", error.message),
            "Open or update the request yourself.",
        )
    })?;
    app.note(format!("The pull request: {}", sanitize(&request.url)));
    Ok(())
}

/// Opens a request, or gives the branch's open one the new text, and readies it unless `wanted` is
/// a draft.
fn open_or_update(route: &Route, wanted: &NewRequest) -> ForgeResult<Request> {
    let forge = &route.base.forge;
    let find_open = || -> ForgeResult<Option<Request>> {
        let found = forge.find_request(&wanted.head, &wanted.base)?;
        Ok(found.filter(|it| it.state == RequestState::Open))
    };
    let Some(request) = find_open()? else {
        return match forge.create_request(wanted) {
            Err(error @ ForgeError::Uncertain(_)) => find_open()?.ok_or(error),
            other => other,
        };
    };
    forge.edit_request(request.number, &wanted.body)?;
    if request.is_draft && !wanted.is_draft {
        forge.mark_ready(request.number)?;
    }
    Ok(request)
}

/// A request's title: the task's first line or, for a single commit, its subject.
fn title(task: &str, receipt: &Receipt) -> String {
    let mut lines = task.lines().map(|line| line.trim_start_matches('#').trim());
    let task_title = lines
        .find(|line| !line.is_empty())
        .filter(|_| receipt.commits.len() > 1);
    let commit_subject = receipt.commits.first().map(|it| &*it.subject);
    // A secret that was cut short would no longer be recognised.
    let title = sanitize(task_title.or(commit_subject).unwrap_or_default());
    headline(&secrets::mask(&title), TITLE_LIMIT)
}

/// The receipt as a Markdown block of code, in which an agent's words can mention nobody and close
/// no issue.
pub fn markdown(receipt: &Receipt) -> String {
    let text = sanitize(&receipt::text(receipt));
    let text = secrets::mask(&text);
    let text = head(&text, BODY_LIMIT);
    let most_backticks = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(most_backticks.max(2) + 1);
    format!("{fence}text\n{text}\n{fence}\n")
}
