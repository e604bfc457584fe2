//! Claude Code Switch, which starts Claude Code under one of the user's profiles.

use ralph_claude_code::{ClaudeParser, run_headless};
use ralph_plugin_sdk::{
    Adapter, Attempt, Event, Exit, Failure, FailureKind, Parser, export_adapter, export_parser,
};

const LOCK_HINT: &str = "ccs wants to change `~/.claude.json`, which the sandbox forbids; in \
    `~/.ccs/config.yaml`, set `enabled: false` under `websearch` and `image_analysis`";

struct Ccs;

impl Adapter for Ccs {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        let mut command = attempt.command("ccs", "ccs");
        if attempt.configured_command().is_empty() {
            command.add_args(attempt.setting::<String>("alias"));
        }
        // A profile is a file of settings, which Ralph's own `--settings` would replace.
        run_headless(attempt, command, None)
    }
}

/// Claude Code's parser, which also notices when `ccs` itself could not start.
#[derive(Default)]
struct CcsParser {
    claude: ClaudeParser,
    /// Whether `ccs` has failed to lock Claude Code's settings.
    lacks_lock: bool,
}

impl Parser for CcsParser {
    fn stdout(&mut self, line: &str, events: &mut Vec<Event>) {
        self.claude.stdout(line, events);
    }

    fn stderr(&mut self, line: &str, events: &mut Vec<Event>) {
        self.lacks_lock |= line.contains(".ccs-lock");
        self.claude.stderr(line, events);
    }

    fn finish(&mut self, exit: Exit, events: &mut Vec<Event>) {
        self.claude.finish(exit, events);
        if self.lacks_lock && exit == Exit::Code(1) {
            events.push(Event::Failure(Failure::new(
                FailureKind::Misconfigured,
                LOCK_HINT,
            )));
        }
    }
}

export_adapter!(Ccs);
export_parser!(CcsParser);
