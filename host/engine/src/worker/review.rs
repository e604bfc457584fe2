//! Gathers a reviewer's evidence, and records its verdict. The reviewing itself is a policy's job.

use std::collections::BTreeSet;

use ralph_model::{
    ChangedFile, CheckRule, Diagnostic, Halt, Outcome, Patch, Phase, Review, Since, Step, text,
};
use serde_json::{Value, json};

use super::{Worker, artifacts, audit, guards, routing};
use crate::integrate::item;

/// The most bytes of a diff that go into a prompt. An agent can ask git for the rest.
const DIFF_LIMIT: usize = 48 << 10;

/// Runs whatever is missing of the checks and trials whose results the reviewer gets.
pub(super) fn gather_evidence(worker: &mut Worker) -> Result<(), Halt> {
    guards::verify_by(worker, CheckRule::Pass)?;
    audit::try_new_tests(worker)
}

/// Returns the value of the variable `evidence` in a review's prompt.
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
    let iteration = worker.state.iteration();
    let new_tests = iteration.and_then(|it| it.new_tests.as_ref()?.1.clone());
    Ok(json!({
        "changed_files": changed,
        "diff": diff(&others),
        "diff_of_checks": diff(&of_checks),
        "audit": audit,
        "new_tests": new_tests,
    }))
}

/// Records the verdict with which a review has ended. If its agents have given none, the run stops:
/// the work is not to blame, and building it again would only cost more.
pub(super) fn conclude(worker: &mut Worker, outcome: &Outcome) -> Result<(), Halt> {
    if outcome.succeeded || outcome.feedback.is_some() {
        if let Some(verdict) = artifacts::latest(worker, Review::ARTIFACT)?
            && let Ok(review) = serde_json::from_value(verdict)
            && !worker.state.progress.is_reviewed
        {
            worker.record(Step::Reviewed { review })?;
        }
        return Ok(());
    }
    if worker.state.question().is_some() {
        return Ok(());
    }
    // A resumed run then enters the review again.
    let reason = "there is no verdict".to_owned();
    let again = routing::back_to(worker, &worker.phase_name(), "retry", reason);
    routing::follow(worker, again)?;
    Err(Halt::Spent(Diagnostic::new(
        format!("the reviewer gave no verdict: {}", outcome.summary),
        "The work is kept. Mend that agent, or resume with `--review AGENT` or `--review off`.",
    )))
}

/// Ends the iteration of a worker that was at its review when reviews were turned off. Returns
/// false if `phase`, which the graph lacks, is not the review.
pub(super) fn pass_over(worker: &mut Worker, phase: &str) -> Result<bool, Halt> {
    let workflow = worker.workflow();
    let Some(repeat) = workflow.repeat.as_ref().filter(|_| phase == Review::PHASE) else {
        return Ok(false);
    };
    let mut phases = workflow.phases.iter();
    let any_success = phases.find_map(|(name, phase)| (*phase == Phase::Success).then_some(name));
    let Some(terminal) = repeat.last_terminal.as_ref().or(any_success) else {
        return Ok(false);
    };
    let outcome = Outcome::success("the review was turned off");
    let route = routing::back_to(worker, terminal, "success", outcome.summary.clone());
    item::conclude(worker, repeat, route, &outcome).map(|()| true)
}

/// Returns the files that the work changes, and their patches. The backlog's patch is left out.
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

/// Joins patches into one text. Each file gets a fair share of the limit, so that none hides
/// another.
pub(crate) fn diff(patches: &[Patch]) -> String {
    let mut by_size: Vec<_> = patches.iter().collect();
    by_size.sort_by_key(|patch| patch.hunks.len());
    let mut diff = String::new();
    for (index, Patch { path, hunks, .. }) in by_size.iter().enumerate() {
        if diff.len() >= DIFF_LIMIT {
            return format!("{diff}[{} more files]\n", patches.len() - index);
        }
        let shown = text::head(hunks, (DIFF_LIMIT - diff.len()) / (patches.len() - index));
        diff += &format!("=== {path}\n{shown}");
        if shown.len() < hunks.len() {
            diff += "\n[cut short]\n";
        }
    }
    diff
}
