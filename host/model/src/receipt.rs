//! The receipt: what a run came to, read from its journal.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;

use crate::text::{headline, list};
use crate::{
    Assignment, Candidate, ChangedFile, Commit, CommitId, Doubt, IterationResult, Message,
    NewTests, PluginInfo, ReceiptSection, Record, Review, RunResult, Step, Story, TreeReport,
    Usage,
};

#[derive(Debug, Clone, Serialize)]
pub struct Receipt {
    pub run: String,
    pub repository: PathBuf,
    pub project: PathBuf,
    pub result: RunResult,
    pub reason: String,
    #[serde(rename = "remedy")]
    pub hint: Option<String>,
    /// While it waits for an agent that cannot work.
    pub waiting_until: Option<Timestamp>,
    /// Whether checks were declared, and all passed as the user wrote them on what was delivered.
    pub verified: bool,
    /// Why it is not verified, although the checks pass.
    pub doubts: Vec<Doubt>,
    /// What was done, in the policies' words.
    pub outcome: Vec<String>,
    /// The stories worked on, each with how its last iteration ended.
    pub stories: Vec<StoryTally>,
    /// The reviewer's last answer on a loop's completion.
    pub completion_review: Option<ReviewTally>,
    pub commits: Vec<Commit>,
    /// Where the commits are, if they have not reached the user's branch.
    pub waiting: Option<WaitingWork>,
    pub changed_files: Vec<ChangedFile>,
    pub checks: Vec<CheckTally>,
    /// What a reviewer should look at.
    pub review: Vec<String>,
    pub started_at: Timestamp,
    /// Working time. It leaves out the time between a stop and a resumption.
    pub duration_ms: u64,
    pub phases: Vec<PhaseTally>,
    pub usage: Vec<AgentTally>,
    pub plugins: Vec<PluginInfo>,
}

/// Commits that wait on the run's own branch.
#[derive(Debug, Clone, Serialize)]
pub struct WaitingWork {
    pub branch: String,
    /// The command that merges them.
    pub command: String,
    pub reason: String,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct StoryTally {
    pub id: String,
    pub title: String,
    pub iterations: u32,
    /// Null while an iteration is going on.
    pub result: Option<IterationResult>,
    pub reason: String,
    pub review: Option<ReviewTally>,
    pub new_tests: Option<NewTests>,
    /// The tries of its last race, and the number of the one that was chosen.
    pub candidates: Vec<Candidate>,
    pub chosen: Option<u32>,
}

/// A reviewer's last answer, with what all its rounds have cost.
#[derive(Debug, Clone, Serialize)]
pub struct ReviewTally {
    #[serde(flatten)]
    pub review: Review,
    pub rounds: u32,
    #[serde(flatten)]
    pub spend: Spend,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct CheckTally {
    pub name: String,
    /// The latest result.
    pub passed: bool,
    /// Null for one that runs only at the finish.
    pub passed_at_start: Option<bool>,
    pub advisory: bool,
    /// It has passed on a retry.
    pub flaky: bool,
    pub runs: u32,
    pub failures: u32,
    /// From the latest run, if that failed.
    pub output_tail: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct PhaseTally {
    pub name: String,
    pub entries: u32,
    pub duration_ms: u64,
    #[serde(flatten)]
    pub spend: Spend,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct AgentTally {
    pub agent: String,
    pub model: Option<String>,
    #[serde(flatten)]
    pub spend: Spend,
}

/// Usage over some attempts. What no attempt reported is unknown, never zero.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Spend {
    pub attempts: u32,
    pub attempts_with_tokens: u32,
    pub attempts_with_cost: u32,
    #[serde(flatten, serialize_with = "usage_or_nulls")]
    pub usage: Option<Usage>,
}

/// Writes a usage's keys in any case, so that scripts can rely on them.
pub fn usage_or_nulls<S: serde::Serializer>(
    usage: &Option<Usage>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    const KEYS: [&str; 5] = [
        "input_tokens",
        "cache_read_tokens",
        "cache_write_tokens",
        "output_tokens",
        "cost_usd",
    ];
    match usage {
        Some(usage) => usage.serialize(serializer),
        None => serializer.collect_map(KEYS.map(|key| (key, ()))),
    }
}

impl Spend {
    pub fn add(&mut self, usage: Usage) {
        let has_only_cost = usage.tokens() == 0 && usage.dollars() > 0.0;
        self.attempts_with_tokens += u32::from(!has_only_cost);
        self.attempts_with_cost += u32::from(usage.cost_usd.or(usage.estimated_cost_usd).is_some());
        *self.usage.get_or_insert_default() += usage;
    }
}

impl std::ops::AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        self.attempts += other.attempts;
        self.attempts_with_tokens += other.attempts_with_tokens;
        self.attempts_with_cost += other.attempts_with_cost;
        if let Some(usage) = other.usage {
            *self.usage.get_or_insert_default() += usage;
        }
    }
}

impl Receipt {
    /// Begins the remark on changes that a stopped run has only in its own checkout.
    pub const NOT_DELIVERED: &str = "Changed by the run, and not in your checkout";

    pub fn total(&self) -> Spend {
        let mut total = Spend::default();
        self.usage.iter().for_each(|it| total += it.spend);
        total
    }

    fn take_back(&mut self, commits: &[CommitId], stories: &[Story]) {
        let gone = self
            .commits
            .extract_if(.., |commit| commits.contains(&commit.id));
        let gone: Vec<_> = gone
            .map(|it| format!("{} {}", it.short_id(), it.subject))
            .collect();
        self.review.push(format!("You took back {}.", list(gone)));
        for tally in self
            .stories
            .iter_mut()
            .filter(|it| stories.iter().any(|story| story.id == it.id))
        {
            tally.result = Some(IterationResult::Blocked);
            tally.reason = "you took its commits back".to_owned();
        }
    }
}

const UNFINISHED: &str = "it is still going";

/// Builds a receipt, a record at a time.
pub struct ReceiptReader {
    receipt: Receipt,
    last_at: Timestamp,
    /// By worker.
    places: BTreeMap<Option<u32>, Place>,
    tree: Option<TreeReport>,
    is_finishing: bool,
}

/// The tallies that the run, or one of its workers, is adding to.
#[derive(Clone, Copy, Default)]
struct Place {
    phase: Option<usize>,
    agent: Option<usize>,
    story: Option<usize>,
    /// Since it entered its phase.
    spend: Spend,
}

impl ReceiptReader {
    /// `None` if `first` is not the start of a run.
    pub fn new(first: Record) -> Option<Self> {
        let Step::RunStarted {
            run,
            project,
            repository,
            setup,
            ..
        } = first.step
        else {
            return None;
        };
        let receipt = Receipt {
            run,
            repository,
            project,
            result: RunResult::Unfinished,
            reason: UNFINISHED.to_owned(),
            hint: None,
            waiting_until: None,
            verified: false,
            doubts: Vec::new(),
            completion_review: None,
            outcome: Vec::new(),
            stories: Vec::new(),
            commits: Vec::new(),
            waiting: None,
            changed_files: Vec::new(),
            checks: Vec::new(),
            review: Vec::new(),
            started_at: first.at,
            duration_ms: 0,
            phases: Vec::new(),
            usage: Vec::new(),
            plugins: setup.plugins,
        };
        Some(Self {
            receipt,
            last_at: first.at,
            places: BTreeMap::new(),
            tree: None,
            is_finishing: false,
        })
    }

    pub fn read(&mut self, record: Record) {
        self.count_time(&record);
        if let Step::WorkerStarted {
            number,
            assignment: Assignment::Candidate { parent, .. },
            ..
        } = record.step
        {
            let story = self.places.get(&Some(parent)).and_then(|place| place.story);
            self.places.entry(Some(number)).or_default().story = story;
        }
        let (receipt, place) = (
            &mut self.receipt,
            self.places.entry(record.worker).or_default(),
        );
        receipt.waiting_until = if let Step::Waiting { until, .. } = record.step {
            Some(until)
        } else {
            None
        };
        match record.step {
            Step::RunResumed {
                setup, reloaded, ..
            } => {
                (receipt.result, receipt.reason) = (RunResult::Unfinished, UNFINISHED.to_owned());
                (receipt.hint, receipt.verified, self.tree) = (None, false, None);
                receipt.plugins = setup.plugins;
                // The run has that work in hand again.
                receipt
                    .review
                    .retain(|remark| !remark.starts_with(Receipt::NOT_DELIVERED));
                if reloaded {
                    receipt.checks.clear();
                    add_once(
                        &mut receipt.review,
                        "The configuration was reloaded mid-run.".into(),
                    );
                }
            }
            Step::RunMoved {
                project,
                repository,
                ..
            } => (receipt.project, receipt.repository) = (project, repository),
            Step::PhaseEntered {
                policy_digest: None,
                ..
            } => place.phase = None,
            Step::PhaseEntered { phase: name, .. } => {
                let new = PhaseTally {
                    name: name.clone(),
                    ..PhaseTally::default()
                };
                let index = find_or_add(&mut receipt.phases, |tally| tally.name == name, new);
                receipt.phases[index].entries += 1;
                place.phase = Some(index);
                place.spend = Spend::default();
            }
            Step::AttemptStarted { agent, model, .. } => {
                let new = AgentTally {
                    agent: agent.clone(),
                    model: model.clone(),
                    ..<_>::default()
                };
                let is_it = |tally: &AgentTally| tally.agent == agent && tally.model == model;
                place.agent = Some(find_or_add(&mut receipt.usage, is_it, new));
                place.update_spend(receipt, |spend| spend.attempts += 1);
            }
            Step::AttemptEnded {
                usage: Some(usage), ..
            } => {
                place.update_spend(receipt, |spend| spend.add(usage));
            }
            Step::SummaryMade(crate::Summary {
                agent,
                model,
                usage,
            }) => {
                let new = AgentTally {
                    agent: agent.clone(),
                    model: model.clone(),
                    ..<_>::default()
                };
                let index = find_or_add(
                    &mut receipt.usage,
                    |it| it.agent == agent && it.model == model,
                    new,
                );
                let spend = &mut receipt.usage[index].spend;
                spend.attempts += 1;
                usage.into_iter().for_each(|it| spend.add(it));
            }
            Step::CheckEnded {
                report,
                advisory,
                is_retry,
                ..
            } => {
                let name = report.name.clone();
                let passed_at_start = (!self.is_finishing).then_some(report.passed);
                let new = CheckTally {
                    name,
                    passed_at_start,
                    ..<_>::default()
                };
                let index = find_or_add(&mut receipt.checks, |it| it.name == report.name, new);
                let tally = &mut receipt.checks[index];
                (tally.passed, tally.advisory) = (report.passed, advisory);
                tally.flaky |= is_retry && report.passed;
                tally.runs += 1;
                tally.failures += u32::from(!report.passed);
                tally.output_tail = (!report.passed).then_some(report.output_tail);
            }
            Step::IterationStarted {
                story: Some(story), ..
            } => {
                let new = StoryTally {
                    id: story.id.clone(),
                    title: story.title.clone(),
                    ..<_>::default()
                };
                let index = find_or_add(
                    &mut receipt.stories,
                    |it| it.id == story.id && it.title == story.title,
                    new,
                );
                let tally = &mut receipt.stories[index];
                (tally.iterations, tally.result, place.story) =
                    (tally.iterations + 1, None, Some(index));
            }
            Step::IterationEnded { result, reason, .. } => {
                if let Some(tally) = place.story.take().map(|index| &mut receipt.stories[index]) {
                    (tally.result, tally.reason) = (Some(result), reason);
                }
            }
            Step::Doubted { doubt } => doubt.add_to(&mut receipt.doubts),
            Step::Reviewed { review } => {
                let tally = match place.story {
                    Some(index) => &mut receipt.stories[index].review,
                    None => &mut receipt.completion_review,
                };
                let (rounds, mut spend) = tally
                    .as_ref()
                    .map(|it| (it.rounds, it.spend))
                    .unwrap_or_default();
                spend += std::mem::take(&mut place.spend);
                *tally = Some(ReviewTally {
                    review,
                    rounds: rounds + 1,
                    spend,
                });
            }
            step @ (Step::NewTestsTried { .. }
            | Step::CandidateEnded { .. }
            | Step::CandidateChosen { .. }) => {
                place
                    .story
                    .into_iter()
                    .for_each(|index| receipt.stories[index].take_evidence(&step));
            }
            Step::Finishing => self.is_finishing = true,
            Step::Committed { commits } => receipt.commits.extend(commits),
            Step::DeliveryDeferred { branch, reason } => {
                let command = format!("git merge {branch}");
                receipt.waiting = Some(WaitingWork {
                    branch,
                    command,
                    reason,
                });
            }
            Step::Delivered { .. } => receipt.waiting = None,
            Step::TakenBack {
                commits, stories, ..
            } => receipt.take_back(&commits, &stories),
            Step::QuestionAsked { question } | Step::Parked { question } => {
                add_once(&mut receipt.review, format!("The agent asked: {question}"))
            }
            Step::MessageReceived {
                message: Message::Steer { text },
                ..
            } => add_once(
                &mut receipt.review,
                format!("You steered it: {}", headline(&text, 500)),
            ),
            Step::MessageReceived {
                message: Message::Answer { text, .. },
                ..
            } => add_once(
                &mut receipt.review,
                format!("You answered: {}", headline(&text, 500)),
            ),
            Step::HandedOver { reason } => add_once(&mut receipt.review, format!("{reason}.")),
            Step::Undone { to, .. } => {
                receipt.hint = Some(format!(
                    "Since then, `ralph undo` has put the work tree back to step {to}."
                ));
                receipt
                    .review
                    .push(format!("`ralph undo` put the work tree back to step {to}."))
            }
            Step::Reported {
                section: ReceiptSection::Outcome,
                text,
            } => {
                add_once(&mut receipt.outcome, text);
            }
            Step::Reported {
                section: ReceiptSection::Review,
                text,
            } => {
                add_once(&mut receipt.review, text);
            }
            Step::OverageBegan { agent } => add_once(&mut receipt.review, overage_remark(&agent)),
            Step::RunStopped {
                ending,
                verified,
                tree,
            } => {
                (receipt.result, receipt.reason) = (ending.result, ending.reason);
                (receipt.hint, receipt.verified) = (ending.hint, verified);
                self.tree = Some(tree);
            }
            _ => {}
        }
    }

    fn count_time(&mut self, record: &Record) {
        let gap = record
            .at
            .duration_since(std::mem::replace(&mut self.last_at, record.at));
        if !record.step.follows_a_stop() {
            let gap = u64::try_from(gap.as_millis()).unwrap_or(0);
            self.receipt.duration_ms = self.receipt.duration_ms.saturating_add(gap);
            // Workers overlap, and the time counts once.
            let phase_of = |worker| self.places.get(&worker)?.phase;
            if let Some(index) = phase_of(record.worker).or(phase_of(None)) {
                let phase = &mut self.receipt.phases[index];
                phase.duration_ms = phase.duration_ms.saturating_add(gap);
            }
        }
    }

    pub fn finish(self) -> Receipt {
        let (mut receipt, tree) = (self.receipt, self.tree.unwrap_or_default());
        let unchecked = tree
            .unchecked_commits
            .iter()
            .map(|it| it.short_id().to_owned())
            .collect();
        let user_files = if receipt.checks.is_empty() {
            Vec::new()
        } else {
            tree.user_files
        };
        let checks = |is_it: fn(&CheckTally) -> bool| {
            receipt
                .checks
                .iter()
                .filter(|it| is_it(it))
                .map(|it| it.name.clone())
                .collect()
        };
        for (names, remark) in [
            (
                checks(|it| it.flaky),
                "Flaky, having failed and then passed on the same tree",
            ),
            (
                checks(|it| it.advisory && !it.passed),
                "Advisory, and failing",
            ),
            (
                tree.uncommittable,
                "Not committed, being mixed with your edits or inside a submodule",
            ),
            (tree.uncommitted, "Changed by the run and not committed"),
            (unchecked, "Committed by the agent and not checked"),
            (
                user_files,
                "Your own uncommitted files, present during the checks",
            ),
            (
                tree.build_artifacts,
                "Written by the checks, and not ignored by git",
            ),
            (
                tree.new_ignored,
                "New, and ignored by git, so a fresh checkout will lack them",
            ),
        ] {
            if !names.is_empty() {
                receipt.review.push(format!("{remark}: {}.", list(&names)));
            }
        }
        receipt.changed_files = tree.changed;
        receipt
    }
}

impl StoryTally {
    fn take_evidence(&mut self, step: &Step) {
        match step {
            Step::NewTestsTried { tests, .. } => self.new_tests.clone_from(tests),
            Step::CandidateEnded { candidate, .. } => {
                self.candidates.retain(|it| it.number != candidate.number);
                self.candidates.push(candidate.clone());
                self.candidates.sort_by_key(|it| it.number);
                self.chosen = None;
            }
            Step::CandidateChosen { number, .. } => self.chosen = Some(*number),
            _ => {}
        }
    }
}

impl Place {
    fn update_spend(&mut self, receipt: &mut Receipt, update: impl Fn(&mut Spend)) {
        update(&mut self.spend);
        if let (Some(phase), Some(agent)) = (self.phase, self.agent) {
            update(&mut receipt.phases[phase].spend);
            update(&mut receipt.usage[agent].spend);
        }
    }
}

fn find_or_add<T>(items: &mut Vec<T>, is_it: impl Fn(&T) -> bool, new: T) -> usize {
    items.iter().position(is_it).unwrap_or_else(|| {
        items.push(new);
        items.len() - 1
    })
}

fn add_once(lines: &mut Vec<String>, line: String) {
    if !lines.contains(&line) {
        lines.push(line);
    }
}

/// What the user is told when an agent begins to use paid credits.
pub fn overage_remark(agent: &str) -> String {
    format!(
        "`{agent}` is past its plan's limit, and now spends paid credits. With `overage = \"wait\"` \
         in its `[agents]` table, it would wait for the reset."
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Setup, Stored};

    #[test]
    fn wild_times_do_not_overflow_the_durations() {
        let record = |at, step| Record {
            seq: 1,
            at,
            worker: None,
            step,
            snapshot: None,
        };
        let (workflow, flags) = (Stored::Blob("w".into()), Stored::Blob("f".into()));
        let setup = Setup {
            ralph_version: "1".into(),
            workflow,
            flags,
            plugins: Vec::new(),
        };
        let (run, project, repository) = <_>::default();
        let start = Step::RunStarted {
            format: 1,
            run,
            project,
            repository,
            setup,
        };
        let mut reader = ReceiptReader::new(record(Timestamp::MIN, start)).unwrap();
        let entry = Step::PhaseEntered {
            phase: "p".into(),
            entry: 1,
            policy_digest: Some("d".into()),
        };
        for at in [Timestamp::MIN, Timestamp::MAX].repeat(30_000) {
            reader.read(record(at, entry.clone()));
        }
        let receipt = reader.finish();
        assert_eq!(
            [receipt.duration_ms, receipt.phases[0].duration_ms],
            [u64::MAX; 2]
        );
    }
}
