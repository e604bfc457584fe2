//! The stand-in for an agent's process.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Mutex;

use ralph_model::{Channel, Event, Exit, Halt};
use ralph_runtime::Parser;
use ralph_testkit::Attempt;
use serde_json::{Value, json};

use super::plugins::RUNTIME;

/// An agent during one attempt. What it prints goes through its adapter's real parser.
pub(crate) struct Agent<'a> {
    attempt: &'a Attempt<'a>,
    /// The names that [`Self::once`] has had, in any attempt of the run.
    seen: &'a Mutex<BTreeSet<String>>,
    /// The parser, which is started by the first output.
    parser: RefCell<Option<Parser>>,
    /// The number of replies that [`Self::use_tokens`] has printed.
    replies: Cell<u32>,
    exit_status: Cell<i32>,
}

impl<'a> Deref for Agent<'a> {
    type Target = Attempt<'a>;

    fn deref(&self) -> &Self::Target {
        self.attempt
    }
}

impl<'a> Agent<'a> {
    /// Plays one attempt: hands in a sound artifact if one is wanted, and then runs `script`.
    pub(super) fn play(
        attempt: &'a Attempt<'a>,
        seen: &'a Mutex<BTreeSet<String>>,
        script: impl FnOnce(&Self),
    ) {
        let agent = Self {
            attempt,
            seen,
            parser: RefCell::new(None),
            replies: Cell::new(0),
            exit_status: Cell::new(0),
        };
        if let Some(artifact) = sound_artifact(agent.artifact_type()) {
            agent.submit(artifact);
        }
        script(&agent);
        if agent.parser.borrow().is_some() {
            agent.parse(|parser| parser.finish(Exit::Code(agent.exit_status.get())));
        }
    }

    /// Does the work that a phase gets unless the test says otherwise.
    pub(crate) fn do_usual_work(&self) {
        match self.phase() {
            "development" => self.write("hello.txt", "hello"),
            "story" => self.write(&format!("{}.txt", self.story()), ""),
            "loop" => {
                self.write("hello.txt", "hello");
                self.claim();
            }
            _ => {}
        }
    }

    /// Returns true the first time in the run that it is called with this name.
    pub(crate) fn once(&self, name: &str) -> bool {
        self.seen.lock().unwrap().insert(name.to_owned())
    }

    pub(crate) fn prompt(&self) -> &str {
        &self.request.prompt
    }

    /// Returns the type of the artifact that is wanted, or an empty string.
    pub(crate) fn artifact_type(&self) -> &str {
        self.variable("RALPH_ARTIFACT_TYPE").unwrap_or_default()
    }

    pub(crate) fn artifact_path(&self) -> &str {
        self.variable("RALPH_ARTIFACT").unwrap()
    }

    /// Hands in an artifact, in place of any earlier one.
    pub(crate) fn submit(&self, artifact: Value) {
        self.write(self.artifact_path(), &artifact.to_string());
    }

    /// Adds text to the end of a file, which need not exist.
    pub(crate) fn append(&self, path: &str, text: &str) {
        self.write(path, &(self.read(path).unwrap_or_default() + text));
    }

    /// Replaces every `old` in a file with `new`.
    pub(crate) fn edit(&self, path: &str, old: &str, new: &str) {
        self.write(path, &self.read(path).unwrap().replace(old, new));
    }

    /// Prints a line on standard output.
    pub(crate) fn print(&self, line: impl ToString) {
        let line = line.to_string() + "\n";
        self.parse(|parser| parser.feed(Channel::Stdout, line.as_bytes()));
    }

    /// Prints the signal that a story or a loop is complete.
    pub(crate) fn claim(&self) {
        self.print(self.signal());
    }

    /// Returns the completion signal of the present phase.
    pub(crate) fn signal(&self) -> &'static str {
        match self.phase() {
            "loop" => "RALPH_COMPLETE",
            _ => "<promise>COMPLETE</promise>",
        }
    }

    /// Sets the status with which the process exits when the script returns.
    pub(crate) fn exit_with(&self, status: i32) {
        self.exit_status.set(status);
        self.parse(|_| Ok(Vec::new()));
    }

    /// Runs one call of the parser, and passes its results on to the engine, as the host does.
    fn parse(&self, call: impl FnOnce(&mut Parser) -> Result<Vec<Event>, Halt>) {
        let start = || Parser::new(&RUNTIME, &self.request.agent.adapter).unwrap();
        let mut parser = self.parser.borrow_mut();
        let parser = parser.get_or_insert_with(start);
        let events = call(parser).unwrap();
        for (model, usage) in parser.take_usage().by_model {
            self.observer.model_usage(&model, usage);
        }
        for event in events {
            self.emit(event);
        }
    }
}

/// Output in the format of Claude Code, for tests that need an agent with usage and sessions.
impl Agent<'_> {
    /// Prints a reply that has used so many output tokens.
    pub(crate) fn use_tokens(&self, tokens: u64) {
        self.replies.set(self.replies.get() + 1);
        self.print(json!({
            "type": "assistant",
            "session_id": "s",
            "message": {
                "id": self.replies.get().to_string(),
                "content": [{"type": "text", "text": "on"}],
                "usage": {"input_tokens": 0, "output_tokens": tokens},
            },
        }));
    }

    /// Prints the last message, and the session's total cost in dollars.
    pub(crate) fn answer(&self, text: &str, cost: f64) {
        let id = self.replies.get().to_string();
        let content = json!([{"type": "text", "text": text}]);
        self.print(json!({"type": "assistant", "message": {"id": id, "content": content}}));
        self.print(json!({"type": "result", "session_id": "s", "total_cost_usd": cost}));
    }

    /// Prints an error, and exits with status 1.
    pub(crate) fn fail(&self, message: &str) {
        self.print(json!({"type": "result", "is_error": true, "result": message}));
        self.exit_with(1);
    }
}

fn sound_artifact(kind: &str) -> Option<Value> {
    Some(match kind {
        "plan" => json!({"steps": [{"title": "Greet", "content": "Write hello.txt."}]}),
        "development_result" => json!({"status": "completed", "summary": "Greeted."}),
        "commit_cleanup" => json!({"analysis_complete": true, "actions": []}),
        "commit_message" => json!({"type": "commit", "subject": "feat: greet"}),
        _ if kind.ends_with("_decision") => json!({"status": "completed", "summary": "Sound."}),
        _ => return None,
    })
}
