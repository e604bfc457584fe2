//! A journal that can end the run at any record.

use std::io;

use ralph_model::ports::Journal;
use ralph_model::{Record, digest};

use crate::machine::{Machine, killed};

/// What cuts a run short at a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The process dies with all that leads up to the record done, and the record not written.
    KillBefore,
    /// The process dies as soon as the record is written.
    KillAfter,
    /// Like `KillBefore`, but the journal also loses the records since it was last synced.
    PowerCut,
    /// A person asks the run to stop.
    Interrupt,
}

impl Fault {
    pub const ALL: [Self; 4] = [
        Self::KillBefore,
        Self::KillAfter,
        Self::PowerCut,
        Self::Interrupt,
    ];
}

impl Journal for Machine {
    fn append(&self, record: &Record) -> io::Result<()> {
        let mut state = self.live()?;
        assert_eq!(
            record.seq,
            state.records.len() as u64 + 1,
            "records are numbered in order"
        );
        // It goes through text, as to a file and back.
        let record: Record = serde_json::from_slice(&serde_json::to_vec(record)?)?;
        let fault = state
            .fault
            .take_if(|(seq, _)| *seq == record.seq)
            .map(|(_, fault)| fault);
        match fault {
            Some(Fault::KillBefore) => {}
            Some(Fault::PowerCut) => {
                let last_synced = state
                    .records
                    .iter()
                    .rposition(|it| it.step.must_be_synced());
                state
                    .records
                    .truncate(last_synced.map_or(0, |index| index + 1));
            }
            Some(Fault::KillAfter | Fault::Interrupt) | None => state.records.push(record),
        }
        state.is_interrupted |= fault == Some(Fault::Interrupt);
        state.is_killed = fault.is_some_and(|fault| fault != Fault::Interrupt);
        self.recorded.notify_all();
        if state.is_killed {
            Err(killed())
        } else {
            Ok(())
        }
    }

    fn put_blob(&self, bytes: &[u8]) -> io::Result<String> {
        let name = digest(bytes);
        self.live()?.blobs.insert(name.clone(), bytes.to_owned());
        Ok(name)
    }

    fn blob(&self, digest: &str) -> io::Result<Vec<u8>> {
        self.live()?
            .blobs
            .get(digest)
            .cloned()
            .ok_or(io::ErrorKind::NotFound.into())
    }
}
