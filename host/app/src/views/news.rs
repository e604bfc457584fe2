//! Picks the *news* out of a run's records: what a person who is away would want to hear of.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ralph_config::Mode;
use ralph_model::text::headline;
use ralph_model::{
    Assignment, Ending, IterationResult, Record, Recovery, RunResult, Step, Story, Verdict,
    agent_id,
};
use ralph_process::sanitize;

use crate::receipt::waiting;

/// The most characters of a summary, and of a task or a title within one.
const SUMMARY_LENGTH: usize = 500;
const TITLE_LENGTH: usize = 120;

/// One piece of news. A `story` is its id with its title.
#[derive(Debug)]
pub(super) enum News {
    Started(String),
    StoryDone {
        story: String,
    },
    /// The run has begun to wait for an agent.
    Waiting(String),
    /// Another agent has taken over, or paid overage has begun.
    Provider(String),
    /// An agent has a question, or a story is blocked.
    Attention {
        story: Option<String>,
        is_question: bool,
        reason: String,
    },
    Ended {
        ending: Ending,
        verified: bool,
        /// Whether the run had ended just so before, and no agent has been started since.
        is_repeat: bool,
    },
}

impl News {
    /// Says it in one line, with no secret in it, unless it has been said before.
    pub(super) fn summary(&self) -> Option<String> {
        let text = match self {
            Self::Started(text) | Self::Waiting(text) | Self::Provider(text) => text.clone(),
            Self::StoryDone { story } => format!("story {story} is done"),
            Self::Attention {
                story,
                is_question,
                reason,
            } => match story {
                Some(story) if *is_question => format!("story {story} waits for you: {reason}"),
                Some(story) => format!("story {story} is blocked: {reason}"),
                None => reason.clone(),
            },
            Self::Ended {
                is_repeat: true, ..
            } => return None,
            Self::Ended {
                ending, verified, ..
            } => match outcome(ending.result, *verified) {
                outcome if ending.result == RunResult::Interrupted => format!("the run {outcome}"),
                outcome => format!("the run {outcome}: {}", ending.reason),
            },
        };
        let line = Vec::from_iter(sanitize(&text).split_whitespace()).join(" ");
        Some(headline(&line, SUMMARY_LENGTH))
    }
}

/// Completes the sentence "the run ...".
fn outcome(result: RunResult, verified: bool) -> &'static str {
    match result {
        RunResult::Success if verified => "is done, and verified",
        RunResult::Success => "is done, but not verified",
        RunResult::Failure => "has failed",
        RunResult::Unstartable => "could not start",
        RunResult::Paused => "has paused",
        RunResult::Interrupted => "was interrupted",
        RunResult::Stopped | RunResult::Unfinished => "has stopped",
    }
}

/// A fold over a run's records that finds the news. It must get them all, from the first, so that a
/// resumed run repeats nothing.
#[derive(Default)]
pub(super) struct NewsReader {
    /// The news of the run's start.
    start: String,
    is_loop: bool,
    /// The stories that are being worked on, by the numbers of their iterations.
    stories: BTreeMap<u32, String>,
    /// The question of a loop's agent, until its iteration ends.
    question: Option<String>,
    /// The end of the wait that has been reported. An agent's answer clears it.
    reported_wait: Option<Timestamp>,
    /// The agents that have had a cooldown, each with whether a takeover has been reported.
    cooling_down: BTreeMap<String, bool>,
    /// How the run last ended, unless an agent has been started since.
    last_ending: Option<Ending>,
}

impl NewsReader {
    pub(super) fn new(mode: &Mode, task: &str) -> Self {
        let kind = match mode {
            Mode::Pipeline => "pipeline",
            Mode::Loop(_) => "loop",
            Mode::Stories(_) => "build",
            Mode::Prd(_) | Mode::Message { .. } | Mode::Spec => "run",
        };
        let start = match title(task.trim_start().trim_start_matches('#')) {
            task if task.is_empty() => format!("a {kind} has started"),
            task => format!("a {kind} has started: {task}"),
        };
        Self {
            start,
            is_loop: matches!(mode, Mode::Loop(_)),
            ..Self::default()
        }
    }

    /// Takes in the next record, and returns its news, if it has any.
    pub(super) fn read(&mut self, record: &Record) -> Option<News> {
        match &record.step {
            Step::RunStarted { .. } => return Some(News::Started(self.start.clone())),
            // Once the wait that was reported is over, another is news.
            Step::RunResumed { .. } => _ = self.reported_wait.take_if(|end| *end <= record.at),
            Step::IterationStarted {
                number,
                story: Some(story),
                ..
            }
            | Step::WorkerStarted {
                number,
                assignment: Assignment::Story { story, .. },
                ..
            } => _ = self.stories.insert(*number, label(story)),
            Step::QuestionAsked { question } => self.question = Some(question.clone()),
            Step::IterationEnded {
                number,
                result,
                reason,
                ..
            } => return self.end_iteration(*number, *result, reason),
            Step::AttemptStarted { agent, model, .. } => {
                self.last_ending = None;
                return self.takeover(&agent_id(agent, model.as_deref()));
            }
            Step::AttemptEnded {
                verdict: Verdict::Answered(_),
                ..
            } => self.reported_wait = None,
            Step::Waiting {
                agent,
                until,
                cause,
            } if self.reported_wait.is_none() => {
                self.reported_wait = Some(*until);
                return Some(News::Waiting(waiting(agent, *until, cause)));
            }
            Step::RecoveryChosen {
                agent,
                recovery: Recovery::Cooldown { .. },
                ..
            } => _ = self.cooling_down.entry(agent.clone()).or_default(),
            Step::OverageBegan { agent } => {
                return Some(News::Provider(ralph_journal::overage_remark(agent)));
            }
            // Every healthy tick of a scheduled loop ends so.
            Step::RunStopped { ending, .. }
                if ending.result == RunResult::Paused && self.is_loop => {}
            Step::RunStopped {
                ending, verified, ..
            } => {
                return Some(News::Ended {
                    ending: ending.clone(),
                    verified: *verified,
                    is_repeat: self.last_ending.replace(ending.clone()).as_ref() == Some(ending),
                });
            }
            _ => {}
        }
        None
    }

    fn end_iteration(
        &mut self,
        number: u32,
        result: IterationResult,
        reason: &str,
    ) -> Option<News> {
        let story = self.stories.remove(&number);
        // A story's reason already has its question.
        let question = self.question.take().filter(|_| story.is_none());
        match result {
            IterationResult::Failed => None,
            IterationResult::Succeeded => story.map(|story| News::StoryDone { story }),
            IterationResult::Blocked | IterationResult::Parked => Some(News::Attention {
                story,
                is_question: result == IterationResult::Parked,
                reason: question.map_or(reason.to_owned(), |it| format!("the agent asks: {it}")),
            }),
        }
    }

    /// Returns the news that `agent` takes over from those with a cooldown, once for each.
    fn takeover(&mut self, agent: &str) -> Option<News> {
        let mut troubles = Vec::new();
        for (other, is_reported) in &mut self.cooling_down {
            if other != agent && !std::mem::replace(is_reported, true) {
                troubles.push(format!("`{other}` has trouble with its provider"));
            }
        }
        let text = format!("{}, so `{agent}` takes over", troubles.join(" and "));
        (!troubles.is_empty()).then_some(News::Provider(text))
    }
}

fn label(story: &Story) -> String {
    format!("{} ({})", story.id, title(&story.title))
}

/// Returns the first line of a text. It is masked first, since a secret that is cut is not found.
fn title(text: &str) -> String {
    headline(&sanitize(text), TITLE_LENGTH)
}

#[cfg(test)]
mod tests {
    use ralph_config::{LoopFlags, StoryFlags};
    use ralph_model::{Failure, FailureKind, Fingerprints, Setup, Stored, TreeReport};
    use serde_json::{Value, json};

    use super::*;

    /// Returns the summaries of these steps, which all happen at second 100.
    fn summaries(mode: Mode, steps: impl IntoIterator<Item = Step>) -> Vec<String> {
        let mut reader = NewsReader::new(&mode, "# Greet\nin French");
        let summary = |step| {
            let record = Record {
                seq: 1,
                at: Timestamp::constant(100, 0),
                worker: None,
                step,
                snapshot: None,
            };
            reader.read(&record)?.summary()
        };
        steps.into_iter().filter_map(summary).collect()
    }

    fn resumed() -> Step {
        Step::RunResumed {
            format: 2,
            setup: Setup {
                ralph_version: String::new(),
                workflow: Stored::Value(Value::Null),
                flags: Stored::Value(Value::Null),
                plugins: Vec::new(),
            },
            reloaded: false,
            renews_budget: false,
        }
    }

    fn took(number: u32, id: &str) -> Step {
        let story = json!({"id": id, "title": "Greet", "status": "open", "depends_on": []});
        Step::IterationStarted {
            number,
            story: serde_json::from_value(story).unwrap(),
            details: None,
            head: None,
            fingerprints: Fingerprints::default(),
        }
    }

    fn ended(number: u32, result: IterationResult, reason: &str) -> Step {
        Step::IterationEnded {
            number,
            result,
            reason: reason.to_owned(),
            shelf: None,
            head: None,
            changed: Vec::new(),
            uncommitted: Vec::new(),
            fingerprints: Fingerprints::default(),
            failing: None,
        }
    }

    fn stopped(result: RunResult, reason: &str) -> Step {
        Step::RunStopped {
            ending: Ending::new(result, reason),
            verified: false,
            tree: TreeReport::default(),
        }
    }

    #[test]
    fn each_story_is_named_though_several_are_under_way() {
        let steps = [
            took(1, "A"),
            took(2, "B"),
            took(3, "C"),
            took(4, "D"),
            resumed(),
            ended(2, IterationResult::Blocked, "no\n\x1b[31mdatabase"),
            ended(4, IterationResult::Failed, "it will be tried again"),
            ended(3, IterationResult::Parked, "the agent asks: Which?"),
            ended(1, IterationResult::Succeeded, "fine"),
            stopped(RunResult::Stopped, "the budget is spent"),
        ];
        assert_eq!(
            summaries(Mode::Stories(StoryFlags::default()), steps),
            [
                "story B (Greet) is blocked: no database",
                "story C (Greet) waits for you: the agent asks: Which?",
                "story A (Greet) is done",
                "the run has stopped: the budget is spent",
            ]
        );
    }

    #[test]
    fn a_loop_tells_its_question_and_repeats_nothing_from_tick_to_tick() {
        let question = "Which\nport?".to_owned();
        let steps = [
            ended(1, IterationResult::Succeeded, "fine"),
            stopped(RunResult::Paused, "one tick is done"),
            resumed(),
            Step::QuestionAsked { question },
            ended(2, IterationResult::Parked, "the agent has a question"),
            stopped(RunResult::Stopped, "it waits for an answer"),
            resumed(),
            stopped(RunResult::Stopped, "it waits for an answer"),
        ];
        assert_eq!(
            summaries(Mode::Loop(LoopFlags::default()), steps),
            [
                "the agent asks: Which port?",
                "the run has stopped: it waits for an answer"
            ]
        );
    }

    #[test]
    fn a_wait_is_news_after_a_resume_only_if_the_earlier_one_is_over() {
        for (until, times) in [(200, 1), (50, 2)] {
            let wait = Step::Waiting {
                agent: "acme".to_owned(),
                until: Timestamp::constant(until, 0),
                cause: Failure::new(FailureKind::Offline, "no route"),
            };
            let steps = [wait.clone(), wait.clone(), resumed(), wait];
            assert_eq!(summaries(Mode::Pipeline, steps).len(), times);
        }
    }
}
