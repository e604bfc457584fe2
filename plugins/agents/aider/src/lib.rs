//! Aider. It has no tools: it shows the model files, and applies the edits in its reply.

mod parser;

use ralph_plugin_sdk::{Adapter, Attempt, Failure, Flags, export_adapter, export_parser};

/// The text that goes before every prompt. It also keeps a prompt that starts with `/` or `!` from
/// being run as a command.
const PREFACE: &str = "You cannot run commands, and nobody will run them for you. To see a \
    file of the project, name it. Write every file, your answer included, as an edit. Skip any \
    step that asks you to write outside the project: such an edit would void all your others.\n\n";

struct Aider;

impl Adapter for Aider {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        let prompt = attempt.prompt();
        let mut command = attempt.command("aider", "aider");
        command.add_args(attempt.flags(Flags {
            output: "--no-pretty --no-fancy-input",
            // Aider knows its usage only when it does not stream.
            streaming: "--no-stream",
            yolo: "--yes-always",
            model: "--model {}",
            ..Flags::default()
        }));
        command.add_args(["--no-auto-commits", "--no-dirty-commits", "--no-gitignore"]);
        command.add_args([
            "--chat-history-file",
            "/dev/null",
            "--input-history-file",
            "/dev/null",
        ]);
        // Each of these features would ask for confirmation, and `--yes-always` would give it.
        command.add_args(["--no-analytics", "--no-check-update", "--no-detect-urls"]);
        command.add_args(["--no-show-model-warnings", "--no-show-release-notes"]);
        command.add_args(["--no-suggest-shell-commands"]);
        // Aider edits a file that git ignores only if that file is in the chat.
        let wanted = attempt
            .wanted_files()
            .into_iter()
            .filter(|it| it.starts_with(&attempt.folder()));
        let additions: String = wanted.map(|it| format!("/add \"{it}\"\n")).collect();
        command.add_args(["--add-gitignore-files", "--load"]);
        command.add_args([attempt.scratch_file("commands", &additions)]);
        command.add_args(["--message-file"]);
        command.add_args([attempt.scratch_file("prompt.md", &format!("{PREFACE}{prompt}"))]);
        // Without these, Aider wraps the reply at 80 columns, and opens each link that is in an
        // error.
        command.env.push(("COLUMNS".into(), "100000".into()));
        command.env.push(("BROWSER".into(), "true".into()));
        command.prints_at_end = true;
        attempt.run_program(&command).map(drop)
    }
}

export_adapter!(Aider);
export_parser!(parser::AiderParser);
