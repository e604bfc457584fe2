//! Ports for a run that leaves nothing on disk, and that nobody talks to.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ralph_model::checkout::{CommitDelivery, Destination, WorkerEnv};
use ralph_model::ports::*;
use ralph_model::{Commit, CommitId, Diagnostic, Halt, Message, Record, digest};

use super::absent;
use super::tree::{ScriptedTree, TreeScript, UntrackedTree};
use crate::Ports;

impl Ports {
    /// Clones of `world` must share their state.
    pub(super) fn in_memory<W>(plugins: Arc<dyn Plugins>, world: &W) -> Self
    where
        W: Agents + Checks + TreeScript + ProjectFiles + Clock + Observer + Clone + 'static,
    {
        let shared = Arc::new(world.clone());
        Self {
            plugins,
            clock: shared.clone(),
            journal: Arc::new(BlobsOnly::default()),
            observer: shared.clone(),
            inbox: Arc::new(Silence),
            mask: str::to_owned,
            turns: None,
            project_files: shared.clone(),
            destination: Box::new(Silence),
            commits_backlog: false,
            lead: WorkerEnv {
                agents: shared.clone(),
                checks: shared.clone(),
                tree: Box::new(ScriptedTree::new(world.clone())),
                activity: Arc::new(UntrackedTree),
                files: shared,
                incidents: Arc::new(Silence),
            },
            factory: None,
        }
    }
}

/// A run reads its blobs back, but not its records.
#[derive(Default)]
struct BlobsOnly(Mutex<BTreeMap<String, Vec<u8>>>);

impl BlobsOnly {
    fn blobs(&self) -> MutexGuard<'_, BTreeMap<String, Vec<u8>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Journal for BlobsOnly {
    fn append(&self, _: &Record) -> io::Result<()> {
        Ok(())
    }

    fn put_blob(&self, bytes: &[u8]) -> io::Result<String> {
        self.blobs().insert(digest(bytes), bytes.to_owned());
        Ok(digest(bytes))
    }

    fn blob(&self, digest: &str) -> io::Result<Vec<u8>> {
        self.blobs()
            .get(digest)
            .cloned()
            .ok_or(io::ErrorKind::NotFound.into())
    }
}

struct Silence;

impl Inbox for Silence {
    fn messages(&self) -> Vec<(String, Message)> {
        Vec::new()
    }
}

impl Incidents for Silence {
    fn take(&self) -> Vec<Diagnostic> {
        Vec::new()
    }
}

/// A scripted tree is in place, so nothing is ever delivered from it.
impl Destination for Silence {
    fn tip(&mut self) -> Result<Option<CommitId>, Halt> {
        Err(absent("repository"))
    }
    fn contains(&mut self, _: &CommitId, _: &CommitId) -> Result<bool, Halt> {
        Err(absent("repository"))
    }
    fn find(&mut self, _: &CommitId) -> Result<Option<Commit>, Halt> {
        Err(absent("repository"))
    }
    fn deliver(&mut self, _: &CommitId) -> Result<CommitDelivery, Halt> {
        Err(absent("repository"))
    }
    fn keep_branch(&mut self, _: Option<&str>, _: &CommitId) -> Result<String, Halt> {
        Err(absent("repository"))
    }
    fn has_branch(&mut self, _: &str) -> Result<bool, Halt> {
        Err(absent("repository"))
    }
    fn taken_back(&mut self, _: &[CommitId]) -> Result<Vec<CommitId>, Halt> {
        Err(absent("repository"))
    }
    fn is_checked_out(&mut self) -> Result<bool, Halt> {
        Err(absent("repository"))
    }
    fn backlog_at(&mut self, _: &CommitId) -> Result<Option<Vec<u8>>, Halt> {
        Err(absent("repository"))
    }
    fn reset_backlog(&mut self) -> Result<(), Halt> {
        Err(absent("repository"))
    }
}
