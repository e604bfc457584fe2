//! All that the page shows of one run, from one pass over its journal.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ralph_config::Flags;
use ralph_journal::{Receipt, ReceiptReader, RunDir, Spend};
use ralph_model::{
    Attribution, CheckReport, Diagnostic, Finding, IterationResult, Message, PhaseName, Record,
    Step, Usage, Workflow, agent_id,
};
use serde::Serialize;

use crate::spend::SpendBy;
use crate::timeline::{self, Entry};

/// What a run's journal says.
pub(crate) struct Summary {
    pub receipt: Receipt,
    pub details: Details,
}

/// What the page needs of a run, and its receipt does not have.
#[derive(Default)]
pub(crate) struct Details {
    /// The workflow at the latest start or resumption. It is empty if the run has been pruned.
    pub workflow: Workflow,
    /// The flags at the latest start or resumption. They are the defaults if it has been pruned.
    pub flags: Flags,
    /// The time of the last record.
    pub last_at: Timestamp,
    pub is_undone: bool,
    /// Whether an agent has ever asked a question.
    pub has_asked: bool,
    /// Whether the journal has no answer after its last question.
    pub awaits_answer: bool,
    /// Whether the run's iterations are for stories, or `None` if it has had no iteration. A
    /// pruned run has no workflow that would say so.
    pub iterates_stories: Option<bool>,
    /// The run's steps, oldest first.
    pub timeline: Vec<Entry>,
    pub timings: Vec<Timing>,
    pub spend_by: SpendBy,
    /// How many times each phase has been entered, terminal ones included.
    pub phase_entries: BTreeMap<PhaseName, u32>,
    /// The routes that were taken, by the phase that they left and then the one that they reached.
    pub routes: BTreeMap<PhaseName, BTreeMap<PhaseName, TakenRoute>>,
    /// The evidence for each commit, by its id.
    pub evidence: BTreeMap<String, Evidence>,
    /// The lead, under `None`, and each numbered worker that has not ended.
    pub workers: BTreeMap<Option<u32>, WorkerState>,
    attribution: Attribution,
}

/// The duration and result of an iteration or, in a pipeline, of a phase.
#[derive(Clone, Serialize)]
pub(crate) struct Timing {
    /// The time at which it ended.
    pub at: Timestamp,
    pub label: String,
    pub duration_ms: u64,
    pub succeeded: bool,
    #[serde(skip)]
    pub story: Option<String>,
}

/// How many times a run went from one phase to another, with the label and reason of the last time.
#[derive(Default)]
pub(crate) struct TakenRoute {
    pub count: u32,
    pub label: String,
    pub reason: String,
}

/// A worker's latest report of each check, by name, and the guards' latest findings.
#[derive(Clone, Default)]
pub(crate) struct Evidence {
    pub checks: BTreeMap<String, CheckReport>,
    pub findings: Vec<Finding>,
}

/// What the records so far say of one worker.
#[derive(Default)]
pub(crate) struct WorkerState {
    pub activity: Activity,
    /// What the running attempt has reported so far.
    usage_so_far: Option<Usage>,
    evidence: Evidence,
    /// By kind, the index in the timeline of the worker's latest entry, until that ends.
    open_entries: BTreeMap<&'static str, usize>,
}

/// What a worker is doing just now.
#[derive(Default, Serialize)]
pub(crate) struct Activity {
    /// The id of its story or work unit.
    pub item: Option<String>,
    pub phase: Option<PhaseName>,
    doing: String,
    since: Timestamp,
    /// The end of its wait, if it is waiting.
    until: Option<Timestamp>,
    pub attempt: Option<u32>,
}

impl Summary {
    /// Reads a run's journal.
    pub(crate) fn read(dir: &RunDir) -> Result<Self, Diagnostic> {
        let mut reader = None::<ReceiptReader>;
        let mut details = Details::default();
        dir.read(|record| {
            if let Step::RunStarted { setup, .. } | Step::RunResumed { setup, .. } = &record.step {
                // A run that has been pruned has only its journal.
                details.workflow = dir.load(&setup.workflow).unwrap_or_default();
                details.flags = dir.load(&setup.flags).unwrap_or_default();
            }
            details.apply(&dir.id, &record);
            match &mut reader {
                Some(reader) => reader.read(record),
                None => reader = ReceiptReader::new(record),
            }
        })?;
        let Some(receipt) = reader.map(ReceiptReader::finish) else {
            let message = format!("run {} ended before it had begun", dir.id);
            return Err(Diagnostic::new(message, "Start a new run."));
        };
        for phase in &receipt.phases {
            details
                .spend_by
                .phase
                .insert(phase.name.to_string(), phase.spend);
        }
        for usage in &receipt.usage {
            let agent = agent_id(&usage.agent, usage.model.as_deref());
            details.spend_by.agent.insert(agent, usage.spend);
        }
        Ok(Self { receipt, details })
    }

    /// Returns the run's total spend, with what its running attempts have reported so far.
    pub(crate) fn spend(&self) -> Spend {
        let mut total = self.receipt.total();
        let workers = self.details.workers.values();
        for usage in workers.filter_map(|it| it.usage_so_far) {
            total.add(usage);
        }
        total
    }
}

impl Details {
    /// Takes in the next record of the run with the id `run`.
    fn apply(&mut self, run: &str, record: &Record) {
        match &record.step {
            Step::IterationStarted { story, .. } => self.iterates_stories = Some(story.is_some()),
            Step::RunResumed { .. } => self.resume(record),
            _ => {}
        }
        let has_iterations = self.iterates_stories.is_some();
        let number = self.attribution.worker_of(record);
        let mut worker = self.workers.remove(&number).unwrap_or_default();
        worker.apply(record);
        for mut entry in timeline::entries(run, &record.step, has_iterations) {
            entry.index = self.timeline.len();
            entry.at = record.at;
            entry.item = worker.activity.item.clone();
            worker.open_entries.insert(entry.kind, entry.index);
            self.timeline.push(entry);
        }
        self.tally(&mut worker, record);
        let has_ended = match record.step {
            Step::IterationEnded { .. } | Step::CandidateEnded { .. } => true,
            // A work unit's worker has a single phase.
            Step::PhaseEnded { .. } => number.is_some() && !has_iterations,
            _ => false,
        };
        if !has_ended {
            self.workers.insert(number, worker);
        }
        self.last_at = record.at;
    }

    /// Accounts for a resumption. The time since the last process is not working time, and no
    /// attempt outlives its process.
    fn resume(&mut self, record: &Record) {
        for worker in self.workers.values_mut() {
            for index in worker.open_entries.values() {
                self.timeline[*index].stopped_for += record.at.duration_since(self.last_at);
            }
            if let Some(index) = worker.open_entries.remove("attempt") {
                self.timeline[index].end(record);
            }
        }
    }

    /// Ends the timeline's entry that a record ends, and adds the record to the totals.
    fn tally(&mut self, worker: &mut WorkerState, record: &Record) {
        let story = worker.activity.item.clone();
        let mut end = |kind, succeeded, story: Option<String>| {
            let entry = &mut self.timeline[worker.open_entries.remove(kind)?];
            Some(Timing {
                at: record.at,
                label: story.clone().unwrap_or_else(|| entry.title.clone()),
                duration_ms: entry.end(record),
                succeeded,
                story,
            })
        };
        match &record.step {
            Step::AttemptStarted { .. } => {
                if let Some(story) = story {
                    self.spend_by.story.entry(story).or_default().attempts += 1;
                }
            }
            Step::AttemptEnded { usage, .. } => {
                end("attempt", /* succeeded */ false, None);
                if let (Some(story), Some(usage)) = (story, usage) {
                    self.spend_by.story.entry(story).or_default().add(*usage);
                }
            }
            Step::PhaseEnded { outcome } => {
                self.timings.extend(end("phase", outcome.succeeded, None))
            }
            Step::IterationEnded { result, .. } => {
                let succeeded = *result == IterationResult::Succeeded;
                self.timings.extend(end("iteration", succeeded, story));
            }
            Step::PhaseEntered { phase, .. } => {
                *self.phase_entries.entry(phase.clone()).or_default() += 1;
            }
            Step::Routed(route) => {
                let from = self.routes.entry(route.from.clone()).or_default();
                let taken = from.entry(route.to.clone()).or_default();
                taken.count += 1;
                taken.label = route.label.clone();
                taken.reason = route.reason.clone();
            }
            Step::Committed { commits } => {
                for commit in commits {
                    self.evidence
                        .insert(commit.id.to_string(), worker.evidence.clone());
                }
            }
            Step::QuestionAsked { .. } | Step::Parked { .. } => {
                self.has_asked = true;
                self.awaits_answer = true;
            }
            Step::MessageReceived {
                message: Message::Answer { .. },
                ..
            } => self.awaits_answer = false,
            Step::Undone { .. } => self.is_undone = true,
            Step::RunResumed { .. } => self.is_undone = false,
            _ => {}
        }
    }
}

impl WorkerState {
    /// Takes in the worker's next record.
    fn apply(&mut self, Record { at, step, .. }: &Record) {
        let activity = &mut self.activity;
        match step {
            Step::WorkerStarted { assignment, .. } => activity.item = Some(assignment.id().into()),
            Step::IterationStarted { story, .. } => {
                activity.item = story.as_ref().map(|it| it.id.to_string());
            }
            Step::PhaseEntered { phase, .. } => activity.phase = Some(phase.clone()),
            Step::AttemptStarted { attempt, .. } => activity.attempt = Some(*attempt),
            Step::AttemptProgress { usage } => self.usage_so_far = *usage,
            Step::AttemptEnded { .. } => {
                activity.attempt = None;
                self.usage_so_far = None;
            }
            Step::CheckEnded { report, .. } => {
                let checks = &mut self.evidence.checks;
                checks.insert(report.name.clone(), report.clone());
            }
            Step::GuardsRan { findings, .. } => self.evidence.findings.clone_from(findings),
            _ => {}
        }
        if let Some(doing) = step.activity() {
            activity.doing = doing;
            activity.since = *at;
            activity.until = match step {
                Step::Waiting { until, .. } => Some(*until),
                _ => None,
            };
        }
    }
}
