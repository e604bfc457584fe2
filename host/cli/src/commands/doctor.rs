//! `ralph doctor`: shows what would stop a run, and what to do about it.

use ralph_app::doctor;
use ralph_app::doctor::Health;
use ralph_config::Flags;

use crate::args::DoctorArgs;
use crate::exit::{CommandResult, Status};
use crate::{ask, display, terminal};

pub(crate) fn run(flags: &Flags, args: &DoctorArgs) -> CommandResult {
    let question = "Run the failed checks again in your own checkout, outside the sandbox?";
    let may_compare = || args.yes || ask::agrees(question);
    let findings = doctor::examine(terminal::app(), flags, args.checks.then_some(&may_compare));
    args.format
        .json_or_else(&findings, || display::findings(&findings));
    let is_healthy = findings.iter().all(|it| it.health != Health::Error);
    Ok(Status::done_if(is_healthy))
}
