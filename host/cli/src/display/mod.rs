//! All that `ralph` prints. Data goes to standard output, remarks to standard error.
//!
//! Every line passes through [`plain`], so text from an agent or a file cannot drive the terminal.
//! A closed pipe is no error: the run goes on, and the journal has everything.

mod banner;
mod diagram;
mod evidence;
mod findings;
mod look;
mod message;
mod outlet;
mod policy;
mod receipt;
mod rows;
mod start;
mod status;
mod steps;
mod summariser;
mod transcript;
mod workers;

use std::io::Write;

use anstyle::Style;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use ralph_model::ports::{Incidents, Observer};
use ralph_model::text::duration;
use ralph_model::{Diagnostic, Ending, Event, Failure, Record, RunResult};
use ralph_process::secrets;
use serde::Serialize;

pub(crate) use diagram::{ascii, mermaid};
pub(crate) use findings::{Finding, Health, findings};
pub(crate) use policy::{call_bounds, explanation, policy_summary};
pub(crate) use receipt::{cost, receipt, receipt_text, tokens};
pub(crate) use start::{agents, checkout, in_force, plugins_in_force, warn_of_gaps};
pub(crate) use transcript::{Transcript, tool_call};

pub(crate) use status::Standing;
pub(crate) use summariser::Summariser;

use look::{BAD, BOLD, CAUTION, DIM, GOOD, LOOK, NORMAL, Size};
use outlet::Stream;

/// `text` without secrets, escape sequences and control characters, other than line ends and tabs.
pub(crate) fn plain(text: &str) -> String {
    let reorders_text = |it: char| matches!(it, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    // Line by line, so that an unfinished sequence cannot swallow what follows.
    let lines: Vec<_> = secrets::mask(text)
        .split('\n')
        .map(|line| anstream::adapter::strip_str(line).to_string())
        .collect();
    let mut text = lines.join("\n");
    text.retain(|it| matches!(it, '\n' | '\t') || !(it.is_control() || reorders_text(it)));
    text
}

fn join(parts: &[(Style, &str)]) -> String {
    let clean = |text: &str| {
        if LOOK.forces_ascii {
            look::in_ascii(&plain(text))
        } else {
            plain(text)
        }
    };
    parts
        .iter()
        .map(|(style, text)| format!("{style}{}{style:#}", clean(text)))
        .collect::<String>()
        + "\n"
}

/// At a terminal, a line of several parts that is too long goes on under the first part's end.
fn styled(parts: &[(Style, &str)]) {
    let line = join(parts);
    let hanging = parts
        .iter()
        .map(|it| it.1)
        .find(|it| !it.is_empty())
        .filter(|_| LOOK.is_terminal && parts.len() > 1);
    outlet::write(
        Stream::Out,
        hanging.map_or(line.clone(), |first| wrapped(&line, first)),
    );
}

fn wrapped(line: &str, first_part: &str) -> String {
    let width = textwrap::core::display_width(first_part);
    let indent = " ".repeat(if width <= 10 { width } else { 3 });
    let options = textwrap::Options::new(LOOK.width())
        .subsequent_indent(&indent)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(line, options)
}

/// For what agents say and do, which is left out when the terminal cannot keep up.
fn chatter(parts: &[(Style, &str)]) {
    if outlet::has_room() {
        styled(parts);
    }
}

/// A remark on an agent's message.
fn aside(label: &str, text: &str) {
    chatter(&[
        (DIM, LOOK.glyph("   ↳ ", "   ")),
        (DIM, &format!("{label}: ")),
        (NORMAL, text),
    ]);
}

fn remark(parts: &[(Style, &str)]) {
    outlet::write(Stream::Err, join(parts));
}

pub(crate) fn line(text: &str) {
    styled(&[(NORMAL, text)]);
}

/// Text that may end in the middle of a line.
pub(crate) fn text(text: &str) -> std::io::Result<()> {
    let mut stdout = std::io::stdout();
    stdout
        .write_all(plain(text).as_bytes())
        .and_then(|()| stdout.flush())
}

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

pub(crate) fn note(text: &str) {
    remark(&[(NORMAL, text)]);
}

pub(crate) fn warning(text: &str) {
    remark(&[(CAUTION.bold(), "warning: "), (NORMAL, text)]);
}

/// What a plugin has printed.
pub(crate) fn plugin_line(plugin: &str, text: &str) {
    remark(&[(DIM, &format!("[plugin {plugin}] ")), (NORMAL, text)]);
}

/// For work that may take a while.
pub(crate) fn with_progress<T>(what: &str, work: impl FnOnce() -> T) -> T {
    let style = ProgressStyle::with_template("{spinner} {msg} {elapsed}")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    let spinner = ProgressBar::new_spinner()
        .with_style(style)
        .with_message(plain(what))
        .with_finish(ProgressFinish::AndClear);
    if spinner.is_hidden() {
        note(what)
    } else {
        spinner.enable_steady_tick(std::time::Duration::from_millis(120))
    }
    work()
}

pub(crate) fn problem(problem: &Diagnostic) {
    remark(&[(BAD.bold(), "error: "), (NORMAL, &problem.message)]);
    if let Some(hint) = &problem.hint {
        remark(&[(BOLD, "hint: "), (NORMAL, hint)]);
    }
}

/// For a command that has no journal to put them in.
pub(crate) fn incidents(sandbox: &impl Incidents) {
    for Diagnostic { message, hint } in sandbox.take() {
        warning(&message);
        hint.iter()
            .for_each(|it| remark(&[(BOLD, "hint: "), (NORMAL, it)]));
    }
}

/// Says on standard error why a run did not succeed, for whoever reads only that.
pub(crate) fn ending(ending: &Ending, resume: &str) {
    let hint = format!("{} {resume}", ending.hint.as_deref().unwrap_or_default());
    let hint = Some(hint.trim().to_owned()).filter(|it| !it.is_empty());
    match ending.result {
        RunResult::Success | RunResult::Paused => {}
        RunResult::Interrupted => note(&format!("Interrupted. {resume}")),
        _ => problem(&Diagnostic {
            message: ending.reason.clone(),
            hint,
        }),
    }
}

pub(crate) fn json(value: &impl Serialize) {
    let _ = writeln!(
        std::io::stdout(),
        "{}",
        secrets::mask(&serde_json::to_string_pretty(value).unwrap_or_default())
    );
}

pub(crate) fn json_line(value: &impl Serialize) {
    let _ = writeln!(
        std::io::stdout(),
        "{}",
        secrets::mask(&serde_json::to_string(value).unwrap_or_default())
    );
}

pub(crate) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) {
    let rows: Vec<_> = std::iter::once(headings.map(String::from))
        .chain(rows)
        .collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: [usize; N] = std::array::from_fn(width);
    for (index, row) in rows.iter().enumerate() {
        let cells: String = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect();
        styled(&[(if index == 0 { BOLD } else { NORMAL }, cells.trim_end())]);
    }
}

/// The `--json` view of a run.
pub(crate) struct JsonLines;

impl Observer for JsonLines {
    fn record(&self, record: &Record) {
        json_line(record);
    }

    fn event(&self, _: &Event) {}
}

pub(crate) fn wake_time(until: Timestamp) -> String {
    until
        .to_zoned_datetime(TimeZone::system())
        .strftime("%a %d %b %H:%M:%S %Z")
        .to_string()
}

pub(crate) fn waiting(agent: &str, until: Timestamp, cause: &Failure) -> String {
    let length = u64::try_from(until.duration_since(Timestamp::now()).as_millis()).unwrap_or(0);
    let wake = wake_time(until);
    format!(
        "waiting until {wake} ({}) for {agent}: {}: {}",
        duration(length),
        cause.kind,
        cause.message
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_drives_a_terminal_gets_through() {
        let hostile = "\x1b[2Jé\x1b]0;title\x07b\rc\u{9b}d\u{202e}e\x1b]unfinished\n\tnext";
        assert_eq!(plain(hostile), "ébcde\n\tnext");
    }
}
