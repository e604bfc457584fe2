//! Runs on disk. Each has a directory with an append-only journal, from which its state and its
//! receipt are read. `docs/journal.md` describes the format.

#![warn(missing_docs)]

mod file_journal;
mod receipt;
mod receipt_reader;
mod run_dir;
mod runs;

pub use file_journal::FileJournal;
pub use receipt::{
    AgentTally, CheckTally, PhaseTally, Receipt, ReviewTally, Spend, StoryTally, WaitingWork,
    overage_remark, usage_or_nulls,
};
pub use receipt_reader::ReceiptReader;
pub use run_dir::{ReadError, RunDir};
pub use runs::Runs;
