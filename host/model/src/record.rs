//! The journal's records. `docs/journal.md` describes the stored form.

use std::path::PathBuf;

use jiff::Timestamp;

use serde::{Deserialize, Serialize};

use crate::{
    Assignment, Audit, Candidate, CheckReport, Commit, CommitId, CounterValues, Diagnostic, Doubt,
    Failure, Finding, Fingerprint, ItemChange, Message, NewTests, Outcome, PhaseName, PluginInfo,
    ReceiptSection, Recovery, Review, RunId, Session, Shelf, SnapshotId, Status, Stored, Story,
    StoryId, TreeReport, Usage, WatchdogVerdict,
};

/// The version of a run's directory: its journal and everything that the journal refers to.
pub const RUN_FORMAT: u32 = 2;

/// One line of a run's journal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The record's position in the journal, counted from 1.
    pub seq: u64,
    /// When the record was written.
    pub at: Timestamp,
    /// The numbered worker whose step it is. `None` for the lead, and for the run as a whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<u32>,
    /// What happened.
    #[serde(flatten)]
    pub step: Step,
    /// The worker's checkout, as this step left it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<SnapshotId>,
}

/// One thing that happened in a run. Each variant is stored under its name, in kebab case.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Step {
    /// The run has started. This is always the first record.
    RunStarted {
        /// The [`RUN_FORMAT`] of the records that follow.
        format: u32,
        /// The run's id.
        run: RunId,
        /// The directory in which the user started the run.
        project: PathBuf,
        /// The root of the work tree that holds the project.
        repository: PathBuf,
        /// What the run works with.
        setup: Setup,
    },
    /// The run goes on in a new process.
    RunResumed {
        /// The [`RUN_FORMAT`] of the records that follow.
        format: u32,
        /// What the run works with from here on.
        setup: Setup,
        /// Whether the workflow differs from the one before.
        reloaded: bool,
        /// Whether what the run has used so far no longer counts against its budget.
        renews_budget: bool,
    },
    /// The user's checkout has been found at another path.
    RunMoved {
        /// The project's new directory.
        project: PathBuf,
        /// The new root of the work tree.
        repository: PathBuf,
        /// The same setup as before, with the new paths.
        setup: Setup,
    },
    /// A worker has entered a phase.
    PhaseEntered {
        /// The phase's name.
        phase: PhaseName,
        /// How many times this worker has entered any phase, this time included.
        entry: u32,
        /// The digest of the phase's policy. A terminal has none.
        policy_digest: Option<String>,
    },
    /// The host is about to change the checkout or the repository.
    EffectIntended {
        /// The kind of change, such as `commit`.
        name: String,
    },
    /// A policy's call to the host has been answered. A replay gets the same answer.
    CallAnswered {
        /// The call's number within this entry into the phase, counted from 1.
        call: u32,
        /// The host function that was called.
        name: String,
        /// A digest of the arguments.
        request: String,
        /// What the function returned.
        answer: Stored,
    },
    /// The policy asks another chain. The worker's attempts are that chain's until the next
    /// `CallAnswered`.
    ChainAsked {
        /// The chain's name.
        chain: String,
        /// Whether its agents' edits are kept.
        may_edit: bool,
    },
    /// An agent is about to be started.
    AttemptStarted {
        /// The attempt's number within the run, counted from 1.
        attempt: u32,
        /// The agent's name.
        agent: String,
        /// The model that the user named for it.
        model: Option<String>,
        /// Whether the agent's edits are kept.
        may_edit: bool,
    },
    /// An attempt is still going. If the run is killed, its usage and time up to here still count.
    AttemptProgress {
        /// What the attempt has used so far.
        usage: Option<Usage>,
    },
    /// An attempt is over.
    AttemptEnded {
        /// The attempt's number.
        attempt: u32,
        /// How the attempt ended.
        verdict: Verdict,
        /// What the attempt used, if that is known.
        usage: Option<Usage>,
        /// The agent's conversation, if it can be continued.
        session: Option<Session>,
    },
    /// What the last attempt did to the repository has been reconciled.
    AttemptSettled,
    /// The backlog has a new last good content.
    BacklogRead {
        /// The blob that holds the content.
        blob: String,
    },
    /// The user has edited the backlog.
    BacklogEdited {
        /// Whether the edit is uncommitted, and so stays out of the run's commits.
        uncommitted: bool,
    },
    /// The worker's copy of the backlog has been given new content.
    BacklogCopied {
        /// The blob that holds the content.
        blob: String,
    },
    /// The work source is about to be asked for an item.
    ClaimStarted {
        /// The item, as it was listed.
        story: Story,
    },
    /// It is known whether the run has got an item that it asked for.
    ClaimEnded {
        /// The item's id.
        id: StoryId,
        /// Whether the item is now the run's.
        won: bool,
    },
    /// The run has given up its claim on an item that it has not finished.
    ClaimReleased {
        /// The item's id.
        id: StoryId,
        /// The update that the work source is to get, unless the claim never took effect.
        change: Option<ItemChange>,
    },
    /// The work source is to get an update, in place of any earlier one for that item.
    UpdateDue {
        /// The item's id.
        id: StoryId,
        /// The update.
        change: ItemChange,
    },
    /// The work source has got the update of an item, or no longer needs it.
    UpdateSent {
        /// The item's id.
        id: StoryId,
        /// The status with which the source then listed the item, if it was asked.
        listed_as: Option<Status>,
    },
    /// The worker gives up its story, which somebody else took while the run was stopped.
    StoryLost,
    /// A worker has begun an iteration of a loop, or at a story.
    IterationStarted {
        /// The iteration's number within the run.
        number: u32,
        /// The story, as it was when it was taken. `None` in a loop.
        story: Option<Story>,
        /// What a prompt needs of the story.
        details: Option<Stored>,
        /// The checkout's HEAD.
        head: Option<CommitId>,
        /// The files and notes before the iteration.
        #[serde(rename = "marks")]
        fingerprints: Fingerprints,
    },
    /// The agent marked its own story done.
    StoryClaimed,
    /// An iteration is over. A story's worker ends with it.
    IterationEnded {
        /// The iteration's number.
        number: u32,
        /// How the iteration ended.
        result: IterationResult,
        /// Why, for people.
        reason: String,
        /// The uncommitted work of a story that did not land.
        shelf: Option<Shelf>,
        /// The checkout's HEAD.
        head: Option<CommitId>,
        /// The first few files that the iteration changed.
        changed: Vec<String>,
        /// The first few files whose changes are not committed.
        uncommitted: Vec<String>,
        /// The files and notes as the agent left them.
        #[serde(rename = "marks")]
        fingerprints: Fingerprints,
        /// The first check that the iteration has left failing.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        failing: Option<CheckReport>,
    },
    /// A numbered worker has been started.
    WorkerStarted {
        /// The worker's number. A story's worker gives it to its iteration too.
        number: u32,
        /// What the worker is to do.
        assignment: Assignment,
        /// The counters with which it starts.
        counters: CounterValues,
    },
    /// The run is stopping, and the worker can go on from this record's snapshot.
    WorkerStopped,
    /// Workers are about to edit the lead's checkout, one for each work unit.
    FannedOut {
        /// A digest of the work units.
        units: String,
    },
    /// The worker's changes have been moved onto another commit.
    Rebased {
        /// The commit on which they now lie.
        onto: CommitId,
        /// After a conflict, a commit that has the changes as they were.
        work: Option<CommitId>,
    },
    /// The run's branch is about to move to a worker's commit. `Committed` or `NotLanded` follows.
    Landing {
        /// The number of the worker, and of its iteration.
        iteration: u32,
        /// The commit that is to be the branch's tip.
        commit: CommitId,
    },
    /// The run's branch has not moved after all.
    NotLanded,
    /// The lead's checkout has taken in the user's or other workers' changes.
    Followed {
        /// The commit at which the checkout now is.
        commit: Option<CommitId>,
    },
    /// The user's branch has all of the run's commits.
    Delivered {
        /// The last of those commits.
        commit: CommitId,
    },
    /// The run's commits wait on a branch of its own.
    DeliveryDeferred {
        /// The name of the branch on which the commits wait.
        branch: String,
        /// Why the commits could not be delivered.
        reason: String,
        /// Whether that is a lock of git's, which has been waited for.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        locked: bool,
    },
    /// The user has taken commits of the run's back, so their stories are not done.
    TakenBack {
        /// The commits whose changes the user no longer has.
        commits: Vec<CommitId>,
        /// The stories that those commits were for.
        stories: Vec<Story>,
        /// Whether the stories are not to be built again before the run has stopped.
        sets_aside: bool,
    },
    /// The run's uncommitted changes were applied to the user's checkout.
    ChangesDelivered {
        /// Names the stored files from before and after, for `ralph undo`.
        patch: String,
    },
    /// A story lands without its uncommittable changes.
    LeftOut {
        /// The files whose changes were left out.
        paths: Vec<String>,
    },
    /// The worker's story is escalated to a person, and its work is kept on a branch.
    HandedOver {
        /// Why, and what the person can do.
        reason: String,
    },
    /// The watchdog has ended an agent, or begun to excuse its silence.
    Watchdog(WatchdogVerdict),
    /// An agent is past its plan's limit, and goes on with paid credits.
    OverageBegan {
        /// The agent's name, with its model.
        agent: String,
    },
    /// The worker waits, since every agent of its chain has a cooldown.
    Waiting {
        /// The agent whose cooldown ends first.
        agent: String,
        /// When that cooldown ends.
        until: Timestamp,
        /// The failure that began it.
        cause: Failure,
    },
    /// The agent of a story or a loop has a question for a person.
    QuestionAsked {
        /// The question's text.
        question: String,
    },
    /// A pipeline stops for a person's answer. Its phase starts again when it is resumed.
    Parked {
        /// The agent's question.
        question: String,
    },
    /// The run has read a message from its inbox.
    MessageReceived {
        /// The message's id in the inbox.
        id: String,
        /// What the person sent.
        message: Message,
    },
    /// The display has had an agent sum up a long message.
    SummaryMade(Summary),
    /// The checks that run only at the finish count from here on.
    Finishing,
    /// `ralph undo` has begun. This record's snapshot is what undoing the undo brings back.
    UndoStarted,
    /// `ralph undo` has put the user's checkout back.
    Undone {
        /// The `seq` of the record as of which the checkout now is.
        to: u64,
        /// The `seq` of this undo's `UndoStarted`.
        from: u64,
    },
    /// The guards have inspected the run's changes.
    GuardsRan {
        /// A key for all that they saw, so that they are not asked twice. It is empty if they were
        /// asked about the agent's commits.
        tree: String,
        /// The guards' objections.
        findings: Vec<Finding>,
    },
    /// A shelf's changes have been put back.
    Unshelved {
        /// The shelf's name.
        shelf: String,
    },
    /// The agent's answer or work has been turned down.
    AnswerRefused {
        /// What the agent is told.
        feedback: String,
    },
    /// A router has chosen what follows a failed attempt.
    RecoveryChosen {
        /// The agent that failed, with its model.
        agent: String,
        /// The choice, after the engine's caps.
        recovery: Recovery,
        /// The router's name.
        by: String,
    },
    /// A check is about to run.
    CheckStarted {
        /// The check's name.
        name: String,
    },
    /// A check has run.
    CheckEnded {
        /// The check's result.
        report: CheckReport,
        /// How long it took.
        duration_ms: u64,
        /// Whether a failure of it is only reported.
        advisory: bool,
        /// Whether it failed just before, on the same files.
        is_retry: bool,
    },
    /// A round of checks is over, and its results hold for as long as the files do not change.
    TreeChecked {
        /// The fingerprint of the files.
        tree: Fingerprint,
        /// Whether every check that is not advisory passed.
        passed: bool,
        /// The names of the checks that the round covers.
        checks: Vec<String>,
    },
    /// A check is run again, without some part of the checkout.
    TrialStarted {
        /// The check's name.
        check: String,
        /// What is left out, in words.
        without: String,
    },
    /// Trials have found what the passing checks depend on.
    Audited {
        /// A key for the files and checks that were audited.
        subject: String,
        /// What was found.
        audit: Audit,
    },
    /// The agent has been told that its work passes only because it changed the checks.
    ChecksChangeRaised,
    /// Work has been accepted that is not verified.
    Doubted {
        /// Why it is not.
        doubt: Doubt,
    },
    /// The story's new tests, if it has any, have been run on the code as it was.
    NewTestsTried {
        /// The fingerprint of the files with the story's work.
        subject: Fingerprint,
        /// How the tests fared. `None` if there were none to try.
        tests: Option<NewTests>,
    },
    /// A reviewer has given its verdict.
    Reviewed {
        /// The reviewer's answer.
        review: Review,
    },
    /// A try at a story has come to its end, and its worker with it.
    CandidateEnded {
        /// What came of the try.
        candidate: Candidate,
        /// The try's changes, as text for a reviewer.
        diff: Stored,
    },
    /// The story goes on with the work of one of its tries.
    CandidateChosen {
        /// The try's number.
        number: u32,
        /// Why that try was chosen.
        reason: String,
    },
    /// Accepted artifacts have been dropped, on entry into a phase.
    ArtifactsCleared {
        /// The artifacts' types.
        kinds: Vec<String>,
    },
    /// An artifact has been found valid.
    ArtifactAccepted {
        /// The artifact's type.
        kind: String,
        /// The artifact.
        content: Stored,
    },
    /// Commits have been accepted onto the run's branch.
    Committed {
        /// The commits, oldest first.
        commits: Vec<Commit>,
    },
    /// Changes have been taken out of the checkout.
    Shelved {
        /// Where they are.
        shelf: Shelf,
        /// Why they were taken out.
        reason: String,
    },
    /// A line has been added to the receipt.
    Reported {
        /// The part of the receipt.
        section: ReceiptSection,
        /// The line.
        text: String,
    },
    /// The run is stopping with changes that the user's checkout lacks, and has shelved them.
    ChangesWithheld {
        /// The line that says so in the receipt, until the run is resumed.
        text: String,
    },
    /// The engine has a remark for the person watching.
    Notice {
        /// The remark.
        text: String,
    },
    /// A phase is over. A work unit's worker ends with it.
    PhaseEnded {
        /// How the phase ended.
        outcome: Outcome,
    },
    /// The worker's next phase has been chosen.
    Routed(Route),
    /// The run has stopped in good order. It can still be resumed.
    RunStopped {
        /// How it ended, and why.
        ending: Ending,
        /// Whether the checks, as the user wrote them, have passed on what was delivered.
        verified: bool,
        /// What the run has changed, and what it has left.
        tree: TreeReport,
    },
}

/// One launch of an agent for an AI summary. It counts as an attempt of that agent's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The agent's name.
    pub agent: String,
    /// The model that the user named for it.
    pub model: Option<String>,
    /// What the launch used, if that is known.
    pub usage: Option<Usage>,
}

impl Step {
    /// Describes what the run, or its worker, is doing from this step on, if that is anything new.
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
                | Self::ClaimStarted { .. }
                | Self::ClaimEnded { .. }
                | Self::ClaimReleased { .. }
                | Self::UpdateDue { .. }
                | Self::UpdateSent { .. }
                | Self::Landing { .. }
                | Self::Committed { .. }
                | Self::ChangesDelivered { .. }
                | Self::UndoStarted
                | Self::Undone { .. }
                | Self::RunStopped { .. }
        )
    }

    /// Whether the run was stopped before this step, so that the time before it does not count.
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
    /// The fingerprint of the checkout's files.
    pub tree: Fingerprint,
    /// A digest of the workflow's notes.
    pub notes: String,
}

/// What a run works with, from its start or from a resumption.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    /// The version of the `ralph` that wrote the record.
    pub ralph_version: String,
    /// The [`crate::Workflow`].
    pub workflow: Stored,
    /// The flags that shaped the workflow, for building it anew.
    pub flags: Stored,
    /// The plugins that the workflow uses.
    pub plugins: Vec<PluginInfo>,
}

/// How an attempt ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// The agent answered. The value is an [`crate::AgentReport`].
    Answered(Stored),
    /// The agent failed.
    Failed(Failure),
    /// The run halted during the attempt, which is held against no agent.
    #[serde(rename = "cut")]
    Cancelled,
}

/// A move from one phase to the next.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Route {
    /// The phase that has ended.
    pub from: PhaseName,
    /// The phase to enter.
    pub to: PhaseName,
    /// The label of the edge.
    pub label: String,
    /// Why this edge was taken, for people.
    pub reason: String,
    /// The router that chose, if one did.
    pub by: Option<String>,
    /// The key in the pipeline file that declares the edge.
    pub declaration: String,
    /// The phases that were passed over, because their loop counters are at their caps.
    pub skipped: Vec<PhaseName>,
    /// The counters after the move.
    pub counters: CounterValues,
    /// Whether a new cycle begins, as when a budget counter goes up.
    pub begins_cycle: bool,
    /// Whether the move sends work back, so that the next phase keeps its artifacts.
    pub loops_back: bool,
}

impl Route {
    /// The label of the way back from a success terminal.
    pub const FINISH_CHECKS: &str = "finish-checks";
    /// The label of the way back for a story that could not land.
    pub const NOT_LANDED: &str = "not-landed";

    /// Describes who decided on the move: the declaration, and any router that chose it.
    pub fn decided_by(&self) -> String {
        match &self.by {
            Some(router) => format!("{}, by {router}", self.declaration),
            None => self.declaration.clone(),
        }
    }
}

/// How a run ended, and why.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    /// The kind of end, which decides the exit code.
    pub result: RunResult,
    /// Why, in lower case and with no full stop.
    pub reason: String,
    /// What the user can do next, in whole sentences.
    #[serde(rename = "remedy")]
    pub hint: Option<String>,
}

/// The ways in which a run can end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunResult {
    /// The work is done, and the checks pass.
    Success,
    /// The run gave up, or something broke.
    Failure,
    /// The configuration or the surroundings stopped the run before any agent ran.
    Unstartable,
    /// Work is left, and a cap or the need for a person ended the run.
    Stopped,
    /// The run did the iterations that were asked for, and work is left.
    Paused,
    /// A person stopped the run.
    Interrupted,
    /// The journal has no end: the run is going on, or was killed.
    #[default]
    Unfinished,
}

display_as_serialized!(RunResult);

impl Ending {
    /// Makes an ending with no hint.
    pub fn new(result: RunResult, reason: impl Into<String>) -> Self {
        Self::from_diagnostic(result, Diagnostic::without_hint(reason))
    }

    /// Makes an ending with a diagnostic's message as its reason.
    pub fn from_diagnostic(result: RunResult, diagnostic: Diagnostic) -> Self {
        Self {
            result,
            reason: diagnostic.message,
            hint: diagnostic.hint,
        }
    }

    /// Makes the ending of a run that has work left, and needs a person to go on.
    pub fn stopped(reason: impl Into<String>, hint: &str) -> Self {
        Self::from_diagnostic(RunResult::Stopped, Diagnostic::new(reason, hint))
    }
}

/// How an iteration ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum IterationResult {
    /// The iteration succeeded, and any story is done.
    Succeeded,
    /// The iteration failed, and any story will be tried again.
    Failed,
    /// The iteration failed, and its story is given up.
    Blocked,
    /// The iteration ended with a question for a person.
    Parked,
}

/// Tells which worker each record is about. That is not always its `worker` field, since the lead
/// records a worker's start and its landing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Attribution {
    /// The worker whose commit comes next.
    landing: Option<u32>,
}

impl Attribution {
    /// Returns the numbered worker that a record is about. It must get every record, in order.
    pub fn worker_of(&mut self, record: &Record) -> Option<u32> {
        match record.step {
            Step::WorkerStarted { number, .. } => Some(number),
            Step::Landing { iteration, .. } => Some(*self.landing.insert(iteration)),
            Step::Committed { .. } | Step::NotLanded => self.landing.take(),
            _ => record.worker,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::Bucket;

    #[track_caller]
    fn check(value: impl Serialize, stored: Value) {
        assert_eq!(serde_json::to_value(value).unwrap(), stored);
    }

    #[test]
    fn values_are_stored_under_their_documented_names() {
        check(Verdict::Cancelled, json!("cut"));
        check(Bucket::Waiting, json!("blocked"));
        check(
            Recovery::Cooldown { ms: 1 },
            json!({"action": "rest", "ms": 1}),
        );
        check(
            Recovery::NextAgent { cooldown_ms: 1 },
            json!({"action": "next-agent", "rest_ms": 1}),
        );
        let story = json!({
            "id": "A", "title": "T", "status": "open", "word": "todo", "reason": null,
            "priority": null, "depends_on": ["B"], "started_at": null,
        });
        check(Story::deserialize(&story).unwrap(), story);
    }
}
