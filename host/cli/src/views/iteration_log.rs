//! One iteration's output, as plain text.

use std::io::Write;
use std::sync::{Mutex, PoisonError};

use ralph_model::ports::Observer;
use ralph_model::{Event, Record, Step, Verdict};

use crate::display;

#[derive(Default)]
pub(super) struct IterationLog(Mutex<Option<Open>>);

struct Open {
    file: Box<dyn Write + Send>,
    is_mid_line: bool,
}

impl IterationLog {
    pub(super) fn switch_to(&self, file: impl Write + Send + 'static) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(Open {
            file: Box::new(file),
            is_mid_line: false,
        });
    }

    /// The run's own directory has the raw output, so a full disk here costs nothing.
    fn write(&self, text: &str, starts_line: bool) {
        if let Some(open) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            let text = [
                if starts_line && open.is_mid_line {
                    "\n"
                } else {
                    ""
                },
                text,
            ]
            .concat();
            open.is_mid_line = text
                .bytes()
                .last()
                .map_or(open.is_mid_line, |last| last != b'\n');
            let _ = open.file.write_all(text.as_bytes());
        }
    }

    fn line(&self, text: &str) {
        self.write(&format!("{text}\n"), true);
    }
}

impl Observer for IterationLog {
    fn record(&self, record: &Record) {
        match &record.step {
            Step::AttemptEnded {
                verdict: Verdict::Failed(failure),
                ..
            } => self.line(&format!("[ralph] failed: {}", failure.message)),
            Step::AnswerRefused { feedback } => self.line(&format!("[ralph] refused: {feedback}")),
            Step::IterationEnded { .. } => {
                *self.0.lock().unwrap_or_else(PoisonError::into_inner) = None
            }
            _ => {}
        }
    }

    fn event(&self, event: &Event) {
        match event {
            Event::Text(text) => self.write(text, false),
            Event::MessageEnd => self.write("", true),
            Event::Notice(text) => self.line(text),
            Event::ToolCall { name, input, .. } => {
                let (name, detail) = display::tool_call(name, input);
                self.line(&format!("> {name} {detail}"));
            }
            _ => {}
        }
    }
}
