//! Google's Antigravity CLI. Without a terminal it prints nothing.

use ralph_plugin_sdk::{
    Adapter, Attempt, Event, Exit, Failure, FailureKind, Flags, LastLines, Parser, export_adapter,
    export_parser, without_escapes,
};
use serde_json::json;

const SERVERS_FILE: &str = ".agents/mcp_config.json";

struct Agy;

impl Adapter for Agy {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        let mut command = attempt.command("agy", "agy");
        command.add_args(attempt.flags(Flags {
            yolo: "--dangerously-skip-permissions",
            model: "--model {}",
            ..Flags::default()
        }));
        // The prompt is the value of this flag, wherever the user has put it.
        command.args.retain(|it| it != "--print" && it != "-p");
        if let Some(url) = attempt.serve_tools(None)
            && let Some(token) = attempt.tools_token()
        {
            // The CLI looks for this file in each directory that it is given.
            let server =
                json!({"serverUrl": url, "headers": {"Authorization": format!("Bearer {token}")}});
            let servers = json!({"mcpServers": {"ralph": server}}).to_string();
            let file = attempt.scratch_file(&format!("tools/{SERVERS_FILE}"), &servers);
            command.add_args(["--add-dir", file.trim_end_matches(SERVERS_FILE)]);
        }
        // By default it gives up after five minutes, which is for Ralph's watchdog to decide.
        command.add_args([
            "--print-timeout",
            "24h",
            "--add-dir",
            &attempt.folder(),
            "--print",
            &attempt.prompt_argument(),
        ]);
        command.terminal = true;
        command.prints_at_end = true;
        attempt.run_program(&command).map(drop)
    }
}

/// Phrases of the CLI's log, in lower case, that explain why it exits with 0 and no answer.
const FAILURES: [(&str, FailureKind); 5] = [
    ("resource_exhausted", FailureKind::UsageLimit),
    ("failed to resolve model flag", FailureKind::Misconfigured),
    ("not in local config", FailureKind::Misconfigured),
    ("silent auth failed", FailureKind::Auth),
    ("auth timed out", FailureKind::Auth),
];

/// The parser. Standard output is the terminal's screen, and standard error the CLI's log.
#[derive(Default)]
struct Screen {
    answer: LastLines,
    failure: Option<Failure>,
}

impl Parser for Screen {
    fn stdout(&mut self, line: &str, events: &mut Vec<Event>) {
        // What comes before a carriage return has been drawn over.
        let line = without_escapes(
            line.trim_end_matches('\r')
                .rsplit('\r')
                .next()
                .unwrap_or_default(),
        );
        self.answer.push(&line);
        events.push(Event::Text(line + "\n"));
    }

    fn stderr(&mut self, line: &str, _: &mut Vec<Event>) {
        let lower = line.to_ascii_lowercase();
        if let Some((at, kind)) = FAILURES
            .iter()
            .find_map(|(words, kind)| Some((lower.find(words)?, *kind)))
        {
            // The line begins with a time and a place in the CLI's source, which are left out.
            let start = line[..at].find("] ").map_or(0, |it| it + 2);
            self.failure = Some(Failure::new(kind, &line[start..]));
        }
    }

    fn finish(&mut self, exit: Exit, events: &mut Vec<Event>) {
        events.push(Event::MessageEnd);
        events.push(match (exit, self.answer.text(), self.failure.take()) {
            // After an error, a line or two is the CLI's own notice, and not an answer.
            (_, Some(said), Some(failure))
                if failure.kind != FailureKind::Auth && said.lines().count() <= 2 =>
            {
                Event::Failure(failure)
            }
            (Exit::Code(0), Some(_), _) => Event::Finished,
            (_, _, Some(failure)) => Event::Failure(failure),
            (Exit::EndedByHost, ..) => return,
            (_, Some(said), None) => Event::Failure(Failure::of_provider(None, said)),
            (_, None, None) => Event::Failure(Failure::new(
                FailureKind::Agent,
                "it printed nothing, and its log gives no reason",
            )),
        });
    }
}

export_adapter!(Agy);
export_parser!(Screen);
