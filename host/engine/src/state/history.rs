//! What has come of a run's iterations and stories.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ralph_model::text::list;
use ralph_model::{
    Assignment, CheckReport, CommitId, Fingerprints, IterationResult, Message, Record, RunResult,
    Shelf, Step, Story, StoryId, WorkerId,
};

use super::mailbox::quoted;
use super::same_failure::SameFailure;

/// The iterations of all workers, past and present.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct History {
    /// How many iterations have ended.
    ended: u32,
    /// How the last iteration ended, and why.
    pub(crate) last: Option<(IterationResult, String)>,
    /// The iteration that each worker is in.
    open: BTreeMap<WorkerId, OpenIteration>,
    questions: Vec<Question>,
    /// A pipeline's answered questions, each with its answer. They hold for the rest of the run.
    exchanges: Vec<String>,
    pub(crate) streaks: Streaks,
    /// What has come of each story, by its id and title.
    stories: BTreeMap<(StoryId, String), StoryHistory>,
    /// The story of each commit that is for one.
    stories_by_commit: BTreeMap<CommitId, Story>,
    /// Whether a check fails in the lead's checkout.
    lead_is_failing: bool,
}

/// An iteration that has not ended.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct OpenIteration {
    /// The iteration's story. `None` in a loop.
    pub story: Option<Story>,
    /// Whether the iteration's commits are on the run's branch.
    pub has_landed: bool,
    /// When the iteration's last attempt ended, which is when its story counts as done.
    pub worked_until: Timestamp,
    /// What the agent has asked a person.
    question: Option<String>,
    /// The feedback with which the iteration's last phase ended.
    obstacle: Option<String>,
    /// The files and notes when the iteration began.
    fingerprints: Fingerprints,
    /// Whether a check failed when the iteration began.
    began_failing: bool,
}

/// The latest iterations in a row that got nowhere.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Streaks {
    /// How many changed neither the files nor the notes.
    pub idle: u32,
    /// How many changed no file.
    pub unproductive: u32,
    /// The stories that were blocked with nothing changed, or with a check failing beforehand.
    pub hopeless_stories: Vec<StoryId>,
    /// How many left one check failing in the same way.
    pub same_failure: SameFailure,
}

/// What has come of the iterations at one story.
#[derive(Debug, Clone, Default, PartialEq)]
struct StoryHistory {
    failures: u32,
    same_failure: SameFailure,
    result: Option<IterationResult>,
    /// What the next iteration is told of the last one.
    feedback: String,
    /// Questions and answers, which hold for every later iteration.
    exchanges: Vec<String>,
}

/// What an agent has asked a person. It is kept until the iteration that got the answer has ended.
#[derive(Debug, Clone, PartialEq)]
pub struct Question {
    /// The story whose agent asked. `None` in a loop or a pipeline.
    pub story: Option<Story>,
    /// The question.
    pub text: String,
    /// The person's answer, once it has come.
    pub answer: Option<String>,
}

impl Question {
    fn unanswered(story: Option<Story>, text: String) -> Self {
        Self {
            story,
            text,
            answer: None,
        }
    }

    /// Returns the id of the story whose agent asked.
    pub fn story_id(&self) -> Option<&str> {
        self.story.as_ref().map(|story| story.id.as_str())
    }

    /// Formats the question with its answer for a prompt, once it has been answered.
    fn exchange(&self) -> Option<String> {
        let answer = quoted(self.answer.as_ref()?);
        Some(format!(
            "You asked:\n\n{}\n\nThe answer:\n\n{answer}",
            quoted(&self.text)
        ))
    }
}

impl History {
    /// Returns how many iterations have ended.
    pub fn ended(&self) -> u32 {
        self.ended
    }

    /// Returns the agents' questions, answered or not.
    pub fn questions(&self) -> &[Question] {
        &self.questions
    }

    /// Whether any worker is in the middle of an iteration.
    pub fn has_open_iteration(&self) -> bool {
        !self.open.is_empty()
    }

    /// Whether a story has just failed, or has a question. A new run would not know.
    pub fn has_loose_ends(&self) -> bool {
        let has_failed =
            matches!(self.last, Some((result, _)) if result != IterationResult::Succeeded);
        has_failed || !self.questions.is_empty()
    }

    /// Whether this run has finished the story.
    pub fn has_finished(&self, story: &Story) -> bool {
        self.result_of(story) == Some(IterationResult::Succeeded)
    }

    /// Returns the stories that workers have in hand.
    pub(crate) fn open_stories(&self) -> impl Iterator<Item = (&Story, &OpenIteration)> {
        self.open
            .values()
            .filter_map(|open| Some((open.story.as_ref()?, open)))
    }

    /// Returns the story that a worker has in hand.
    pub(crate) fn story_of(&self, worker: WorkerId) -> Option<&Story> {
        self.open.get(&worker)?.story.as_ref()
    }

    /// Returns the iteration that a worker is in.
    pub(crate) fn open_iteration(&self, worker: WorkerId) -> Option<&OpenIteration> {
        self.open.get(&worker)
    }

    /// Returns how the story's last iteration ended, if it has had one.
    pub(crate) fn result_of(&self, story: &Story) -> Option<IterationResult> {
        self.stories.get(&key(story))?.result
    }

    /// Returns the stories that these commits are for, each once.
    pub(crate) fn stories_of(&self, commits: &[CommitId]) -> Vec<Story> {
        let mut stories: Vec<_> = commits
            .iter()
            .filter_map(|commit| self.stories_by_commit.get(commit))
            .collect();
        stories.dedup_by_key(|story| key(story));
        stories.into_iter().cloned().collect()
    }

    /// Returns how many of the story's iterations have failed.
    pub(crate) fn failures_of(&self, story: &Story) -> u32 {
        self.stories
            .get(&key(story))
            .map_or(0, |history| history.failures)
    }

    /// Returns how often a story's check will have failed in the same way, once its present
    /// iteration has ended with `failing`.
    pub(crate) fn same_failure(&self, story: &Story, failing: Option<&CheckReport>) -> SameFailure {
        let earlier = self
            .stories
            .get(&key(story))
            .map(|history| history.same_failure.clone());
        earlier.unwrap_or_default().after(failing)
    }

    /// Returns what a pipeline's prompts are told of its questions and their answers.
    pub(crate) fn answers(&self) -> String {
        self.exchanges
            .iter()
            .flat_map(|it| ["\n\n# A person has answered\n\n", it, "\n"])
            .collect()
    }

    /// Returns the question of a story's agent or, given `None`, of a loop's or pipeline's.
    pub(crate) fn question(&self, story: Option<&Story>) -> Option<&Question> {
        let id = story.map(|story| story.id.as_str());
        self.questions
            .iter()
            .find(|question| question.story_id() == id)
    }

    /// Returns what a new iteration is told of earlier ones, beginning with `earlier`.
    pub(super) fn feedback(
        &self,
        story: Option<&Story>,
        earlier: Option<String>,
    ) -> Option<String> {
        let mut parts = Vec::from_iter(earlier);
        if let Some(history) = story.and_then(|story| self.stories.get(&key(story))) {
            parts.push(history.feedback.clone());
            parts.extend(history.exchanges.iter().cloned());
        }
        parts.extend(self.question(story).and_then(Question::exchange));
        Some(parts.join("\n\n")).filter(|text| !text.is_empty())
    }

    /// Takes in a record about `worker`.
    pub(super) fn apply(&mut self, record: &Record, worker: WorkerId, resumed_after_stop: bool) {
        let is_lead = worker == WorkerId::Lead;
        match &record.step {
            Step::RunResumed { .. } if resumed_after_stop => {
                self.stories
                    .retain(|_, history| history.result != Some(IterationResult::Blocked));
                self.streaks = Streaks::default();
                self.lead_is_failing = false;
            }
            Step::Parked { question } => {
                self.questions = vec![Question::unanswered(None, question.clone())];
            }
            Step::AttemptStarted { .. } if self.open.is_empty() => {
                let answered = self
                    .questions
                    .extract_if(.., |question| question.answer.is_some());
                self.exchanges
                    .extend(answered.filter_map(|question| question.exchange()));
            }
            Step::RunStopped { ending, .. }
                if ending.result == RunResult::Success && self.ended == 0 =>
            {
                self.questions.clear();
            }
            Step::TreeChecked { passed, .. } if is_lead => self.lead_is_failing = !passed,
            Step::WorkerStarted {
                assignment: Assignment::Story { story, .. },
                ..
            } => {
                let story = Some(story.clone());
                let iteration = OpenIteration {
                    story,
                    ..OpenIteration::default()
                };
                self.open.insert(worker, iteration);
            }
            Step::IterationStarted {
                story,
                fingerprints,
                ..
            } => {
                let iteration = OpenIteration {
                    story: story.clone(),
                    fingerprints: fingerprints.clone(),
                    began_failing: is_lead && self.lead_is_failing,
                    ..OpenIteration::default()
                };
                self.open.insert(worker, iteration);
            }
            Step::MessageReceived {
                message: Message::Answer { story, text },
                ..
            } => {
                let questions = self.questions.iter_mut();
                for question in questions.filter(|it| it.story_id() == story.as_deref()) {
                    question.answer = Some(text.clone());
                }
            }
            Step::Committed { commits } => {
                let Some(iteration) = self.open.get_mut(&worker) else {
                    return;
                };
                iteration.has_landed = true;
                if let Some(story) = &iteration.story {
                    for commit in commits {
                        self.stories_by_commit
                            .insert(commit.id.clone(), story.clone());
                    }
                }
            }
            Step::TakenBack {
                stories,
                sets_aside,
                ..
            } => {
                for story in stories {
                    if !sets_aside {
                        self.stories.remove(&key(story));
                    } else if let Some(history) = self.stories.get_mut(&key(story)) {
                        history.result = Some(IterationResult::Blocked);
                    }
                }
            }
            Step::IterationEnded {
                result,
                reason,
                shelf,
                fingerprints,
                failing,
                ..
            } => {
                if let Some(iteration) = self.open.remove(&worker) {
                    self.ended += 1;
                    self.last = Some((*result, reason.clone()));
                    self.streaks.count(&iteration, *result, fingerprints);
                    let feedback = feedback(reason, iteration.obstacle.as_deref(), shelf.as_ref());
                    self.streaks.same_failure = self.streaks.same_failure.after(failing.as_ref());
                    self.conclude(iteration, *result, feedback, failing.as_ref());
                }
            }
            step => {
                if let Some(iteration) = self.open.get_mut(&worker) {
                    iteration.apply(step, record.at);
                }
            }
        }
    }

    /// Files the question and the result of an iteration that has ended.
    fn conclude(
        &mut self,
        iteration: OpenIteration,
        result: IterationResult,
        feedback: String,
        failing: Option<&CheckReport>,
    ) {
        let story = iteration.story;
        let exchange = self.question(story.as_ref()).and_then(Question::exchange);
        let id = story.as_ref().map(|story| story.id.as_str());
        self.questions.retain(|question| question.story_id() != id);
        if let Some(text) = iteration.question {
            self.questions
                .push(Question::unanswered(story.clone(), text));
        }
        let Some(story) = story else { return };
        let history = self.stories.entry(key(&story)).or_default();
        if matches!(result, IterationResult::Failed | IterationResult::Blocked) {
            history.failures += 1;
        }
        history.exchanges.extend(exchange);
        history.same_failure = history.same_failure.after(failing);
        history.result = Some(result);
        history.feedback = feedback;
    }
}

impl OpenIteration {
    fn apply(&mut self, step: &Step, at: Timestamp) {
        match step {
            Step::AttemptEnded { .. } => self.worked_until = at,
            Step::QuestionAsked { question } => self.question = Some(question.clone()),
            Step::PhaseEnded { outcome } => self.obstacle.clone_from(&outcome.feedback),
            Step::AnswerRefused { feedback } => self.obstacle = Some(feedback.clone()),
            _ => {}
        }
    }
}

impl Streaks {
    /// Counts an iteration that has ended with these fingerprints.
    fn count(
        &mut self,
        iteration: &OpenIteration,
        result: IterationResult,
        fingerprints: &Fingerprints,
    ) {
        let is_same_tree = iteration.fingerprints.tree == fingerprints.tree;
        let extend = |streak: u32, goes_on: bool| if goes_on { streak + 1 } else { 0 };
        self.idle = extend(self.idle, iteration.fingerprints == *fingerprints);
        self.unproductive = extend(self.unproductive, is_same_tree);
        match (result, &iteration.story) {
            (IterationResult::Blocked, Some(story)) if is_same_tree || iteration.began_failing => {
                self.hopeless_stories.push(story.id.clone());
            }
            (IterationResult::Blocked | IterationResult::Succeeded, _) => {
                self.hopeless_stories.clear();
            }
            _ => {}
        }
    }
}

/// Identifies a story. The title is a part of that, since an id may be only a position.
fn key(story: &Story) -> (StoryId, String) {
    (story.id.clone(), story.title.clone())
}

/// Describes a finished iteration for the agent of the next one.
fn feedback(reason: &str, obstacle: Option<&str>, shelf: Option<&Shelf>) -> String {
    let mut feedback = format!("How it ended: {reason}");
    if let Some(obstacle) = obstacle {
        feedback += &format!("\n\n{obstacle}");
    }
    if let Some(shelf) = shelf {
        feedback += &format!(
            "\n\nIts uncommitted changes to {} were taken out. Copy back what is of use from {}",
            list(&shelf.paths),
            shelf.directory.display()
        );
    }
    feedback
}
