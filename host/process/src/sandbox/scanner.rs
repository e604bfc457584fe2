//! Scans a confined process's output for denials as it streams past, and logs them as incidents.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use ralph_model::{Channel, Diagnostic, Halt};

use super::denials::{ABSENCES, REFUSALS, explain};
use super::spec::SandboxSpec;
use crate::process_table::Load;
use crate::watcher::{Next, Watcher};

/// How many bytes on each side of an error phrase are searched for a path.
const REACH: usize = 600;
/// The most error lines that are examined for one process.
const MAX_LINES: usize = 500;
/// The most incidents that are logged for one process.
const MAX_INCIDENTS: usize = 5;

/// The finder of error phrases. All output passes through it, and only the leftmost-first kind of
/// match is searched for with SIMD.
static ERROR_PHRASES: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .build(REFUSALS.iter().chain(&ABSENCES))
        .ok()
});

/// A watcher that scans a process's output on its way to another watcher.
pub(super) struct DenialScanner<'a> {
    spec: &'a SandboxSpec,
    directory: &'a Path,
    watcher: &'a mut dyn Watcher,
    /// The end of each output's unfinished line.
    unfinished: [Vec<u8>; 2],
    /// How many error lines have been examined.
    lines_read: usize,
    /// The denials so far, no two with the same hint.
    found: Vec<Diagnostic>,
}

impl<'a> DenialScanner<'a> {
    /// Wraps `watcher`, for a process that works in `directory`.
    pub(super) fn new(
        spec: &'a SandboxSpec,
        directory: &'a Path,
        watcher: &'a mut dyn Watcher,
    ) -> Self {
        Self {
            spec,
            directory,
            watcher,
            unfinished: Default::default(),
            lines_read: 0,
            found: Vec::new(),
        }
    }

    /// Scans the last line of each output, which has no line break after it.
    pub(super) fn finish(mut self) {
        for line in std::mem::take(&mut self.unfinished) {
            self.scan(&line, /* is_whole */ true);
        }
    }

    /// Logs the denials in `bytes`. `is_whole` says that they end where a line does.
    fn scan(&mut self, bytes: &[u8], is_whole: bool) {
        for phrase in ERROR_PHRASES.iter().flat_map(|it| it.find_iter(bytes)) {
            if self.lines_read == MAX_LINES || self.found.len() == MAX_INCIDENTS {
                return;
            }
            self.lines_read += 1;
            let line = line_around(bytes, phrase.range(), is_whole);
            if let Some(denial) = explain(self.spec, self.directory, &line)
                && self.found.iter().all(|it| it.hint != denial.hint)
            {
                self.spec.incidents.add(&denial);
                self.found.push(denial);
            }
        }
    }
}

/// Returns the line that holds `phrase`, or the whole words of it that are within [`REACH`].
fn line_around(bytes: &[u8], phrase: Range<usize>, is_whole: bool) -> String {
    let before = unescape(&bytes[phrase.start.saturating_sub(REACH)..phrase.start]);
    let after = unescape(&bytes[phrase.start..bytes.len().min(phrase.end + REACH)]);
    // A window that is cut inside a line may be cut inside a word, which is dropped.
    let is_start_cut = phrase.start > REACH;
    let is_end_cut = !is_whole || phrase.end + REACH < bytes.len();
    let first_word = before.split_once(' ').filter(|_| is_start_cut);
    let last_word = after.rsplit_once(' ').filter(|_| is_end_cut);
    let start = before.rsplit_once('\n').or(first_word);
    let end = after.split_once('\n').or(last_word);
    let start = start.map_or(&*before, |(_, kept)| kept);
    let end = end.map_or(&*after, |(kept, _)| kept);
    format!("{start}{end}")
}

/// Turns the line breaks and the ends of strings in JSON into line breaks, since an agent quotes
/// its tools' output in JSON.
fn unescape(bytes: &[u8]) -> String {
    let mut text = String::from_utf8_lossy(bytes).into_owned();
    for line_end in ["\\n", "\":\"", "\",\""] {
        text = text.replace(line_end, "\n");
    }
    text.replace("\\u2018", "'").replace("\\u2019", "'")
}

impl Watcher for DenialScanner<'_> {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Halt> {
        let index = usize::from(channel == Channel::Stderr);
        let mut text = std::mem::take(&mut self.unfinished[index]);
        text.extend_from_slice(bytes);
        // What follows the last line break is kept for the next chunk, but only so much of it.
        let tail = text.len().saturating_sub(2 * REACH);
        let line_start = memchr::memrchr(b'\n', &text[tail..]).map(|at| tail + at + 1);
        self.scan(&text[..line_start.unwrap_or(tail)], line_start.is_some());
        text.drain(..line_start.unwrap_or(tail.saturating_sub(REACH)));
        self.unfinished[index] = text;
        self.watcher.output(channel, bytes)
    }

    fn tick(&mut self, load: &dyn Fn() -> Load) -> Result<Next, Halt> {
        self.watcher.tick(load)
    }

    fn keys(&mut self) -> Option<String> {
        self.watcher.keys()
    }
}
