//! Writes each attempt's `transcript.jsonl`, which has one format for every agent. The dashboard
//! reads it, and `docs/journal.md` describes it.

use std::collections::BTreeMap;
use std::io;
use std::io::{BufWriter, Write};
use std::sync::Mutex;

use fs_err as fs;
use ralph_compat::Warn;
use ralph_journal::RunDir;
use ralph_model::ports::Observer;
use ralph_model::text::head;
use ralph_model::{Diagnostic, Event, Record, Step, summarize_tool_call};
use ralph_process::secrets;
use ralph_util::lock;
use serde_json::{Value, json};

// The most bytes of an agent's text, and of a tool's output. The raw output has the rest.
const TEXT_LIMIT: usize = 32 << 10;
const TOOL_LIMIT: usize = 1000;
const BUFFER_SIZE: usize = 64 << 10;

/// The transcripts of the attempts that are going on.
pub(super) struct Transcripts {
    run: RunDir,
    /// The open file of each worker by its number, which the lead does not have. After an error a
    /// file is closed, so that the user is warned once.
    files: Mutex<BTreeMap<Option<u32>, BufWriter<fs::File>>>,
    warn: Warn,
}

impl Transcripts {
    pub(super) fn new(run: &RunDir, warn: Warn) -> Self {
        Self {
            run: run.clone(),
            files: Mutex::default(),
            warn,
        }
    }

    fn begin(&self, worker: Option<u32>, attempt: u32) -> io::Result<()> {
        fs::create_dir_all(self.run.attempt(attempt))?;
        let file = fs::File::create(self.run.transcript(attempt))?;
        lock(&self.files).insert(worker, BufWriter::with_capacity(BUFFER_SIZE, file));
        Ok(())
    }

    fn add(&self, worker: Option<u32>, event: &Event) {
        let Some(Ok(mut line)) = entry(event).map(|it| serde_json::to_vec(&it)) else {
            return;
        };
        line.push(b'\n');
        let mut files = lock(&self.files);
        if let Some(file) = files.get_mut(&worker)
            && !self.succeeded(file.write_all(&line))
        {
            files.remove(&worker);
        }
    }

    /// Warns of an error, and returns whether there was none.
    fn succeeded(&self, written: io::Result<()>) -> bool {
        let warn = |error| (self.warn)(Diagnostic::from(error).message);
        written.map_err(warn).is_ok()
    }
}

/// An event's line in a transcript, if it has one.
fn entry(event: &Event) -> Option<Value> {
    let cut = |text: &str, limit| {
        let ellipsis = if text.len() > limit { "…" } else { "" };
        format!("{}{ellipsis}", secrets::mask(head(text, limit)))
    };
    let words = |kind, text: &str| json!({"kind": kind, "text": cut(text, TEXT_LIMIT)});
    Some(match event {
        Event::Text(text) => words("text", text),
        Event::Thinking(text) if !text.is_empty() => words("thinking", text),
        Event::Notice(text) => words("notice", text),
        Event::Retrying(failure) | Event::Failure(failure) => words("failure", &failure.message),
        Event::MessageEnd => json!({"kind": "message-end"}),
        Event::ToolCall { id, name, input } => {
            let (name, summary) = summarize_tool_call(name, input);
            json!({
                "kind": "tool-call", "id": head(id, 200), "name": name, "summary": summary,
                "input": cut(input, 4 * TOOL_LIMIT),
            })
        }
        Event::ToolResult { id, ok, output } => json!({
            "kind": "tool-result", "id": head(id, 200), "ok": ok, "output": cut(output, TOOL_LIMIT),
        }),
        _ => return None,
    })
}

impl Observer for Transcripts {
    fn record(&self, record: &Record) {
        if let Step::AttemptStarted { attempt, .. } = record.step {
            self.succeeded(self.begin(record.worker, attempt));
        } else if let Step::AttemptEnded { .. } = record.step
            && let Some(mut file) = lock(&self.files).remove(&record.worker)
        {
            self.succeeded(file.flush());
        }
    }

    fn event(&self, event: &Event) {
        self.add(None, event);
    }

    fn worker_event(&self, worker: u32, event: &Event) {
        self.add(Some(worker), event);
    }

    fn flush(&self) {
        lock(&self.files).retain(|_, file| self.succeeded(file.flush()));
    }
}
