//! Best of N: several workers try one story side by side, and its own worker goes on with the best.
//!
//! The race takes the place of the graph's first phase. The winner's work then goes through the
//! rest of the graph, its review included, like any other.

use ralph_model::checkout::{CheckoutStart, WorkerEnv};
use ralph_model::text::{count, headline};
use ralph_model::{Assignment, Candidate, Halt, Outcome, Race, Since, Step, Stored, WorkPhase};
use serde_json::{Value, json};

use super::Source;
use crate::scheduler;
use crate::state::{Effect, RaceStage};
use crate::worker::{Worker, WorkerSeed, artifacts, audit, commits, guards, phase, review};

/// The tries at the story of the worker `parent`.
struct Candidates {
    parent: u32,
    attempts: u32,
}

impl Source for Candidates {
    fn owns(&self, assignment: &Assignment) -> bool {
        matches!(assignment, Assignment::Candidate { parent, .. } if *parent == self.parent)
    }

    fn next_assignment(&self, worker: &mut Worker) -> Result<Option<Assignment>, Halt> {
        let parent = self.parent;
        let number = worker.shared(|shared| shared.races().started(parent)) + 1;
        let base = worker.tree().accepted_commit().unwrap_or_default();
        Ok(match worker.state().assignment().cloned() {
            Some(Assignment::Story { story, details }) if number <= self.attempts => {
                Some(Assignment::Candidate {
                    story,
                    details,
                    parent,
                    number,
                    base,
                })
            }
            _ => None,
        })
    }

    fn open(&self, seed: &mut WorkerSeed) -> Result<WorkerEnv, Halt> {
        let start = match (seed.state.tree().snapshot(), seed.state.assignment()) {
            (None, Some(Assignment::Candidate { base, .. })) => CheckoutStart::Fresh(base.clone()),
            (snapshot, _) => CheckoutStart::Resumed(snapshot.cloned().unwrap_or_default()),
        };
        seed.context
            .factory()?
            .open_checkout(seed.id.number().unwrap_or(0), &start)
    }
}

/// Holds the race for the worker's story, if one is due, and returns its first phase's outcome.
pub(crate) fn hold(worker: &mut Worker) -> Result<Option<Outcome>, Halt> {
    let workflow = worker.workflow();
    let race = workflow.backlog().and_then(|spec| spec.race.as_ref());
    let state = worker.state();
    let (Some(race), Some(parent), Some(Assignment::Story { story, .. })) =
        (race, worker.id().number(), state.assignment().cloned())
    else {
        return Ok(None);
    };
    let stage = state
        .iteration()
        .map(|iteration| iteration.race)
        .unwrap_or_default();
    let has_failed = worker.shared(|shared| shared.history().failures_of(&story)) > 0;
    if stage == RaceStage::Over || (race.is_after_failure && !has_failed) {
        return Ok(None);
    }
    if stage == RaceStage::Open {
        scheduler::run_workers(
            worker,
            &Candidates {
                parent,
                attempts: race.attempts,
            },
            race.attempts,
        )?;
        let ended = worker.shared(|shared| shared.races().ended(parent).to_vec());
        let Some((winner, reason)) = choose(worker, race, &ended)? else {
            return lost(worker, &ended).map(Some);
        };
        worker.record_with_snapshot(Step::EffectIntended {
            name: Effect::MOVE.to_owned(),
        })?;
        winner
            .commit
            .iter()
            .try_for_each(|commit| worker.tree().adopt(commit))?;
        worker.record_with_snapshot(Step::CandidateChosen {
            number: winner.number,
            reason,
        })?;
    }
    let summary = format!(
        "{}: the best of {}",
        story.id,
        count(race.attempts as usize, "try")
    );
    Ok(Some(Outcome {
        succeeded: true,
        decision: None,
        summary,
        feedback: None,
    }))
}

/// Ends a candidate whose phase has ended. Its work is kept, whether it will win or not.
pub(crate) fn end_candidate(worker: &mut Worker, outcome: &Outcome) -> Result<(), Halt> {
    let Some(Assignment::Candidate { parent, number, .. }) = worker.state().assignment().cloned()
    else {
        return Ok(());
    };
    let label = format!("iteration-{parent}-candidate-{number}");
    let mut fault = (!outcome.succeeded).then(|| outcome.summary.clone());
    if fault.is_none() {
        fault = match guards::failing(worker)? {
            Some(names) => Some(format!("{names} fails")),
            None => commits::commit_remainder(worker, &label)?,
        };
    }
    let (changes, patches) = review::changes_with_patches(worker, Since::Accepted)?;
    let reference = if changes.is_empty() {
        None
    } else {
        worker.tree().keep_work(&label)?
    };
    let (reference, commit) = reference.unzip();
    let candidate = Candidate {
        number,
        agent: worker
            .state()
            .progress()
            .agent()
            .unwrap_or_default()
            .to_owned(),
        passed: fault.is_none(),
        summary: headline(fault.as_ref().unwrap_or(&outcome.summary), 300),
        commit,
        reference,
        lines_changed: changes
            .iter()
            .map(|it| it.lines_added + it.lines_removed)
            .sum(),
        doubts: audit::current(worker)?.unwrap_or_default().doubts(),
        question: worker
            .state()
            .iteration()
            .and_then(|it| it.question.clone()),
    };
    let diff = worker.store(&review::diff(&patches))?;
    worker.record(Step::CandidateEnded { candidate, diff })?;
    // A copy is free for the next worker only once it has no pending commit.
    worker.tree().withdraw_commits(&label)?;
    worker.tree().snapshot().map(drop)
}

/// The winner, and why. The checks filter, and the reviewer chooses among the rest.
fn choose(
    worker: &mut Worker,
    race: &Race,
    ended: &[(Candidate, Stored)],
) -> Result<Option<(Candidate, String)>, Halt> {
    let mut passed: Vec<_> = ended
        .iter()
        .filter(|(candidate, _)| candidate.passed)
        .collect();
    passed.sort_by_key(|(it, _)| {
        (
            it.commit.is_none(),
            it.doubts.len(),
            it.lines_changed,
            it.number,
        )
    });
    let Some((first, _)) = passed.first() else {
        return Ok(None);
    };
    if passed.len() == 1 {
        return Ok(Some((
            first.clone(),
            "only it has passed the checks".to_owned(),
        )));
    }
    let answer = race
        .chooser
        .as_ref()
        .map(|it| ask_reviewer(worker, it, &passed))
        .transpose()?
        .flatten();
    let chosen = answer.and_then(|answer| {
        let (candidate, _) = passed
            .iter()
            .find(|(it, _)| answer["choice"] == it.number)?;
        Some((candidate.clone(), headline(answer["reason"].as_str()?, 500)))
    });
    Ok(chosen.or_else(|| {
        Some((
            first.clone(),
            "it passes with the smallest change".to_owned(),
        ))
    }))
}

/// Returns the reviewer's artifact, if it has handed one in.
fn ask_reviewer(
    worker: &mut Worker,
    chooser: &WorkPhase,
    passed: &[&(Candidate, Stored)],
) -> Result<Option<Value>, Halt> {
    let mut candidates = Vec::new();
    for (candidate, diff) in passed {
        let doubts = Vec::from_iter(candidate.doubts.iter().map(ToString::to_string));
        let diff: String = worker.load(diff)?;
        candidates.push(json!({ "number": candidate.number, "doubts": doubts, "diff": diff }));
    }
    candidates.sort_by_key(|candidate| candidate["number"].as_u64());
    let mut work = chooser.clone();
    work.policy.settings["candidates"] = candidates.into();
    let outcome = phase::execute(worker, &work)?;
    let contract = work.artifact.as_ref().filter(|_| outcome.succeeded);
    contract.map_or(Ok(None), |contract| {
        artifacts::latest(worker, &contract.kind)
    })
}

/// The outcome of a race that nobody has won. A question of any candidate's goes to a person.
fn lost(worker: &mut Worker, ended: &[(Candidate, Stored)]) -> Result<Outcome, Halt> {
    if let Some(question) = ended
        .iter()
        .find_map(|(candidate, _)| candidate.question.clone())
    {
        worker.record(Step::QuestionAsked { question })?;
    }
    let describe = |(it, _): &(Candidate, Stored)| {
        let kept = it
            .commit
            .as_ref()
            .map(|commit| format!(" (`git show {commit}` has its work)"));
        format!(
            "Try {}: {}{}\n",
            it.number,
            it.summary,
            kept.unwrap_or_default()
        )
    };
    Ok(Outcome {
        succeeded: false,
        decision: None,
        summary: format!("none of {} has passed", count(ended.len(), "try")),
        feedback: Some(ended.iter().map(describe).collect()),
    })
}
