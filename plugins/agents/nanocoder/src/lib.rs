//! Nanocoder.

mod parser;

use ralph_plugin_sdk::{
    ARGUMENT_LIMIT, Adapter, Attempt, Failure, Flags, export_adapter, export_parser, tool_headers,
};
use serde_json::json;

/// The most bytes of a prompt over all arguments. macOS allows 1 MiB, the environment included.
const PROMPT_LIMIT: usize = 800_000;

struct Nanocoder;

impl Adapter for Nanocoder {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        let mut command = attempt.command("nanocoder", "nanocoder");
        let own_flag = attempt
            .setting::<Vec<String>>("model_flag")
            .unwrap_or_default();
        if let Some(target) = attempt
            .model()
            .filter(|_| !own_flag.concat().contains("{}"))
        {
            let words = ["--provider", "--model"]
                .into_iter()
                .zip(target.splitn(2, '/'));
            command.add_args(words.flat_map(<[&str; 2]>::from));
        }
        command.add_args(attempt.flags(Flags {
            print: "--plain",
            output: "--json",
            yolo: "--mode yolo",
            ..Flags::default()
        }));
        command.add_args(["--trust-directory"]);
        if !command.args.iter().any(|arg| arg == "run") {
            command.add_args(["run"]);
        }
        match in_pieces(&attempt.prompt()) {
            Some(pieces) => command.add_args(pieces),
            None => command.add_args([attempt.prompt_argument()]),
        }
        if let Some(url) = attempt.serve_tools(None) {
            let headers = tool_headers();
            let servers =
                json!([{"name": "ralph", "transport": "http", "url": url, "headers": headers}]);
            command
                .merged_env
                .push(("NANOCODER_MCPSERVERS".into(), servers.to_string()));
        }
        command.prints_at_end = true;
        attempt.run_program(&command).map(drop)
    }
}

/// Cuts a prompt that is too long for one argument into several, at spaces: Nanocoder joins its
/// arguments with spaces. Returns `None` if that is not needed or not possible.
fn in_pieces(mut prompt: &str) -> Option<Vec<&str>> {
    if !(ARGUMENT_LIMIT..=PROMPT_LIMIT).contains(&prompt.len()) || prompt.contains('\0') {
        return None;
    }
    let mut pieces = Vec::new();
    while prompt.len() > ARGUMENT_LIMIT {
        let end = prompt[..prompt.floor_char_boundary(ARGUMENT_LIMIT)].rfind(' ')?;
        pieces.push(&prompt[..end]);
        prompt = &prompt[end + 1..];
    }
    pieces.push(prompt);
    // A piece that is a single word with a leading dash could be taken for a flag.
    pieces
        .iter()
        .all(|it| !it.starts_with('-') || it.contains(' '))
        .then_some(pieces)
}

export_adapter!(Nanocoder);
export_parser!(parser::NanocoderParser);
