//! A script of the user's. It gets the prompt file as its last argument, and its output is its answer.

use ralph_plugin_sdk::{
    Adapter, Attempt, Event, Exit, Failure, FailureKind, LastLines, Parser, export_adapter,
    export_parser,
};

/// What agents print when their provider fails them. In a long output they could be anything.
const OUTAGES: [&str; 7] = [
    "No messages returned",
    "rate_limit_error",
    "overloaded_error",
    "ECONNRESET",
    "ETIMEDOUT",
    "socket hang up",
    "API error",
];
const SHORT_OUTPUT_LINES: usize = 20;

#[derive(Default)]
struct Custom {
    stderr: LastLines,
    lines: usize,
    outage: Option<&'static str>,
}

impl Custom {
    fn watch(&mut self, line: &str) {
        self.lines += 1;
        self.outage = match self.lines <= SHORT_OUTPUT_LINES {
            true => self.outage.or_else(|| OUTAGES.into_iter().find(|it| line.contains(it))),
            false => None,
        };
    }
}

impl Adapter for Custom {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        if attempt.configured_command().is_empty() {
            let message = "no script is named: use `--agent-cmd PATH`";
            return Err(Failure::new(FailureKind::Misconfigured, message));
        }
        let mut command = attempt.command("", "custom");
        command.add_args([attempt.scratch_file("prompt.md", &attempt.prompt())]);
        command.env.extend(attempt.model().map(|model| ("RALPH_MODEL".to_owned(), model)));
        attempt.run_program(&command).map(drop)
    }
}

impl Parser for Custom {
    fn stdout(&mut self, line: &str, events: &mut Vec<Event>) {
        self.watch(line);
        if !matches!(events.last(), Some(Event::Text(_))) {
            events.push(Event::Text(String::new()));
        }
        // One event for a whole chunk is much cheaper to hand over than one for each line.
        if let Some(Event::Text(text)) = events.last_mut() {
            text.extend([line, "\n"]);
        }
    }

    fn stderr(&mut self, line: &str, events: &mut Vec<Event>) {
        self.watch(line);
        self.stderr.push(line);
        events.push(Event::Notice(line.to_owned()));
    }

    fn finish(&mut self, exit: Exit, events: &mut Vec<Event>) {
        events.push(Event::MessageEnd);
        let failed = |kind: FailureKind, how: String| {
            let said = self.stderr.text().map(|text| format!(": {text}")).unwrap_or_default();
            Event::Failure(Failure::new(kind, format!("the script {how}{said}")))
        };
        events.push(match exit {
            Exit::Code(0) => Event::Finished,
            Exit::Code(code) => match self.outage {
                Some(outage) => failed(
                    FailureKind::Transient,
                    format!("exited with status {code} after `{outage}`"),
                ),
                None => failed(FailureKind::Agent, format!("exited with status {code}")),
            },
            Exit::Signal(signal) => failed(FailureKind::Agent, format!("got signal {signal}")),
            Exit::EndedByHost => return,
        });
    }
}

export_adapter!(Custom);
export_parser!(Custom);
