//! Each attempt's `transcript.jsonl`, which reads the same for every agent. `docs/journal.md` has its shape.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use fs_err as fs;
use ralph_journal::RunDir;
use ralph_model::ports::Observer;
use ralph_model::text::head;
use ralph_model::{Event, Record, Step};
use ralph_process::secrets;
use serde_json::{Value, json};

use super::warn_unless_written;
use crate::display::tool_call;

/// The raw output has the rest.
const WORDS_LIMIT: usize = 32 << 10;
const TOOL_LIMIT: usize = 1000;
const BUFFER: usize = 64 << 10;

pub(super) struct Transcripts {
    run: RunDir,
    /// By worker.
    open: Mutex<BTreeMap<Option<u32>, BufWriter<fs::File>>>,
}

impl Transcripts {
    pub(super) fn of(run: &RunDir) -> Self {
        Self {
            run: run.clone(),
            open: Mutex::default(),
        }
    }

    fn files(&self) -> MutexGuard<'_, BTreeMap<Option<u32>, BufWriter<fs::File>>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn begin(&self, worker: Option<u32>, attempt: u32) -> io::Result<()> {
        fs::create_dir_all(self.run.attempt(attempt))?;
        fs::File::create(self.run.transcript(attempt)).map(|file| {
            drop(
                self.files()
                    .insert(worker, BufWriter::with_capacity(BUFFER, file)),
            )
        })
    }

    fn add(&self, worker: Option<u32>, event: &Event) {
        let Some(mut line) = item(event).and_then(|it| serde_json::to_vec(&it).ok()) else {
            return;
        };
        line.push(b'\n');
        let mut files = self.files();
        if let Some(Err(error)) = files.get_mut(&worker).map(|it| it.write_all(&line)) {
            files.remove(&worker);
            warn_unless_written(Err(error));
        }
    }
}

fn item(event: &Event) -> Option<Value> {
    let cut = |text: &str, limit| {
        format!(
            "{}{}",
            secrets::mask(head(text, limit)),
            if text.len() > limit { "…" } else { "" }
        )
    };
    let words = |kind, text: &str| json!({"kind": kind, "text": cut(text, WORDS_LIMIT)});
    Some(match event {
        Event::Text(text) => words("text", text),
        Event::Thinking(text) if !text.is_empty() => words("thinking", text),
        Event::Notice(text) => words("notice", text),
        Event::Retrying(failure) | Event::Failure(failure) => words("failure", &failure.message),
        Event::MessageEnd => json!({"kind": "message-end"}),
        Event::ToolCall { id, name, input } => {
            let (name, summary) = tool_call(name, input);
            json!({"kind": "tool-call", "id": head(id, 200), "name": name, "summary": summary, "input": cut(input, 4 * TOOL_LIMIT)})
        }
        Event::ToolResult { id, ok, output } => {
            json!({"kind": "tool-result", "id": head(id, 200), "ok": ok, "output": cut(output, TOOL_LIMIT)})
        }
        _ => return None,
    })
}

impl Observer for Transcripts {
    fn record(&self, record: &Record) {
        match record.step {
            Step::AttemptStarted { attempt, .. } => {
                warn_unless_written(self.begin(record.worker, attempt))
            }
            Step::AttemptEnded { .. } => {
                let file = self.files().remove(&record.worker);
                warn_unless_written(file.map_or(Ok(()), |mut it| it.flush()))
            }
            _ => {}
        }
    }

    fn event(&self, event: &Event) {
        self.add(None, event);
    }

    fn worker_event(&self, worker: u32, event: &Event) {
        self.add(Some(worker), event);
    }

    fn flush(&self) {
        self.files().retain(|_, file| {
            file.flush()
                .map_err(|error| warn_unless_written(Err(error)))
                .is_ok()
        });
    }
}
