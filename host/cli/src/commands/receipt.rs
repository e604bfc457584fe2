//! `ralph receipt`: shows what a run came to.

use ralph_journal::Receipt;
use ralph_model::Diagnostic;

use crate::args::Subject;
use crate::exit::{CommandResult, Status};
use crate::{display, terminal};

pub(crate) fn show(args: &Subject) -> CommandResult {
    let receipt = read(args)?;
    args.format
        .json_or_else(&receipt, || display::receipt(&receipt));
    Ok(Status::Done)
}

/// Prints the receipt as a pull request would have it.
pub(crate) fn markdown(args: &Subject) -> CommandResult {
    display::text(&ralph_app::publish::markdown(&read(args)?))?;
    Ok(Status::Done)
}

fn read(args: &Subject) -> Result<Receipt, Diagnostic> {
    let run = terminal::app_without_plugins()?.find_run(args.id.as_deref())?;
    ralph_app::receipt::read(&run)
}
