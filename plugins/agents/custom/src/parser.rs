//! Reads plain text, which may come from any agent that the script starts.

use std::collections::VecDeque;

use ralph_plugin_sdk::{Event, Exit, Failure, FailureKind, LastLines, Parser, is_usage_limit};

/// Phrases that agents print when their provider fails them.
const FAILURES: [(&str, FailureKind); 15] = [
    ("Please run /login", FailureKind::Auth),
    ("Invalid API key ·", FailureKind::Auth),
    (
        "cannot be used with root/sudo privileges",
        FailureKind::Misconfigured,
    ),
    ("ENOTFOUND", FailureKind::Offline),
    ("EAI_AGAIN", FailureKind::Offline),
    ("ENETUNREACH", FailureKind::Offline),
    ("Could not resolve host", FailureKind::Offline),
    ("No messages returned", FailureKind::Transient),
    ("rate_limit_error", FailureKind::Transient),
    ("overloaded_error", FailureKind::Transient),
    ("ECONNRESET", FailureKind::Transient),
    ("ETIMEDOUT", FailureKind::Transient),
    ("socket hang up", FailureKind::Transient),
    ("API error", FailureKind::Transient),
    ("API Error", FailureKind::Transient),
];
/// The most lines of an output in which those phrases count anywhere. In a longer one they count
/// only in the `LAST_LINES`, since elsewhere they could be about anything.
const SHORT_OUTPUT_LINES: usize = 20;
const LAST_LINES: usize = 2;
/// The lines by which an agent claims to be done.
const SIGNALS: [&str; 2] = ["RALPH_COMPLETE", "<promise>COMPLETE</promise>"];
/// The lines that one round of retrying may print.
const ROUND_LINES: usize = 4;

/// The state of reading one run of a script.
#[derive(Default)]
pub(crate) struct PlainText {
    stderr: LastLines,
    /// The number of lines so far that were not blank.
    lines: usize,
    /// The latest line that looked like a provider's error: its number, its kind and its text.
    failure: Option<(usize, FailureKind, String)>,
    has_signalled: bool,
    /// The latest lines without their digits, each with whether it told of a retry.
    recent: VecDeque<(String, bool)>,
}

impl PlainText {
    /// Notes any error in a line. Returns an event if the line only repeats that something is being
    /// retried.
    fn watch(&mut self, line: &str) -> Option<Event> {
        let line = line[..line.floor_char_boundary(400)].trim();
        self.lines += usize::from(!line.is_empty());
        let marked = || {
            FAILURES
                .iter()
                .find(|(mark, _)| line.contains(mark))
                .map(|(_, kind)| *kind)
        };
        let kind = if is_usage_limit(line) {
            Some(FailureKind::UsageLimit)
        } else {
            marked()
        };
        match (kind, &mut self.failure) {
            // A limit's reset time may have been wrapped onto the next line.
            (None, Some((at, FailureKind::UsageLimit, message)))
                if self.lines == *at + 1 && !line.is_empty() =>
            {
                *message += &format!(" {line}")
            }
            (Some(kind), failure) => *failure = Some((self.lines, kind, line.to_owned())),
            (None, _) => {}
        }
        let is_word = |word: &str| {
            ["retrying", "reconnecting"]
                .iter()
                .any(|it| word.eq_ignore_ascii_case(it))
        };
        let is_notice = line
            .split(|it: char| !it.is_alphanumeric() && it != '_')
            .any(is_word);
        if !is_notice && self.recent.iter().all(|(_, is_notice)| !is_notice) {
            return None;
        }
        let shape = line.replace(|it: char| it.is_ascii_digit(), "");
        let is_repeat = self.recent.iter().any(|(earlier, _)| *earlier == shape);
        self.recent.push_back((shape, is_notice));
        self.recent
            .drain(..self.recent.len().saturating_sub(ROUND_LINES));
        // What is being retried need not be the provider, so this is a stall and not an outage.
        is_repeat.then(|| Event::Retrying(Failure::new(FailureKind::Stalled, line)))
    }
}

impl Parser for PlainText {
    fn stdout(&mut self, line: &str, events: &mut Vec<Event>) {
        if let Some(retrying) = self.watch(line) {
            return events.push(retrying);
        }
        match events.last_mut() {
            // One event for a whole chunk is much cheaper to hand over than one for each line.
            Some(Event::Text(text)) => text.extend([line, "\n"]),
            _ => events.push(Event::Text(format!("{line}\n"))),
        }
        self.has_signalled |= SIGNALS.contains(&line.trim());
        if SIGNALS.contains(&line.trim()) {
            events.push(Event::Finished);
        }
    }

    fn stderr(&mut self, line: &str, events: &mut Vec<Event>) {
        self.stderr.push(line);
        events.push(
            self.watch(line)
                .unwrap_or_else(|| Event::Notice(line.to_owned())),
        );
    }

    fn finish(&mut self, exit: Exit, events: &mut Vec<Event>) {
        events.push(Event::MessageEnd);
        let failed = |how: String| {
            let said = self
                .stderr
                .text()
                .map(|text| format!(": {text}"))
                .unwrap_or_default();
            Event::Failure(Failure::new(
                FailureKind::Agent,
                format!("the script {how}{said}"),
            ))
        };
        // After a clean exit, only a limit or a missing login at the very end counts.
        let is_last = |at: usize| self.lines - at < LAST_LINES;
        let failure = self
            .failure
            .take()
            .filter(|(at, kind, message)| match (exit, kind) {
                (Exit::Code(0) | Exit::EndedByHost, FailureKind::UsageLimit) => is_last(*at),
                (Exit::Code(0), FailureKind::Auth) => {
                    is_last(*at)
                        && ["Not logged in", "Invalid API key"]
                            .iter()
                            .any(|it| message.starts_with(it))
                }
                (Exit::Code(1..), _) => is_last(*at) || self.lines <= SHORT_OUTPUT_LINES,
                _ => false,
            });
        events.push(match (exit, failure) {
            (Exit::Code(0) | Exit::EndedByHost, _) if self.has_signalled => Event::Finished,
            (_, Some((_, kind, message))) => Event::Failure(Failure::new(kind, message)),
            (Exit::Code(0), None) => Event::Finished,
            (Exit::Code(code), None) => failed(format!("exited with status {code}")),
            (Exit::Signal(signal), _) => failed(format!("got signal {signal}")),
            (Exit::EndedByHost, _) => return,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blank_lines_do_not_lengthen_a_limits_message() {
        let mut parser = PlainText::default();
        let mut events = Vec::new();
        for line in ["Usage limit reached, resets", "3pm", "", ""] {
            parser.stdout(line, &mut events);
        }
        parser.finish(Exit::Code(1), &mut events);
        let limit = Failure::new(FailureKind::UsageLimit, "Usage limit reached, resets 3pm");
        assert_eq!(events.last(), Some(&Event::Failure(limit)));
    }
}
