//! The plain types that the parts of `ralph` share, and the traits through which the engine
//! reaches the world. Nothing here does I/O.

#![warn(missing_docs)]

/// Implements `Display` for enums without fields, as the words under which serde stores them.
macro_rules! display_as_serialized {
    ($($name:ty),+) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(formatter)
            }
        }
    )+};
}

mod agent;
mod backlog;
mod backlog_origin;
pub mod checkout;
mod cost_estimator;
mod counters;
mod event_summary;
mod evidence;
pub mod forge;
mod graph;
mod halt;
mod ids;
mod limits;
mod login;
mod manifest;
mod phase;
pub mod ports;
mod prices;
mod record;
mod sandbox;
mod secret;
mod stored;
pub mod text;
mod tool_call;
mod tools;
mod tree;
mod usage;
mod work_source;
mod worker;
mod workflow;

pub use agent::{Channel, Event, Exit, Failure, FailureKind, Reset, Session};
pub use backlog::{
    BACKLOG_LIMIT, Backlog, Bucket, Eligibility, ItemChange, STORY_LIMIT, Status, Story,
    StoryUpdate,
};
pub use backlog_origin::{BacklogFileSpec, BacklogOrigin, WorkSourceSpec};
pub use cost_estimator::CostEstimator;
pub use counters::{BudgetState, Counter, CounterSpec, CounterStep, CounterValues};
pub use event_summary::EventSummary;
pub use evidence::{
    Audit, Candidate, Criterion, Doubt, DoubtKind, NewTests, Part, Review, ReviewVerdict, WorkParts,
};
pub use graph::{
    Agent, ArtifactHistory, Chain, Check, CheckRule, Contract, Edge, LoopLimit, Phase, PluginUse,
    WorkPhase, agent_id,
};
pub use halt::{Diagnostic, Halt};
pub use ids::{CommitId, Fingerprint, PhaseName, RunId, SnapshotId, StoryId, WorkerId};
pub use limits::{Budget, Evidence, WatchdogSettings, WatchdogVerdict, elapsed_ms};
pub use login::Login;
pub use manifest::{
    Action, BacklogFormat, ForgeHosting, Grants, Interface, Manifest, Measure, PluginInfo, Preset,
};
pub use phase::{
    AgentReport, Answer, AttemptFailure, CheckReport, Choice, CommitResult, Finding, Message,
    Outcome, ReceiptSection, Recovery, Severity, Submission, WorkItem,
};
pub use prices::Price;
pub use record::{
    Attribution, Ending, Fingerprints, IterationResult, RUN_FORMAT, Record, Route, RunResult,
    Setup, Step, Summary, Verdict,
};
pub use sandbox::{Host, InvalidHost, SandboxMode, SandboxSettings, name_matches};
pub use secret::{has_known_key, secret_in};
pub use stored::Stored;
pub use tool_call::summarize_tool_call;
pub use tools::{
    McpServer, MediaSettings, SearchBackend, SearchService, ToolSettings, Transport, WebSearch,
    WebVisit,
};
pub use tree::{ChangeKind, ChangedFile, Commit, Patch, Shelf, Since, TreeReport};
pub use usage::Usage;
pub use worker::{
    Assignment, FanOut, JOBS_LIMIT, UnitResult, WORKERS_DIR, WorkUnit, WorktreeSettings,
};
pub use workflow::{
    BacklogSpec, Committer, Identity, ImportedCheckpoint, Note, Race, Repeat, Verbosity, Workflow,
};

use sha2::{Digest, Sha256};

/// The most bytes that a task, a configuration file or an artifact may have.
pub const DOCUMENT_LIMIT: u64 = 16 << 20;

/// The most bytes that a plugin may have.
pub const PLUGIN_LIMIT: u64 = 128 << 20;

/// Returns the SHA-256 of `bytes`, in hexadecimal.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}
