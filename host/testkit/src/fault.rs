//! The faults that a test can inject into a run.

/// An event that cuts a run short at one record of its journal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The process dies after doing all that leads up to the record, but before writing it.
    KillBefore,
    /// The process dies as soon as the record is written.
    KillAfter,
    /// The process dies before the record, and the journal loses all that was not synced.
    PowerCut,
    /// A person asks the run to stop.
    Interrupt,
}

impl Fault {
    /// Every kind of fault.
    pub const ALL: [Self; 4] = [
        Self::KillBefore,
        Self::KillAfter,
        Self::PowerCut,
        Self::Interrupt,
    ];
}
