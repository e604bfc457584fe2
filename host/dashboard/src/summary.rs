//! All that the page shows of one run, from one pass over its journal.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ralph_config::Flags;
use ralph_journal::RunDir;
use ralph_model::{
    Attribution, CheckReport, Diagnostic, Finding, IterationResult, Message, Receipt,
    ReceiptReader, Record, Spend, Step, Usage, Workflow, agent_id,
};
use serde::Serialize;

use crate::spend::SpendBy;
use crate::timeline::{self, Entry};

pub(crate) struct Summary {
    pub receipt: Receipt,
    pub facts: Facts,
}

#[derive(Default)]
pub(crate) struct Facts {
    pub workflow: Workflow,
    pub flags: Flags,
    pub last_at: Timestamp,
    pub is_undone: bool,
    pub has_asked: bool,
    /// No answer to its last question is in the journal.
    pub awaits_answer: bool,
    /// It has had an iteration, and whether for a story. A pruned run has no workflow to say so.
    pub repeats_stories: Option<bool>,
    pub timeline: Vec<Entry>,
    pub laps: Vec<Lap>,
    pub spend_by: SpendBy,
    /// By phase, a terminal included.
    pub entries: BTreeMap<String, u32>,
    /// By their ends: how often, the label and the last reason.
    pub routes: BTreeMap<(String, String), (u32, String, String)>,
    /// By commit.
    pub evidence: BTreeMap<String, Evidence>,
    /// Of the run itself, and of each worker that has not ended.
    pub lanes: BTreeMap<Option<u32>, Lane>,
    attribution: Attribution,
}

/// An iteration or, in a pipeline, a phase.
#[derive(Clone, Serialize)]
pub(crate) struct Lap {
    pub at: Timestamp,
    pub label: String,
    pub duration_ms: u64,
    pub succeeded: bool,
    #[serde(skip)]
    pub story: Option<String>,
}

#[derive(Clone, Default)]
pub(crate) struct Evidence {
    pub checks: BTreeMap<String, CheckReport>,
    pub findings: Vec<Finding>,
}

#[derive(Default)]
pub(crate) struct Lane {
    pub activity: Activity,
    in_flight: Option<Usage>,
    evidence: Evidence,
    /// The places in the timeline of its entries that have not ended, by kind.
    open: BTreeMap<&'static str, usize>,
}

#[derive(Default, Serialize)]
pub(crate) struct Activity {
    pub item: Option<String>,
    pub phase: Option<String>,
    doing: String,
    since: Timestamp,
    until: Option<Timestamp>,
    pub attempt: Option<u32>,
}

impl Summary {
    pub(crate) fn read(dir: &RunDir) -> Result<Self, Diagnostic> {
        let (mut reader, mut facts) = (None::<ReceiptReader>, Facts::default());
        dir.read(|record| {
            if let Step::RunStarted { setup, .. } | Step::RunResumed { setup, .. } = &record.step {
                // A run that has been pruned has only its journal.
                (facts.workflow, facts.flags) = (
                    dir.load(&setup.workflow).unwrap_or_default(),
                    dir.load(&setup.flags).unwrap_or_default(),
                );
            }
            facts.read(&dir.id, &record);
            match &mut reader {
                Some(reader) => reader.read(record),
                None => reader = ReceiptReader::new(record),
            }
        })?;
        let unbegun = || {
            Diagnostic::new(
                format!("run {} ended before it had begun", dir.id),
                "Start a new run.",
            )
        };
        let receipt = reader.ok_or_else(unbegun)?.finish();
        facts.spend_by.phase = receipt
            .phases
            .iter()
            .map(|it| (it.name.clone(), it.spend))
            .collect();
        facts.spend_by.agent = receipt
            .usage
            .iter()
            .map(|it| (agent_id(&it.agent, it.model.as_deref()), it.spend))
            .collect();
        Ok(Self { receipt, facts })
    }

    /// With what the attempts that are going on have reported so far.
    pub(crate) fn spend(&self) -> Spend {
        let mut total = self.receipt.total();
        self.facts
            .lanes
            .values()
            .filter_map(|it| it.in_flight)
            .for_each(|it| total.add(it));
        total
    }
}

impl Facts {
    fn read(&mut self, run: &str, record: &Record) {
        match &record.step {
            Step::IterationStarted { story, .. } => self.repeats_stories = Some(story.is_some()),
            Step::RunResumed { .. } => self.bridge_stop(record),
            _ => {}
        }
        let worker = self.attribution.worker_of(record);
        let mut lane = self.lanes.remove(&worker).unwrap_or_default();
        lane.follow(record);
        for entry in timeline::entries(run, &record.step, self.repeats_stories.is_some()) {
            lane.open.insert(entry.kind, self.timeline.len());
            self.timeline.push(Entry {
                index: self.timeline.len(),
                at: record.at,
                item: lane.activity.item.clone(),
                ..entry
            });
        }
        self.count(&mut lane, record);
        let is_last = match record.step {
            Step::IterationEnded { .. } | Step::CandidateEnded { .. } => true,
            Step::PhaseEnded { .. } => worker.is_some() && self.repeats_stories.is_none(),
            _ => false,
        };
        if !is_last {
            self.lanes.insert(worker, lane);
        }
        self.last_at = record.at;
    }

    /// The time between two processes is no working time, and no attempt outlasts one.
    fn bridge_stop(&mut self, resumed: &Record) {
        for lane in self.lanes.values_mut() {
            lane.open.values().for_each(|at| {
                self.timeline[*at].stopped_for += resumed.at.duration_since(self.last_at)
            });
            lane.open
                .remove("attempt")
                .map(|at| self.timeline[at].end(resumed));
        }
    }

    fn count(&mut self, lane: &mut Lane, record: &Record) {
        let story = lane.activity.item.clone();
        let mut end = |kind| {
            lane.open.remove(kind).map(|at| {
                (
                    self.timeline[at].end(record),
                    self.timeline[at].title.clone(),
                )
            })
        };
        match &record.step {
            Step::AttemptStarted { .. } => story
                .into_iter()
                .for_each(|it| self.spend_by.story.entry(it).or_default().attempts += 1),
            Step::AttemptEnded { usage, .. } => {
                end("attempt");
                story
                    .zip(*usage)
                    .into_iter()
                    .for_each(|(story, it)| self.spend_by.story.entry(story).or_default().add(it));
            }
            Step::PhaseEnded { outcome } => {
                self.laps
                    .extend(end("phase").map(|(duration_ms, label)| Lap {
                        at: record.at,
                        label,
                        duration_ms,
                        succeeded: outcome.succeeded,
                        story: None,
                    }));
            }
            Step::IterationEnded { result, .. } => {
                let succeeded = *result == IterationResult::Succeeded;
                self.laps
                    .extend(end("iteration").map(|(duration_ms, title)| Lap {
                        at: record.at,
                        label: story.clone().unwrap_or(title),
                        duration_ms,
                        succeeded,
                        story,
                    }));
            }
            Step::PhaseEntered { phase, .. } => {
                *self.entries.entry(phase.clone()).or_default() += 1
            }
            Step::Routed(route) => {
                let taken = self
                    .routes
                    .entry((route.from.clone(), route.to.clone()))
                    .or_default();
                *taken = (taken.0 + 1, route.label.clone(), route.reason.clone());
            }
            Step::Committed { commits } => self.evidence.extend(
                commits
                    .iter()
                    .map(|it| (it.id.to_string(), lane.evidence.clone())),
            ),
            Step::QuestionAsked { .. } | Step::Parked { .. } => {
                (self.has_asked, self.awaits_answer) = (true, true)
            }
            Step::MessageReceived {
                message: Message::Answer { .. },
                ..
            } => self.awaits_answer = false,
            Step::Undone { .. } | Step::RunResumed { .. } => {
                self.is_undone = matches!(record.step, Step::Undone { .. })
            }
            _ => {}
        }
    }
}

impl Lane {
    fn follow(&mut self, Record { at, step, .. }: &Record) {
        let activity = &mut self.activity;
        match step {
            Step::WorkerStarted { assignment, .. } => {
                activity.item = Some(assignment.id().to_owned())
            }
            Step::IterationStarted { story, .. } => {
                activity.item = story.as_ref().map(|it| it.id.clone())
            }
            Step::PhaseEntered { phase, .. } => activity.phase = Some(phase.clone()),
            Step::AttemptStarted { attempt, .. } => activity.attempt = Some(*attempt),
            Step::AttemptProgress { usage } => self.in_flight = *usage,
            Step::AttemptEnded { .. } => (activity.attempt, self.in_flight) = (None, None),
            Step::CheckEnded { report, .. } => drop(
                self.evidence
                    .checks
                    .insert(report.name.clone(), report.clone()),
            ),
            Step::GuardsRan { findings, .. } => self.evidence.findings.clone_from(findings),
            _ => {}
        }
        if let Some(doing) = step.activity() {
            (activity.doing, activity.since) = (doing, *at);
            activity.until = if let Step::Waiting { until, .. } = step {
                Some(*until)
            } else {
                None
            };
        }
    }
}
