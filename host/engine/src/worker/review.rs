//! Gives a reviewer its evidence, and records its verdict. The reviewing itself is a policy's.

use ralph_model::{CheckRule, Halt, Patch, Review, Since, Step, WorkPhase, text};
use serde_json::{Value, json};

use super::{Worker, artifacts, audit, guards};

/// The most bytes of a diff that go into a prompt. An agent can ask git for the rest.
const DIFF_LIMIT: usize = 48 << 10;

/// Whether the phase's agent hands in a verdict on the work.
pub(super) fn is_review(work: &WorkPhase) -> bool {
    work.artifact.as_ref().is_some_and(|contract| contract.kind == Review::ARTIFACT)
}

/// Runs whatever is missing of the checks and trials whose results the reviewer gets.
pub(super) fn gather_evidence(worker: &mut Worker) -> Result<(), Halt> {
    guards::verify_by(worker, CheckRule::Pass)?;
    audit::try_new_tests(worker)
}

/// The value of `evidence` in a review's prompt.
pub(super) fn evidence(worker: &mut Worker) -> Result<Value, Halt> {
    let since = if worker.state().story().is_some() { Since::Cycle } else { Since::Run };
    let changed: Vec<_> = worker.tree().changes(since)?.into_iter().map(|file| file.path).collect();
    let mut patches = worker.tree().patches(since)?;
    patches.retain(|patch| changed.contains(&patch.path));
    let audit = audit::current(worker)?.unwrap_or_default();
    let (of_checks, others): (Vec<_>, Vec<_>) =
        patches.into_iter().partition(|patch| audit.check_changes.contains(&patch.path));
    let new_tests = worker.state().iteration().and_then(|it| it.new_tests.as_ref()?.1.clone());
    Ok(json!({
        "changed_files": changed,
        "diff": diff(&others),
        "diff_of_checks": diff(&of_checks),
        "audit": audit,
        "new_tests": new_tests,
    }))
}

/// Records the verdict that the phase's agent has handed in.
pub(super) fn record_verdict(worker: &mut Worker) -> Result<(), Halt> {
    let verdict = artifacts::latest(worker, Review::ARTIFACT)?;
    let review = verdict.and_then(|it| serde_json::from_value(it).ok());
    review.map_or(Ok(()), |review| worker.record(Step::Reviewed { review }))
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
        let rest = if shown.len() < hunks.len() { "\n[cut short]\n" } else { "" };
        diff += &format!("=== {path}\n{shown}{rest}");
    }
    diff
}
