//! A script of the user's. It gets the prompt file as its last argument, and its output is its
//! answer.

mod parser;

use ralph_plugin_sdk::{
    Adapter, Attempt, Failure, FailureKind, Flags, export_adapter, export_parser,
};

struct Custom;

impl Adapter for Custom {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        if attempt.configured_command().is_empty() {
            let message = "no script is named: use `--agent-cmd PATH`";
            return Err(Failure::new(FailureKind::Misconfigured, message));
        }
        let mut command = attempt.command("", "custom");
        command.add_args(attempt.flags(Flags::default()));
        match attempt.setting::<String>("prompt").as_deref() {
            None | Some("file") => {
                command.add_args([attempt.scratch_file("prompt.md", &attempt.prompt())])
            }
            Some("argument") => command.add_args([attempt.prompt_argument()]),
            Some("stdin") => command.stdin = Some(attempt.prompt()),
            Some(_) => {
                return Err(Failure::new(
                    FailureKind::Misconfigured,
                    "`prompt` must be `file`, `argument` or `stdin`",
                ));
            }
        }
        command.env.extend(
            attempt
                .model()
                .map(|model| ("RALPH_MODEL".to_owned(), model)),
        );
        attempt.serve_tools(None);
        attempt.run_program(&command).map(drop)
    }
}

export_adapter!(Custom);
export_parser!(parser::PlainText);
