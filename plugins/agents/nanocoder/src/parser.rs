//! Turns the one report of `nanocoder --json` into events. Unknown fields are passed over.

use ralph_plugin_sdk::{
    Event, Exit, Failure, FailureKind, LastLines, Parser, ToolCall, ToolResult, Usage,
};
use serde_json::Value;

/// The state of reading one run of Nanocoder.
#[derive(Default)]
pub(crate) struct NanocoderParser {
    /// The report so far, or without `--json`, the answer.
    output: String,
    /// The offset in `output` at which the last JSON object begins, until that is closed.
    opened_at: Option<usize>,
    has_report: bool,
    stderr: LastLines,
}

impl Parser for NanocoderParser {
    fn stdout(&mut self, line: &str, events: &mut Vec<Event>) {
        // The report is indented, so only its own braces begin a line.
        if line.starts_with('{') {
            self.opened_at = Some(self.output.len());
        }
        self.output.extend(["\n", line]);
        let start = match line {
            "}" => self.opened_at.take(),
            _ => self.opened_at.filter(|_| line.starts_with("{\"")),
        };
        if let Some(start) = start
            && let Ok(report) = serde_json::from_str::<Value>(&self.output[start..])
            && report["kind"].is_string()
        {
            self.has_report = true;
            read_report(&report, events);
        }
    }

    fn stderr(&mut self, line: &str, _: &mut Vec<Event>) {
        // The banner names the provider and the model, which could be misread as a cause of
        // failure.
        if !line.starts_with("nanocoder · ") && !line.starts_with("[plain] ") {
            self.stderr.push(line);
        }
    }

    fn finish(&mut self, exit: Exit, events: &mut Vec<Event>) {
        let failure = match (exit, self.stderr.text()) {
            _ if self.has_report => return,
            (Exit::Code(0), _) if !self.output.trim().is_empty() => {
                let answer = Event::Text(std::mem::take(&mut self.output));
                return events.extend([answer, Event::MessageEnd, Event::Finished]);
            }
            (Exit::EndedByHost, _) => {
                Failure::new(FailureKind::Stalled, "it was ended before it had answered")
            }
            (_, said) => classify(said.unwrap_or_else(|| "it ended without a result".to_owned())),
        };
        events.push(Event::Failure(failure));
    }
}

fn read_report(report: &Value, events: &mut Vec<Event>) {
    events.extend(
        report["reasoning"]
            .as_str()
            .map(|it| Event::Thinking(it.to_owned())),
    );
    for (index, call) in report["toolCalls"]
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
    {
        let id = index.to_string();
        let name = text_of(&call["name"]);
        let output = text_of(&call["result"]) + &text_of(&call["error"]);
        let status = output
            .strip_prefix("EXIT_CODE: ")
            .and_then(|it| it.lines().next());
        let ok = call["error"].is_null() && status.is_none_or(|it| it == "0");
        events.extend([
            Event::ToolCall(ToolCall {
                id: id.clone(),
                name,
                input: call["arguments"].to_string(),
            }),
            Event::ToolResult(ToolResult { id, ok, output }),
        ]);
    }
    let text = text_of(&report["finalText"]);
    let (earlier, last) = text.split_at(last_seam(&text).unwrap_or(0));
    for message in [earlier, last].into_iter().filter(|it| !it.is_empty()) {
        events.extend([Event::Text(message.to_owned()), Event::MessageEnd]);
    }
    if let Some(usage) = report.get("usage") {
        events.push(Event::Usage(Usage {
            input_tokens: usage["inputTokens"].as_u64().unwrap_or(0),
            output_tokens: usage["outputTokens"].as_u64().unwrap_or(0),
            ..Usage::NONE
        }));
    }
    events.push(match report["kind"].as_str() {
        Some("success") => Event::Finished,
        Some("tool-approval-required") => Event::Failure(Failure::new(
            FailureKind::Misconfigured,
            format!(
                "it was not allowed to use its tools {}",
                report["toolNames"]
            ),
        )),
        _ => Event::Failure(classify(text_of(
            report.get("message").unwrap_or(&report["kind"]),
        ))),
    });
}

/// Finds where a last reply that is only a completion signal begins: at a word in capitals, or a
/// tag, right after a sentence's end. Nanocoder joins all replies with nothing between them, so the
/// signal would not be on a line of its own.
fn last_seam(text: &str) -> Option<usize> {
    let text = text.trim_end();
    let last_closing_tag = text.rfind("</").filter(|_| text.ends_with('>'));
    let is_signal = |at: &usize| {
        let rest = &text[*at..];
        let is_word = rest.chars().all(|it| it.is_uppercase() || it == '_') && rest.contains('_');
        is_word || (rest.starts_with('<') && last_closing_tag >= Some(*at))
    };
    let last_line = text.rfind('\n').unwrap_or(0);
    let ends = text[last_line..].match_indices(['.', '!', '?', ':']);
    ends.map(|(at, _)| last_line + at + 1).find(is_signal)
}

fn classify(message: String) -> Failure {
    const REFUSED_SETUPS: [&str; 5] = [
        "only supported for",
        "Invalid --",
        "not found in agents.config.json",
        "not available for provider",
        "No providers",
    ];
    if REFUSED_SETUPS.iter().any(|phrase| message.contains(phrase)) {
        return Failure::new(FailureKind::Misconfigured, message);
    }
    let status = message
        .split_once("Request failed (")
        .and_then(|(_, it)| it.get(..3)?.parse().ok());
    Failure::of_provider(status, message)
}

fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(20);

    #[test]
    fn stray_braces_are_read_in_linear_time() {
        let mut parser = NanocoderParser::default();
        let mut events = Vec::new();
        let start = Instant::now();
        let report = ["{", r#"  "kind": "success""#, "}"];
        for line in std::iter::repeat_n("}", 500_000).chain(report) {
            parser.stdout(line, &mut events);
            assert!(start.elapsed() < PATIENCE);
        }
        assert_eq!(events, [Event::Finished]);
    }

    #[test]
    fn the_seam_of_a_long_line_is_found_in_linear_time() {
        let start = Instant::now();
        let sentences = ".<".repeat(1_000_000);
        assert_eq!(
            last_seam(&format!("{sentences}.ALL_DONE")),
            Some(sentences.len() + 1)
        );
        assert_eq!(last_seam(&format!("{sentences}>")), None);
        assert_eq!(last_seam("It works.<promise>DONE</promise>\n"), Some(9));
        assert!(start.elapsed() < PATIENCE);
    }
}
