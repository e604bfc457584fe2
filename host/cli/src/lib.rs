//! The `ralph` program, which parses arguments, calls [`ralph_app`] and displays what comes of it.
//! [`embed`] lets another program make the same runs.
#![warn(missing_docs)]

mod args;
mod ask;
mod authoring;
mod command_order;
mod commands;
mod display;
pub mod embed;
mod exit;
mod tail;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

use crate::args::Cli;
use crate::exit::Status;

/// The command line's definition, from which the manual's reference is generated.
#[doc(hidden)]
pub fn command() -> clap::Command {
    <Cli as clap::CommandFactory>::command()
}

/// The whole program.
#[doc(hidden)]
pub fn main() -> ExitCode {
    ralph_process::serve_if_asked();
    let cli = Cli::parse_from(command_order::command_first(std::env::args_os().collect()));
    embed::init_logging();
    let status = commands::run(cli);
    // A command returns an error only before any agent has run.
    let status = status.unwrap_or_else(|error| {
        display::error(&error);
        Status::BadInput
    });
    status.into()
}
