//! A journal's records, as steps for people.

use jiff::{SignedDuration, Timestamp};
use ralph_model::text::{head, headline, list, tail};
use ralph_model::{
    IterationResult, Message, ReceiptSection, Record, Recovery, RunResult, Step, Verdict, agent_id,
};
use serde::Serialize;

const DETAIL_LIMIT: usize = 4000;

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
        if is_good { Self::Good } else { Self::Bad }
    }
}

#[derive(Clone, Default, Serialize)]
pub(crate) struct Entry {
    pub index: usize,
    pub at: Timestamp,
    pub kind: &'static str,
    pub item: Option<String>,
    pub title: String,
    pub detail: Option<String>,
    pub tone: Tone,
    pub duration_ms: Option<u64>,
    pub attempt: Option<u32>,
    pub commit: Option<String>,
    pub log: Option<String>,
    /// For how long since its start the run has been stopped.
    #[serde(skip)]
    pub stopped_for: SignedDuration,
}

impl Entry {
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

    /// For one that has lasted until this record. Gives how long.
    pub(crate) fn end(&mut self, record: &Record) -> u64 {
        let (tone, detail) = match &record.step {
            Step::AttemptEnded {
                verdict: Verdict::Answered(_),
                ..
            } => (Tone::Good, String::new()),
            Step::AttemptEnded {
                verdict: Verdict::Failed(it),
                ..
            } => (Tone::Bad, format!("{}: {}", it.kind, it.message)),
            Step::PhaseEnded { outcome } => (Tone::of(outcome.succeeded), outcome.summary.clone()),
            Step::IterationEnded {
                result: IterationResult::Parked,
                reason,
                ..
            } => (Tone::Caution, reason.clone()),
            Step::IterationEnded { result, reason, .. } => (
                Tone::of(*result == IterationResult::Succeeded),
                reason.clone(),
            ),
            _ => (Tone::Caution, "It was cut short.".to_owned()),
        };
        (self.tone, self.detail) = (tone, detail_of(&detail));
        *self.duration_ms.insert(
            u64::try_from((record.at.duration_since(self.at) - self.stopped_for).as_millis())
                .unwrap_or(0),
        )
    }
}

fn detail_of(text: &str) -> Option<String> {
    Some(head(text.trim(), DETAIL_LIMIT).to_owned()).filter(|it| !it.is_empty())
}

/// Those that a step begins. In a run that `repeats`, its iterations say all that phases and routes would.
pub(crate) fn entries(run: &str, step: &Step, repeats: bool) -> Vec<Entry> {
    use Tone::{Bad, Caution, Good, Plain};
    vec![match step {
        Step::RunResumed { .. } => Entry::new("note", Plain, "Resumed", ""),
        Step::IterationStarted { number, story, .. } => {
            let story = story.as_ref().map(|it| format!(": {}", it.title));
            Entry::new(
                "iteration",
                Plain,
                format!("Iteration {number}{}", story.unwrap_or_default()),
                "",
            )
        }
        Step::PhaseEntered {
            phase,
            policy_digest: Some(_),
            ..
        } if !repeats => Entry::new("phase", Plain, phase, ""),
        Step::Routed(route) if !repeats => {
            let by = route
                .by
                .as_ref()
                .map(|it| format!(", chosen by {it}"))
                .unwrap_or_default();
            Entry::new(
                "route",
                Plain,
                format!("{} → {}", route.from, route.to),
                &format!("{} ({}{by})", route.reason, route.declaration),
            )
        }
        Step::AttemptStarted {
            attempt,
            agent,
            model,
            ..
        } => Entry {
            attempt: Some(*attempt),
            log: Some(format!("run/{run}/{attempt}/stdout")),
            ..Entry::new(
                "attempt",
                Plain,
                format!("Attempt {attempt} by {}", agent_id(agent, model.as_deref())),
                "",
            )
        },
        Step::CheckEnded {
            report,
            duration_ms,
            advisory,
            ..
        } => {
            let (tone, word, output) = if report.passed {
                (Good, "passed", "")
            } else {
                (
                    if *advisory { Caution } else { Bad },
                    "failed",
                    tail(&report.output_tail, DETAIL_LIMIT),
                )
            };
            Entry {
                duration_ms: Some(*duration_ms),
                ..Entry::new(
                    "check",
                    tone,
                    format!("Check {word}: {}", report.name),
                    output,
                )
            }
        }
        Step::Committed { commits } => {
            return commits
                .iter()
                .map(|it| Entry {
                    commit: Some(it.id.to_string()),
                    ..Entry::new("commit", Good, &it.subject, "")
                })
                .collect();
        }
        Step::Waiting { agent, cause, .. } => Entry::new(
            "wait",
            Caution,
            format!("Waiting for {agent}"),
            &format!("{}: {}", cause.kind, cause.message),
        ),
        Step::QuestionAsked { question } | Step::Parked { question } => {
            Entry::new("question", Caution, "The agent asked", question)
        }
        Step::MessageReceived {
            message: Message::Steer { text },
            ..
        } => Entry::new("message", Plain, "You steered it", text),
        Step::MessageReceived {
            message: Message::Answer { text, .. },
            ..
        } => Entry::new("message", Plain, "You answered", text),
        Step::AnswerRefused { feedback } => {
            Entry::new("note", Caution, "The work was sent back", feedback)
        }
        Step::RecoveryChosen {
            agent,
            recovery: Recovery::NextAgent { .. },
            by,
        } => Entry::new(
            "note",
            Caution,
            format!("The next agent takes over from {agent}"),
            &format!("Chosen by {by}."),
        ),
        Step::Watchdog(verdict) => Entry::new(
            "note",
            if verdict.ends_attempt { Bad } else { Caution },
            "Watchdog",
            &verdict.to_string(),
        ),
        Step::Shelved { shelf, reason } => Entry::new(
            "note",
            Caution,
            format!("Shelved {}", list(&shelf.paths)),
            reason,
        ),
        Step::HandedOver { reason } => Entry::new("note", Caution, "It needs a person", reason),
        Step::Notice { text }
        | Step::Reported {
            section: ReceiptSection::Review,
            text,
        } => Entry::new("note", Caution, "For the reviewer", text),
        Step::Undone { to, .. } => {
            Entry::new("note", Caution, format!("Undone, back to step {to}"), "")
        }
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
    }]
}
