//! Starting Claude Code, and reading what it says: for `claude`, `claude-interactive` and `ccs`.

#![warn(missing_docs)]

mod parser;
mod stream;

pub use parser::ClaudeParser;
use ralph_plugin_sdk::{Attempt, Command, Failure, Flags, TOOL_TIMEOUT_SECONDS, tool_headers};
use serde_json::{Value, json};

/// The variables that a Claude Code session sets for its children. Left in place, they would tie
/// the agent to the session from whose terminal `ralph` was started.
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

/// The default for Claude Code's own retries. Left alone it retries for three minutes, even a
/// refused key, while another agent could be working. The host retries too, in the same session.
const API_RETRIES: u64 = 3;

/// The flags that Claude Code takes both in a terminal and without one.
pub const FLAGS: Flags = Flags {
    print: "",
    output: "",
    streaming: "",
    verbose: "",
    yolo: "--dangerously-skip-permissions",
    model: "--model {}",
    session: "--resume {}",
};

/// Runs `command`, which has no flags yet, without a terminal.
pub fn run_headless(
    attempt: &Attempt,
    mut command: Command,
    settings: Option<Value>,
) -> Result<(), Failure> {
    // The long form is used, since `ccs` keeps `-p` for itself.
    let print = if command.args.iter().any(|it| it == "-p" || it == "--print") {
        ""
    } else {
        "--print"
    };
    // Without partial messages nothing shows while the model writes, and an attempt that is cut
    // short has no output tokens. Claude Code refuses that flag with any other format.
    let own_format = attempt.setting::<Vec<String>>("output_flag");
    let is_stream = own_format.is_none_or(|it| it.concat().contains("stream-json"));
    command.add_args(attempt.flags(Flags {
        print,
        output: "--output-format stream-json",
        streaming: if is_stream {
            "--include-partial-messages"
        } else {
            ""
        },
        verbose: "--verbose",
        ..FLAGS
    }));
    let has_own = command.args.iter().any(|it| it.starts_with("--settings"));
    prepare(attempt, &mut command, settings.filter(|_| !has_own));
    // Claude Code reports its cost only at the end, so only it can stop in time.
    if let Some(dollars) = attempt.cost_left() {
        command.add_args(["--max-budget-usd", &format!("{:.6}", dollars.max(1e-6))]);
    }
    command.stdin = Some(attempt.prompt());
    attempt.run_program(&command).map(drop)
}

/// Adds Claude Code's variables, Ralph's tools, and `settings` for this one launch. It heeds only
/// the last `--settings`, so pass `None` for a command that has its own.
pub fn prepare(attempt: &Attempt, command: &mut Command, mut settings: Option<Value>) {
    if attempt.confined() {
        // Claude Code's own sandbox cannot start inside Ralph's: every command would fail.
        if let Some(settings) = &mut settings {
            settings["sandbox"] = json!({"enabled": false});
        }
        // As root, Claude Code skips permissions only when told that it is confined.
        command.env.push(("IS_SANDBOX".into(), "1".into()));
    }
    if let Some(settings) = settings.filter(|it| *it != json!({})) {
        command.add_args(["--settings", &settings.to_string()]);
    }
    if let Some(url) = attempt.serve_tools(Some("anthropic")) {
        let server = json!({
            "type": "http",
            "url": url,
            "alwaysLoad": true,
            "timeout": TOOL_TIMEOUT_SECONDS * 1000,
            "headers": tool_headers(),
        });
        // This is one word, since the flag would otherwise take all the arguments that follow it.
        command.add_args([format!(
            "--mcp-config={}",
            json!({"mcpServers": {"ralph": server}})
        )]);
    }
    // With background tasks, it would answer while a subagent or a command is at work, and be
    // ended.
    command
        .env
        .push(("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS".into(), "1".into()));
    let retries = attempt.setting("api_retries").unwrap_or(API_RETRIES);
    command
        .env
        .push(("CLAUDE_CODE_MAX_RETRIES".into(), retries.to_string()));
    command.unset = OUTER_SESSION.map(String::from).into();
}
