//! The Gemini CLI.

mod parser;

use ralph_plugin_sdk::{
    Adapter, Attempt, ENDPOINT_PLACEHOLDER, Failure, Flags, export_adapter, export_parser,
    tool_headers,
};
use serde_json::json;

struct Gemini;

impl Adapter for Gemini {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        let mut command = attempt.command("gemini", "gemini");
        command.add_args(attempt.flags(Flags {
            output: "--output-format stream-json",
            yolo: "--yolo",
            model: "--model {}",
            session: "--resume {}",
            ..Flags::default()
        }));
        command.add_args(["--skip-trust"]);
        if attempt.confined() {
            // Gemini's own sandbox is a container, whose daemon is out of reach in Ralph's.
            command.env.push(("GEMINI_SANDBOX".into(), "false".into()));
        }
        if attempt.serve_tools(Some("gemini")).is_some() {
            let server = json!({"httpUrl": ENDPOINT_PLACEHOLDER, "headers": tool_headers()});
            let settings = json!({"mcpServers": {"ralph": server}});
            // Gemini ignores a project's settings unless the workspace is trusted.
            if attempt.lend_file(".gemini/settings.json", &settings.to_string()) {
                command
                    .env
                    .push(("GEMINI_CLI_TRUST_WORKSPACE".into(), "true".into()));
            }
        }
        command.stdin = Some(attempt.prompt());
        attempt.run_program(&command).map(drop)
    }
}

export_adapter!(Gemini);
export_parser!(parser::GeminiParser);
