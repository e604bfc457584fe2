//! The Pi coding agent.

mod parser;

use ralph_plugin_sdk::{
    Adapter, Attempt, Failure, Flags, TOOL_TIMEOUT_SECONDS, export_adapter, export_parser,
    tool_headers,
};
use serde_json::json;

struct Pi;

impl Adapter for Pi {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        let mut command = attempt.command("pi", "pi");
        command.add_args(attempt.flags(Flags {
            print: "--print",
            output: "--mode json",
            // Pi's tools never ask. This flag trusts the project's own Pi files, for this run only.
            yolo: "--approve",
            // Pi parses `provider/model:thinking` itself.
            model: "--model {}",
            session: "--session {}",
            ..Flags::default()
        }));
        if let Some(url) = attempt.serve_tools(attempt.provider().as_deref()) {
            let server = json!({
                "url": url,
                "exposure": "direct",
                "timeout": TOOL_TIMEOUT_SECONDS,
                "headers": tool_headers(),
            });
            let extension = format!(
                "export default (pi) => {{ pi.registerMcpServer?.(\"ralph\", {server}); }};\n"
            );
            command.add_args(["-e", &attempt.scratch_file("ralph.js", &extension)]);
        }
        command.stdin = Some(attempt.prompt());
        attempt.run_program(&command).map(drop)
    }
}

export_adapter!(Pi);
export_parser!(parser::PiParser);
