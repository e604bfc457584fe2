//! The simulated computer: everything that outlasts a run's process, and the clock.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use ralph_model::ports::Clock;
use ralph_model::{CommitId, Halt, Message, Record, WorkerId, Workflow};

use crate::fault::Fault;
use crate::paths::{INSTALLED, file_key, is_in_project};
use crate::repository::{Files, Repository, StoredCommit, copy_file};
use crate::source::BoardState;

/// The real time for which a script may wait for a record, before its test fails.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// The simulated computer, which all the ports share.
pub(crate) struct Machine {
    state: Mutex<MachineState>,
    /// Wakes the scripts that wait, after each record and each fault.
    pub changed: Condvar,
    /// The backlog's path, if the run has a backlog.
    pub backlog: Option<String>,
    /// The files and directories whose changes do not count as work.
    untracked: Vec<String>,
}

/// The contents of the simulated disk, and the state of the run's process.
#[derive(Default)]
pub(crate) struct MachineState {
    /// All commits, whoever made them.
    pub repository: Repository,
    /// The user's checkout. Its files include those outside the project.
    pub user: Directory,
    /// The branches and other references that the run has made in the user's repository.
    pub references: BTreeMap<String, CommitId>,
    /// The time until which another git command holds a lock in the user's checkout.
    pub locked_until: Timestamp,
    /// The workers' checkouts.
    pub checkouts: BTreeMap<WorkerId, Directory>,
    /// The state to which each checkout that is in a trial goes back afterwards.
    pub trials: BTreeMap<WorkerId, Directory>,
    /// All snapshots. A snapshot's id is its index.
    pub snapshots: Vec<Snapshot>,
    /// The shelves, by name.
    pub shelves: BTreeMap<String, ShelfContent>,
    /// The journal's records.
    pub records: Vec<Record>,
    /// The journal's blobs, by digest.
    pub blobs: BTreeMap<String, Vec<u8>>,
    /// The messages that the user has sent to the run, oldest first.
    pub inbox: Vec<Message>,
    /// What the work source holds, if the run has one.
    pub board: BoardState,
    /// The time on the clock.
    pub now: Timestamp,
    /// The length of each sleep of the run's.
    pub sleeps: Vec<Duration>,
    /// The fault to inject, with the number of the record at which it is due.
    pub fault: Option<(u64, Fault)>,
    /// Whether the run's process is dead.
    pub is_killed: bool,
    /// Whether a person has asked the run to stop.
    pub is_interrupted: bool,
}

/// A checkout's files and its HEAD.
#[derive(Clone, Default)]
pub(crate) struct Directory {
    pub files: Files,
    pub head: CommitId,
    /// The time at which an agent last wrote a file here.
    pub last_write: Option<Timestamp>,
}

/// A saved state of a checkout.
#[derive(Clone)]
pub(crate) struct Snapshot {
    pub directory: Directory,
    pub baselines: Baselines,
}

/// The points from which a checkout's changes are counted.
///
/// The run's process keeps them in memory, so a kill loses all that no recorded snapshot has.
#[derive(Clone)]
pub(crate) struct Baselines {
    /// The commit on which the run began.
    pub base: CommitId,
    /// The commit on which the pending commits lie.
    pub accepted: CommitId,
    /// The files at the start of the present cycle.
    pub cycle_start: Files,
    /// The files when their uncommitted changes were last delivered, unless a commit has followed.
    pub delivered: Option<Files>,
}

/// The files that were changed in a checkout and then moved to a shelf.
#[derive(Clone, Default)]
pub(crate) struct ShelfContent {
    /// The files with their changes.
    pub shelved: Files,
    /// The same files without the changes, as they were left in the checkout.
    pub left: Files,
}

impl Machine {
    /// Creates a machine on which the user has one commit, with no files.
    pub(crate) fn new(workflow: &Workflow) -> Self {
        let mut state = MachineState::default();
        state.user.head = state.repository.add(StoredCommit {
            subject: "start".to_owned(),
            ..StoredCommit::default()
        });
        let backlog = workflow.backlog_file().map(|spec| file_key(&spec.path));
        let mut untracked = Vec::from_iter(workflow.hidden_files().map(file_key));
        untracked.extend(backlog.clone());
        untracked.push(INSTALLED.to_owned());
        Self {
            state: Mutex::new(state),
            changed: Condvar::new(),
            backlog,
            untracked,
        }
    }

    /// Locks the state for the test or the user, both of which outlive a kill.
    pub(crate) fn state(&self) -> MutexGuard<'_, MachineState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Locks the state for a port. Fails after a kill, so that the run's threads change nothing.
    pub(crate) fn live(&self) -> io::Result<MutexGuard<'_, MachineState>> {
        let state = self.state();
        if state.is_killed {
            return Err(killed());
        }
        Ok(state)
    }

    /// Blocks until the records satisfy `is_due`, or the run is killed or interrupted.
    pub(crate) fn wait_for(&self, is_due: impl Fn(&[Record]) -> bool) {
        let must_wait = |state: &mut MachineState| {
            !(state.is_killed || state.is_interrupted || is_due(&state.records))
        };
        let (_state, wait) = self
            .changed
            .wait_timeout_while(self.state(), LONGEST_WAIT, must_wait)
            .unwrap_or_else(PoisonError::into_inner);
        assert!(
            !wait.timed_out(),
            "a script waits for a record that does not come"
        );
    }

    /// Returns those of `files` that count as work.
    pub(crate) fn tracked(&self, files: &Files) -> Files {
        let mut files = files.clone();
        for untracked in &self.untracked {
            files.retain(|path, _| !Path::new(path).starts_with(untracked));
        }
        files
    }

    /// Returns the content of a commit of `files`: the tracked ones, and the backlog of `parent`.
    pub(crate) fn staged(&self, files: &Files, parent: &Files) -> Files {
        let mut staged = self.tracked(files);
        if let Some(backlog) = &self.backlog {
            copy_file(parent, backlog, &mut staged);
        }
        staged
    }
}

/// Returns the error with which every port fails after a kill.
pub(crate) fn killed() -> io::Error {
    io::Error::other("the process was killed")
}

impl MachineState {
    /// Returns a worker's checkout, which must be open.
    pub(crate) fn checkout(&mut self, worker: WorkerId) -> &mut Directory {
        self.checkouts
            .get_mut(&worker)
            .expect("a checkout is used only while it is open")
    }

    /// Returns the files among which a worker finds `path`. Outside the project, they are the
    /// user's.
    pub(crate) fn files_for(&mut self, worker: WorkerId, path: impl AsRef<Path>) -> &mut Files {
        if is_in_project(path) {
            &mut self.checkout(worker).files
        } else {
            &mut self.user.files
        }
    }
}

/// A clock that never blocks: a sleep only moves it forward.
impl Clock for Machine {
    fn now(&self) -> Timestamp {
        self.state().now
    }

    fn zone(&self) -> jiff::tz::TimeZone {
        jiff::tz::TimeZone::UTC
    }

    fn sleep(&self, duration: Duration) -> Result<(), Halt> {
        let mut state = self.live()?;
        if state.is_interrupted {
            return Err(Halt::Interrupted);
        }
        if !duration.is_zero() {
            state.now += duration;
            state.sleeps.push(duration);
        }
        Ok(())
    }
}
