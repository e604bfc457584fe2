//! Gives a reviewer its evidence, and records its verdict. The reviewing itself is a policy's.

use std::collections::BTreeSet;

use ralph_model::{
    ChangedFile, CheckRule, Diagnostic, Halt, Outcome, Patch, Phase, Review, Since, Step,
    WorkPhase, text,
};
use serde_json::{Value, json};

use super::{Worker, artifacts, audit, guards, routing};
use crate::integrate::item;

/// The most bytes of a diff that go into a prompt. An agent can ask git for the rest.
const DIFF_LIMIT: usize = 48 << 10;

/// Whether the phase's agent hands in a verdict on the work.
pub(super) fn is_review(work: &WorkPhase) -> bool {
    work.artifact
        .as_ref()
        .is_some_and(|contract| contract.kind == Review::ARTIFACT)
}

/// Runs whatever is missing of the checks and trials whose results the reviewer gets.
pub(super) fn gather_evidence(worker: &mut Worker) -> Result<(), Halt> {
    guards::verify_by(worker, CheckRule::Pass)?;
    audit::try_new_tests(worker)
}

/// The value of `evidence` in a review's prompt.
pub(super) fn evidence(worker: &mut Worker) -> Result<Value, Halt> {
    let since = if worker.state().story().is_some() {
        Since::Cycle
    } else {
        Since::Run
    };
    let (changes, patches) = changes_with_patches(worker, since)?;
    let changed: Vec<_> = changes.into_iter().map(|file| file.path).collect();
    let audit = audit::current(worker)?.unwrap_or_default();
    let (of_checks, others): (Vec<_>, Vec<_>) = patches
        .into_iter()
        .partition(|patch| audit.check_changes.contains(&patch.path));
    let new_tests = worker
        .state()
        .iteration()
        .and_then(|it| it.new_tests.as_ref()?.1.clone());
    Ok(json!({
        "changed_files": changed,
        "diff": diff(&others),
        "diff_of_checks": diff(&of_checks),
        "audit": audit,
        "new_tests": new_tests,
    }))
}

/// Records the verdict with which a review has ended. If its agents have given none, the run stops:
/// the work is not at fault, and building it again would only cost more.
pub(super) fn conclude(worker: &mut Worker, outcome: &Outcome) -> Result<(), Halt> {
    let has_question = worker
        .state()
        .iteration()
        .is_some_and(|it| it.question.is_some());
    if outcome.succeeded || outcome.feedback.is_some() {
        let verdict = artifacts::latest(worker, Review::ARTIFACT)?;
        let review = verdict.and_then(|it| serde_json::from_value(it).ok());
        let review = review.filter(|_| !worker.state().progress().is_reviewed());
        return review.map_or(Ok(()), |review| worker.record(Step::Reviewed { review }));
    } else if has_question {
        return Ok(());
    }
    let again = routing::back_to(
        worker,
        &worker.phase_name(),
        "retry",
        "there is no verdict".to_owned(),
    );
    routing::follow(worker, again)?;
    Err(Halt::Spent(Diagnostic::new(
        format!("the reviewer gave no verdict: {}", outcome.summary),
        "The work is kept. Mend that agent, or resume with `--review AGENT` or `--review off`.",
    )))
}

/// Ends the iteration of a worker that was at its review when that was turned off. Returns false if
/// the phase that the graph lacks is another.
pub(super) fn pass_over(worker: &mut Worker, phase: &str) -> Result<bool, Halt> {
    let workflow = worker.workflow();
    let Some(repeat) = workflow.repeat.as_ref().filter(|_| phase == Review::PHASE) else {
        return Ok(false);
    };
    let any_success = workflow
        .phases
        .iter()
        .find(|(_, it)| **it == Phase::Success)
        .map(|it| it.0);
    let Some(terminal) = repeat.last_terminal.as_ref().or(any_success) else {
        return Ok(false);
    };
    let summary = "the review was turned off".to_owned();
    let route = routing::back_to(worker, terminal, "success", summary.clone());
    let outcome = Outcome {
        succeeded: true,
        decision: None,
        summary,
        feedback: None,
    };
    item::conclude(worker, repeat, route, &outcome).map(|()| true)
}

/// The files that the work changes, and their patches. The backlog's patch is no part of it.
pub(crate) fn changes_with_patches(
    worker: &mut Worker,
    since: Since,
) -> Result<(Vec<ChangedFile>, Vec<Patch>), Halt> {
    let changes = worker.tree().changes(since)?;
    let paths: BTreeSet<_> = changes.iter().map(|file| &file.path).collect();
    let mut patches = worker.tree().patches(since)?;
    patches.retain(|patch| paths.contains(&patch.path));
    Ok((changes, patches))
}

/// Patches as one text. Each file gets a fair share of the limit, so that none hides another.
pub(crate) fn diff(patches: &[Patch]) -> String {
    let mut by_size: Vec<_> = patches.iter().collect();
    by_size.sort_by_key(|patch| patch.hunks.len());
    let mut diff = String::new();
    for (index, Patch { path, hunks, .. }) in by_size.iter().enumerate() {
        if diff.len() >= DIFF_LIMIT {
            return format!("{diff}[{} more files]\n", patches.len() - index);
        }
        let shown = text::head(hunks, (DIFF_LIMIT - diff.len()) / (patches.len() - index));
        let rest = if shown.len() < hunks.len() {
            "\n[cut short]\n"
        } else {
            ""
        };
        diff += &format!("=== {path}\n{shown}{rest}");
    }
    diff
}
