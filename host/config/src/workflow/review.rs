//! Turns the review of a story, or of a loop's completion, on or off in a compiled graph.

use ralph_model::{Phase, WorkPhase, Workflow};
use serde_json::json;

use crate::agents::drains::{REVIEW, REVIEW_OFF, review_choice, review_has_chain};
use crate::settings::{SCRIPT_ADAPTER, Settings};

/// The counter of the review's rounds.
const ROUNDS: &str = "review_round";

/// Returns the review's phase, if the graph has one.
pub(super) fn phase(workflow: &Workflow) -> Option<&WorkPhase> {
    workflow.phases.get(REVIEW)?.work()
}

/// Whether stories are reviewed. A script cannot be expected to know how, unless the user says so.
pub(super) fn is_on_for_stories(workflow: &Workflow, settings: &Settings) -> bool {
    let mut agents = phase(workflow).into_iter().flat_map(|it| &it.chain.agents);
    match review_choice(settings) {
        Some(choice) => choice != REVIEW_OFF,
        None => review_has_chain(settings) || agents.any(|it| it.adapter != SCRIPT_ADAPTER),
    }
}

/// Tells the review of the gates that are prose, and passes over any script that is in its chain
/// only because it builds the stories.
pub(super) fn configure(workflow: &mut Workflow, settings: &Settings) {
    let Some(Phase::Work(work)) = workflow.phases.get_mut(REVIEW) else {
        return;
    };
    work.policy.settings["prose_gates"] = json!(workflow.unchecked_gates);
    if review_choice(settings).is_none() && !review_has_chain(settings) {
        work.chain.agents.retain(|it| it.adapter != SCRIPT_ADAPTER);
    }
}

/// Takes the review out of the graph. Edges that led to it lead to where its success did.
pub(super) fn remove(workflow: &mut Workflow) {
    let Some(review) = phase(workflow) else {
        return;
    };
    let success = review.edges.iter().find(|edge| edge.label == "success");
    let next = success.map(|edge| edge.target.clone()).unwrap_or_default();
    workflow.phases.remove(REVIEW);
    workflow.counters.remove(ROUNDS);
    for phase in workflow.phases.values_mut() {
        let Phase::Work(work) = phase else { continue };
        for edge in work.edges.iter_mut().filter(|edge| edge.target == REVIEW) {
            edge.target.clone_from(&next);
        }
    }
}
