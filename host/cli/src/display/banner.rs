//! The banners with which a phase or an iteration begins and ends in the transcript.

use anstyle::Style;
use jiff::Timestamp;
use ralph_model::text::{duration, headline};
use ralph_model::{Event, Outcome, Step, Verdict};
use ralph_process::sanitize;
use textwrap::core::display_width;

use super::look::{BAD, BOLD, CAUTION, DIM, GOOD, LINE_WIDTH, LOOK, NORMAL, PHASES, Size};
use super::write::{blank_line, styled};

/// A counter in a banner, such as `Dev 2/5`.
pub(super) struct BannerCounter {
    pub label: String,
    pub number: u32,
    pub cap: u32,
    /// Whether it counts cycles. An inner one counts a loop within a cycle.
    pub is_outer: bool,
}

/// A phase or an iteration that has begun, with what its closing banner will say.
#[derive(Default)]
pub(super) struct Section {
    title: String,
    counters: Vec<BannerCounter>,
    began: Timestamp,
    /// Whether it is a review, whose closing banner says if that found issues.
    pub is_review: bool,
    messages: u32,
    thoughts: u32,
    tool_calls: u32,
    errors: u32,
    /// Whether the agent is in the middle of a message.
    is_mid_message: bool,
    /// The kind of the artifact that was accepted.
    artifact: Option<String>,
    /// What it last waited for or failed of, unless an agent has answered since.
    trouble: Option<String>,
}

/// Turns a name such as `development_analysis` into "Development Analysis".
pub(super) fn title_of(name: &str) -> String {
    let capitalise = |word: &str| {
        let first = word.chars().take(1).flat_map(char::to_uppercase);
        first.chain(word.chars().skip(1)).collect::<String>()
    };
    Vec::from_iter(headline(name, 60).split(['_', '-']).map(capitalise)).join(" ")
}

/// The colour of the phases with this style name. It is none of those that mean a result.
pub(super) fn colour(style: &str) -> Style {
    PHASES[style.bytes().map(usize::from).sum::<usize>() % PHASES.len()]
}

/// Prints a line and, in a wide terminal, a rule from its end to the edge.
fn ruled(parts: &[(Style, &str)]) {
    let used: usize = parts
        .iter()
        .map(|(_, text)| display_width(&sanitize(text)))
        .sum();
    let left = LOOK.width().saturating_sub(used + 2);
    let mut rule = String::new();
    if LOOK.is_terminal && LOOK.size() == Size::Wide && left > 0 {
        rule = format!(" {}", LOOK.glyph("─", "-").repeat(left));
    }
    styled(&[parts, &[(DIM, &rule)]].concat());
}

impl Section {
    /// Prints the opening banner. `subject` is what it works on, such as a story, or is empty.
    pub(super) fn begin(
        title: String,
        counters: Vec<BannerCounter>,
        subject: &str,
        style: Style,
        began: Timestamp,
    ) -> Self {
        let section = Self {
            title,
            counters,
            began,
            ..Self::default()
        };
        if LOOK.is_roomy() {
            blank_line();
        }
        let mut rest = section.counters_that_fit(LOOK.is_roomy(), 3);
        if !subject.is_empty() {
            rest += &format!("  {}", headline(subject, LOOK.headline_cap()));
        }
        let bold = style.bold();
        let mark = LOOK.glyph("▶ ", "== ");
        ruled(&[(bold, mark), (bold, &section.title), (NORMAL, &rest)]);
        section
    }

    /// The fullest form of the counters that fits beside the title and `taken` more cells.
    fn counters_that_fit(&self, may_qualify: bool, taken: usize) -> String {
        let text = |(most, qualifies): (usize, bool)| {
            let mut text = String::new();
            for it in self.counters.iter().take(most) {
                let glyph = LOOK.glyph(if it.is_outer { "◎ " } else { "▸ " }, "");
                text += &format!("  {glyph}{} {}/{}", it.label, it.number, it.cap);
                if qualifies {
                    text += if it.is_outer { " (outer)" } else { " (inner)" };
                }
            }
            text
        };
        let room = LOOK
            .width()
            .saturating_sub(display_width(&self.title) + taken);
        let forms = [(usize::MAX, may_qualify), (usize::MAX, false), (1, false)].map(text);
        forms
            .into_iter()
            .find(|it| display_width(it) <= room)
            .unwrap_or_default()
    }

    /// Counts an agent's event.
    pub(super) fn event(&mut self, event: &Event) {
        let counter = match event {
            Event::Text(_) => return self.is_mid_message = true,
            Event::MessageEnd if std::mem::take(&mut self.is_mid_message) => &mut self.messages,
            Event::Thinking(_) => &mut self.thoughts,
            Event::ToolCall { .. } => &mut self.tool_calls,
            Event::ToolResult { ok: false, .. } | Event::Failure(_) | Event::Retrying(_) => {
                &mut self.errors
            }
            _ => return,
        };
        *counter = counter.saturating_add(1);
    }

    /// Notes what a step means for the closing banner.
    pub(super) fn record(&mut self, step: &Step) {
        self.trouble = match step {
            Step::ArtifactAccepted { kind, .. } => return self.artifact = Some(kind.clone()),
            Step::AttemptEnded { verdict, .. } => match verdict {
                Verdict::Failed(it) => {
                    Some(format!("the last failure was of the kind `{}`", it.kind))
                }
                Verdict::Answered(_) => None,
                _ => return,
            },
            Step::Waiting { agent, cause, .. } => {
                Some(format!("it was waiting for {agent} ({})", cause.kind))
            }
            _ => return,
        };
    }

    /// Prints the closing banner, and the details below it.
    pub(super) fn end(self, outcome: &Outcome, at: Timestamp) {
        let result = match &outcome.decision {
            Some(word) => headline(word, 30),
            None if !outcome.succeeded => "failed".to_owned(),
            None if self.artifact.is_some() => "produced".to_owned(),
            None => "completed".to_owned(),
        };
        let (style, mark) = if outcome.succeeded {
            (GOOD, LOOK.glyph("✓ ", "ok "))
        } else {
            (BAD, LOOK.glyph("✗ ", "!! "))
        };
        let time = duration(u64::try_from(at.duration_since(self.began).as_millis()).unwrap_or(0));
        let mut middle = format!("  {time}  {} ", LOOK.glyph("→", "->"));
        if LOOK.is_roomy() {
            middle = self.counters_that_fit(false, time.len() + result.len() + 10) + &middle;
        }
        ruled(&[
            (style.bold(), mark),
            (BOLD, &self.title),
            (DIM, &middle),
            (style, &result),
        ]);

        let counts = [
            ("content", self.messages),
            ("thinking", self.thoughts),
            ("tools", self.tool_calls),
            ("errors", self.errors),
        ];
        let counts = counts.into_iter().filter(|(_, count)| *count > 0);
        let counts = Vec::from_iter(counts.map(|(name, count)| format!("{name} {count}")));
        if LOOK.is_roomy() && !counts.is_empty() {
            detail(DIM, "stats", &counts.join(", "));
        }
        match &self.artifact {
            _ if !outcome.succeeded => detail(BAD, "gave up", &outcome.summary),
            _ if !LOOK.is_roomy() => {}
            Some(kind) => detail(DIM, "artifact", &format!("{kind}: {}", outcome.summary)),
            None => detail(DIM, "result", &outcome.summary),
        }
        match outcome.decision {
            _ if !self.is_review || !outcome.succeeded => {}
            Some(_) => detail(CAUTION, "review", "issues found"),
            None => detail(GOOD, "review", "clean"),
        }
        if let Some(trouble) = &self.trouble {
            detail(CAUTION, "debug", trouble);
        }
    }
}

/// Prints a line below a closing banner.
fn detail(style: Style, label: &str, text: &str) {
    let arrow = LOOK.glyph("  ↳ ", "   ");
    let text = headline(text, 2 * LINE_WIDTH);
    styled(&[
        (DIM, arrow),
        (style, &format!("{label}: ")),
        (NORMAL, &text),
    ]);
}
