//! Shows an agent's message. Its start is printed as it comes, and the rest is held back until the
//! message ends; only its last lines are printed then.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ralph_model::text::{count, head, headline};
use ralph_util::env::switch_variable;
use textwrap::core::display_width;

use super::look::{DIM, LOOK, NORMAL};
use super::write::{aside, droppable};

/// The number of cells above which a message is long, and gets a headline.
const LONG: usize = 4000;
/// The bytes at which a line is broken even if all of a message is shown.
const LINE_LIMIT: usize = 2000;
/// How many bytes at the start of a message are kept for its summary.
const OPENING_LIMIT: usize = 16 << 10;
/// The longest time without a word of progress while lines are held back.
const PROGRESS_PERIOD: Duration = Duration::from_secs(10);

/// Prints an agent's messages, one after another.
pub(super) struct MessagePrinter {
    shows_all: bool,
    shows_headlines: bool,
    shows_progress: bool,
    skips_repeats: bool,
    current: CurrentMessage,
}

/// The message that has begun and not ended.
#[derive(Default)]
struct CurrentMessage {
    /// The line that has begun and not ended.
    line: String,
    last_line: String,
    opening: String,
    /// The size of all of it, in cells.
    size: usize,
    /// The size of what has been printed, in cells.
    printed: usize,
    /// The last lines that have been held back.
    held: VecDeque<String>,
    /// Their size in bytes, with their line ends.
    held_bytes: usize,
    /// How many lines before those have been dropped.
    dropped: usize,
    /// When progress was last shown, and the size at which it is due again however soon that is.
    progress: Option<(Instant, usize)>,
}

impl MessagePrinter {
    /// Makes a printer, which holds nothing back if `shows_all` is set.
    pub(super) fn new(shows_all: bool) -> Self {
        let is_on = |variable| switch_variable(variable) != Some(false);
        Self {
            shows_all,
            shows_headlines: is_on("RALPH_LONG_CONTENT_SUMMARY"),
            shows_progress: is_on("RALPH_STREAMING_CHECKPOINTS"),
            skips_repeats: is_on("RALPH_STREAMING_DEDUP") && !shows_all,
            current: CurrentMessage::default(),
        }
    }

    /// Adds the next piece of the message.
    pub(super) fn add(&mut self, text: &str) {
        let opening = &mut self.current.opening;
        opening.push_str(head(text, OPENING_LIMIT.saturating_sub(opening.len())));
        let limit = LOOK.soft_limit();
        let longest = if self.shows_all {
            LINE_LIMIT
        } else {
            2 * limit
        };
        for piece in text.split_inclusive('\n') {
            // Measuring cells is slow, and no longer matters once the message is known to be long.
            let counts_bytes = self.current.size > LONG || piece.is_ascii();
            self.current.size += if counts_bytes {
                piece.len()
            } else {
                display_width(piece)
            };
            // A line that is too long counts as several, broken between words if it can be.
            let mut rest = piece;
            while self.current.line.len() + rest.len() > longest {
                let line = &mut self.current.line;
                let taken = head(rest, longest.saturating_sub(line.len()));
                rest = &rest[taken.len()..];
                line.push_str(taken);
                let last_space = line.rfind(' ').filter(|at| *at > longest / 2);
                let carried = line.split_off(last_space.map_or(line.len(), |at| at + 1));
                self.end_line(limit);
                self.current.line = carried;
            }
            self.current.line.push_str(rest);
            if piece.ends_with('\n') {
                self.end_line(limit);
            }
        }
        self.show_progress();
    }

    /// Prints the line or, once `limit` cells have been printed, holds it back. At most `limit`
    /// bytes are held.
    fn end_line(&mut self, limit: usize) {
        let message = &mut self.current;
        let line = std::mem::take(&mut message.line);
        let line = line.trim_end();
        if self.skips_repeats && line == message.last_line {
            return;
        }
        line.clone_into(&mut message.last_line);
        if self.shows_all {
            return show(line);
        } else if message.printed < limit {
            message.printed += display_width(line) + 1;
            return show(line);
        }
        message.held.push_back(line.to_owned());
        message.held_bytes += line.len() + 1;
        while message.held.len() > 1 && message.held_bytes > limit {
            message.held_bytes -= message.held.pop_front().unwrap_or_default().len() + 1;
            message.dropped += 1;
        }
    }

    /// Says now and then how far the message has got, while its lines are held back.
    fn show_progress(&mut self) {
        let message = &mut self.current;
        let Some(latest) = message.held.back().filter(|_| self.shows_progress) else {
            return;
        };
        let (last, due) = *message.progress.get_or_insert((Instant::now(), 2 * LONG));
        if message.size >= due || last.elapsed() >= PROGRESS_PERIOD {
            let latest = headline(latest, LOOK.headline_cap() / 2);
            aside("so far", &format!("{} characters; {latest}", message.size));
            message.progress = Some((Instant::now(), due.max(4 * message.size)));
        }
    }

    /// Prints what was held back, and returns the start of the message if it was long.
    pub(super) fn end(&mut self) -> Option<String> {
        if !self.current.line.is_empty() {
            self.end_line(LOOK.soft_limit());
        }
        let message = std::mem::take(&mut self.current);
        let is_long = message.size > LONG;
        if is_long && self.shows_headlines {
            let headline = first_sentence(&message.opening);
            aside(
                "summary",
                headline.as_deref().unwrap_or("(no headline available)"),
            );
        }
        if message.dropped > 0 {
            let dropped = count(message.dropped, "more line");
            show(&format!("({dropped} in the attempt's log)"));
        }
        message.held.iter().for_each(|line| show(line));
        is_long.then_some(message.opening)
    }
}

fn show(line: &str) {
    droppable(&[(DIM, LOOK.glyph("   │ ", "   | ")), (NORMAL, line)]);
}

/// The first sentence of a Markdown text that is prose, without its markup.
fn first_sentence(text: &str) -> Option<String> {
    let mut is_code = false;
    for line in text.lines().map(str::trim) {
        if line.starts_with("```") {
            is_code = !is_code;
            continue;
        }
        let line = line.trim_start_matches(['#', '>', '*', '-', ' ']);
        if !is_code && is_prose(line) {
            let sentence = line.split_inclusive(". ").next()?.replace("**", "");
            return Some(headline(sentence.trim_end(), LOOK.headline_cap()));
        }
    }
    None
}

/// Whether a line has words, and does not begin as JSON or XML does.
fn is_prose(line: &str) -> bool {
    let letters = |text: &str| text.chars().filter(|it| it.is_alphabetic()).count();
    let is_word = |word: &str| word.len() < 30 && letters(word) > 1;
    // Some scripts put no spaces between words.
    let has_words = line.split_whitespace().any(is_word) || (!line.is_ascii() && letters(line) > 0);
    has_words && !line.starts_with(['{', '[', '<'])
}
