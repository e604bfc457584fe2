//! The Codex CLI.

mod failure;
mod parser;

use ralph_plugin_sdk::{
    Adapter, Attempt, Failure, Flags, TOKEN_VARIABLE, TOOL_TIMEOUT_SECONDS, export_adapter,
    export_parser,
};

/// The variables that a Codex session sets for its children. They would describe the session from
/// whose terminal `ralph` was started, and not this one.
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
        // With a `session_flag`, the user has said how a session is continued.
        let session = attempt
            .session()
            .filter(|_| attempt.setting::<Vec<String>>("session_flag").is_none());
        let mut command = attempt.command("codex", "codex");
        if !command.args.iter().any(|arg| arg == "exec") {
            command.add_args(["exec"]);
        }
        command.add_args(session.as_ref().map(|_| "resume"));
        // This flag also turns off Codex's own sandbox, which cannot start inside Ralph's.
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
        // Without this, Codex waits for the network without end, and no other agent takes over.
        command.add_args(["-c", "features.unbounded_connection_retries=false"]);

        if let Some(url) = attempt.serve_tools(Some("openai")) {
            let server = format!(
                "mcp_servers.ralph={{url={url:?},bearer_token_env_var={TOKEN_VARIABLE:?},\
                 tool_timeout_sec={TOOL_TIMEOUT_SECONDS}}}"
            );
            command.add_args(["-c", &server]);
        }
        // Only Codex's log has each response's tokens and model, those of subagents included.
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
