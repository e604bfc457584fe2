//! Claude Code in a terminal, as a person would use it. Its hooks report what it does.

mod parser;

use ralph_claude_code::{FLAGS, prepare};
use ralph_plugin_sdk::{ARGUMENT_LIMIT, Adapter, Attempt, Failure, export_adapter, export_parser};
use serde_json::{Map, json};

/// The events for which `hook.sh` is run.
const HOOKS: [&str; 7] = [
    "SessionStart",
    "PreToolUse",
    "PostToolUse",
    "PermissionRequest",
    "Stop",
    "StopFailure",
    "SessionEnd",
];

struct ClaudeInteractive;

impl Adapter for ClaudeInteractive {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        let mut command = attempt.command("claude", "claude-interactive");
        command.add_args(attempt.flags(FLAGS));
        // Nobody is there to answer these tools.
        command.add_args(["--disallowedTools=AskUserQuestion,EnterPlanMode"]);

        let script = attempt
            .scratch_file("hook.sh", include_str!("hook.sh"))
            .replace('\'', r"'\''");
        let mut hooks = Map::new();
        for name in HOOKS {
            let hook = json!({"type": "command", "command": format!("sh '{script}' {name}")});
            hooks.insert(name.to_owned(), json!([{"hooks": [hook]}]));
        }
        let settings = json!({
            "hooks": hooks,
            "disableAllHooks": false,
            "skipDangerousModePermissionPrompt": true,
        });
        prepare(attempt, &mut command, Some(settings));

        let mut prompt = attempt.prompt();
        // An argument can be neither long nor hold a NUL, and a leading `/` or `!` would be a
        // command.
        if prompt.len() > ARGUMENT_LIMIT || prompt.contains('\0') || prompt.starts_with(['/', '!'])
        {
            command.add_args([
                "--append-system-prompt-file",
                &attempt.scratch_file("prompt.md", &prompt),
            ]);
            prompt = "Your task is at the end of your system prompt. Do it now.".to_owned();
        }
        command.add_args(["--", &prompt]);
        command.terminal = true;
        attempt.run_program(&command).map(drop)
    }
}

export_adapter!(ClaudeInteractive);
export_parser!(parser::Session);
