//! All that outlasts a run's process, and the clock.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use ralph_model::ports::Clock;
use ralph_model::{CommitId, Halt, Record, WorkerId, Workflow};

use crate::checkout::Snapshot;
use crate::journal::Fault;
use crate::repository::{Files, Repository, StoredCommit, copy_file};

/// Turns a script that waits for something that never comes into a failed test.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// What every port works on.
pub(crate) struct Machine {
    state: Mutex<MachineState>,
    /// Signalled with each record, and at a fault.
    pub recorded: Condvar,
    /// The backlog's path, if the run has one.
    pub backlog: Option<String>,
    /// The files and directories whose changes are nobody's work.
    untracked: Vec<PathBuf>,
}

#[derive(Default)]
pub(crate) struct MachineState {
    pub repository: Repository,
    pub user: Directory,
    /// The run's own branches in the user's repository.
    pub branches: BTreeMap<String, CommitId>,
    /// Until when another git command holds a lock in the user's checkout.
    pub locked_until: Timestamp,
    pub checkouts: BTreeMap<WorkerId, Directory>,
    /// Each checkout that is in a trial, as it was before.
    pub trials: BTreeMap<WorkerId, Directory>,
    pub snapshots: Vec<Snapshot>,
    /// The files on each shelf, as they were before and after being shelved.
    pub shelves: BTreeMap<String, [Files; 2]>,
    pub records: Vec<Record>,
    pub blobs: BTreeMap<String, Vec<u8>>,
    pub sleeps: Vec<Duration>,
    /// The fault to come, and the number of the record at which it does.
    pub fault: Option<(u64, Fault)>,
    pub is_killed: bool,
    pub is_interrupted: bool,
}

/// A checkout's files and its HEAD.
#[derive(Clone, Default)]
pub(crate) struct Directory {
    pub files: Files,
    pub head: CommitId,
}

impl Machine {
    /// A machine on which the user has one commit, with no files.
    pub(crate) fn new(workflow: &Workflow) -> Self {
        let mut state = MachineState::default();
        let subject = "start".to_owned();
        let root = StoredCommit {
            parent: None,
            subject,
            files: Files::new(),
            label: None,
        };
        state.user.head = state.repository.add(root);
        let backlog = workflow.backlog().map(|spec| spec.path.as_path());
        let untracked = workflow
            .hidden_files()
            .chain(backlog)
            .chain([crate::INSTALLED.as_ref()]);
        Self {
            state: Mutex::new(state),
            recorded: Condvar::new(),
            backlog: backlog.map(|path| path.display().to_string()),
            untracked: untracked.map(Path::to_owned).collect(),
        }
    }

    /// The state, for the test and the user, who outlive a kill.
    pub(crate) fn state(&self) -> MutexGuard<'_, MachineState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The state, for a port. It fails after a kill, so that the threads that are left do nothing.
    pub(crate) fn live(&self) -> io::Result<MutexGuard<'_, MachineState>> {
        Some(self.state())
            .filter(|state| !state.is_killed)
            .ok_or_else(killed)
    }

    /// Blocks until the records satisfy `is_due`, or a fault has struck.
    pub(crate) fn wait_for(&self, is_due: impl Fn(&[Record]) -> bool) {
        let must_wait = |state: &mut MachineState| {
            !(state.is_killed || state.is_interrupted || is_due(&state.records))
        };
        let waited = self
            .recorded
            .wait_timeout_while(self.state(), LONGEST_WAIT, must_wait);
        let has_timed_out = waited.unwrap_or_else(PoisonError::into_inner).1.timed_out();
        assert!(
            !has_timed_out,
            "a script waits for a record that does not come"
        );
    }

    /// The files that count as work.
    pub(crate) fn tracked(&self, files: &Files) -> Files {
        let is_untracked = |path: &str| {
            self.untracked
                .iter()
                .any(|it| Path::new(path).starts_with(it))
        };
        let mut files = files.clone();
        files.retain(|path, _| !is_untracked(path));
        files
    }

    /// What a commit of `files` holds, if its parent holds `parent`. The backlog stays as it is.
    pub(crate) fn staged(&self, files: &Files, parent: &Files) -> Files {
        let mut staged = self.tracked(files);
        if let Some(backlog) = &self.backlog {
            copy_file(parent, backlog, &mut staged);
        }
        staged
    }
}

pub(crate) fn killed() -> io::Error {
    io::Error::other("the process was killed")
}

impl MachineState {
    pub(crate) fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + self.sleeps.iter().sum::<Duration>()
    }

    pub(crate) fn checkout(&mut self, worker: WorkerId) -> &mut Directory {
        self.checkouts
            .get_mut(&worker)
            .expect("a checkout is used only while it is open")
    }
}

/// Time passes only by sleeping, and sleeping takes none.
impl Clock for Machine {
    fn now(&self) -> Timestamp {
        self.state().now()
    }

    fn zone(&self) -> jiff::tz::TimeZone {
        jiff::tz::TimeZone::UTC
    }

    fn sleep(&self, duration: Duration) -> Result<(), Halt> {
        let mut state = self.live()?;
        if state.is_interrupted {
            return Err(Halt::Interrupted);
        }
        state
            .sleeps
            .extend(Some(duration).filter(|it| !it.is_zero()));
        Ok(())
    }
}
