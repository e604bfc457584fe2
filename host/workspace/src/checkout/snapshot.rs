//! The stored form of a snapshot, and the repair of a store that has lost some.

use std::collections::BTreeSet;
use std::path::Path;

use ralph_model::{CommitId, SnapshotId};
use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use crate::content::{Content, Files};
use crate::error::Result;
use crate::path::RepoPath;
use crate::store::Store;

/// The work tree at one moment, and all that the run then knew about it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub head: Option<CommitId>,
    pub branch: Option<String>,
    /// Git's index file. It is saved only in place, since only the user's own is ever put back.
    pub index: Content,
    /// Every path that was dirty or differed from the ledger's anchor.
    pub files: Files,
    /// The paths that had an uncommitted change of the run's.
    pub run_paths: BTreeSet<RepoPath>,
    pub ledger: Ledger,
}

impl Snapshot {
    pub(crate) fn load(store: &Store, id: &SnapshotId) -> Result<Self> {
        store.get_json(id.as_str())
    }
}

/// Lets a run go on after a power cut has left objects of its snapshot store empty. Returns whether
/// a snapshot was lost.
///
/// Each lost snapshot gets a substitute: the nearest one before it, or else the nearest after it.
/// `series` has each worker's snapshots, in order.
pub fn repair_snapshots(run_dir: &Path, series: &[Vec<SnapshotId>]) -> Result<bool> {
    Store::remove_empty_objects(run_dir)?;
    let store = Store::open(run_dir)?;
    let mut has_lost = false;
    for ids in series {
        for (index, id) in ids.iter().enumerate() {
            let mut others = ids[..index].iter().rev().chain(&ids[index..]);
            if !store.has(id.as_str())
                && let Some(other) = others.find(|other| Snapshot::load(&store, other).is_ok())
            {
                tracing::warn!(lost = %id, substitute = %other, "a snapshot is lost");
                store.substitute(id.as_str(), other.as_str())?;
                has_lost = true;
            }
        }
    }
    Ok(has_lost)
}
