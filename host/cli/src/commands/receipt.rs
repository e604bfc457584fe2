//! `ralph receipt`: what a run came to.

use ralph_journal::RunDir;
use ralph_model::{Diagnostic, Receipt, ReceiptReader, RunResult};

use crate::args::Subject;
use crate::exit::Status;
use crate::machine::{AppContext, runner_of};
use crate::{display, pull_request};

pub(crate) fn run(args: &Subject) -> Result<Status, Diagnostic> {
    let receipt = read(&AppContext::bare()?.find_run(args.id.as_deref())?)?;
    if args.format.json {
        display::json(&receipt);
    } else {
        display::receipt(&receipt);
    }
    Ok(Status::Done)
}

pub(crate) fn markdown(args: &Subject) -> Result<Status, Diagnostic> {
    let receipt = read(&AppContext::bare()?.find_run(args.id.as_deref())?)?;
    display::text(&pull_request::markdown(&receipt))?;
    Ok(Status::Done)
}

pub(crate) fn read(dir: &RunDir) -> Result<Receipt, Diagnostic> {
    let mut reader: Option<ReceiptReader> = None;
    dir.read(|record| match &mut reader {
        Some(reader) => reader.read(record),
        None => reader = ReceiptReader::new(record),
    })?;
    let mut receipt = reader
        .map(ReceiptReader::finish)
        .ok_or_else(|| never_began(dir))?;
    if receipt.result == RunResult::Unfinished && runner_of(dir).is_none() {
        (receipt.reason, receipt.waiting_until) = (
            "it was killed, so what its last attempt did is not known".to_owned(),
            None,
        );
        receipt.hint = Some("`ralph resume` finds out and carries on. `ralph undo` brings your files back as they were.".to_owned());
    } else if let Some(until) = receipt.waiting_until {
        receipt.reason = format!("it is waiting until {}", display::wake_time(until));
    }
    Ok(receipt)
}

pub(crate) fn never_began(dir: &RunDir) -> Diagnostic {
    Diagnostic::new(
        format!("run {} ended before it had begun", dir.id),
        "Start a new run.",
    )
}
