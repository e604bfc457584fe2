//! Converts between the types generated from WIT and the host's own, which other crates see.
//!
//! Text that comes from a plugin is cut to length here.

use ralph_model::{self as model, text};

use crate::attempt::{CallError, HttpRequest, ProcessOutput, ProgramRequest};
use crate::bindings::guard::exports::ralph::plugin::guard;
use crate::bindings::parser::exports::ralph::plugin::parser;
use crate::bindings::router::exports::ralph::plugin::router;
use crate::bindings::tracker::exports::ralph::plugin::tracker;
use crate::bindings::{
    Fallible, attempt_host, guard_host, phase_host, process_host, run_host, types,
};

/// The most bytes of a plugin's summary or reason. These go into the journal, whose lines stay
/// short.
const REMARK_LIMIT: usize = 500;
/// The most bytes of the feedback that a policy leaves for the next phase.
const FEEDBACK_LIMIT: usize = 64 << 10;

/// Implements `From` between enums whose variants have the same names.
macro_rules! same_cases {
    ($from:ty => $to:ty: $($case:ident $(($content:ident))?),+) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                type Source = $from;
                match value {
                    $(Source::$case $(($content))? => Self::$case $(($content.into()))?),+
                }
            }
        }
    };
}

/// Implements `From` between structs whose fields have the same names, but for one that follows a
/// `;` as `target = source`.
macro_rules! same_fields {
    ($from:ty => $to:ty: $($field:ident),+ $(; $target:ident = $source:ident)?) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                Self { $($field: value.$field.into(),)+ $($target: value.$source)? }
            }
        }
    };
}

same_cases!(types::FailureKind => model::FailureKind:
    Transient, UsageLimit, Offline, Auth, Misconfigured, ContextOverflow, BadSession,
    Refused, Stalled, Agent);
same_cases!(model::FailureKind => types::FailureKind:
    Transient, UsageLimit, Offline, Auth, Misconfigured, ContextOverflow, BadSession,
    Refused, Stalled, Agent);
same_cases!(types::Reset => model::Reset: AfterMs(ms), At(instant), WallClock(time));
same_cases!(model::Reset => types::Reset: AfterMs(ms), At(instant), WallClock(time));
same_cases!(model::Exit => types::Exit: Code(code), Signal(signal), EndedByHost);
same_cases!(model::Channel => parser::Channel: Stdout, Stderr);
same_cases!(model::ChangeKind => types::ChangeKind: Added, Modified, Deleted);
same_cases!(run_host::Since => model::Since: LastCommit, Accepted, Cycle, Run);
same_cases!(guard_host::Consequence => model::Severity: Note, BlocksCommit, BlocksWork);
same_cases!(guard::Severity => model::Severity: Note, BlocksCommit, BlocksWork);
same_cases!(tracker::Status => model::Status:
    Open, InProgress, Done, Blocked, ToRevise, NeedsReview, InDesign, Unknown);
same_cases!(model::Status => tracker::Status:
    Open, InProgress, Done, Blocked, ToRevise, NeedsReview, InDesign, Unknown);
same_cases!(phase_host::ReceiptSection => model::ReceiptSection: Outcome, Review);
same_cases!(model::CommitResult => phase_host::CommitResult:
    Committed(id), NothingToCommit, Refused(reason));
same_cases!(ProcessOutput => process_host::Output: Line(line), Timeout, Ending, Exited(exit));

same_fields!(attempt_host::Command => ProgramRequest:
    program, args, env, merged_env, unset, stdin, parser, prints_at_end, terminal);
same_fields!(attempt_host::Request => HttpRequest: url, headers, key_header, body);
same_fields!(model::Edge => router::Edge: label, target);
same_fields!(model::Patch => run_host::Patch: path, kind, hunks);
same_fields!(model::StoryUpdate => tracker::StoryUpdate: status, reason, at; word = raw_status);
same_fields!(model::Counter => run_host::Counter: name, value, cap);
same_fields!(model::ChangedFile => types::ChangedFile: path, kind, lines_added, lines_removed);
same_fields!(model::CheckReport => phase_host::CheckReport: name, passed, output_tail);
same_fields!(model::Outcome => types::Outcome: succeeded, decision, summary, feedback);
same_fields!(model::AttemptFailure => router::Setback:
    agent, failure, retries, max_retries, retry_delay_ms, agents_left, jitter; rests = cooldowns);

impl From<tracker::Story> for model::Story {
    fn from(story: tracker::Story) -> Self {
        Self {
            id: story.id.into(),
            title: story.title,
            status: story.status.into(),
            raw_status: story.word,
            reason: story.reason,
            priority: story.priority,
            depends_on: all(story.depends_on),
            started_at: story.started_at,
            content_hash: story.terms,
            ..Self::default()
        }
    }
}

impl From<types::Usage> for model::Usage {
    fn from(usage: types::Usage) -> Self {
        let is_plausible = |cost: &f64| cost.is_finite() && *cost >= 0.0;
        Self {
            input_tokens: usage.input_tokens,
            cache_read_tokens: usage.cache_read_tokens,
            cache_write_tokens: usage.cache_write_tokens,
            output_tokens: usage.output_tokens,
            cost_usd: usage.cost_usd.filter(is_plausible),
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
        let shorten_decision = |word: String| text::headline(&word, REMARK_LIMIT);
        let shorten_feedback = |all: String| text::head(&all, FEEDBACK_LIMIT).to_owned();
        Self {
            succeeded: outcome.succeeded,
            decision: outcome.decision.map(shorten_decision),
            summary: text::headline(&outcome.summary, REMARK_LIMIT),
            feedback: outcome.feedback.map(shorten_feedback),
        }
    }
}

impl From<model::Submission> for phase_host::Submission {
    fn from(submission: model::Submission) -> Self {
        match submission {
            model::Submission::Accepted(content) => Self::Accepted(content.to_string()),
            model::Submission::NotWanted => Self::NotWanted,
            model::Submission::Missing(message) => Self::Missing(message),
            model::Submission::Invalid(message) => Self::Invalid(message),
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
            router::Recovery::NextAgent(cooldown_ms) => Self::NextAgent { cooldown_ms },
            router::Recovery::Rest(ms) => Self::Cooldown { ms },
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
        Self {
            title: backlog.title,
            branch: backlog.branch,
            quality_gates: backlog.quality_gates,
            stories: all(backlog.stories),
            ..Self::default()
        }
    }
}

impl From<phase_host::WorkUnit> for model::WorkUnit {
    fn from(unit: phase_host::WorkUnit) -> Self {
        Self {
            id: unit.id,
            description: unit.description,
            directories: unit.folders,
            needs: unit.needs,
        }
    }
}

impl From<model::UnitResult> for phase_host::UnitResult {
    fn from(result: model::UnitResult) -> Self {
        Self {
            id: result.id,
            outcome: result.outcome.into(),
            artifact: result.artifact.map(|json| json.to_string()),
        }
    }
}

/// Makes a guard's finding, with no line.
pub(crate) fn finding(
    guard: &str,
    path: Option<String>,
    message: &str,
    severity: model::Severity,
) -> model::Finding {
    model::Finding {
        guard: guard.to_owned(),
        path,
        line: None,
        message: text::headline(message, REMARK_LIMIT),
        severity,
    }
}

/// Converts each item of a list.
pub(crate) fn all<T: Into<U>, U>(items: Vec<T>) -> Vec<U> {
    items.into_iter().map(Into::into).collect()
}

/// Converts the result of an adapter's call: a failure is returned to it, and a halt traps it.
pub(crate) fn to_adapter<T>(result: Result<T, CallError>) -> Fallible<T> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(CallError::Failed(failure)) => Ok(Err(failure.into())),
        Err(CallError::Halt(halt)) => Err(halt.into()),
    }
}
