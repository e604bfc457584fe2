//! The review of a story or of a loop's completion, and the race that its reviewer decides.

use ralph_model::{Diagnostic, Phase, Race, Review, WorkPhase, Workflow};
use serde_json::json;

use crate::agents::SCRIPT_ADAPTER;
use crate::settings::Settings;
use crate::{StoryFlags, contracts};

pub(crate) const REVIEW: &str = Review::PHASE;
const POLICY: &str = "story-review";
const ROUNDS: &str = "review_round";
const OFF: &str = "off";
/// The most tries at one story.
pub const ATTEMPTS_LIMIT: u32 = 16;

/// The agents that a flag or `general.review` names as reviewers.
pub(crate) fn reviewers(settings: &Settings) -> Vec<String> {
    let named = choice(settings).filter(|it| *it != OFF).into_iter();
    named
        .flat_map(|ids| ids.split(','))
        .map(|id| id.trim().to_owned())
        .collect()
}

/// Whether the user has given the review a chain of its own.
pub(crate) fn has_own_chain(settings: &Settings) -> bool {
    let is_declared =
        settings.agent_drains.contains_key(REVIEW) || settings.agent_chains.contains_key(REVIEW);
    is_declared && choice(settings) != Some(OFF)
}

fn choice(settings: &Settings) -> Option<&str> {
    settings
        .flags
        .review
        .as_deref()
        .or(settings.general.review.as_deref())
}

/// Whether stories are reviewed. A script cannot be expected to know how, unless the user says so.
pub(crate) fn is_on_for_stories(settings: &Settings, workflow: &Workflow) -> bool {
    let mut agents = phase(workflow)
        .into_iter()
        .flat_map(|work| &work.chain.agents);
    match choice(settings) {
        Some(choice) => choice != OFF,
        None => has_own_chain(settings) || agents.any(|agent| agent.adapter != SCRIPT_ADAPTER),
    }
}

pub(crate) fn is_on_for_loops(settings: &Settings) -> bool {
    settings
        .flags
        .review
        .as_deref()
        .is_some_and(|choice| choice != OFF)
}

/// Tells the review of the gates in prose, or takes it out of the graph.
pub(crate) fn apply(workflow: &mut Workflow, is_on: bool, settings: &Settings) {
    let Some(Phase::Work(work)) = workflow.phases.get_mut(REVIEW) else {
        return;
    };
    if is_on {
        work.policy.settings["prose_gates"] = json!(workflow.unchecked_gates);
        // A script that only stands in for the builder's agent is passed over.
        if choice(settings).is_none() && !has_own_chain(settings) {
            work.chain
                .agents
                .retain(|agent| agent.adapter != SCRIPT_ADAPTER);
        }
        return;
    }
    let next = work
        .edges
        .iter()
        .find(|edge| edge.label == "success")
        .map(|edge| edge.target.clone());
    let next = next.unwrap_or_default();
    workflow.phases.remove(REVIEW);
    workflow.counters.remove(ROUNDS);
    for phase in workflow.phases.values_mut() {
        let Phase::Work(work) = phase else { continue };
        let leading_there = work.edges.iter_mut().filter(|edge| edge.target == REVIEW);
        leading_there.for_each(|edge| edge.target.clone_from(&next));
    }
}

/// The race that a flag or a setting asks for. One in the settings needs a run that commits.
pub(crate) fn race(
    workflow: &Workflow,
    settings: &Settings,
    flags: &StoryFlags,
    commits: bool,
) -> Result<Option<Race>, Diagnostic> {
    let usual = settings.general.attempts.filter(|_| commits).map(u32::from);
    let attempts = flags.attempts.or(usual).unwrap_or(1);
    if attempts > ATTEMPTS_LIMIT || (flags.after_failure && attempts == 1) {
        return Err(Diagnostic::new(
            format!(
                "a race needs from 2 to {ATTEMPTS_LIMIT} tries at a story, and this one would have {attempts}"
            ),
            "Give such a number with `--attempts N`.",
        ));
    }
    let chooser = phase(workflow)
        .filter(|work| work.policy.name == POLICY)
        .map(|work| {
            Box::new(WorkPhase {
                artifact: Some(contracts::built_in("story_choice")),
                ..work.clone()
            })
        });
    let is_after_failure = flags.after_failure || settings.general.attempts_after_failure;
    Ok((attempts > 1).then_some(Race {
        attempts,
        is_after_failure,
        chooser,
    }))
}

fn phase(workflow: &Workflow) -> Option<&WorkPhase> {
    workflow.phases.get(REVIEW)?.work()
}
