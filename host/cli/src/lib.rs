//! The `ralph` program: arguments, wiring and display. [`embed`] runs a pipeline from another program.

mod args;
mod ask;
mod authoring;
mod branch;
mod checkouts;
mod commands;
mod deliveries;
mod display;
mod earlier;
pub mod embed;
mod errand;
mod exit;
mod held_out;
mod inbox;
mod loops;
mod machine;
mod moved;
mod pid_lock;
mod prd;
mod prune;
mod pull_request;
mod services;
mod session;
mod site;
mod target;
mod views;
mod workers;
mod workflow;

use std::process::ExitCode;

use clap::Parser;

use crate::args::Cli;
use crate::exit::Status;

/// The command line's definition, from which the manual's reference is generated.
#[doc(hidden)]
pub fn command() -> clap::Command {
    <Cli as clap::CommandFactory>::command()
}

#[doc(hidden)]
pub fn main() -> ExitCode {
    ralph_process::serve_if_asked();
    let status = commands::run(Cli::parse_from(args::command_first(
        std::env::args_os().collect(),
    )));
    // A command returns a problem only before any agent has run.
    let status = status.unwrap_or_else(|problem| {
        display::problem(&problem);
        Status::BadInput
    });
    status.into()
}
