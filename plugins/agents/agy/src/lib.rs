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
        if let Some((url, token)) = attempt.serve_tools(None).zip(attempt.tools_token()) {
            // It looks for this file in each folder that it is given.
            let server =
                json!({"serverUrl": url, "headers": {"Authorization": format!("Bearer {token}")}});
            let servers = json!({"mcpServers": {"ralph": server}}).to_string();
            let file = attempt.scratch_file(&format!("tools/{SERVERS_FILE}"), &servers);
            command.add_args(["--add-dir", file.trim_end_matches(SERVERS_FILE)]);
        }
        // By itself it gives up after five minutes. The watchdog is the judge of that.
        command.add_args([
            "--print-timeout",
            "24h",
            "--add-dir",
            &attempt.folder(),
            "--print",
            &attempt.prompt_argument(),
        ]);
        (command.terminal, command.prints_at_end) = (true, true);
        attempt.run_program(&command).map(drop)
    }
}

/// What its log says, in lower case, when it exits with 0 and no word.
const FAULTS: [(&str, FailureKind); 5] = [
    ("resource_exhausted", FailureKind::UsageLimit),
    ("failed to resolve model flag", FailureKind::Misconfigured),
    ("not in local config", FailureKind::Misconfigured),
    ("silent auth failed", FailureKind::Auth),
    ("auth timed out", FailureKind::Auth),
];

#[derive(Default)]
struct Screen {
    answer: LastLines,
    fault: Option<Failure>,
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
        if let Some((at, kind)) = FAULTS
            .iter()
            .find_map(|(words, kind)| Some((lower.find(words)?, *kind)))
        {
            // The line begins with a time and a place in its source.
            let start = line[..at].find("] ").map_or(0, |it| it + 2);
            self.fault = Some(Failure::new(kind, &line[start..]));
        }
    }

    fn finish(&mut self, exit: Exit, events: &mut Vec<Event>) {
        events.push(Event::MessageEnd);
        events.push(match (exit, self.answer.text(), self.fault.take()) {
            // A line or two is a notice of its own, and no answer.
            (_, Some(said), Some(fault))
                if fault.kind != FailureKind::Auth && said.lines().count() <= 2 =>
            {
                Event::Failure(fault)
            }
            (Exit::Code(0), Some(_), _) => Event::Finished,
            (_, _, Some(fault)) => Event::Failure(fault),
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
