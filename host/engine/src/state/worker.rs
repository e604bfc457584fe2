//! The part of a run's state that one worker owns.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ralph_model::{
    Assignment, CommitId, CounterValues, Fingerprint, IterationResult, NewTests, PhaseName, Record,
    ReviewVerdict, Route, SnapshotId, Step, Stored, Story, WorkUnit,
};

use super::checks::CheckState;
use super::path::GraphPath;
use super::progress::Progress;
use super::shared::SharedState;
use super::tree::{Effect, TreeState};

/// Where one worker stands.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct WorkerState {
    /// What a numbered worker is to do. `None` for the lead.
    pub assignment: Option<Assignment>,
    pub path: GraphPath,
    pub progress: Progress,
    pub checks: CheckState,
    pub tree: TreeState,
    iteration: Option<Iteration>,
    /// What the next prompt is told of earlier work.
    pub feedback: Option<String>,
    /// The latest accepted artifact of each type.
    artifacts: BTreeMap<String, Stored>,
    /// What each phase saw of the repository when it last succeeded, if it looked.
    pub revisions: BTreeMap<PhaseName, Stored>,
    /// The digest of what the worker's copy of the backlog held before the last attempt.
    pub backlog_copy: Option<String>,
    /// Whether the worker is giving up a story that somebody else has taken.
    pub has_lost_story: bool,
}

/// The iteration that a worker is in.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Iteration {
    pub number: u32,
    /// The checkout as it was when the iteration began.
    pub snapshot_before: SnapshotId,
    pub story: Option<Story>,
    /// What a prompt needs of the story.
    pub details: Option<Stored>,
    /// Whether the agent has marked the story done since its last answer was refused.
    pub is_claimed: bool,
    /// What the agent has asked a person.
    pub question: Option<String>,
    /// Whether the iteration's commits are on the run's branch.
    pub has_landed: bool,
    /// How often the story has gone back to the agent because it could not land.
    pub returns: u32,
    /// A commit with the work as it was before its first conflict.
    pub before_conflict: Option<CommitId>,
    /// Why the story has been left to a person.
    pub escalation: Option<String>,
    /// Whether its work is being taken out, so that what is left must not land.
    pub is_given_up: bool,
    pub started_at: Timestamp,
    /// Whether uncommittable changes have been taken out of the work.
    pub has_left_out: bool,
    /// Whether a check was known to fail when the iteration began.
    pub began_failing: bool,
    /// The fingerprint for which its new tests were tried, and how they fared if it has any.
    pub new_tests: Option<(Fingerprint, Option<NewTests>)>,
    /// Whether its reviewer's last verdict was to accept it.
    pub is_accepted: bool,
    pub race: RaceStage,
}

/// How far an iteration has come with the race that may take the place of its first phase.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum RaceStage {
    /// A race may be going on, or may yet be held.
    #[default]
    Open,
    /// The winner's work has been taken over, and the first phase has not ended yet.
    Chosen,
    /// The first phase has ended.
    Over,
}

impl WorkerState {
    /// Returns the state in which a numbered worker starts, when this worker starts it.
    pub(crate) fn for_worker(
        &self,
        assignment: &Assignment,
        counters: &CounterValues,
        shared: &SharedState,
    ) -> Self {
        // A candidate is started by its story's worker, so it can take nothing from the lead.
        if let Assignment::Candidate {
            story,
            details,
            parent,
            ..
        } = assignment
        {
            let iteration = Iteration {
                number: *parent,
                story: Some(story.clone()),
                details: Some(details.clone()),
                ..Iteration::default()
            };
            return Self {
                assignment: Some(assignment.clone()),
                path: GraphPath::with_counters(counters.clone()),
                iteration: Some(iteration),
                feedback: shared.history.feedback(Some(story), None),
                ..Self::default()
            };
        }
        let mut state = Self {
            assignment: Some(assignment.clone()),
            path: self.path.branch_off(),
            checks: self.checks.branch_off(shared.branch.has_commits),
            ..Self::default()
        };
        if let Assignment::Unit { .. } = assignment {
            state.artifacts.clone_from(&self.artifacts);
            state.feedback.clone_from(&self.feedback);
        }
        state
    }

    /// Takes in a record about this worker, which `shared` has taken in already.
    pub(crate) fn apply(&mut self, record: &Record, shared: &SharedState) {
        self.has_lost_story = match record.step {
            Step::StoryLost => true,
            Step::Routed(_) | Step::IterationStarted { .. } => false,
            _ => self.has_lost_story,
        };
        let resumed_after_stop = shared.lifecycle.resumed_after_stop;
        self.apply_to_work(record, shared);
        self.path.apply(&record.step, resumed_after_stop);
        self.progress
            .apply(&record.step, resumed_after_stop, self.tree.is_mid_effect);
        if shared.lifecycle.format == 1 {
            self.progress.forget_requests();
        }
        self.checks.apply(record, resumed_after_stop);
        let is_own = record.worker.is_some() == self.assignment.is_some();
        self.tree.apply(record, is_own);
        if let Some(iteration) = &mut self.iteration {
            iteration.apply(&record.step);
        }
    }

    /// Updates the iteration, the feedback and the artifacts.
    fn apply_to_work(&mut self, record: &Record, shared: &SharedState) {
        match &record.step {
            Step::IterationStarted {
                number,
                story,
                details,
                ..
            } => {
                let earlier = self.feedback.take().filter(|_| story.is_none());
                self.feedback = shared.history.feedback(story.as_ref(), earlier);
                self.artifacts.clear();
                self.iteration = Some(Iteration {
                    number: *number,
                    snapshot_before: record.snapshot.clone().unwrap_or_default(),
                    story: story.clone(),
                    details: details.clone(),
                    started_at: record.at,
                    began_failing: self.checks.has_failure(),
                    ..Iteration::default()
                });
            }
            Step::IterationEnded { result, .. } => {
                let had_story = self.iteration.take().is_some_and(|it| it.story.is_some());
                if had_story && *result == IterationResult::Succeeded {
                    self.checks.clear_audit();
                }
            }
            Step::PhaseEnded { outcome } => {
                // A phase that failed will be tried again, and needs the feedback that it had.
                if outcome.succeeded || outcome.feedback.is_some() {
                    self.feedback.clone_from(&outcome.feedback);
                }
                if outcome.succeeded
                    && let Some(revision) = self.progress.revision()
                {
                    let phase = self.path.phase.clone().unwrap_or_default();
                    self.revisions.insert(phase, revision.clone());
                }
            }
            Step::Routed(route) if route.label == Route::NOT_LANDED => {
                self.feedback = self.progress.refusal.clone();
            }
            Step::ArtifactAccepted { kind, content } => {
                self.artifacts.insert(kind.clone(), content.clone());
            }
            Step::ArtifactsCleared { kinds } => self.artifacts.retain(|it, _| !kinds.contains(it)),
            Step::BacklogCopied { blob } => self.backlog_copy = Some(blob.clone()),
            // Format 1 has this for a worker's copy.
            Step::BacklogRead { blob } if record.worker.is_some() => {
                self.backlog_copy = Some(blob.clone());
            }
            _ => {}
        }
    }

    /// Returns the worker's work unit, if it has one.
    pub(crate) fn unit(&self) -> Option<&WorkUnit> {
        match &self.assignment {
            Some(Assignment::Unit { unit }) => Some(unit),
            _ => None,
        }
    }

    /// Returns the iteration that the worker is in. A pipeline has none.
    pub(crate) fn iteration(&self) -> Option<&Iteration> {
        self.iteration.as_ref()
    }

    /// Returns the story of the present iteration, if there is one.
    pub(crate) fn story(&self) -> Option<&Story> {
        self.iteration.as_ref()?.story.as_ref()
    }

    /// Returns that story with what a prompt needs of it.
    pub(crate) fn story_with_details(&self) -> Option<(&Story, &Stored)> {
        Some((self.story()?, self.iteration()?.details.as_ref()?))
    }

    /// Returns what the agent has asked a person in the present iteration.
    pub(crate) fn question(&self) -> Option<&String> {
        self.iteration()?.question.as_ref()
    }

    /// Returns the latest accepted artifact of a type.
    pub(crate) fn artifact(&self, kind: &str) -> Option<&Stored> {
        self.artifacts.get(kind)
    }
}

impl Iteration {
    fn apply(&mut self, step: &Step) {
        match step {
            Step::StoryClaimed => self.is_claimed = true,
            Step::AnswerRefused { .. } => self.is_claimed = false,
            Step::QuestionAsked { question } => self.question = Some(question.clone()),
            Step::Committed { .. } => self.has_landed = true,
            Step::Routed(route) if route.label == Route::NOT_LANDED => self.returns += 1,
            Step::Rebased {
                work: Some(work), ..
            } => {
                self.before_conflict.get_or_insert_with(|| work.clone());
            }
            Step::EffectIntended { name } if name == Effect::FAIL_STORY => self.is_given_up = true,
            Step::NewTestsTried { subject, tests } => {
                self.new_tests = Some((subject.clone(), tests.clone()))
            }
            Step::LeftOut { .. } => self.has_left_out = true,
            Step::Reviewed { review } => self.is_accepted = review.verdict == ReviewVerdict::Accept,
            Step::CandidateChosen { .. } => self.race = RaceStage::Chosen,
            Step::PhaseEnded { .. } => self.race = RaceStage::Over,
            Step::HandedOver { reason } => self.escalation = Some(reason.clone()),
            _ => {}
        }
    }
}
