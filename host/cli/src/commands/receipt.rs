//! `ralph receipt`: what a run came to.

use ralph_engine::RunDir;
use ralph_model::{Problem, Receipt, ReceiptReader};

use crate::args::Subject;
use crate::display;
use crate::exit::Status;
use crate::machine::Machine;

pub(crate) fn run(args: &Subject) -> Result<Status, Problem> {
    let receipt = read(&Machine::here()?.find_run(args.id.as_deref())?)?;
    if args.format.json {
        display::json(&receipt);
    } else {
        display::receipt(&receipt);
    }
    Ok(Status::Done)
}

pub(crate) fn read(dir: &RunDir) -> Result<Receipt, Problem> {
    let mut reader: Option<ReceiptReader> = None;
    dir.read(|record| match &mut reader {
        Some(reader) => reader.read(record),
        None => reader = ReceiptReader::new(record),
    })?;
    reader.map(ReceiptReader::finish).ok_or_else(|| never_began(dir))
}

pub(crate) fn never_began(dir: &RunDir) -> Problem {
    Problem::new(format!("run {} ended before it had begun", dir.id), "Start a new run.")
}
