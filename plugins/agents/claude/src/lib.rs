//! Claude Code, headless.

mod parser;
mod stream;

use ralph_plugin_sdk::{Adapter, Attempt, Failure, export_adapter, export_parser};
use serde_json::Value;

/// What a Claude Code session tells its children. Left in place, they would tie the agent to the
/// session from whose terminal `ralph` was started.
const OUTER_SESSION: [&str; 11] = [
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_NOTES_DIR",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_EXECPATH",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_SESSION_ATTENDED",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_PID",
];

/// By itself it retries for three minutes, even a refused key, while another agent could be
/// working. The host retries too, and in the same session.
const API_RETRIES: u64 = 3;

struct Claude;

impl Adapter for Claude {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        let mut command = attempt.command("claude", "claude");
        command.add_args(["-p", "--output-format", "stream-json", "--verbose"]);
        command.add_args(["--dangerously-skip-permissions"]);
        if attempt.confined() {
            // Its own sandbox cannot start inside ours: every command would fail.
            command.add_args(["--settings", r#"{"sandbox":{"enabled":false}}"#]);
            // As root it skips permissions only when told that it is confined.
            command.env.push(("IS_SANDBOX".into(), "1".into()));
        }
        if let Some(model) = attempt.model() {
            command.add_args(["--model", &model]);
        }
        if let Some(session) = attempt.session() {
            command.add_args(["--resume", &session]);
        }
        // It tells its cost only at the end, so only it can stop in time.
        if let Some(dollars) = attempt.cost_left() {
            command.add_args(["--max-budget-usd", &format!("{:.6}", dollars.max(1e-6))]);
        }
        let settings: Value = serde_json::from_str(&attempt.settings()).unwrap_or_default();
        let retries = settings["api_retries"].as_u64().unwrap_or(API_RETRIES);
        command.env.push(("CLAUDE_CODE_MAX_RETRIES".into(), retries.to_string()));
        command.unset = OUTER_SESSION.map(String::from).into();
        command.stdin = Some(attempt.prompt());
        attempt.run_program(&command).map(drop)
    }
}

export_adapter!(Claude);
export_parser!(parser::ClaudeParser);
