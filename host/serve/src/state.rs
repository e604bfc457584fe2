//! What the service remembers between passes, and what follows from it. It has no I/O.
//!
//! A topic's waits are counted in its repository's passes, so they stretch when those back off.

use std::collections::BTreeMap;
use std::fs::File;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use ralph_fleet::{PieceId, Standing, Wait};
use ralph_model::forge::{IssueNumber, Topic};
use ralph_model::text::headline;
use ralph_model::{CommitId, Diagnostic};
use ralph_process::secrets::mask;

use crate::event::PieceResult;
use crate::probe::Probe;
use crate::status::{TopicState, TopicStatus};

/// The most passes for which something that has failed is left alone.
const LONGEST_BACKOFF: u64 = 32;
/// The most passes between two tries at what another instance or the forge holds up. CI that has
/// just started is probed so many times as often as anything else.
const LONGEST_PATIENCE: u64 = 10;
/// How late a pass may be, beyond three intervals, before the service counts as unhealthy.
const LATENESS: Duration = Duration::from_mins(5);
const TITLE_LIMIT: usize = 120;
const REASON_LIMIT: usize = 300;

/// Returns the number of passes to wait after so many failures in a row.
pub(crate) fn backoff(failures: u32) -> u64 {
    2_u64.saturating_pow(failures).min(LONGEST_BACKOFF)
}

/// One repository.
#[derive(Default)]
pub(crate) struct RepositoryState {
    /// The lock that makes this process the one in its home that serves the repository.
    pub lock: Option<File>,
    pub is_standing_by: bool,
    /// The jobs of an earlier process, until a pass has found their topics.
    pub inherited: Vec<PieceId>,
    pub topics: BTreeMap<Topic, TopicEntry>,

    /// The number of passes that have begun.
    pub pass: u64,
    pub is_passing: bool,
    /// When the next pass is due, if not at once.
    pub due_at: Option<Instant>,
    /// Whether the last pass has read the lists, so that the next may probe.
    pub has_listed: bool,
    pub passed_at: Option<Timestamp>,
    /// The last pass's error, and how many have failed in a row.
    pub problem: Option<Diagnostic>,
    pub failed_passes: u32,

    /// When it was last given a run, on a counter that all repositories share.
    pub turn: u64,
    /// How many jobs have failed in a row, which may be for a reason that all of them share.
    pub failed_jobs: u32,
    /// The pass before which no job starts.
    pub held_until: u64,
    pub totals: Totals,
}

/// What a repository has come to since the service started.
#[derive(Default)]
pub(crate) struct Totals {
    pub passes: u64,
    pub failed_passes: u64,
    pub problems: u64,
    pub pieces: BTreeMap<PieceResult, u64>,
    pub cost: f64,
}

/// What a list says of a topic.
#[derive(Debug, Clone, Default)]
pub(crate) struct Listed {
    pub title: String,
    pub url: String,
    /// A hash of all of it, which tells of a change.
    pub hash: u64,
    pub updated_at: Timestamp,
    /// The issue itself, or the one that the request is for.
    pub issue: IssueNumber,
    /// The issues that an issue's text depends on.
    pub dependencies: Vec<IssueNumber>,
    /// A request's head.
    pub head: Option<CommitId>,
}

/// One issue or request.
#[derive(Default)]
pub(crate) struct TopicEntry {
    pub listed: Listed,
    pub standing: Option<Standing>,
    /// Whether it needs a step.
    pub is_due: bool,
    /// Whether it has left its list, so that its next step is its last.
    pub has_left: bool,
    /// When it becomes due again, since a further change may hide in the second of its last.
    pub recheck_at: Option<Timestamp>,
    pub probes: Vec<Probe>,
    /// The passes in which it last changed, and last had a step.
    pub changed_in: u64,
    pub stepped_in: u64,
    /// The pass before which it is left alone.
    pub held_until: u64,
    /// The last try's error, and how many have failed in a row.
    pub problem: Option<Diagnostic>,
    pub failures: u32,
    /// The piece whose job exists.
    pub job: Option<PieceId>,
    /// Whether a tender has it, and whether that has got as far as running a piece.
    pub is_tended: bool,
    pub is_working: bool,
    /// The state and the reason that were last reported.
    pub reported: Option<(TopicState, String)>,
}

impl TopicEntry {
    /// Notes that something has happened to it, so that it gets a step at once.
    pub(crate) fn wake(&mut self, pass: u64) {
        self.is_due = true;
        self.changed_in = pass;
        self.held_until = 0;
    }

    /// Notes what a step has come to. The forge and another instance are asked again in a while.
    pub(crate) fn rest(&mut self, standing: Standing, pass: u64) {
        self.standing = Some(standing);
        self.stepped_in = pass;
        let is_unseen = match self.wait() {
            Some(Wait::Forge) => true,
            Some(Wait::Dependency) => self.probes.is_empty(),
            _ => false,
        };
        self.is_due |= is_unseen;
        if is_unseen || self.wait() == Some(Wait::Claim) {
            self.held_until = pass + self.patience(pass);
        }
        // A topic is queued before each try, which says nothing of how that will go.
        if self.wait() != Some(Wait::Capacity) {
            self.problem = None;
            self.failures = 0;
        }
    }

    /// Notes an error, and backs off.
    pub(crate) fn fail(&mut self, problem: Diagnostic, pass: u64) {
        self.problem = Some(problem);
        self.failures += 1;
        self.held_until = pass + backoff(self.failures);
    }

    pub(crate) fn wait(&self) -> Option<Wait> {
        match self.standing {
            Some(Standing::Waiting { wait, .. }) => Some(wait),
            _ => None,
        }
    }

    /// Returns how many passes may go by between two looks. What has waited long can wait longer.
    fn patience(&self, pass: u64) -> u64 {
        ((pass - self.changed_in) / 4).clamp(1, LONGEST_PATIENCE)
    }

    /// Whether a pass is to take a step on it. A topic that has a job is its tender's business.
    pub(crate) fn needs_step(&self, pass: u64) -> bool {
        let is_free = !self.is_tended && (self.job.is_none() || self.has_left);
        self.is_due && is_free && pass >= self.held_until
    }

    /// Whether it needs a tender, now or once it is no longer held.
    pub(crate) fn is_queued(&self) -> bool {
        let needs_work = matches!(self.wait(), Some(Wait::Capacity | Wait::Claim)) && !self.is_due;
        (needs_work || self.job.is_some()) && !self.is_tended && !self.has_left
    }

    pub(crate) fn status(&self, topic: Topic) -> TopicStatus {
        let (state, reason) = match (&self.problem, &self.standing) {
            _ if self.is_working => (TopicState::Working, ""),
            (Some(problem), _) => (TopicState::Failing, &*problem.message),
            (None, Some(standing)) => TopicState::of(standing),
            (None, None) => (TopicState::New, ""),
        };
        let reason = Vec::from_iter(reason.split_whitespace()).join(" ");
        TopicStatus {
            topic,
            title: headline(&mask(&self.listed.title), TITLE_LIMIT),
            url: self.listed.url.clone(),
            state,
            reason: headline(&mask(&reason), REASON_LIMIT),
        }
    }
}

impl RepositoryState {
    /// Returns the number of pieces that are running, or about to.
    pub(crate) fn running(&self) -> usize {
        self.inherited.len() + self.topics.values().filter(|it| it.is_tended).count()
    }

    /// Returns the topic that is next in line. Jobs that exist come first, and then requests, so
    /// that what has been begun is finished. `is_held` leaves only the jobs that exist.
    pub(crate) fn next_topic(&self, is_held: bool) -> Option<(Topic, &TopicEntry)> {
        let topics = self.topics.iter().map(|(topic, entry)| (*topic, entry));
        let ready = topics.filter(|(_, entry)| {
            entry.is_queued() && self.pass >= entry.held_until && (entry.job.is_some() || !is_held)
        });
        ready.min_by_key(|(topic, entry)| {
            let is_issue = matches!(topic, Topic::Issue(_));
            (entry.job.is_none(), entry.failures, is_issue, *topic)
        })
    }

    /// Returns the probe that is most overdue, and notes that it is made in this pass.
    pub(crate) fn next_probe(&mut self) -> Option<(Topic, Probe)> {
        let pass = self.pass;
        let mut probes = Vec::new();
        for (topic, entry) in &mut self.topics {
            if entry.is_due || entry.is_tended {
                continue;
            }
            let ci_patience = (entry.wait() == Some(Wait::Ci)).then(|| entry.patience(pass));
            for probe in &mut entry.probes {
                let patience = ci_patience.filter(|_| probe.is_of_ci());
                let waited = (pass - probe.made_in) * LONGEST_PATIENCE;
                probes.push((waited / patience.unwrap_or(LONGEST_PATIENCE), *topic, probe));
            }
        }
        let (_, topic, probe) = probes.into_iter().max_by_key(|(urgency, ..)| *urgency)?;
        probe.made_in = pass;
        Some((topic, probe.clone()))
    }

    /// Says what is wrong, unless the last pass has succeeded and the next is not overdue.
    pub(crate) fn ailment(&self, interval: Duration, now: Timestamp) -> Option<&'static str> {
        let allowed = interval.saturating_mul(3).saturating_add(LATENESS);
        match self.passed_at {
            _ if self.problem.is_some() => Some("its last pass has failed"),
            None => Some("its first pass has not ended"),
            Some(time) if now.duration_since(time).unsigned_abs() > allowed => {
                Some("its next pass is overdue")
            }
            Some(_) => None,
        }
    }
}
