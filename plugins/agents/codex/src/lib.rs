//! The Codex CLI.

mod failure;
mod parser;

use ralph_plugin_sdk::{
    Adapter, Attempt, Failure, Flags, TOKEN_VARIABLE, TOOL_TIMEOUT_SECONDS, export_adapter,
    export_parser,
};

/// What a Codex session tells its children. They describe the session from whose terminal
/// `ralph` was started, not this one.
const OUTER_SESSION: [&str; 5] = [
    "CODEX_SANDBOX",
    "CODEX_SANDBOX_NETWORK_DISABLED",
    "CODEX_SESSION_ID",
    "CODEX_THREAD_ID",
    "CODEX_TOOL_CALL_ID",
];

struct Codex;

impl Adapter for Codex {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        // With a `session_flag`, the user has said how to go on.
        let session = attempt
            .session()
            .filter(|_| attempt.setting::<Vec<String>>("session_flag").is_none());
        let mut command = attempt.command("codex", "codex");
        if !command.args.iter().any(|arg| arg == "exec") {
            command.add_args(["exec"]);
        }
        command.add_args(session.as_ref().map(|_| "resume"));
        // The bypass also turns off its own sandbox, which cannot start inside ours.
        let yolo = "--dangerously-bypass-approvals-and-sandbox";
        command.add_args(attempt.flags(Flags {
            output: "--json",
            yolo,
            model: "--model {}",
            ..Flags::default()
        }));
        command.add_args(["--skip-git-repo-check"]);
        // A login shell would replace PATH, so that the agent's tools differ from the checks'.
        command.add_args(["-c", "allow_login_shell=false"]);
        // Or it waits for the network without end, and no other agent gets a turn.
        command.add_args(["-c", "features.unbounded_connection_retries=false"]);

        if let Some(url) = attempt.serve_tools(Some("openai")) {
            command.add_args(["-c", &format!("mcp_servers.ralph={{url={url:?},bearer_token_env_var={TOKEN_VARIABLE:?},tool_timeout_sec={TOOL_TIMEOUT_SECONDS}}}")]);
        }

        // Only its log has each response's tokens and model, those of subagents included.
        command.env.push((
            "RUST_LOG".into(),
            format!("error,{}=info", parser::USAGE_LOG),
        ));

        command.add_args(session);
        command.add_args(["-"]);
        command.unset = OUTER_SESSION.map(String::from).into();
        command.stdin = Some(attempt.prompt());
        attempt.run_program(&command).map(drop)
    }
}

export_adapter!(Codex);
export_parser!(parser::CodexParser);
