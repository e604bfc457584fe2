//! Turns Aider's plain text into events. It prints replies and errors alike, and exits with 0
//! after either, so what a passage is shows only in the line that ends it.

use ralph_plugin_sdk::{Event, Exit, Failure, FailureKind, LastLines, Parser, Usage};

/// The HTTP status of each error of Aider's client library whose wording may not show its kind.
const STATUSES: [(&str, u16); 7] = [
    ("litellm.AuthenticationError", 401),
    ("litellm.PermissionDeniedError", 403),
    ("litellm.NotFoundError", 404),
    ("litellm.Timeout", 408),
    ("litellm.RateLimitError", 429),
    ("litellm.BadGatewayError", 502),
    ("litellm.ServiceUnavailableError", 503),
];

const ERROR_START: &str = "litellm.";
const TOKEN_LIMIT: &str = "has hit a token limit!";

/// The shortest retry delay that is reported as an outage. Aider's delays start at a quarter of a
/// second and double. After one of the first few, its silence may well be the model at work, and
/// the host must not give up on it then.
const OUTAGE_SECONDS: f64 = 4.0;

/// The state of reading one run of Aider.
#[derive(Default)]
pub(crate) struct AiderParser {
    is_in_banner: bool,
    has_replied: bool,
    has_failed: bool,
    /// The lines since the banner, the last reply or the last retry.
    passage: String,
    /// Whether `passage` may hold an error. It spares a search at each line that looks like a
    /// retry.
    may_hold_error: bool,
    usage: Option<Usage>,
    stderr: LastLines,
}

impl Parser for AiderParser {
    fn stdout(&mut self, line: &str, events: &mut Vec<Event>) {
        let is_between_replies = self.has_replied && self.passage.is_empty();
        if !self.has_replied && line.starts_with("Aider v") {
            self.is_in_banner = true;
            self.passage.clear();
        } else if self.is_in_banner {
            self.is_in_banner = !line.is_empty();
        } else if let Some(tokens) = tokens(line) {
            self.end_reply(tokens, events);
            self.note_cost(line, events);
        } else if is_between_replies && line.starts_with("Cost: $") {
            self.note_cost(line, events);
        } else if self.has_replied && line.starts_with("Applied edit to ") {
            self.passage.clear();
            events.push(Event::Notice(line.to_owned()));
        } else if let Some(seconds) = retry_delay(line)
            && std::mem::take(&mut self.may_hold_error)
            && let Some(failure) = self.error()
        {
            self.passage.clear();
            events.push(if seconds < OUTAGE_SECONDS {
                Event::Notice(format!("{} {line}", failure.message))
            } else {
                Event::Retrying(failure)
            });
        } else if !self.has_replied && line.starts_with("No LLM model was specified") {
            // Aider would now wait for somebody to log in with a browser.
            self.has_failed = true;
            events.push(Event::Failure(Failure::new(FailureKind::Auth, line)));
        } else if !(line.is_empty() && self.passage.is_empty()) {
            self.may_hold_error |= line.starts_with(ERROR_START) || line.ends_with(TOKEN_LIMIT);
            self.passage.extend([line, "\n"]);
        }
    }

    fn stderr(&mut self, line: &str, _: &mut Vec<Event>) {
        self.stderr.push(line);
    }

    fn finish(&mut self, exit: Exit, events: &mut Vec<Event>) {
        let gave_up = self
            .passage
            .lines()
            .any(|it| it.ends_with("reflections allowed, stopping."));
        let failure = match (self.error(), exit) {
            _ if self.has_failed => return,
            (Some(failure), _) => failure,
            _ if gave_up => Failure::new(
                FailureKind::Refused,
                "it gave up before its last edits were applied",
            ),
            (_, Exit::Code(0)) if self.has_replied => return events.push(Event::Finished),
            (_, Exit::EndedByHost) => {
                Failure::new(FailureKind::Stalled, "it was ended before it had answered")
            }
            (_, Exit::Code(_) | Exit::Signal(_)) => {
                for line in self.passage.lines() {
                    self.stderr.push(line);
                }
                let said = self
                    .stderr
                    .text()
                    .unwrap_or_else(|| "it ended without a reply".into());
                let was_refused = matches!(exit, Exit::Code(1..)) && !self.has_replied;
                let kind = if was_refused {
                    FailureKind::Misconfigured
                } else {
                    FailureKind::Agent
                };
                Failure::new(kind, said)
            }
        };
        events.push(Event::Failure(failure));
    }
}

impl AiderParser {
    /// Reports the passage as a reply, which a line of token counts has ended.
    fn end_reply(&mut self, tokens: Usage, events: &mut Vec<Event>) {
        // For a request that was refused as too long, Aider prints estimated counts and no reply.
        if tokens.output_tokens == 0 {
            return;
        }
        let passage = std::mem::take(&mut self.passage);
        let (thinking, reply) = passage
            .split_once("► **ANSWER**\n")
            .unwrap_or(("", &passage));
        events.extend((!thinking.is_empty()).then(|| Event::Thinking(thinking.to_owned())));
        events.extend([Event::Text(reply.trim().to_owned()), Event::MessageEnd]);
        self.has_replied = true;
        self.usage = Some(self.usage.unwrap_or(Usage::NONE).plus(tokens));
    }

    /// Reads the total from a line such as `Cost: $0.01 message, $0.03 session.`
    fn note_cost(&mut self, line: &str, events: &mut Vec<Event>) {
        let total = line
            .strip_suffix(" session.")
            .and_then(|it| it.rsplit_once('$')?.1.parse().ok());
        if let Some(usage) = &mut self.usage {
            usage.cost_usd = total.filter(|it: &f64| it.is_finite()).or(usage.cost_usd);
            events.push(Event::Usage(*usage));
        }
    }

    /// Returns the error that the passage ends in, if any.
    fn error(&self) -> Option<Failure> {
        if let Some(line) = self.passage.lines().find(|it| it.ends_with(TOKEN_LIMIT)) {
            return Some(Failure::new(FailureKind::ContextOverflow, line));
        }
        let lines = self
            .passage
            .lines()
            .skip_while(|line| !line.starts_with(ERROR_START));
        let message = lines
            .flat_map(str::split_whitespace)
            .collect::<Vec<_>>()
            .join(" ");
        if message.contains("LLM Provider NOT provided") {
            return Some(Failure::new(FailureKind::Misconfigured, message));
        }
        let status = STATUSES
            .into_iter()
            .find(|(name, _)| message.starts_with(name));
        (!message.is_empty()).then(|| Failure::of_provider(status.map(|it| it.1), message))
    }
}

fn retry_delay(line: &str) -> Option<f64> {
    line.strip_prefix("Retrying in ")?
        .strip_suffix(" seconds...")?
        .parse()
        .ok()
}

/// Parses a line such as `Tokens: 2.4k sent, 1.1k cache hit, 30 received.` The count of those sent
/// includes the cached ones.
fn tokens(line: &str) -> Option<Usage> {
    let report = line.strip_prefix("Tokens: ")?;
    let count = |label: &str| {
        let number = report.split_once(label)?.0.rsplit(' ').next()?;
        match number.strip_suffix('k') {
            Some(thousands) => thousands
                .parse::<f64>()
                .ok()
                .map(|it| (it * 1000.0).round() as u64),
            None => number.parse().ok(),
        }
    };
    let [read, written] = [" cache hit", " cache write"].map(|it| count(it).unwrap_or(0));
    Some(Usage {
        input_tokens: count(" sent")?.saturating_sub(read).saturating_sub(written),
        cache_read_tokens: read,
        cache_write_tokens: written,
        output_tokens: count(" received")?,
        cost_usd: None,
    })
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn retries_without_an_error_are_read_in_linear_time() {
        const RETRY: &str = "Retrying in 8.0 seconds...";
        let mut parser = AiderParser::default();
        let mut events = Vec::new();
        let start = Instant::now();
        for line in std::iter::repeat_n(RETRY, 50_000).chain(["litellm.Timeout: slow", RETRY]) {
            parser.stdout(line, &mut events);
            assert!(start.elapsed() < Duration::from_secs(20));
        }
        assert!(matches!(&events[..], [Event::Retrying(it)] if it.kind == FailureKind::Transient));
    }

    #[test]
    fn a_cost_that_is_no_number_leaves_the_earlier_one() {
        let mut parser = AiderParser::default();
        let mut events = Vec::new();
        for cost in ["0.5", "NaN", "inf"] {
            let line = format!("Tokens: 1 sent, 1 received. Cost: $0.5 message, ${cost} session.");
            parser.stdout(&line, &mut events);
            assert!(matches!(events.last(), Some(Event::Usage(it)) if it.cost_usd == Some(0.5)));
        }
    }
}
