//! Best of N: several workers try one story side by side, and its own worker goes on with the best.
//!
//! The race takes the place of the graph's first phase. The winner's work then goes through the
//! rest of the graph, its review included, like any other.

use ralph_model::checkout::{CheckoutStart, WorkerEnv, WorkerFactory};
use ralph_model::text::{count, headline};
use ralph_model::{Assignment, Candidate, Halt, Outcome, Race, Since, Step, Stored, WorkPhase};
use serde_json::{Value, json};

use crate::pool::{self, Source};
use crate::state::RaceStage;
use crate::worker::{Worker, WorkerSeed, artifacts, audit, commits, guards, phase, review};

/// The tries at the story of the worker `parent`.
struct Candidates {
    parent: u32,
    attempts: u32,
}

impl Source for Candidates {
    fn owns(&self, assignment: &Assignment) -> bool {
        assignment.parent() == Some(self.parent)
    }

    fn next_assignment(&self, worker: &mut Worker) -> Result<Option<Assignment>, Halt> {
        let parent = self.parent;
        let number = worker.shared(|shared| shared.races.started(parent)) + 1;
        let base = worker.tree().accepted_commit().unwrap_or_default();
        Ok(match worker.state().assignment.clone() {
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

    fn open(
        &self,
        factory: &dyn WorkerFactory,
        number: u32,
        seed: &mut WorkerSeed,
    ) -> Result<WorkerEnv, Halt> {
        let start = match (seed.state.tree.snapshot.clone(), &seed.state.assignment) {
            (None, Some(Assignment::Candidate { base, .. })) => CheckoutStart::Fresh(base.clone()),
            (snapshot, _) => CheckoutStart::Resumed(snapshot.unwrap_or_default()),
        };
        factory.open_checkout(number, &start)
    }
}

/// Holds the race for the worker's story, if one is due, and returns its first phase's outcome.
pub(crate) fn hold(worker: &mut Worker) -> Result<Option<Outcome>, Halt> {
    let workflow = worker.workflow();
    let race = workflow.backlog().and_then(|spec| spec.race.as_ref());
    let assignment = worker.state().assignment.clone();
    let (Some(race), Some(parent), Some(Assignment::Story { story, .. })) =
        (race, worker.id().number(), assignment)
    else {
        return Ok(None);
    };
    let iteration = worker.state().iteration();
    let stage = iteration.map_or(RaceStage::Open, |iteration| iteration.race);
    let has_failed = worker.shared(|shared| shared.history.failures_of(&story)) > 0;
    if stage == RaceStage::Over || (race.is_after_failure && !has_failed) {
        return Ok(None);
    }
    let attempts = race.attempts;
    if stage == RaceStage::Open {
        pool::run_workers(worker, &Candidates { parent, attempts }, attempts)?;
        let ended = worker.shared(|shared| shared.races.ended(parent).to_vec());
        let Some((winner, reason)) = choose(worker, race, &ended)? else {
            return lost(worker, &ended).map(Some);
        };
        worker.intend_move()?;
        if let Some(commit) = &winner.commit {
            worker.tree().adopt(commit)?;
        }
        let number = winner.number;
        worker.record_with_snapshot(Step::CandidateChosen { number, reason })?;
    }
    let tries = count(attempts as usize, "try");
    let summary = format!("{}: the best of {tries}", story.id);
    Ok(Some(Outcome::success(summary)))
}

/// Ends a candidate whose phase has ended. Its work is kept, whether it will win or not.
pub(crate) fn end_candidate(worker: &mut Worker, outcome: &Outcome) -> Result<(), Halt> {
    let Some(Assignment::Candidate { parent, number, .. }) = worker.state().assignment.clone()
    else {
        return Ok(());
    };
    let label = format!("iteration-{parent}-candidate-{number}");
    let failure = if !outcome.succeeded {
        Some(outcome.summary.clone())
    } else if let Some(names) = guards::failing(worker)? {
        Some(format!("{names} fails"))
    } else {
        commits::commit_remainder(worker, &label)?
    };
    let (changes, patches) = review::changes_with_patches(worker, Since::Accepted)?;
    let reference = if changes.is_empty() {
        None
    } else {
        worker.tree().keep_work(&label)?
    };
    let (reference, commit) = reference.unzip();
    let lines = changes.iter().map(|it| it.lines_added + it.lines_removed);
    let candidate = Candidate {
        number,
        agent: worker.state().progress.agent.clone().unwrap_or_default(),
        passed: failure.is_none(),
        summary: headline(failure.as_ref().unwrap_or(&outcome.summary), 300),
        commit,
        reference,
        lines_changed: lines.sum(),
        doubts: audit::current(worker)?.unwrap_or_default().doubts(),
        question: worker.state().question().cloned(),
    };
    let diff = worker.store(&review::diff(&patches))?;
    worker.record(Step::CandidateEnded { candidate, diff })?;
    // A copy is free for the next worker only once it has no pending commit.
    worker.tree().withdraw_commits(&label)?;
    worker.tree().snapshot().map(drop)
}

/// Returns the winner, and why it has won. The checks filter, and the reviewer chooses among the
/// rest. Without its choice, the winner is the least doubtful and then the smallest change.
fn choose(
    worker: &mut Worker,
    race: &Race,
    ended: &[(Candidate, Stored)],
) -> Result<Option<(Candidate, String)>, Halt> {
    let passed: Vec<_> = ended.iter().filter(|(it, _)| it.passed).collect();
    let mut candidates = passed.iter().map(|(candidate, _)| candidate);
    let rank = |it: &&Candidate| {
        let has_no_work = it.commit.is_none();
        (has_no_work, it.doubts.len(), it.lines_changed, it.number)
    };
    let Some(best) = candidates.clone().min_by_key(rank).cloned() else {
        return Ok(None);
    };
    if passed.len() == 1 {
        return Ok(Some((best, "only it has passed the checks".to_owned())));
    }
    if let Some(chooser) = &race.chooser
        && let Some(answer) = ask_reviewer(worker, chooser, &passed)?
        && let Some(chosen) = candidates.find(|it| answer["choice"] == it.number)
        && let Some(reason) = answer["reason"].as_str()
    {
        return Ok(Some((chosen.clone(), headline(reason, 500))));
    }
    let reason = "it passes with the smallest change".to_owned();
    Ok(Some((best, reason)))
}

/// Has the reviewer choose among the candidates. Returns its artifact, if it has handed one in.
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
    match &work.artifact {
        Some(contract) if outcome.succeeded => artifacts::latest(worker, &contract.kind),
        _ => Ok(None),
    }
}

/// Returns the outcome of a race that nobody has won. Any candidate's question goes to a person.
fn lost(worker: &mut Worker, ended: &[(Candidate, Stored)]) -> Result<Outcome, Halt> {
    if let Some(question) = ended.iter().find_map(|(it, _)| it.question.clone()) {
        worker.record(Step::QuestionAsked { question })?;
    }
    let mut feedback = String::new();
    for (candidate, _) in ended {
        feedback += &format!("Try {}: {}", candidate.number, candidate.summary);
        if let Some(commit) = &candidate.commit {
            feedback += &format!(" (`git show {commit}` has its work)");
        }
        feedback += "\n";
    }
    Ok(Outcome {
        feedback: Some(feedback),
        ..Outcome::failure(format!("none of {} has passed", count(ended.len(), "try")))
    })
}
