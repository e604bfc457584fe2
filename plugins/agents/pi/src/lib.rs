//! The Pi coding agent.

mod parser;

use ralph_plugin_sdk::{Adapter, Attempt, Failure, Flags, export_adapter, export_parser};

struct Pi;

impl Adapter for Pi {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        let mut command = attempt.command("pi", "pi");
        command.add_args(attempt.flags(Flags {
            print: "--print",
            output: "--mode json",
            // Its tools never ask. This trusts the project's own Pi files, for this run only.
            yolo: "--approve",
            // It reads `provider/model:thinking` itself.
            model: "--model {}",
            session: "--session {}",
            ..Flags::default()
        }));
        command.stdin = Some(attempt.prompt());
        attempt.run_program(&command).map(drop)
    }
}

export_adapter!(Pi);
export_parser!(parser::PiParser);
