//! OpenCode, on its own or attached to the user's server.

mod parser;

use ralph_plugin_sdk::{
    Adapter, Attempt, Failure, Flags, TOKEN_VARIABLE, TOOL_TIMEOUT_SECONDS, export_adapter,
    export_parser,
};
use serde_json::{Value, json};

struct OpenCode;

impl Adapter for OpenCode {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        let mut command = attempt.command("opencode", "opencode");
        if !command.args.iter().any(|arg| arg == "run") {
            command.add_args(["run"]);
        }
        command.add_args(attempt.flags(Flags {
            output: "--format json",
            // Only OpenCode's log reports retries.
            verbose: "--thinking --print-logs --log-level ERROR",
            yolo: "--auto",
            model: "--model {}",
            session: "--session {}",
            ..Flags::default()
        }));
        if let Some(server) = attempt.setting::<String>("attach") {
            command.add_args(["--attach", &server, "--dir", &attempt.folder()]);
        } else {
            command.merged_env.push((
                "OPENCODE_CONFIG_CONTENT".into(),
                settings(attempt).to_string(),
            ));
        }
        // Without a title, OpenCode has a model make one up, and leaves that out of its usage.
        if !command.args.iter().any(|arg| arg.starts_with("--title")) {
            command.add_args(["--title", "ralph"]);
        }
        command.stdin = Some(attempt.prompt());
        attempt.run_program(&command).map(drop)
    }
}

/// Returns the settings that are laid over the user's for this launch.
fn settings(attempt: &Attempt) -> Value {
    let plugin = attempt.scratch_file("subagents.js", include_str!("subagents.js"));
    let mut settings = json!({"plugin": [plugin]});
    if let Some(url) = attempt.serve_tools(attempt.provider().as_deref()) {
        let headers = json!({"Authorization": format!("Bearer {{env:{TOKEN_VARIABLE}}}")});
        let server = json!({
            "type": "remote",
            "url": url,
            "oauth": false,
            "timeout": TOOL_TIMEOUT_SECONDS * 1000,
            "headers": headers,
        });
        settings["mcp"] = json!({"ralph": server});
    }
    settings
}

export_adapter!(OpenCode);
export_parser!(parser::OpenCodeParser);
