//! An agent's message. Its start is shown as it comes, and the rest is condensed once it is whole.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ralph_model::text::{count, head, headline};
use textwrap::core::display_width;

use super::look::switch;
use super::{DIM, LOOK, NORMAL, aside, chatter};

/// In cells. A longer message gets a headline.
const LONG: usize = 4000;
const LINE_LIMIT: usize = 2000;
/// What a summary is made of.
const OPENING_LIMIT: usize = 16 << 10;
const CHECKPOINT_PERIOD: Duration = Duration::from_secs(10);

pub(super) struct Message {
    shows_all: bool,
    has_headlines: bool,
    has_checkpoints: bool,
    skips_repeats: bool,
    present: Present,
}

#[derive(Default)]
struct Present {
    unended: String,
    last_line: String,
    opening: String,
    /// Of all of it, and of what has been shown.
    cells: usize,
    shown: usize,
    /// The last lines that have been held back, and how many there were before those.
    held: VecDeque<String>,
    dropped: usize,
    /// When the last one was, and the size at which the next is due anyway.
    checkpoint: Option<(Instant, usize)>,
}

impl Message {
    pub(super) fn new(shows_all: bool) -> Self {
        let is_on = |variable| switch(variable) != Some(false);
        Self {
            shows_all,
            has_headlines: is_on("RALPH_LONG_CONTENT_SUMMARY"),
            has_checkpoints: is_on("RALPH_STREAMING_CHECKPOINTS"),
            skips_repeats: is_on("RALPH_STREAMING_DEDUP") && !shows_all,
            present: Present::default(),
        }
    }

    pub(super) fn add(&mut self, text: &str) {
        let (opening, limit) = (&mut self.present.opening, LOOK.soft_limit());
        opening.push_str(head(text, OPENING_LIMIT.saturating_sub(opening.len())));
        for piece in text.split_inclusive('\n') {
            let it = &mut self.present;
            it.cells += if it.cells > LONG || piece.is_ascii() {
                piece.len()
            } else {
                display_width(piece)
            };
            // A line that is too long counts as several, broken between words.
            let (mut rest, longest) = (
                piece,
                if self.shows_all {
                    LINE_LIMIT
                } else {
                    2 * limit
                },
            );
            while self.present.unended.len() + rest.len() > longest {
                let line = &mut self.present.unended;
                let (taken, left) =
                    rest.split_at(rest.floor_char_boundary(longest.saturating_sub(line.len())));
                line.push_str(taken);
                let carried = line.split_off(
                    line.rfind(' ')
                        .filter(|at| *at > longest / 2)
                        .map_or(line.len(), |at| at + 1),
                );
                self.end_line(limit);
                (self.present.unended, rest) = (carried, left);
            }
            self.present.unended.push_str(rest);
            if piece.ends_with('\n') {
                self.end_line(limit);
            }
        }
        self.checkpoint();
    }

    fn end_line(&mut self, limit: usize) {
        let it = &mut self.present;
        let line = std::mem::take(&mut it.unended);
        let line = line.trim_end();
        if self.skips_repeats && line == it.last_line {
            return;
        }
        line.clone_into(&mut it.last_line);
        if self.shows_all {
            show(line);
        } else if it.shown < limit {
            it.shown += display_width(line) + 1;
            show(line);
        } else {
            it.held.push_back(line.to_owned());
            while it.held.len() > 1 && it.held.iter().map(|it| it.len() + 1).sum::<usize>() > limit
            {
                it.held.pop_front();
                it.dropped += 1;
            }
        }
    }

    fn checkpoint(&mut self) {
        let it = &mut self.present;
        let Some(latest) = it.held.back().filter(|_| self.has_checkpoints) else {
            return;
        };
        let (last, due) = *it
            .checkpoint
            .get_or_insert_with(|| (Instant::now(), 2 * LONG));
        if it.cells >= due || last.elapsed() >= CHECKPOINT_PERIOD {
            aside(
                "so far",
                &format!(
                    "{} characters; {}",
                    it.cells,
                    headline(latest, LOOK.headline_cap() / 2)
                ),
            );
            it.checkpoint = Some((Instant::now(), due.max(4 * it.cells)));
        }
    }

    /// Gives the start of it, if it was long.
    pub(super) fn end(&mut self) -> Option<String> {
        if !self.present.unended.is_empty() {
            self.end_line(LOOK.soft_limit());
        }
        let Present {
            opening,
            cells,
            held,
            dropped,
            ..
        } = std::mem::take(&mut self.present);
        if cells > LONG && self.has_headlines {
            aside(
                "summary",
                &headline_of(&opening).unwrap_or_else(|| "(no headline available)".to_owned()),
            );
        }
        if dropped > 0 {
            show(&format!(
                "({} in the attempt's log)",
                count(dropped, "more line")
            ));
        }
        held.iter().for_each(|it| show(it));
        (cells > LONG).then_some(opening)
    }
}

fn show(line: &str) {
    chatter(&[(DIM, LOOK.glyph("   │ ", "   | ")), (NORMAL, line)]);
}

/// The first sentence that is prose, without its markup.
fn headline_of(text: &str) -> Option<String> {
    let mut is_code = false;
    let mut prose = text.lines().map(str::trim).filter(|line| {
        let is_fence = line.starts_with("```");
        is_code ^= is_fence;
        !is_code && !is_fence
    });
    let line = prose.find_map(|line| {
        let line = line.trim_start_matches(['#', '>', '*', '-', ' ']);
        let has_words = line
            .split_whitespace()
            .any(|it| it.len() < 30 && it.chars().filter(|it| it.is_alphabetic()).count() > 1)
            || !line.is_ascii() && line.chars().any(char::is_alphabetic);
        (has_words && !line.starts_with(['{', '[', '<'])).then_some(line)
    })?;
    Some(headline(
        line.split_inclusive(". ")
            .next()?
            .replace("**", "")
            .trim_end(),
        LOOK.headline_cap(),
    ))
}
