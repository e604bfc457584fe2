//! The journal's records. `docs/journal.md` describes the stored form.

use std::io;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ports::Journal;
use crate::{
    AgentReport, Assignment, Audit, Candidate, CheckReport, Commit, CommitId, CounterValues, Doubt,
    Failure, Finding, Message, NewTests, Outcome, PluginInfo, ReceiptSection, Recovery, Review,
    Session, Shelf, SnapshotId, Story, TreeReport, Usage, WatchdogVerdict,
};

/// The version of a run's directory: its journal and everything that the journal refers to.
pub const RUN_FORMAT: u32 = 2;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub seq: u64,
    pub at: Timestamp,
    /// Whose step it is, unless it is the run's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<u32>,
    #[serde(flatten)]
    pub step: Step,
    /// The work tree, or the worker's own, as this step left it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<SnapshotId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Step {
    RunStarted {
        format: u32,
        run: String,
        project: PathBuf,
        repository: PathBuf,
        setup: Setup,
    },
    RunResumed {
        format: u32,
        setup: Setup,
        reloaded: bool,
        /// What it has used so far no longer counts against its budget.
        renews_budget: bool,
    },
    /// Its checkout has been found at another path. `setup` is the same but for that.
    RunMoved {
        project: PathBuf,
        repository: PathBuf,
        setup: Setup,
    },
    PhaseEntered {
        phase: String,
        entry: u32,
        policy_digest: Option<String>,
    },
    /// Ralph is about to change the work tree or the repository.
    EffectIntended {
        name: String,
    },
    CallAnswered {
        call: u32,
        name: String,
        request: String,
        answer: Stored,
    },
    AttemptStarted {
        attempt: u32,
        agent: String,
        model: Option<String>,
        may_edit: bool,
    },
    /// What the attempt has used so far, lest a kill leave that uncounted.
    AttemptProgress {
        usage: Option<Usage>,
    },
    AttemptEnded {
        attempt: u32,
        verdict: Verdict,
        usage: Option<Usage>,
        session: Option<Session>,
    },
    /// What the last attempt did to the repository has been dealt with.
    AttemptSettled,
    /// The backlog file's last good content is now the blob with this digest.
    BacklogRead {
        blob: String,
    },
    /// The user has edited the backlog. With `uncommitted`, their edit stays out of commits.
    BacklogEdited {
        uncommitted: bool,
    },
    /// The worker's copy of the backlog now has the content of this blob.
    BacklogCopied {
        blob: String,
    },
    IterationStarted {
        number: u32,
        story: Option<Story>,
        details: Option<Stored>,
        head: Option<String>,
        #[serde(rename = "marks")]
        fingerprints: Fingerprints,
    },
    /// The agent marked its own story done.
    StoryClaimed,
    IterationEnded {
        number: u32,
        result: IterationResult,
        reason: String,
        shelf: Option<Shelf>,
        head: Option<String>,
        changed: Vec<String>,
        uncommitted: Vec<String>,
        /// As the agent left them.
        #[serde(rename = "marks")]
        fingerprints: Fingerprints,
        /// The first check that the iteration has left failing.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        failing: Option<CheckReport>,
    },
    /// A story's worker ends with its iteration, whose number it has, and a unit's with its phase.
    WorkerStarted {
        number: u32,
        assignment: Assignment,
        counters: CounterValues,
    },
    /// The run is stopping, and the worker can go on from this snapshot.
    WorkerStopped,
    /// Workers are about to edit the checkout, for the work units with this digest.
    FannedOut {
        units: String,
    },
    /// The worker's changes now lie on this commit. With a conflict, `work` has them as they were.
    Rebased {
        onto: CommitId,
        work: Option<CommitId>,
    },
    /// The run's branch is about to move to a worker's commit. `Committed` or `NotLanded` follows.
    Landing {
        iteration: u32,
        commit: CommitId,
    },
    NotLanded,
    /// The lead's checkout has taken in the user's or other workers' changes, and is at this commit.
    Followed {
        commit: Option<CommitId>,
    },
    /// The user's branch has all of the run's commits, up to this one.
    Delivered {
        commit: CommitId,
    },
    /// The run's commits wait on a branch of its own.
    DeliveryDeferred {
        branch: String,
        reason: String,
    },
    /// The user has taken these commits back, so their stories are not done. With `sets_aside`,
    /// those are not built again before the run has stopped.
    TakenBack {
        commits: Vec<CommitId>,
        stories: Vec<Story>,
        sets_aside: bool,
    },
    /// The run's uncommitted changes were applied to the user's checkout.
    ChangesDelivered {
        patch: String,
    },
    /// A story has landed without its changes to these files, which no commit could hold.
    LeftOut {
        paths: Vec<String>,
    },
    /// The worker's story needs a person, for this reason.
    HandedOver {
        reason: String,
    },
    Watchdog(WatchdogVerdict),
    /// The agent is past its plan's limit, and goes on with paid credits.
    OverageBegan {
        agent: String,
    },
    /// No agent of the chain can work before `until`.
    Waiting {
        agent: String,
        until: Timestamp,
        cause: Failure,
    },
    QuestionAsked {
        question: String,
    },
    /// A pipeline stops for a person. Its phase starts again when it is resumed.
    Parked {
        question: String,
    },
    MessageReceived {
        id: String,
        message: Message,
    },
    /// The display has had an agent sum up a long message.
    SummaryMade(Summary),
    /// The checks that run only at the finish count from here on.
    Finishing,
    /// Its snapshot is what undoing the undo brings back.
    UndoStarted,
    /// The work tree is as it was at step `to`. `from` is the step of the `UndoStarted`.
    Undone {
        to: u64,
        from: u64,
    },
    GuardsRan {
        tree: String,
        findings: Vec<Finding>,
    },
    Unshelved {
        shelf: String,
    },
    AnswerRefused {
        feedback: String,
    },
    RecoveryChosen {
        agent: String,
        recovery: Recovery,
        by: String,
    },
    CheckStarted {
        name: String,
    },
    CheckEnded {
        report: CheckReport,
        duration_ms: u64,
        advisory: bool,
        /// It failed just before, on the same tree.
        is_retry: bool,
    },
    /// The checks just run stand for the tree with this fingerprint.
    TreeChecked {
        tree: String,
        passed: bool,
        checks: Vec<String>,
    },
    /// A check is run again, without some part of the checkout.
    TrialStarted {
        check: String,
        without: String,
    },
    /// What the passing checks depend on, for the files that `subject` stands for.
    Audited {
        subject: String,
        audit: Audit,
    },
    /// The agent has been told that its work passes only because it changed the checks.
    ChecksChangeRaised,
    /// Work has been accepted that is not verified.
    Doubted {
        doubt: Doubt,
    },
    /// The story's new tests, if it has any, have been run on the code as it was.
    NewTestsTried {
        subject: String,
        tests: Option<NewTests>,
    },
    Reviewed {
        review: Review,
    },
    /// A try at a story has come to its end, and its worker with it.
    CandidateEnded {
        candidate: Candidate,
        diff: Stored,
    },
    /// The story goes on with the work of this candidate.
    CandidateChosen {
        number: u32,
        reason: String,
    },
    ArtifactsCleared {
        kinds: Vec<String>,
    },
    ArtifactAccepted {
        kind: String,
        content: Stored,
    },
    Committed {
        commits: Vec<Commit>,
    },
    Shelved {
        shelf: Shelf,
        reason: String,
    },
    Reported {
        section: ReceiptSection,
        text: String,
    },
    Notice {
        text: String,
    },
    PhaseEnded {
        outcome: Outcome,
    },
    Routed(Route),
    RunStopped {
        ending: Ending,
        verified: bool,
        tree: TreeReport,
    },
}

/// One launch of an agent for an AI summary. It counts as an attempt of that agent's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub agent: String,
    pub model: Option<String>,
    pub usage: Option<Usage>,
}

impl Step {
    /// What the run, or its worker, is doing from this step on, if that is anything new.
    pub fn activity(&self) -> Option<String> {
        Some(match self {
            Self::RunStarted { .. } | Self::RunResumed { .. } | Self::WorkerStarted { .. } => {
                "setting up".to_owned()
            }
            Self::AttemptStarted { agent, model, .. } => {
                format!("{} is working", crate::agent_id(agent, model.as_deref()))
            }
            Self::AttemptEnded { .. } | Self::CheckEnded { .. } => "looking at the work".to_owned(),
            Self::RecoveryChosen {
                agent,
                recovery: Recovery::Retry { after_ms: 1.. },
                ..
            } => {
                format!("pausing before {agent} tries again")
            }
            Self::Waiting { agent, cause, .. } => format!("waiting for {agent} ({})", cause.kind),
            Self::CheckStarted { name } => format!("checking: {name}"),
            Self::TrialStarted { check, without } => format!("checking without {without}: {check}"),
            Self::EffectIntended { name } if name == "commit" => "committing".to_owned(),
            Self::Landing { .. } => "landing".to_owned(),
            _ => return None,
        })
    }

    /// Whether the record has to be on disk before the run goes on. Losing any other to a power cut
    /// costs nothing that cannot be worked out again.
    pub fn must_be_synced(&self) -> bool {
        matches!(
            self,
            Self::AttemptStarted { .. }
                | Self::AttemptEnded { .. }
                | Self::EffectIntended { .. }
                | Self::BacklogRead { .. }
                | Self::Landing { .. }
                | Self::Committed { .. }
                | Self::ChangesDelivered { .. }
                | Self::UndoStarted
                | Self::Undone { .. }
                | Self::RunStopped { .. }
        )
    }

    /// Whether the time before it was no working time.
    pub fn follows_a_stop(&self) -> bool {
        matches!(
            self,
            Self::RunStarted { .. }
                | Self::RunResumed { .. }
                | Self::RunMoved { .. }
                | Self::UndoStarted
                | Self::Undone { .. }
        )
    }
}

/// Digests by which to tell whether an iteration has changed anything.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Fingerprints {
    pub tree: String,
    pub notes: String,
}

/// What a run works with, from its start or from a resumption.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub ralph_version: String,
    pub workflow: Stored,
    /// The flags that shaped the workflow, for building it anew.
    pub flags: Stored,
    pub plugins: Vec<PluginInfo>,
}

/// A JSON value in the journal. A large one is kept beside it, under its digest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stored {
    Value(Value),
    Blob(String),
}

impl Stored {
    /// The most bytes that a value in a record may have.
    const INLINE_LIMIT: usize = 1024;
    /// The most brackets that it may have. The JSON reader refuses a record that is nested deeply.
    const INLINE_BRACKETS: usize = 100;

    /// Stores a value: in its record if it is small, and otherwise as a blob of `journal`.
    pub fn new(journal: &dyn Journal, value: &impl Serialize) -> io::Result<Self> {
        let bytes = serde_json::to_vec(value)?;
        let brackets = || bytes.iter().filter(|it| b"[{".contains(it)).count();
        if bytes.len() > Self::INLINE_LIMIT || brackets() > Self::INLINE_BRACKETS {
            return journal.put_blob(&bytes).map(Self::Blob);
        }
        Ok(Self::Value(serde_json::to_value(value)?))
    }

    /// Reads the value back. `blob` returns the bytes that are kept under a digest.
    pub fn load<T: DeserializeOwned>(
        &self,
        blob: impl Fn(&str) -> io::Result<Vec<u8>>,
    ) -> io::Result<T> {
        Ok(match self {
            Self::Value(value) => T::deserialize(value)?,
            Self::Blob(digest) => serde_json::from_slice(&blob(digest)?)?,
        })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// Holds an [`AgentReport`].
    Answered(Stored),
    Failed(Failure),
    /// The run halted during the attempt, which counts against no one.
    Cut,
}

/// An attempt's end, before it is stored.
pub type Answer = Result<AgentReport, Failure>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub from: String,
    pub to: String,
    pub label: String,
    pub reason: String,
    /// The router that chose, if one did.
    pub by: Option<String>,
    pub declaration: String,
    /// Phases passed over at their loop cap.
    pub skipped: Vec<String>,
    pub counters: CounterValues,
    pub begins_cycle: bool,
    pub loops_back: bool,
}

impl Route {
    /// The label of the way back from a success terminal.
    pub const FINISH_CHECKS: &str = "finish-checks";
    /// The label of the way back for a story that could not land.
    pub const NOT_LANDED: &str = "not-landed";

    /// The declaration, and any router that chose it.
    pub fn decided_by(&self) -> String {
        match &self.by {
            Some(router) => format!("{}, by {router}", self.declaration),
            None => self.declaration.clone(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub result: RunResult,
    pub reason: String,
    #[serde(rename = "remedy")]
    pub hint: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunResult {
    Success,
    Failure,
    /// Its configuration or its surroundings stopped it before any agent ran.
    Unstartable,
    /// Work is left, and a cap or the need for a person ended the run.
    Stopped,
    /// It did the iterations that were asked for, and work is left.
    Paused,
    Interrupted,
    /// The journal has no end: the run is going on, or was killed.
    Unfinished,
}

impl std::fmt::Display for RunResult {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum IterationResult {
    /// For a story, this means that it is done.
    Succeeded,
    Failed,
    /// It failed, and its story is given up.
    Blocked,
    /// It ended with a question for a person.
    Parked,
}
