//! Claude Code Switch, which starts Claude Code under one of the user's profiles.

use ralph_plugin_sdk::{Adapter, Attempt, Failure, export_adapter};

struct Ccs;

impl Adapter for Ccs {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        let mut command = attempt.command("ccs", "claude");
        if attempt.configured_command().is_empty() {
            command.add_args(attempt.setting::<String>("alias"));
        }
        ralph_claude_code::run_headless(attempt, command)
    }
}

export_adapter!(Ccs);
