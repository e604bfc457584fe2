//! The coordinator owns what workers share: the journal, the budget, agents' cooldowns, the backlog
//! and the run's branch.
//!
//! A worker reaches it through a [`Link`]. Requests are served one at a time, on the thread that
//! makes them, so a run with one worker needs no second thread.

mod backlog;
mod branch;
mod recorder;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use ralph_model::checkout::Destination;
use ralph_model::{Assignment, CommitId, Halt, Record, Step, WorkerId};

use self::backlog::SourceStore;
pub(crate) use self::backlog::{BacklogCache, BacklogStore, FileCache, FileStore, SourceCache};
pub(crate) use self::branch::RunBranch;
pub(crate) use self::recorder::Recorder;
use crate::state::{SharedState, WorkerState};

/// The owner of a run's shared state.
pub(crate) struct Coordinator {
    pub recorder: Recorder,
    destination: Box<dyn Destination>,
    backlog: Option<BacklogCache>,
    /// The states of numbered workers that an earlier process has left, until each is started.
    unfinished: BTreeMap<u32, WorkerState>,
}

impl Coordinator {
    /// Makes a coordinator, and returns the first link to it.
    pub(crate) fn start(
        recorder: Recorder,
        destination: Box<dyn Destination>,
        backlog: Option<BacklogCache>,
        unfinished: BTreeMap<u32, WorkerState>,
    ) -> Link {
        Link(Arc::new(Mutex::new(Self {
            recorder,
            destination,
            backlog,
            unfinished,
        })))
    }

    /// Returns the shared state, as of the last record.
    pub(crate) fn state(&self) -> &SharedState {
        &self.recorder.state
    }

    /// Applies the record of a resumption to the workers that have not been started yet.
    pub(crate) fn resume_unfinished(&mut self, record: &Record) {
        for state in self.unfinished.values_mut() {
            state.apply(record, &self.recorder.state);
        }
    }

    /// Hands out the next numbered worker that an earlier process has left.
    pub(crate) fn take_unfinished_worker(
        &mut self,
        is_wanted: impl Fn(&Assignment) -> bool,
    ) -> Option<(u32, WorkerState)> {
        self.unfinished
            .extract_if(.., |_, state| {
                state.assignment.as_ref().is_some_and(&is_wanted)
            })
            .next()
    }

    /// Finds out and records how a landing ended, if a crash came between its two records.
    pub(crate) fn reconcile_landing(&mut self) -> Result<(), Halt> {
        let Some((worker, commit)) = self.state().branch.landing.clone() else {
            return Ok(());
        };
        // In format 1, the user's branch moved between the two records.
        let step = match self.destination.find(&commit)? {
            Some(commit) => Step::Committed {
                commits: vec![commit],
            },
            None => Step::NotLanded,
        };
        let record = self.recorder.append(WorkerId::Lead, step, None)?;
        if let Some(state) = self.unfinished.get_mut(&worker) {
            state.apply(&record, &self.recorder.state);
        }
        Ok(())
    }

    /// Reopens the stories of those among the commits that the user has taken back, and records it.
    /// Returns whether there were any.
    pub(crate) fn reopen_taken_back(
        &mut self,
        commits: &[CommitId],
        sets_aside: bool,
    ) -> Result<bool, Halt> {
        if commits.is_empty() {
            return Ok(false);
        }
        let commits = self.destination.taken_back(commits)?;
        if commits.is_empty() {
            return Ok(false);
        }
        let stories = self.state().history.stories_of(&commits);
        if let Some(mut backlog) = self.backlog() {
            for story in &stories {
                backlog.reopen(story)?;
            }
        }
        self.recorder.record(Step::TakenBack {
            commits,
            stories,
            sets_aside,
        })?;
        Ok(true)
    }

    /// Returns access to the run's branch.
    pub(crate) fn branch(&mut self) -> RunBranch<'_> {
        RunBranch {
            recorder: &mut self.recorder,
            destination: &mut *self.destination,
        }
    }

    /// Returns access to the backlog, or `None` if the run has none.
    pub(crate) fn backlog(&mut self) -> Option<Box<dyn BacklogStore + '_>> {
        let recorder = &mut self.recorder;
        Some(match self.backlog.as_mut()? {
            BacklogCache::Source(cache) => Box::new(SourceStore::new(cache, recorder)),
            BacklogCache::File(cache) => Box::new(FileStore {
                cache,
                recorder,
                destination: &mut *self.destination,
            }),
        })
    }

    /// Returns access to the backlog's file, or `None` if the run has none.
    pub(crate) fn backlog_file(&mut self) -> Option<FileStore<'_>> {
        let Some(BacklogCache::File(cache)) = &mut self.backlog else {
            return None;
        };
        Some(FileStore {
            cache,
            recorder: &mut self.recorder,
            destination: &mut *self.destination,
        })
    }
}

/// One thread's handle on the coordinator.
pub(crate) struct Link(Arc<Mutex<Coordinator>>);

impl Link {
    /// Serves one request. It borrows the link mutably, so that the request cannot make another and
    /// wait for itself.
    pub(crate) fn request<T>(&mut self, serve: impl FnOnce(&mut Coordinator) -> T) -> T {
        serve(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Makes a link for another worker, or for the observer of an attempt.
    pub(crate) fn fork(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}
