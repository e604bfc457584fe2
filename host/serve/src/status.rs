//! The status file, `$RALPH_HOME/serve/status.json`, which is written for people and other tools.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use ralph_fleet::{Standing, Wait};
use ralph_model::Diagnostic;
use ralph_model::forge::Topic;
use serde::{Deserialize, Serialize};

use crate::budget::Spend;
use crate::store;

const FILE: &str = "status.json";
/// How long a repository stays in the file once nobody serves it.
const MEMORY: SignedDuration = SignedDuration::from_hours(7 * 24);

/// What the services of one home were doing when they last wrote. Its texts come from a forge.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// Today's spend.
    pub spend: Spend,
    /// The repositories, by host and name.
    pub repositories: BTreeMap<String, RepositoryStatus>,
}

/// Where one repository stands.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RepositoryStatus {
    /// The process that serves it, unless that has exited. A killed one stays here.
    pub pid: Option<u32>,
    /// When this was written.
    pub updated_at: Timestamp,
    /// When a pass last succeeded.
    pub passed_at: Option<Timestamp>,
    /// Why the last pass failed, if it did.
    pub problem: Option<Diagnostic>,
    /// Its labelled issues, and then their open requests.
    pub topics: Vec<TopicStatus>,
}

/// Where an issue or a request stands.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TopicStatus {
    /// The issue or the request.
    pub topic: Topic,
    /// Its title.
    pub title: String,
    /// Its page.
    pub url: String,
    /// Its standing in a word.
    pub state: TopicState,
    /// What there is to add, or nothing.
    pub reason: String,
}

/// A topic's standing in a word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TopicState {
    /// It has not been looked at yet.
    New,
    /// It needs work, and waits for its turn or for the budget.
    Queued,
    /// A piece of it is running.
    Working,
    /// The issue has an open request.
    Requested,
    /// It waits for CI, a reviewer, another issue, the forge or another instance.
    Waiting,
    /// Nothing happens until a person acts.
    NeedsPerson,
    /// The last try has met an error, and there will be another.
    Failing,
    /// Nobody with write access has asked for work on it.
    Ignored,
    /// The request has been merged.
    Merged,
    /// It has been closed.
    Closed,
}

impl TopicState {
    /// Returns the state and the reason that a standing comes to.
    pub(crate) fn of(standing: &Standing) -> (Self, &str) {
        match standing {
            Standing::Requested { url, .. } => (Self::Requested, url),
            Standing::Waiting {
                wait: Wait::Capacity,
                ..
            } => (Self::Queued, ""),
            Standing::Waiting { reason, .. } => (Self::Waiting, reason),
            Standing::NeedsPerson { reason } => (Self::NeedsPerson, reason),
            Standing::Merged => (Self::Merged, ""),
            Standing::Closed => (Self::Closed, ""),
            Standing::Ignored => (
                Self::Ignored,
                "nobody with write access asks for work on it",
            ),
        }
    }

    /// Returns the word, as JSON has it.
    pub fn word(self) -> String {
        let word = serde_json::to_value(self).unwrap_or_default();
        word.as_str().unwrap_or_default().to_owned()
    }
}

impl Status {
    /// Reads the status of the services in `home`. It is empty if none has run there.
    pub fn read(home: &Path) -> Result<Self, Diagnostic> {
        store::read(&store::path(home, FILE))
    }

    /// Writes this into the file, and keeps the repositories of other services.
    pub(crate) fn save(mut self, home: &Path) -> Result<(), Diagnostic> {
        let file = store::path(home, FILE);
        let _lock = store::lock_file(&file)?;
        for (name, other) in Self::read(home).unwrap_or_default().repositories {
            if other.updated_at + MEMORY > Timestamp::now() {
                self.repositories.entry(name).or_insert(other);
            }
        }
        store::write(&file, &self)
    }
}
