//! The display's styles, and what the terminal can show.

use std::io;
use std::io::IsTerminal;
use std::sync::LazyLock;

use anstyle::{Ansi256Color, Style};
use ralph_util::env::{switch_variable, text_variable};
use terminal_size::{Width, terminal_size_of};
use textwrap::core::display_width;

pub(super) const NORMAL: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
// The nearest colours to Okabe and Ito's, which people with colour blindness can tell apart.
pub(super) const GOOD: Style = Ansi256Color(36).on_default();
pub(super) const BAD: Style = Ansi256Color(166).on_default();
pub(super) const CAUTION: Style = Ansi256Color(178).on_default();
pub(super) const PHASES: [Style; 3] = [
    Ansi256Color(32).on_default(),
    Ansi256Color(175).on_default(),
    Ansi256Color(74).on_default(),
];

/// The most characters of an agent's or a check's line that the transcript shows.
pub(super) const LINE_WIDTH: usize = 200;

/// A class of terminal widths, each of which has its own layout.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Size {
    Compact,
    Medium,
    Wide,
}

/// What standard output can show, and what the user's variables ask of it.
pub(super) struct Look {
    pub is_terminal: bool,
    /// Whether even ralph's own messages must be ASCII.
    pub forces_ascii: bool,
    has_glyphs: bool,
    forces_compact: bool,
    /// The width that `COLUMNS` gives.
    columns: Option<usize>,
}

pub(super) static LOOK: LazyLock<Look> = LazyLock::new(|| {
    let is_on = |variable| switch_variable(variable) == Some(true);
    let is_dumb = text_variable("TERM").is_some_and(|it| it == "dumb");
    let is_terminal = io::stdout().is_terminal() && !is_dumb;
    let forces_ascii = is_on("RALPH_FORCE_ASCII");
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"]
        .into_iter()
        .find_map(text_variable);
    let is_unicode = locale.is_none_or(|it| it.to_lowercase().contains("utf"));
    if text_variable("NO_COLOR").is_none() && is_on("FORCE_COLOR") {
        anstream::ColorChoice::Always.write_global();
    }
    let columns = text_variable("COLUMNS").and_then(|it| it.parse().ok());
    Look {
        is_terminal,
        forces_ascii,
        has_glyphs: is_terminal && is_unicode && !forces_ascii,
        forces_compact: is_on("RALPH_FORCE_NARROW"),
        columns: columns.filter(|it| *it > 0),
    }
});

impl Look {
    /// The width in cells. The terminal is asked each time, since a window can be resized.
    pub(super) fn width(&self) -> usize {
        let measure = || terminal_size_of(io::stdout()).map(|(Width(width), _)| width.into());
        let width = self.columns.or_else(|| self.is_terminal.then(measure)?);
        width.unwrap_or(100).clamp(20, 1000)
    }

    pub(super) fn height(&self) -> usize {
        terminal_size::terminal_size_of(io::stdout()).map_or(24, |(_, height)| height.0.into())
    }

    pub(super) fn size(&self) -> Size {
        match self.width() {
            _ if self.forces_compact => Size::Compact,
            ..60 => Size::Compact,
            60..100 => Size::Medium,
            _ => Size::Wide,
        }
    }

    /// Whether there is room for more than the compact layout.
    pub(super) fn is_roomy(&self) -> bool {
        self.size() != Size::Compact
    }

    /// The most characters in a one-line summary.
    pub(super) fn headline_cap(&self) -> usize {
        [80, 100, 120][self.size() as usize]
    }

    /// How many cells of a message are printed as it comes.
    pub(super) fn soft_limit(&self) -> usize {
        [240, 300, 400][self.size() as usize]
    }

    /// Returns `glyph` if the terminal can show it, and otherwise `ascii`.
    pub(super) fn glyph(&self, glyph: &'static str, ascii: &'static str) -> &'static str {
        if self.has_glyphs { glyph } else { ascii }
    }
}

/// Replaces the glyphs that ralph's own messages use.
pub(super) fn in_ascii(text: &str) -> String {
    let text = text.replace('…', "...").replace('→', "->");
    text.replace('⚠', "!").replace('·', "-")
}

/// Cuts `text` to a width in cells, with a mark where it was cut.
pub(super) fn cut_to(text: &str, cells: usize) -> String {
    if display_width(text) <= cells {
        return text.to_owned();
    }
    let mark = LOOK.glyph("…", "...");
    let mut used = display_width(mark);
    let fits = |letter: &char| {
        used += display_width(letter.encode_utf8(&mut [0; 4]));
        used <= cells
    };
    text.chars().take_while(fits).collect::<String>() + mark
}
