//! Folds a journal's records into a [`Receipt`].

use std::collections::BTreeMap;

use jiff::Timestamp;
use ralph_model::text::{headline, list};
use ralph_model::{
    Assignment, CheckReport, Commit, CommitId, IterationResult, Message, ReceiptSection, Record,
    Review, RunResult, Step, Story, TreeReport, elapsed_ms,
};

use crate::receipt::{
    AgentTally, CheckTally, Receipt, ReviewTally, Spend, StoryTally, WaitingWork, overage_remark,
};

/// The reason of a run whose journal has no end.
const UNFINISHED: &str = "it is still going";

/// Builds a receipt, a record at a time.
pub struct ReceiptReader {
    receipt: Receipt,
    /// The time of the previous record.
    last_at: Timestamp,
    /// The cursor of each worker, by the `worker` field of its records.
    cursors: BTreeMap<Option<u32>, Cursor>,
    /// The checkout at the run's last stop. It is empty while the run is going.
    tree: TreeReport,
    /// Whether the checks that run only at the finish have begun to count.
    is_finishing: bool,
    /// The lines about withheld changes since the run was last resumed.
    withheld: Vec<String>,
}

/// The indices of the tallies that one worker is adding to.
#[derive(Clone, Copy, Default)]
struct Cursor {
    phase: Option<usize>,
    agent: Option<usize>,
    story: Option<usize>,
    /// The worker's usage since it entered its phase.
    spend: Spend,
}

impl ReceiptReader {
    /// Starts with a journal's first record. Returns `None` if that is not the start of a run.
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
            reason: UNFINISHED.to_owned(),
            started_at: first.at,
            plugins: setup.plugins,
            ..Receipt::default()
        };
        Some(Self {
            receipt,
            last_at: first.at,
            cursors: BTreeMap::new(),
            tree: TreeReport::default(),
            is_finishing: false,
            withheld: Vec::new(),
        })
    }

    /// Takes in the journal's next record.
    pub fn read(&mut self, record: Record) {
        self.count_time(&record);
        self.receipt.waiting_until = None;
        if let Some(remark) = remark_on(&record.step) {
            add_once(&mut self.receipt.review, remark);
        }
        let mut cursor = self.cursor(record.worker);
        self.read_step(record.step, &mut cursor);
        self.cursors.insert(record.worker, cursor);
    }

    /// Returns the receipt, with remarks on the checks and on what the run has left.
    pub fn finish(self) -> Receipt {
        let mut receipt = self.receipt;
        let mut tree = self.tree;
        if receipt.checks.is_empty() {
            tree.user_files.clear();
        }
        let checks = |is_wanted: fn(&&CheckTally) -> bool| {
            let wanted = receipt.checks.iter().filter(is_wanted);
            list(wanted.map(|check| &check.name))
        };
        let flaky = checks(|check| check.flaky);
        let advisory = checks(|check| check.advisory && !check.passed);
        let unchecked = list(tree.unchecked_commits.iter().map(Commit::short_id));
        let mut remark = |label: &str, names: String| {
            if !names.is_empty() {
                receipt.review.push(format!("{label}: {names}."));
            }
        };
        remark(
            "Flaky, having failed and then passed on the same tree",
            flaky,
        );
        remark("Advisory, and failing", advisory);
        remark(
            "Not committed, being mixed with your edits or inside a submodule",
            list(tree.uncommittable),
        );
        remark(
            "Changed by the run and not committed",
            list(tree.uncommitted),
        );
        remark("Committed by the agent and not checked", unchecked);
        remark(
            "Your own uncommitted files, present during the checks",
            list(tree.user_files),
        );
        remark(
            "Written by the checks, and not ignored by git",
            list(tree.build_artifacts),
        );
        remark(
            "New, and ignored by git, so a fresh checkout will lack them",
            list(tree.new_ignored),
        );
        receipt.changed_files = tree.changed;
        receipt
    }

    fn cursor(&self, worker: Option<u32>) -> Cursor {
        self.cursors.get(&worker).copied().unwrap_or_default()
    }

    /// Adds the time since the previous record to the run, and to one phase. Workers overlap, and
    /// the time counts once.
    fn count_time(&mut self, record: &Record) {
        let gap = elapsed_ms(std::mem::replace(&mut self.last_at, record.at), record.at);
        if record.step.follows_a_stop() {
            return;
        }
        self.receipt.duration_ms = self.receipt.duration_ms.saturating_add(gap);
        if let Some(index) = self.cursor(record.worker).phase.or(self.cursor(None).phase) {
            let phase = &mut self.receipt.phases[index];
            phase.duration_ms = phase.duration_ms.saturating_add(gap);
        }
    }

    fn read_step(&mut self, step: Step, cursor: &mut Cursor) {
        let receipt = &mut self.receipt;
        match step {
            Step::RunResumed {
                setup, reloaded, ..
            } => {
                self.tree = TreeReport::default();
                receipt.result = RunResult::Unfinished;
                receipt.reason = UNFINISHED.to_owned();
                receipt.hint = None;
                receipt.verified = false;
                receipt.plugins = setup.plugins;
                // The run has its undelivered changes in hand again.
                let withheld = std::mem::take(&mut self.withheld);
                receipt.review.retain(|line| !withheld.contains(line));
                if reloaded {
                    receipt.checks.clear();
                }
            }
            Step::RunMoved {
                project,
                repository,
                ..
            } => {
                receipt.project = project;
                receipt.repository = repository;
            }
            Step::WorkerStarted {
                number,
                assignment: Assignment::Candidate { parent, .. },
                ..
            } => {
                let story = self.cursor(Some(parent)).story;
                self.cursors.entry(Some(number)).or_default().story = story;
            }
            Step::PhaseEntered {
                phase,
                policy_digest,
                ..
            } => {
                cursor.phase = None;
                // A terminal has no policy, and gets no tally.
                if policy_digest.is_some() {
                    let index = find_or_add(&mut receipt.phases, |tally| tally.name == phase);
                    receipt.phases[index].name = phase;
                    receipt.phases[index].entries += 1;
                    cursor.phase = Some(index);
                    cursor.spend = Spend::default();
                }
            }
            Step::AttemptStarted { agent, model, .. } => {
                cursor.agent = Some(agent_index(&mut receipt.usage, agent, model));
                cursor.update_spend(receipt, |spend| spend.attempts += 1);
            }
            Step::AttemptEnded {
                usage: Some(usage), ..
            } => cursor.update_spend(receipt, |spend| spend.add(usage)),
            Step::SummaryMade(summary) => {
                let index = agent_index(&mut receipt.usage, summary.agent, summary.model);
                receipt.usage[index].spend.attempts += 1;
                if let Some(usage) = summary.usage {
                    receipt.usage[index].spend.add(usage);
                }
            }
            Step::CheckEnded {
                report,
                advisory,
                is_retry,
                ..
            } => self.count_check(report, advisory, is_retry),
            Step::IterationStarted {
                story: Some(story), ..
            } => {
                let is_same =
                    |tally: &StoryTally| tally.id == story.id && tally.title == story.title;
                let index = find_or_add(&mut receipt.stories, is_same);
                let tally = &mut receipt.stories[index];
                tally.id = story.id;
                tally.title = story.title;
                tally.iterations += 1;
                tally.result = None;
                cursor.story = Some(index);
            }
            Step::IterationEnded { result, reason, .. } => {
                if let Some(index) = cursor.story.take() {
                    receipt.stories[index].result = Some(result);
                    receipt.stories[index].reason = reason;
                }
            }
            Step::Waiting { until, .. } => receipt.waiting_until = Some(until),
            Step::Doubted { doubt } => doubt.add_to(&mut receipt.doubts),
            Step::Reviewed { review } => cursor.count_review(receipt, review),
            Step::Finishing => self.is_finishing = true,
            Step::Committed { commits } => receipt.commits.extend(commits),
            Step::DeliveryDeferred { branch, reason, .. } => {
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
            } => take_back(receipt, &commits, &stories),
            Step::Undone { to, .. } => {
                let change = format!("put the work tree back to step {to}.");
                receipt.hint = Some(format!("Since then, `ralph undo` has {change}"));
                receipt.review.push(format!("`ralph undo` {change}"));
            }
            Step::ChangesWithheld { text } => {
                self.withheld.push(text.clone());
                add_once(&mut receipt.review, text);
            }
            Step::Reported { section, text } => match section {
                ReceiptSection::Outcome => add_once(&mut receipt.outcome, text),
                ReceiptSection::Review => add_once(&mut receipt.review, text),
            },
            Step::RunStopped {
                ending,
                verified,
                tree,
            } => {
                receipt.result = ending.result;
                receipt.reason = ending.reason;
                receipt.hint = ending.hint;
                receipt.verified = verified;
                self.tree = tree;
            }
            step => {
                if let Some(index) = cursor.story {
                    add_evidence(&mut receipt.stories[index], step);
                }
            }
        }
    }

    fn count_check(&mut self, report: CheckReport, advisory: bool, is_retry: bool) {
        let index = find_or_add(&mut self.receipt.checks, |tally| tally.name == report.name);
        let tally = &mut self.receipt.checks[index];
        if tally.runs == 0 && !self.is_finishing {
            tally.passed_at_start = Some(report.passed);
        }
        tally.name = report.name;
        tally.passed = report.passed;
        tally.advisory = advisory;
        tally.flaky |= is_retry && report.passed;
        tally.runs += 1;
        tally.failures += u32::from(!report.passed);
        tally.output_tail = (!report.passed).then_some(report.output_tail);
    }
}

impl Cursor {
    /// Applies `update` to each total that the worker's present attempt counts towards.
    fn update_spend(&mut self, receipt: &mut Receipt, update: impl Fn(&mut Spend)) {
        update(&mut self.spend);
        if let (Some(phase), Some(agent)) = (self.phase, self.agent) {
            update(&mut receipt.phases[phase].spend);
            update(&mut receipt.usage[agent].spend);
        }
    }

    /// Counts a round of review, of the worker's story or else of a loop's completion.
    fn count_review(&mut self, receipt: &mut Receipt, review: Review) {
        let tally = match self.story {
            Some(index) => &mut receipt.stories[index].review,
            None => &mut receipt.completion_review,
        };
        let rounds = tally.as_ref().map_or(0, |earlier| earlier.rounds) + 1;
        let mut spend = tally.as_ref().map(|it| it.spend).unwrap_or_default();
        spend += std::mem::take(&mut self.spend);
        *tally = Some(ReviewTally {
            review,
            rounds,
            spend,
        });
    }
}

/// Returns the line, if any, that points a step out to a reviewer.
fn remark_on(step: &Step) -> Option<String> {
    Some(match step {
        Step::RunResumed { reloaded: true, .. } => "The configuration was reloaded mid-run.".into(),
        Step::QuestionAsked { question } | Step::Parked { question } => {
            format!("The agent asked: {question}")
        }
        Step::MessageReceived { message, .. } => match message {
            Message::Steer { text } => format!("You steered it: {}", headline(text, 500)),
            Message::Answer { text, .. } => format!("You answered: {}", headline(text, 500)),
        },
        Step::HandedOver { reason } => format!("{reason}."),
        Step::OverageBegan { agent } => overage_remark(agent),
        _ => return None,
    })
}

/// Adds what a step shows of a story's new tests or of its race.
fn add_evidence(story: &mut StoryTally, step: Step) {
    match step {
        Step::NewTestsTried { tests, .. } => story.new_tests = tests,
        Step::CandidateEnded { candidate, .. } => {
            story.candidates.retain(|it| it.number != candidate.number);
            story.candidates.push(candidate);
            story.candidates.sort_by_key(|it| it.number);
            story.chosen = None;
        }
        Step::CandidateChosen { number, .. } => story.chosen = Some(number),
        _ => {}
    }
}

/// Removes the commits that the user has taken back, and marks their stories as not done.
fn take_back(receipt: &mut Receipt, commits: &[CommitId], stories: &[Story]) {
    let gone = receipt
        .commits
        .extract_if(.., |commit| commits.contains(&commit.id));
    let gone = list(gone.map(|commit| format!("{} {}", commit.short_id(), commit.subject)));
    receipt.review.push(format!("You took back {gone}."));
    for tally in &mut receipt.stories {
        if stories.iter().any(|story| story.id == tally.id) {
            tally.result = Some(IterationResult::Blocked);
            tally.reason = "you took its commits back".to_owned();
        }
    }
}

/// Returns the index of the tally for an agent and model, adding one if there is none.
fn agent_index(tallies: &mut Vec<AgentTally>, agent: String, model: Option<String>) -> usize {
    let index = find_or_add(tallies, |it| it.agent == agent && it.model == model);
    tallies[index].agent = agent;
    tallies[index].model = model;
    index
}

/// Returns the index of the wanted tally. If there is none, it adds a blank one to be named.
fn find_or_add<T: Default>(tallies: &mut Vec<T>, is_wanted: impl Fn(&T) -> bool) -> usize {
    tallies.iter().position(is_wanted).unwrap_or_else(|| {
        tallies.push(T::default());
        tallies.len() - 1
    })
}

fn add_once(lines: &mut Vec<String>, line: String) {
    if !lines.contains(&line) {
        lines.push(line);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn record(at: Timestamp, mut step: Value) -> Record {
        step["seq"] = json!(1);
        step["at"] = json!(at);
        serde_json::from_value(step).unwrap()
    }

    fn setup() -> Value {
        let blob = json!({"blob": "b"});
        json!({"ralph_version": "1", "workflow": blob, "flags": blob, "plugins": []})
    }

    fn started() -> ReceiptReader {
        let start = json!({
            "type": "run-started", "format": 1, "run": "", "project": "", "repository": "",
            "setup": setup(),
        });
        ReceiptReader::new(record(Timestamp::MIN, start)).unwrap()
    }

    #[test]
    fn withheld_changes_are_listed_only_until_the_run_is_resumed() {
        let resumed = json!({
            "type": "run-resumed", "format": 2, "setup": setup(), "reloaded": false,
            "renews_budget": false,
        });
        let mut reader = started();
        for step in [
            json!({"type": "reported", "section": "review", "text": "a remark"}),
            json!({"type": "changes-withheld", "text": "at the first stop"}),
            resumed,
            json!({"type": "changes-withheld", "text": "at the second stop"}),
        ] {
            reader.read(record(Timestamp::MIN, step));
        }
        assert_eq!(reader.finish().review, ["a remark", "at the second stop"]);
    }

    #[test]
    fn wild_times_do_not_overflow_the_durations() {
        let mut reader = started();
        let step = json!({"type": "phase-entered", "phase": "p", "entry": 1, "policy_digest": "d"});
        let entry = record(Timestamp::MIN, step);
        for at in [Timestamp::MIN, Timestamp::MAX].repeat(30_000) {
            reader.read(Record {
                at,
                ..entry.clone()
            });
        }
        let receipt = reader.finish();
        assert_eq!(receipt.duration_ms, u64::MAX);
        assert_eq!(receipt.phases[0].duration_ms, u64::MAX);
    }
}
