//! The ways to print a line, a table or JSON, on which the rest of the display is built.

use std::io;
use std::io::Write;
use std::time::Duration;

use anstyle::Style;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ralph_model::Diagnostic;
use ralph_process::{sanitize, secrets};
use serde::Serialize;

use super::look::{BAD, BOLD, CAUTION, DIM, LOOK, NORMAL};
use super::terminal_writer::Stream;
use super::{look, terminal_writer};
use crate::args::Format;

impl Format {
    /// Prints `value` as JSON if that is asked for, and otherwise calls `show`.
    pub(crate) fn json_or_else(self, value: &impl Serialize, show: impl FnOnce()) {
        if self.json { json(value) } else { show() }
    }

    /// Prints `items` as JSON if that is asked for, and otherwise as a table with a `row` for each.
    pub(crate) fn table<T: Serialize, const N: usize>(
        self,
        headings: [&str; N],
        items: Vec<T>,
        row: impl Fn(T) -> [String; N],
    ) {
        if self.json {
            json(&items)
        } else {
            table(headings, items.into_iter().map(row))
        }
    }
}

/// Joins styled parts into one line, without secrets or control sequences of their own.
pub(super) fn join(parts: &[(Style, &str)]) -> String {
    let mut line = String::new();
    for (style, text) in parts {
        let mut text = sanitize(text);
        if LOOK.forces_ascii {
            text = look::in_ascii(&text);
        }
        line += &format!("{style}{text}{style:#}");
    }
    line + "\n"
}

/// Prints a line of styled parts. At a terminal, one that is too long goes on under the end of its
/// first part, which is usually a label.
pub(super) fn styled(parts: &[(Style, &str)]) {
    let mut line = join(parts);
    let label = parts.iter().map(|(_, text)| text).find(|it| !it.is_empty());
    if let Some(label) = label
        && LOOK.is_terminal
        && parts.len() > 1
    {
        let width = textwrap::core::display_width(label);
        let indent = " ".repeat(if width <= 10 { width } else { 3 });
        let options = textwrap::Options::new(LOOK.width())
            .subsequent_indent(&indent)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        line = textwrap::fill(&line, options);
    }
    terminal_writer::write(Stream::Out, line);
}

/// Prints a line about what an agent says or does, unless the terminal cannot keep up.
pub(super) fn droppable(parts: &[(Style, &str)]) {
    if terminal_writer::has_room() {
        styled(parts);
    }
}

/// Prints a remark below an agent's message.
pub(super) fn aside(label: &str, text: &str) {
    let arrow = LOOK.glyph("   ↳ ", "   ");
    droppable(&[(DIM, arrow), (DIM, &format!("{label}: ")), (NORMAL, text)]);
}

fn to_stderr(parts: &[(Style, &str)]) {
    terminal_writer::write(Stream::Err, join(parts));
}

pub(crate) fn line(text: &str) {
    styled(&[(NORMAL, text)]);
}

/// Prints text that may end in the middle of a line.
pub(crate) fn text(text: &str) -> io::Result<()> {
    io::stdout().write_all(sanitize(text).as_bytes())?;
    io::stdout().flush()
}

/// Prints a value after its label, in line with other fields.
pub(crate) fn field(label: &str, value: &str) {
    styled(&[(BOLD, &format!("{label:9}")), (NORMAL, value)]);
}

pub(crate) fn heading(text: &str) {
    blank_line();
    styled(&[(BOLD, text)]);
}

pub(crate) fn blank_line() {
    line("");
}

/// Prints a remark on standard error.
pub(crate) fn note(text: &str) {
    to_stderr(&[(NORMAL, text)]);
}

/// Prints a line of the diagnostic log, unless the terminal cannot keep up.
pub(crate) fn log_line(text: &str) {
    if terminal_writer::has_room() {
        note(text);
    }
}

pub(crate) fn warning(text: &str) {
    to_stderr(&[(CAUTION.bold(), "warning: "), (NORMAL, text)]);
}

/// Prints an error and its hint.
pub(crate) fn error(error: &Diagnostic) {
    to_stderr(&[(BAD.bold(), "error: "), (NORMAL, &error.message)]);
    hint(error);
}

/// Prints what the sandbox has refused or undone as a warning, with its hint.
pub(crate) fn incident(incident: &Diagnostic) {
    warning(&incident.message);
    hint(incident);
}

fn hint(diagnostic: &Diagnostic) {
    if let Some(hint) = &diagnostic.hint {
        to_stderr(&[(BOLD, "hint: "), (NORMAL, hint)]);
    }
}

/// Prints a line that a plugin has printed.
pub(crate) fn plugin_line(plugin: &str, text: &str) {
    to_stderr(&[(DIM, &format!("[plugin {plugin}] ")), (NORMAL, text)]);
}

/// Does `work` that may take a while, with a spinner at a terminal and a note elsewhere.
pub(crate) fn with_progress<T>(what: &str, work: impl FnOnce() -> T) -> T {
    let style = ProgressStyle::with_template("{spinner} {msg} {elapsed}");
    let spinner = ProgressBar::new_spinner()
        .with_style(style.unwrap_or(ProgressStyle::default_spinner()))
        .with_message(sanitize(what))
        .with_finish(ProgressFinish::AndClear);
    if spinner.is_hidden() {
        note(what);
    } else {
        spinner.enable_steady_tick(Duration::from_millis(120));
    }
    work()
}

pub(crate) fn json(value: &impl Serialize) {
    masked_line(&serde_json::to_string_pretty(value).unwrap_or_default());
}

/// Prints JSON on one line.
pub(crate) fn json_line(value: &impl Serialize) {
    masked_line(&serde_json::to_string(value).unwrap_or_default());
}

fn masked_line(json: &str) {
    let _ = writeln!(io::stdout(), "{}", secrets::mask(json));
}

/// Prints rows in columns, under their headings.
pub(crate) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) {
    let rows = Vec::from_iter([headings.map(String::from)].into_iter().chain(rows));
    let widths: [usize; N] = std::array::from_fn(|column| {
        let lengths = rows.iter().map(|row| row[column].chars().count());
        lengths.max().unwrap_or(0)
    });
    for (index, row) in rows.iter().enumerate() {
        let cells = row.iter().zip(widths);
        let line: String = cells
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect();
        styled(&[(if index == 0 { BOLD } else { NORMAL }, line.trim_end())]);
    }
}
