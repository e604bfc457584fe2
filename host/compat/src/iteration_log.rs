//! One iteration's output as plain text, which is how other tools keep their logs.

use std::io::Write;

use ralph_model::{Event, Step, Verdict, summarize_tool_call};

/// Writes an agent's events to the log of the present iteration, if one is open.
#[derive(Default)]
pub(crate) struct IterationLog {
    file: Option<Box<dyn Write + Send>>,
    is_mid_line: bool,
}

impl IterationLog {
    /// A log that writes to `file`.
    pub(crate) fn new(file: impl Write + Send + 'static) -> Self {
        Self {
            file: Some(Box::new(file)),
            is_mid_line: false,
        }
    }

    /// Notes a failure or a refusal, and closes the file at the iteration's end.
    pub(crate) fn record(&mut self, step: &Step) {
        match step {
            Step::AttemptEnded {
                verdict: Verdict::Failed(failure),
                ..
            } => {
                self.line(&format!("[ralph] failed: {}", failure.message));
            }
            Step::AnswerRefused { feedback } => self.line(&format!("[ralph] refused: {feedback}")),
            Step::IterationEnded { .. } => self.file = None,
            _ => {}
        }
    }

    /// Writes what the agent has said or done.
    pub(crate) fn event(&mut self, event: &Event) {
        match event {
            Event::Text(text) => self.write(text),
            Event::MessageEnd => self.end_line(),
            Event::Notice(text) => self.line(text),
            Event::ToolCall { name, input, .. } => {
                let (name, detail) = summarize_tool_call(name, input);
                self.line(&format!("> {name} {detail}"));
            }
            _ => {}
        }
    }

    fn line(&mut self, text: &str) {
        self.end_line();
        self.write(&format!("{text}\n"));
    }

    fn end_line(&mut self) {
        if self.is_mid_line {
            self.write("\n");
        }
    }

    /// Ignores errors: the run's own directory has the raw output, so nothing is lost.
    fn write(&mut self, text: &str) {
        if let Some(file) = &mut self.file
            && !text.is_empty()
        {
            self.is_mid_line = !text.ends_with('\n');
            let _ = file.write_all(text.as_bytes());
        }
    }
}
