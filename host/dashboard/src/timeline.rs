//! Turns a journal's records into the entries of a timeline for people.

use jiff::{SignedDuration, Timestamp};
use ralph_model::text::{head, headline, list, tail};
use ralph_model::{
    IterationResult, Message, ReceiptSection, Record, Recovery, RunResult, Step, Verdict, agent_id,
};
use serde::Serialize;

use self::Tone::{Bad, Caution, Good, Plain};

/// The most bytes in an entry's detail.
const DETAIL_LIMIT: usize = 4000;

/// How an entry is coloured.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Tone {
    Good,
    Bad,
    Caution,
    #[default]
    Plain,
}

impl Tone {
    pub(crate) fn of(is_good: bool) -> Self {
        if is_good { Good } else { Bad }
    }
}

/// One step in a timeline. An iteration, a phase or an attempt lasts until a later record ends it.
#[derive(Clone, Default, Serialize)]
pub(crate) struct Entry {
    /// The entry's place in the timeline.
    pub index: usize,
    /// The time at which the step began.
    pub at: Timestamp,
    pub kind: &'static str,
    /// The id of the story or work unit that the step belongs to.
    pub item: Option<String>,
    pub title: String,
    pub detail: Option<String>,
    pub tone: Tone,
    /// The step's working time, once it has ended.
    pub duration_ms: Option<u64>,
    pub attempt: Option<u32>,
    pub commit: Option<String>,
    /// The name of the step's log, for the route `log`.
    pub log: Option<String>,
    /// How long the run has been stopped since the step began.
    #[serde(skip)]
    pub stopped_for: SignedDuration,
}

impl Entry {
    /// Makes an entry with no time or place yet. An empty `detail` stands for none.
    pub(crate) fn new(
        kind: &'static str,
        tone: Tone,
        title: impl AsRef<str>,
        detail: &str,
    ) -> Self {
        Self {
            kind,
            tone,
            title: headline(title.as_ref(), 300),
            detail: detail_of(detail),
            ..Self::default()
        }
    }

    /// Ends the entry at `record`, which gives it its tone and detail. Returns its duration.
    pub(crate) fn end(&mut self, record: &Record) -> u64 {
        let cut_short = (Caution, "It was cut short.".to_owned());
        let (tone, detail) = match &record.step {
            Step::AttemptEnded { verdict, .. } => match verdict {
                Verdict::Answered(_) => (Good, String::new()),
                Verdict::Failed(failure) => (Bad, format!("{}: {}", failure.kind, failure.message)),
                _ => cut_short,
            },
            Step::PhaseEnded { outcome } => (Tone::of(outcome.succeeded), outcome.summary.clone()),
            Step::IterationEnded { result, reason, .. } => match result {
                IterationResult::Succeeded => (Good, reason.clone()),
                IterationResult::Parked => (Caution, reason.clone()),
                _ => (Bad, reason.clone()),
            },
            _ => cut_short,
        };
        self.tone = tone;
        self.detail = detail_of(&detail);
        let worked = record.at.duration_since(self.at) - self.stopped_for;
        *self
            .duration_ms
            .insert(worked.as_millis().try_into().unwrap_or(0))
    }
}

fn detail_of(text: &str) -> Option<String> {
    Some(head(text.trim(), DETAIL_LIMIT).to_owned()).filter(|it| !it.is_empty())
}

/// Makes an entry for something that the user should look at.
fn caution(title: impl AsRef<str>, detail: &str) -> Entry {
    Entry::new("note", Caution, title, detail)
}

/// Returns the entries that a step of the run with the id `run` begins. If the run
/// `has_iterations`, its phases and routes are left out, since the iterations say as much.
pub(crate) fn entries(run: &str, step: &Step, has_iterations: bool) -> Vec<Entry> {
    let entry = match step {
        Step::RunResumed { .. } => Entry::new("note", Plain, "Resumed", ""),
        Step::IterationStarted { number, story, .. } => {
            let story = story.as_ref().map(|it| format!(": {}", it.title));
            let title = format!("Iteration {number}{}", story.unwrap_or_default());
            Entry::new("iteration", Plain, title, "")
        }
        // A terminal phase has no policy, and gets no entry.
        Step::PhaseEntered {
            phase,
            policy_digest: Some(_),
            ..
        } if !has_iterations => Entry::new("phase", Plain, phase, ""),
        Step::Routed(route) if !has_iterations => {
            let by = route.by.as_ref().map(|it| format!(", chosen by {it}"));
            let by = by.unwrap_or_default();
            let title = format!("{} → {}", route.from, route.to);
            let detail = format!("{} ({}{by})", route.reason, route.declaration);
            Entry::new("route", Plain, title, &detail)
        }
        Step::ChainAsked { chain, may_edit } => {
            let detail = if *may_edit { "" } else { "It may not edit." };
            Entry::new("route", Plain, format!("Asking the chain {chain}"), detail)
        }
        Step::AttemptStarted {
            attempt,
            agent,
            model,
            ..
        } => {
            let title = format!("Attempt {attempt} by {}", agent_id(agent, model.as_deref()));
            Entry {
                attempt: Some(*attempt),
                log: Some(format!("run/{run}/{attempt}/stdout")),
                ..Entry::new("attempt", Plain, title, "")
            }
        }
        Step::CheckEnded {
            report,
            duration_ms,
            advisory,
            ..
        } => {
            let mut entry = if report.passed {
                Entry::new("check", Good, format!("Check passed: {}", report.name), "")
            } else {
                let tone = if *advisory { Caution } else { Bad };
                let title = format!("Check failed: {}", report.name);
                Entry::new(
                    "check",
                    tone,
                    title,
                    tail(&report.output_tail, DETAIL_LIMIT),
                )
            };
            entry.duration_ms = Some(*duration_ms);
            entry
        }
        Step::Committed { commits } => {
            let entries = commits.iter().map(|commit| Entry {
                commit: Some(commit.id.to_string()),
                ..Entry::new("commit", Good, &commit.subject, "")
            });
            return entries.collect();
        }
        Step::Waiting { agent, cause, .. } => {
            let detail = format!("{}: {}", cause.kind, cause.message);
            Entry::new("wait", Caution, format!("Waiting for {agent}"), &detail)
        }
        Step::QuestionAsked { question } | Step::Parked { question } => {
            Entry::new("question", Caution, "The agent asked", question)
        }
        Step::MessageReceived { message, .. } => match message {
            Message::Steer { text } => Entry::new("message", Plain, "You steered it", text),
            Message::Answer { text, .. } => Entry::new("message", Plain, "You answered", text),
        },
        Step::AnswerRefused { feedback } => caution("The work was sent back", feedback),
        Step::RecoveryChosen {
            agent,
            recovery: Recovery::NextAgent { .. },
            by,
        } => {
            let title = format!("The next agent takes over from {agent}");
            caution(title, &format!("Chosen by {by}."))
        }
        Step::Watchdog(verdict) => {
            let tone = if verdict.ends_attempt { Bad } else { Caution };
            Entry::new("note", tone, "Watchdog", &verdict.to_string())
        }
        Step::Shelved { shelf, reason } => {
            caution(format!("Shelved {}", list(&shelf.paths)), reason)
        }
        Step::HandedOver { reason } => caution("It needs a person", reason),
        Step::Notice { text }
        | Step::ChangesWithheld { text }
        | Step::Reported {
            section: ReceiptSection::Review,
            text,
        } => caution("For the reviewer", text),
        Step::Undone { to, .. } => caution(format!("Undone, back to step {to}"), ""),
        Step::RunStopped { ending, .. } => {
            let (tone, title) = match ending.result {
                RunResult::Success => (Good, "Done"),
                RunResult::Failure | RunResult::Unstartable => (Bad, "Failed"),
                RunResult::Paused => (Plain, "Paused"),
                _ => (Caution, "Stopped"),
            };
            Entry::new("end", tone, title, &ending.reason)
        }
        _ => return Vec::new(),
    };
    vec![entry]
}
