//! Claude Code, headless.

use ralph_claude_code::{ClaudeParser, run_headless};
use ralph_plugin_sdk::{Adapter, Attempt, Failure, export_adapter, export_parser};

struct Claude;

impl Adapter for Claude {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        run_headless(
            attempt,
            attempt.command("claude", "claude"),
            Some(serde_json::json!({})),
        )
    }
}

export_adapter!(Claude);
export_parser!(ClaudeParser);
