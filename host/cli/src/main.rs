//! The `ralph` program: arguments, wiring and display.

mod args;
mod commands;
mod display;
mod exit;
mod machine;
mod session;

use std::process::ExitCode;

use clap::Parser;

use crate::args::{Cli, Command, PluginCommand};
use crate::exit::Status;

fn main() -> ExitCode {
    let cli = Cli::parse();
    let status = match cli.command {
        None => commands::pipeline::run(cli.pipeline),
        Some(Command::Resume(args)) => commands::resume::run(args),
        Some(Command::Receipt(args)) => commands::receipt::run(&args),
        Some(Command::Plugin(PluginCommand::List(format))) => commands::plugin::list(format),
        Some(Command::Plugin(PluginCommand::Parse(args))) => commands::plugin::parse(&args),
        Some(Command::Demo(args)) => commands::demo::run(args),
        Some(Command::Init) => commands::init::run(),
        Some(Command::Doctor(format)) => commands::doctor::run(format),
    };
    // A command returns a problem only before any agent has run.
    let status = status.unwrap_or_else(|problem| {
        display::problem(&problem);
        Status::BadInput
    });
    ExitCode::from(status as u8)
}
