//! Gets a run going again after a power cut has left objects of its snapshot store empty.

use std::path::Path;

use fs_err as fs;
use ralph_model::{Diagnostic, SnapshotId};

use crate::store::Store;
use crate::workspace::Snapshot;

/// Removes empty objects, and lets another snapshot stand in for each one that is lost: the one
/// before it if there is any. `series` has each worker's snapshots, in order.
///
/// Returns whether a snapshot was lost.
pub fn repair_snapshots(run_dir: &Path, series: &[Vec<SnapshotId>]) -> Result<bool, Diagnostic> {
    let entries = |directory: &Path| directory.read_dir().into_iter().flatten().flatten();
    for object in
        entries(&Store::directory(run_dir).join("objects")).flat_map(|it| entries(&it.path()))
    {
        if object
            .metadata()
            .is_ok_and(|it| it.is_file() && it.len() == 0)
        {
            fs::remove_file(object.path())?;
        }
    }
    let store = Store::open(run_dir)?;
    let mut has_lost = false;
    for ids in series {
        for (index, lost) in ids
            .iter()
            .enumerate()
            .filter(|(_, id)| !store.has(id.as_str()))
        {
            let mut others = ids[..index].iter().rev().chain(&ids[index..]);
            if let Some(other) = others.find(|id| store.get_json::<Snapshot>(id.as_str()).is_ok()) {
                store.substitute(lost.as_str(), other.as_str())?;
                has_lost = true;
            }
        }
    }
    Ok(has_lost)
}
