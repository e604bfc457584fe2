//! Answers the dialogs on the screen, and reads what the hooks pass on.

use ralph_claude_code::ClaudeParser;
use ralph_plugin_sdk::{
    Event, Exit, Failure, FailureKind, LastLines, Parser, is_usage_limit, without_escapes,
};
use serde_json::Value;

const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";
/// The dialogs at start-up: each one's text, in lower case and without spaces, and the key that
/// moves from its default to Ralph's answer. A dialog that would let the project run or read more
/// keeps its default, which is no.
const DIALOGS: [(&str, &str); 5] = [
    ("trustthisfolder", DOWN),
    ("detectedacustomapikey", UP),
    ("bypasspermissionsmode", DOWN),
    ("foundinthisproject", ""),
    // Drawn over another dialog, its heading lacks the letters that were there already.
    ("externalclaude.md|disableexternalimports", ""),
];
/// The last line of every dialog, in the same form.
const FOOTER: &str = "entertoconfirm";
/// The dialogs of a first start, which need a person.
const DEAD_ENDS: [&str; 2] = ["selectloginmethod", "choosethetextstyle"];
/// The most bytes of the screen that are searched for a dialog.
const SCREEN_LIMIT: usize = 32 << 10;

/// The parser. Standard output is the screen, and standard error has a line from each hook and the
/// lines of the session's transcript.
#[derive(Default)]
pub(crate) struct Session {
    transcript: ClaudeParser,
    /// The screen's bytes since the last dialog, until the session starts.
    screen: Vec<u8>,
    /// The dialogs that have been answered.
    answered: Vec<&'static str>,
    last_lines: LastLines,
    has_started: bool,
    /// Whether `/exit` has been typed.
    is_leaving: bool,
    /// The last message in the transcript.
    last_text: String,
    /// The final answer or the failure, once a hook has reported either.
    ending: Option<Result<String, Failure>>,
}

impl Parser for Session {
    fn screen(&mut self, bytes: &[u8], events: &mut Vec<Event>) {
        if self.has_started || self.ending.is_some() {
            return;
        }
        self.screen.extend_from_slice(bytes);
        self.screen
            .drain(..self.screen.len().saturating_sub(SCREEN_LIMIT));
        // Claude Code moves the cursor in place of printing a space.
        let text = without_escapes(&String::from_utf8_lossy(&self.screen))
            .to_lowercase()
            .replace(char::is_whitespace, "");
        let is_asking = |dialog: &str| {
            dialog
                .split('|')
                .filter_map(|it| text.split_once(it))
                .any(|it| it.1.contains(FOOTER))
        };
        if let Some((dialog, key)) = DIALOGS
            .into_iter()
            .find(|(it, _)| !self.answered.contains(it) && is_asking(it))
        {
            self.answered.push(dialog);
            self.screen.clear();
            self.last_lines = LastLines::default();
            events.extend(
                [key, "\r"]
                    .into_iter()
                    .filter(|it| !it.is_empty())
                    .map(|it| Event::Keys(it.to_owned())),
            );
        } else if DEAD_ENDS.iter().any(|it| text.contains(it)) {
            self.fail(
                Failure::new(
                    FailureKind::Auth,
                    "it has not been set up; start `claude` yourself once",
                ),
                events,
            );
        }
    }

    fn stdout(&mut self, line: &str, events: &mut Vec<Event>) {
        // JSON from the very start is a recorded transcript. Later, it could be the model's own
        // words.
        if line.starts_with('{')
            && self.screen.first().is_none_or(|it| *it == b'{')
            && self.last_lines.text().is_none()
        {
            return self.stderr(line, events);
        }
        self.last_lines.push(&without_escapes(line));
    }

    fn stderr(&mut self, line: &str, events: &mut Vec<Event>) {
        let Ok(hook) = serde_json::from_str::<Value>(line) else {
            return;
        };
        let said = || {
            hook["last_assistant_message"]
                .as_str()
                .unwrap_or_default()
                .to_owned()
        };
        match hook["hook_event_name"].as_str() {
            Some("SessionStart") => {
                self.has_started = true;
                events.extend(
                    hook["session_id"]
                        .as_str()
                        .map(|it| Event::Session(it.to_owned())),
                );
            }
            Some("Stop") => self.ending = Some(Ok(said())),
            Some("PreToolUse") => self.ending = None,
            // In a terminal, Claude Code never exits by itself.
            Some("TurnEnded")
                if matches!(self.ending, Some(Ok(_)))
                    && !std::mem::replace(&mut self.is_leaving, true) =>
            {
                events.push(Event::Finished);
                events.extend(["/exit", "\r"].map(|it| Event::Keys(it.to_owned())));
            }
            Some("StopFailure") => self.fail(
                failure(hook["error"].as_str().unwrap_or_default(), said()),
                events,
            ),
            Some(_) => {}
            None => {
                let mut read = Vec::new();
                self.transcript.stdout(line, &mut read);
                if let Some(Event::Text(text)) =
                    read.iter().rfind(|it| matches!(it, Event::Text(_)))
                {
                    self.last_text.clone_from(text);
                }
                events.extend(read);
            }
        }
    }

    fn finish(&mut self, exit: Exit, events: &mut Vec<Event>) {
        let screen = self
            .last_lines
            .text()
            .unwrap_or_else(|| "it ended without an answer".to_owned());
        match self.ending.take() {
            // The transcript is written a little late, so it may lack the answer or go beyond it.
            Some(Ok(answer)) if answer.trim() != self.last_text.trim() => {
                events.extend([Event::Text(answer), Event::MessageEnd, Event::Finished])
            }
            Some(Ok(_)) => events.push(Event::Finished),
            Some(Err(failure)) => events.push(Event::Failure(failure)),
            None if exit == Exit::Code(0) && !self.has_started && !self.last_text.is_empty() => {
                events.push(Event::Finished)
            }
            None if exit == Exit::EndedByHost
                && !self.has_started
                && screen.to_lowercase().replace(' ', "").contains(FOOTER) =>
            {
                let message = format!(
                    "it waits at a dialog; start `claude` here yourself once, and answer \
                     it:\n{screen}"
                );
                events.push(Event::Failure(Failure::new(
                    FailureKind::Misconfigured,
                    message,
                )));
            }
            None => {
                let kind = match exit {
                    Exit::EndedByHost => FailureKind::Stalled,
                    _ if screen.replace(' ', "").contains("Noconversationfound") => {
                        FailureKind::BadSession
                    }
                    _ if self.has_started => FailureKind::Agent,
                    _ => FailureKind::Misconfigured,
                };
                events.push(Event::Failure(Failure::new(kind, screen)));
            }
        }
    }
}

impl Session {
    /// Fails the attempt without typing anything: there may be a menu, in which Enter could buy
    /// something.
    fn fail(&mut self, failure: Failure, events: &mut Vec<Event>) {
        events.push(Event::Failure(failure.clone()));
        self.ending = Some(Err(failure));
    }
}

/// Classifies the `error` of a `StopFailure` hook.
fn failure(error: &str, message: String) -> Failure {
    let kind = match error {
        _ if is_usage_limit(&message) => FailureKind::UsageLimit,
        "authentication_failed" => FailureKind::Auth,
        "billing_error" => FailureKind::UsageLimit,
        "model_not_found" => FailureKind::Misconfigured,
        "rate_limit" | "overloaded" | "server_error" => {
            FailureKind::of_words(&message).unwrap_or(FailureKind::Transient)
        }
        _ => FailureKind::of_words(&message).unwrap_or(FailureKind::Agent),
    };
    Failure::new(
        kind,
        if message.is_empty() {
            error.to_owned()
        } else {
            message
        },
    )
}
