//! Factory's Droid.

mod parser;

use ralph_plugin_sdk::{
    Adapter, Attempt, Exit, Failure, FailureKind, Flags, TOOL_TIMEOUT_SECONDS, export_adapter,
    export_parser, tool_headers,
};
use serde_json::json;

struct Droid;

impl Adapter for Droid {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        let mut command = attempt.command("droid", "droid");
        if !command.args.iter().any(|arg| arg == "exec") {
            command.add_args(["exec"]);
        }
        command.add_args(attempt.flags(Flags {
            output: "--output-format stream-json",
            yolo: "--skip-permissions-unsafe",
            model: "--model {}",
            session: "--session-id {}",
            ..Flags::default()
        }));
        // Droid must not update itself in the middle of a run.
        command
            .env
            .push(("FACTORY_DROID_AUTO_UPDATE_ENABLED".into(), "false".into()));
        // Droid heeds only the last `--settings`, so a second would replace the user's.
        let has_settings = command.args.iter().any(|arg| arg.starts_with("--settings"));
        if let Some(url) = attempt.serve_tools(None).filter(|_| !has_settings) {
            let server = json!({
                "type": "http",
                "url": url,
                "timeout": TOOL_TIMEOUT_SECONDS * 1000,
                "headers": tool_headers(),
            });
            let settings = json!({"mcp": {"mcpServers": {"ralph": server}}}).to_string();
            command.add_args([
                "--settings",
                &attempt.scratch_file("settings.json", &settings),
            ]);
        }
        command.stdin = Some(attempt.prompt());
        match attempt.run_program(&command)? {
            // Continuing a session needs Factory's servers, even with one's own model, and fails
            // silently.
            Exit::Code(1) if attempt.session().is_some() => Err(Failure::new(
                FailureKind::BadSession,
                "it could not go on with its session",
            )),
            _ => Ok(()),
        }
    }
}

export_adapter!(Droid);
export_parser!(parser::DroidParser);
