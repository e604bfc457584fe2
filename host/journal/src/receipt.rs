//! The receipt: what a run came to. `docs/json.md` describes its JSON form.

use std::path::PathBuf;

use jiff::Timestamp;
use ralph_model::{
    Candidate, ChangedFile, Commit, Doubt, IterationResult, NewTests, PhaseName, PluginInfo,
    Review, RunId, RunResult, StoryId, Usage,
};
use serde::Serialize;

/// What a run came to, as [`crate::ReceiptReader`] reads it from the journal.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Receipt {
    /// The run's id.
    pub run: RunId,
    /// The root of the work tree that holds the project.
    pub repository: PathBuf,
    /// The directory in which the user started the run.
    pub project: PathBuf,
    /// How the run ended.
    pub result: RunResult,
    /// Why it ended so.
    pub reason: String,
    /// What the user can do next.
    #[serde(rename = "remedy")]
    pub hint: Option<String>,
    /// When the run goes on, if it is waiting for an agent's cooldown.
    pub waiting_until: Option<Timestamp>,
    /// Whether checks were declared, and all passed as the user wrote them on what was delivered.
    pub verified: bool,
    /// Why the run is not verified, although the checks pass.
    pub doubts: Vec<Doubt>,
    /// What was done, in the policies' words.
    pub outcome: Vec<String>,
    /// The stories worked on, each with how its last iteration ended.
    pub stories: Vec<StoryTally>,
    /// The reviewer's last answer on a loop's completion.
    pub completion_review: Option<ReviewTally>,
    /// The run's commits, oldest first, without those that the user has taken back.
    pub commits: Vec<Commit>,
    /// Where the commits are, if they have not reached the user's branch.
    pub waiting: Option<WaitingWork>,
    /// All that the run changed, committed or not. It is empty until the run has stopped.
    pub changed_files: Vec<ChangedFile>,
    /// The results of each check.
    pub checks: Vec<CheckTally>,
    /// What a reviewer should look at.
    pub review: Vec<String>,
    /// When the run first started.
    pub started_at: Timestamp,
    /// The working time, which leaves out the time between a stop and a resumption.
    pub duration_ms: u64,
    /// The time and usage of each phase.
    pub phases: Vec<PhaseTally>,
    /// The usage of each agent and model.
    pub usage: Vec<AgentTally>,
    /// The plugins that the run last used.
    pub plugins: Vec<PluginInfo>,
}

/// Commits that wait on the run's own branch.
#[derive(Debug, Clone, Serialize)]
pub struct WaitingWork {
    /// The branch's name.
    pub branch: String,
    /// The command that merges them.
    pub command: String,
    /// Why the commits could not be delivered.
    pub reason: String,
}

/// What came of one story.
#[derive(Debug, Clone, Default, Serialize)]
pub struct StoryTally {
    /// The story's id.
    pub id: StoryId,
    /// The story's title.
    pub title: String,
    /// How many iterations were begun at the story.
    pub iterations: u32,
    /// How the last iteration ended. `None` while it is going on.
    pub result: Option<IterationResult>,
    /// Why the last iteration ended so.
    pub reason: String,
    /// The reviewer's last answer on the story.
    pub review: Option<ReviewTally>,
    /// How the story's new tests fared on the code as it was.
    pub new_tests: Option<NewTests>,
    /// The tries of the story's last race.
    pub candidates: Vec<Candidate>,
    /// The number of the try that was chosen.
    pub chosen: Option<u32>,
}

/// A reviewer's last answer, with what all its rounds have cost.
#[derive(Debug, Clone, Serialize)]
pub struct ReviewTally {
    /// The last answer.
    #[serde(flatten)]
    pub review: Review,
    /// How many answers the reviewer gave.
    pub rounds: u32,
    /// The usage of all the rounds.
    #[serde(flatten)]
    pub spend: Spend,
}

/// The results of one check.
#[derive(Debug, Clone, Default, Serialize)]
pub struct CheckTally {
    /// The check's name.
    pub name: String,
    /// Whether the latest run of it passed.
    pub passed: bool,
    /// Whether the first run of it passed. `None` for a check that runs only at the finish.
    pub passed_at_start: Option<bool>,
    /// Whether a failure of it is only reported.
    pub advisory: bool,
    /// Whether it has failed and then passed on the same files.
    pub flaky: bool,
    /// How often it ran.
    pub runs: u32,
    /// How often it failed.
    pub failures: u32,
    /// The end of its latest output, if that run failed.
    pub output_tail: Option<String>,
}

/// The time and usage of one phase.
#[derive(Debug, Clone, Default, Serialize)]
pub struct PhaseTally {
    /// The phase's name.
    pub name: PhaseName,
    /// How often the phase was entered.
    pub entries: u32,
    /// The working time spent in the phase.
    pub duration_ms: u64,
    /// The usage of the phase's attempts.
    #[serde(flatten)]
    pub spend: Spend,
}

/// The usage of one agent with one model.
#[derive(Debug, Clone, Default, Serialize)]
pub struct AgentTally {
    /// The agent's name.
    pub agent: String,
    /// The model that the user named for it.
    pub model: Option<String>,
    /// The usage of its attempts.
    #[serde(flatten)]
    pub spend: Spend,
}

/// Usage over some attempts. What no attempt reported is unknown, never zero.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Spend {
    /// How many attempts were started.
    pub attempts: u32,
    /// How many of them have a count of tokens.
    pub attempts_with_tokens: u32,
    /// How many of them have a cost, reported or estimated.
    pub attempts_with_cost: u32,
    /// The sum of what is known.
    #[serde(flatten, serialize_with = "usage_or_nulls")]
    pub usage: Option<Usage>,
}

/// Serializes a usage, with null for each key if there is none, so that scripts can rely on the
/// keys.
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
    /// Adds the usage of an attempt that `attempts` has counted already.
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
    /// Returns the usage of all agents together.
    pub fn total(&self) -> Spend {
        let mut total = Spend::default();
        for agent in &self.usage {
            total += agent.spend;
        }
        total
    }
}

/// Returns what the user is told when an agent begins to use paid credits.
pub fn overage_remark(agent: &str) -> String {
    format!(
        "`{agent}` is past its plan's limit, and now spends paid credits. With \
         `overage = \"wait\"` in its `[agents]` table, it would wait for the reset."
    )
}
