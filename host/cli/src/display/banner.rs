//! The lines with which a phase or an iteration begins and ends.

use std::fmt::Write;

use anstyle::Style;
use jiff::Timestamp;
use ralph_model::text::{duration, headline};
use ralph_model::{Event, Outcome, Step, Verdict};
use textwrap::core::display_width;

use super::look::PHASES;
use super::transcript::LINE_WIDTH;
use super::{BAD, BOLD, CAUTION, DIM, GOOD, LOOK, NORMAL, Size, blank_line, styled};

/// One of a banner's counters.
pub(super) struct Round {
    pub label: String,
    pub number: u32,
    pub cap: u32,
    /// It counts cycles, where an inner one counts a loop within them.
    pub is_outer: bool,
}

/// A phase or an iteration that has begun.
pub(super) struct Section {
    title: String,
    rounds: Vec<Round>,
    began: Timestamp,
    pub is_review: bool,
    /// Messages, thoughts, tools' calls and errors.
    counts: [u32; 4],
    /// Of a message that has not ended.
    has_words: bool,
    artifact: Option<String>,
    /// What it was last waiting for, or had failed of.
    trouble: Option<String>,
}

/// `development_analysis` is "Development Analysis".
pub(super) fn title_of(name: &str) -> String {
    let capitalised = |word: &str| {
        word.chars()
            .take(1)
            .flat_map(char::to_uppercase)
            .chain(word.chars().skip(1))
            .collect::<String>()
    };
    Vec::from_iter(headline(name, 60).split(['_', '-']).map(capitalised)).join(" ")
}

/// Any name gets one. The other colours are left for results.
pub(super) fn colour(style: &str) -> Style {
    PHASES[style.bytes().map(usize::from).sum::<usize>() % PHASES.len()]
}

/// In a wide terminal, a line goes on from its end to the edge.
fn ruled(parts: &[(Style, &str)]) {
    let used: usize = parts
        .iter()
        .map(|it| display_width(&super::plain(it.1)))
        .sum();
    let rest = if LOOK.is_terminal && LOOK.size() == Size::Wide {
        LOOK.width().saturating_sub(used + 2)
    } else {
        0
    };
    let line = if rest > 0 {
        format!(" {}", LOOK.glyph("─", "-").repeat(rest))
    } else {
        String::new()
    };
    styled(&[parts, &[(DIM, &line)]].concat());
}

impl Section {
    pub(super) fn begin(
        title: String,
        rounds: Vec<Round>,
        subject: &str,
        style: Style,
        began: Timestamp,
    ) -> Self {
        let this = Self {
            title,
            rounds,
            began,
            is_review: false,
            counts: [0; 4],
            has_words: false,
            artifact: None,
            trouble: None,
        };
        if LOOK.size() > Size::Compact {
            blank_line();
        }
        let subject = if subject.is_empty() {
            String::new()
        } else {
            format!("  {}", headline(subject, LOOK.headline_cap()))
        };
        ruled(&[
            (style.bold(), LOOK.glyph("▶ ", "== ")),
            (style.bold(), &this.title),
            (
                NORMAL,
                &(this.counters(LOOK.size() > Size::Compact, 3) + &subject),
            ),
        ]);
        this
    }

    /// As much of them as fits beside the title and `taken` more cells.
    fn counters(&self, is_full: bool, taken: usize) -> String {
        let text = |(count, is_full): (usize, bool)| {
            self.rounds.iter().take(count).fold(
                String::new(),
                |mut text,
                 Round {
                     label,
                     number,
                     cap,
                     is_outer,
                 }| {
                    let (glyph, qualifier) = if *is_outer {
                        (LOOK.glyph("◎ ", ""), " (outer)")
                    } else {
                        (LOOK.glyph("▸ ", ""), " (inner)")
                    };
                    let _ = write!(
                        text,
                        "  {glyph}{label} {number}/{cap}{}",
                        if is_full { qualifier } else { "" }
                    );
                    text
                },
            )
        };
        let room = LOOK
            .width()
            .saturating_sub(display_width(&self.title) + taken);
        [(usize::MAX, is_full), (usize::MAX, false), (1, false)]
            .into_iter()
            .map(text)
            .find(|it| display_width(it) <= room)
            .unwrap_or_default()
    }

    pub(super) fn event(&mut self, event: &Event) {
        let place = match event {
            Event::Text(_) => return self.has_words = true,
            Event::MessageEnd if std::mem::take(&mut self.has_words) => 0,
            Event::Thinking(_) => 1,
            Event::ToolCall { .. } => 2,
            Event::ToolResult { ok: false, .. } | Event::Failure(_) | Event::Retrying(_) => 3,
            _ => return,
        };
        self.counts[place] = self.counts[place].saturating_add(1);
    }

    pub(super) fn record(&mut self, step: &Step) {
        match step {
            Step::ArtifactAccepted { kind, .. } => self.artifact = Some(kind.clone()),
            Step::AttemptEnded {
                verdict: Verdict::Failed(failure),
                ..
            } => {
                self.trouble = Some(format!(
                    "the last failure was of the kind `{}`",
                    failure.kind
                ))
            }
            Step::AttemptEnded {
                verdict: Verdict::Answered(_),
                ..
            } => self.trouble = None,
            Step::Waiting { agent, cause, .. } => {
                self.trouble = Some(format!("it was waiting for {agent} ({})", cause.kind))
            }
            _ => {}
        }
    }

    pub(super) fn end(self, outcome: &Outcome, at: Timestamp) {
        let trigger = match (&outcome.decision, outcome.succeeded, &self.artifact) {
            (Some(word), ..) => headline(word, 30),
            (None, false, _) => "failed".to_owned(),
            (None, true, Some(_)) => "produced".to_owned(),
            (None, true, None) => "completed".to_owned(),
        };
        let (style, mark) = if outcome.succeeded {
            (GOOD, LOOK.glyph("✓ ", "ok "))
        } else {
            (BAD, LOOK.glyph("✗ ", "!! "))
        };
        let (is_roomy, time) = (
            LOOK.size() > Size::Compact,
            duration(u64::try_from(at.duration_since(self.began).as_millis()).unwrap_or(0)),
        );
        let counters = if is_roomy {
            self.counters(false, time.len() + trigger.len() + 10)
        } else {
            String::new()
        };
        ruled(&[
            (style.bold(), mark),
            (BOLD, &self.title),
            (
                DIM,
                &format!("{counters}  {time}  {} ", LOOK.glyph("→", "->")),
            ),
            (style, &trigger),
        ]);

        let detail = |style: Style, label: &str, text: &str| {
            styled(&[
                (DIM, LOOK.glyph("  ↳ ", "   ")),
                (style, &format!("{label}: ")),
                (NORMAL, &headline(text, 2 * LINE_WIDTH)),
            ])
        };
        let counts = ["content", "thinking", "tools", "errors"]
            .iter()
            .zip(self.counts)
            .filter(|it| it.1 > 0);
        let counts = Vec::from_iter(counts.map(|(name, count)| format!("{name} {count}")));
        if is_roomy && !counts.is_empty() {
            detail(DIM, "stats", &counts.join(", "));
        }
        match &self.artifact {
            _ if !outcome.succeeded => detail(BAD, "gave up", &outcome.summary),
            Some(kind) if is_roomy => {
                detail(DIM, "artifact", &format!("{kind}: {}", outcome.summary))
            }
            None if is_roomy => detail(DIM, "result", &outcome.summary),
            _ => {}
        }
        if self.is_review && outcome.succeeded {
            if outcome.decision.is_some() {
                detail(CAUTION, "review", "issues found")
            } else {
                detail(GOOD, "review", "clean")
            }
        }
        self.trouble
            .iter()
            .for_each(|it| detail(CAUTION, "debug", it));
    }
}
