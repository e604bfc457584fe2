//! Between the generated types and the model's. No other crate sees a generated one.

use ralph_model::{self as model, text};

use crate::bindings::guard::exports::ralph::plugin::guard;
use crate::bindings::parser::exports::ralph::plugin::parser;
use crate::bindings::router::exports::ralph::plugin::router;
use crate::bindings::tracker::exports::ralph::plugin::tracker;
use crate::bindings::{phase_host, run_host, types};

/// A plugin's remarks go into the journal, whose lines stay short.
const REMARK_LIMIT: usize = 500;
const FEEDBACK_LIMIT: usize = 64 << 10;

/// For types whose cases have the same names and contents.
macro_rules! same_cases {
    ($from:ty => $to:ty: $($case:ident $(($content:ident))?),+) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                type Source = $from;
                match value {
                    $(Source::$case $(($content))? => Self::$case $(($content))?),+
                }
            }
        }
    };
}

/// For records whose fields have the same names.
macro_rules! same_fields {
    ($from:ty => $to:ty: $($field:ident),+) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                Self { $($field: value.$field.into()),+ }
            }
        }
    };
}

same_cases!(types::FailureKind => model::FailureKind:
    Transient, UsageLimit, Offline, Auth, Misconfigured, ContextOverflow, BadSession, Refused, Stalled, Agent);
same_cases!(model::FailureKind => types::FailureKind:
    Transient, UsageLimit, Offline, Auth, Misconfigured, ContextOverflow, BadSession, Refused, Stalled, Agent);
same_cases!(types::Reset => model::Reset: AfterMs(ms), At(instant), WallClock(time));
same_cases!(model::Reset => types::Reset: AfterMs(ms), At(instant), WallClock(time));
same_cases!(model::Exit => types::Exit: Code(code), Signal(signal), EndedByHost);
same_cases!(model::Channel => parser::Channel: Stdout, Stderr);
same_cases!(model::ChangeKind => types::ChangeKind: Added, Modified, Deleted);
same_cases!(run_host::Since => model::Since: LastCommit, Accepted, Cycle, Run);
same_cases!(guard::Severity => model::Severity: Note, BlocksCommit, BlocksWork);
same_cases!(tracker::Status => model::Status: Open, InProgress, Done, Blocked, ToRevise, NeedsReview, InDesign, Unknown);
same_cases!(model::Status => tracker::Status: Open, InProgress, Done, Blocked, ToRevise, NeedsReview, InDesign, Unknown);
same_cases!(phase_host::ReceiptSection => model::ReceiptSection: Outcome, Review);
same_cases!(model::CommitResult => phase_host::CommitResult: Committed(id), NothingToCommit, Refused(reason));

same_fields!(model::Patch => run_host::Patch: path, kind, hunks);
same_fields!(model::StoryUpdate => tracker::StoryUpdate: status, word, reason, at);
same_fields!(tracker::Story => model::Story: id, title, status, word, reason, priority, depends_on, started_at, terms);
same_fields!(model::Counter => run_host::Counter: name, value, cap);
same_fields!(model::ChangedFile => types::ChangedFile: path, kind, lines_added, lines_removed);
same_fields!(model::CheckReport => phase_host::CheckReport: name, passed, output_tail);
same_fields!(model::Outcome => types::Outcome: succeeded, decision, summary, feedback);
same_fields!(model::AttemptFailure => router::Setback: agent, failure, retries, max_retries, retry_delay_ms, agents_left, rests, jitter);

impl From<types::Usage> for model::Usage {
    fn from(usage: types::Usage) -> Self {
        Self {
            input_tokens: usage.input_tokens,
            cache_read_tokens: usage.cache_read_tokens,
            cache_write_tokens: usage.cache_write_tokens,
            output_tokens: usage.output_tokens,
            cost_usd: usage
                .cost_usd
                .filter(|cost| cost.is_finite() && *cost >= 0.0),
            ..Self::default()
        }
    }
}

impl From<types::Failure> for model::Failure {
    fn from(failure: types::Failure) -> Self {
        Self {
            kind: failure.kind.into(),
            message: failure.message,
            reset: failure.reset.map(Into::into),
        }
    }
}

impl From<model::Failure> for types::Failure {
    fn from(failure: model::Failure) -> Self {
        Self {
            kind: failure.kind.into(),
            message: failure.message,
            reset: failure.reset.map(Into::into),
        }
    }
}

impl From<types::Event> for model::Event {
    fn from(event: types::Event) -> Self {
        use types::Event;
        match event {
            Event::Session(id) => Self::Session(id),
            Event::Text(text) => Self::Text(text),
            Event::Thinking(text) => Self::Thinking(text),
            Event::MessageEnd => Self::MessageEnd,
            Event::ToolCall(types::ToolCall { id, name, input }) => {
                Self::ToolCall { id, name, input }
            }
            Event::ToolResult(types::ToolResult { id, ok, output }) => {
                Self::ToolResult { id, ok, output }
            }
            Event::Subagent(id) => Self::Subagent(id),
            Event::Usage(usage) => Self::Usage(usage.into()),
            Event::SessionUsage(usage) => Self::SessionUsage(usage.into()),
            Event::Retrying(failure) => Self::Retrying(failure.into()),
            Event::Failure(failure) => Self::Failure(failure.into()),
            Event::Finished => Self::Finished,
            Event::Notice(text) => Self::Notice(text),
            Event::Keys(keys) => Self::Keys(keys),
        }
    }
}

impl From<types::Outcome> for model::Outcome {
    fn from(outcome: types::Outcome) -> Self {
        Self {
            succeeded: outcome.succeeded,
            decision: outcome
                .decision
                .map(|word| text::headline(&word, REMARK_LIMIT)),
            summary: text::headline(&outcome.summary, REMARK_LIMIT),
            feedback: outcome
                .feedback
                .map(|feedback| text::head(&feedback, FEEDBACK_LIMIT).to_owned()),
        }
    }
}

impl From<model::Submission> for phase_host::Submission {
    fn from(submission: model::Submission) -> Self {
        match submission {
            model::Submission::Accepted(content) => Self::Accepted(content.to_string()),
            model::Submission::NotWanted => Self::NotWanted,
            model::Submission::Missing(fault) => Self::Missing(fault),
            model::Submission::Invalid(fault) => Self::Invalid(fault),
        }
    }
}

impl From<&model::Edge> for router::Edge {
    fn from(edge: &model::Edge) -> Self {
        Self {
            label: edge.label.clone(),
            target: edge.target.clone(),
        }
    }
}

impl From<router::Choice> for model::Choice {
    fn from(choice: router::Choice) -> Self {
        Self {
            label: choice.label,
            reason: text::headline(&choice.reason, REMARK_LIMIT),
        }
    }
}

impl From<router::Recovery> for model::Recovery {
    fn from(recovery: router::Recovery) -> Self {
        match recovery {
            router::Recovery::RetryAfterMs(after_ms) => Self::Retry { after_ms },
            router::Recovery::FreshSession => Self::FreshSession,
            router::Recovery::NextAgent(rest_ms) => Self::NextAgent { rest_ms },
            router::Recovery::Rest(ms) => Self::Rest { ms },
            router::Recovery::GiveUp => Self::GiveUp,
            router::Recovery::Halt(hint) => Self::Halt {
                hint: text::headline(&hint, REMARK_LIMIT),
            },
        }
    }
}

impl From<model::WorkItem> for run_host::WorkItem {
    fn from(item: model::WorkItem) -> Self {
        Self {
            id: item.id,
            title: item.title,
            details: item.details.to_string(),
        }
    }
}

impl From<tracker::Backlog> for model::Backlog {
    fn from(backlog: tracker::Backlog) -> Self {
        let stories = backlog.stories.into_iter().map(Into::into).collect();
        Self {
            title: backlog.title,
            branch: backlog.branch,
            quality_gates: backlog.quality_gates,
            stories,
        }
    }
}

pub(crate) fn finding(guard: &str, found: guard::Finding) -> model::Finding {
    let message = text::headline(&found.message, REMARK_LIMIT);
    model::Finding {
        guard: guard.to_owned(),
        path: found.path,
        message,
        severity: found.severity.into(),
    }
}

impl From<phase_host::WorkUnit> for model::WorkUnit {
    fn from(
        phase_host::WorkUnit {
            id,
            description,
            folders: directories,
            needs,
        }: phase_host::WorkUnit,
    ) -> Self {
        Self {
            id,
            description,
            directories,
            needs,
        }
    }
}

impl From<model::UnitResult> for phase_host::UnitResult {
    fn from(
        model::UnitResult {
            id,
            outcome,
            artifact,
        }: model::UnitResult,
    ) -> Self {
        Self {
            id,
            outcome: outcome.into(),
            artifact: artifact.map(|it| it.to_string()),
        }
    }
}
