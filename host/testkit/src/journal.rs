//! The in-memory journal, which also injects the fault that a test has scheduled.

use std::io;

use ralph_model::ports::Journal;
use ralph_model::{Record, digest};

use crate::fault::Fault;
use crate::machine::{Machine, killed};

impl Journal for Machine {
    fn append(&self, record: &Record) -> io::Result<()> {
        let mut state = self.live()?;
        let next_seq = state.records.len() as u64 + 1;
        assert_eq!(record.seq, next_seq, "records are numbered in order");
        // A round trip through JSON loses whatever a real journal would lose.
        let record: Record = serde_json::from_slice(&serde_json::to_vec(record)?)?;
        let due = state.fault.take_if(|(seq, _)| *seq == record.seq);
        match due.map(|(_, fault)| fault) {
            None => state.records.push(record),
            Some(Fault::Interrupt) => {
                state.records.push(record);
                state.is_interrupted = true;
            }
            Some(Fault::KillBefore) => state.is_killed = true,
            Some(Fault::KillAfter) => {
                state.records.push(record);
                state.is_killed = true;
            }
            Some(Fault::PowerCut) => {
                drop_unsynced(&mut state.records);
                state.is_killed = true;
            }
        }
        self.changed.notify_all();
        if state.is_killed {
            return Err(killed());
        }
        Ok(())
    }

    fn put_blob(&self, bytes: &[u8]) -> io::Result<String> {
        let name = digest(bytes);
        self.live()?.blobs.insert(name.clone(), bytes.to_owned());
        Ok(name)
    }

    fn blob(&self, digest: &str) -> io::Result<Vec<u8>> {
        let bytes = self.live()?.blobs.get(digest).cloned();
        bytes.ok_or(io::ErrorKind::NotFound.into())
    }
}

/// Removes the records after the last one that had to be synced to disk.
fn drop_unsynced(records: &mut Vec<Record>) {
    let last_synced = records
        .iter()
        .rposition(|record| record.step.must_be_synced());
    records.truncate(last_synced.map_or(0, |index| index + 1));
}
