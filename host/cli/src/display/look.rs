//! What the terminal can show, and what the user's variables ask for.

use std::io::IsTerminal;
use std::sync::LazyLock;

use anstyle::{Ansi256Color, Style};

pub(super) const NORMAL: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
// The nearest of 256 colours to those of Okabe and Ito, which people with colour blindness can tell apart.
pub(super) const GOOD: Style = Ansi256Color(36).on_default();
pub(super) const BAD: Style = Ansi256Color(166).on_default();
pub(super) const CAUTION: Style = Ansi256Color(178).on_default();
pub(super) const PHASES: [Style; 3] = [
    Ansi256Color(32).on_default(),
    Ansi256Color(175).on_default(),
    Ansi256Color(74).on_default(),
];

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Size {
    Compact,
    Medium,
    Wide,
}

pub(super) struct Look {
    pub is_terminal: bool,
    pub forces_ascii: bool,
    has_glyphs: bool,
    is_narrow: bool,
    columns: Option<usize>,
}

pub(super) static LOOK: LazyLock<Look> = LazyLock::new(|| {
    let (is_terminal, forces_ascii) = (
        std::io::stdout().is_terminal() && text("TERM").as_deref() != Some("dumb"),
        switch("RALPH_FORCE_ASCII") == Some(true),
    );
    let is_unicode = ["LC_ALL", "LC_CTYPE", "LANG"]
        .into_iter()
        .find_map(text)
        .is_none_or(|it| it.to_lowercase().contains("utf"));
    if text("NO_COLOR").is_none() && switch("FORCE_COLOR") == Some(true) {
        anstream::ColorChoice::Always.write_global();
    }
    Look {
        is_terminal,
        forces_ascii,
        has_glyphs: is_terminal && is_unicode && !forces_ascii,
        is_narrow: switch("RALPH_FORCE_NARROW") == Some(true),
        columns: text("COLUMNS")
            .and_then(|it| it.parse().ok())
            .filter(|it| *it > 0),
    }
});

pub(super) fn text(variable: &str) -> Option<String> {
    std::env::var(variable)
        .ok()
        .map(|it| it.trim().to_owned())
        .filter(|it| !it.is_empty())
}

pub(super) fn switch(variable: &str) -> Option<bool> {
    text(variable).map(|it| !["0", "false", "no", "off"].contains(&it.to_lowercase().as_str()))
}

impl Look {
    /// Asked each time, since a window can be resized.
    pub(super) fn width(&self) -> usize {
        let of_terminal =
            || terminal_size::terminal_size_of(std::io::stdout()).map(|it| it.0.0.into());
        self.columns
            .or_else(|| self.is_terminal.then(of_terminal).flatten())
            .unwrap_or(100)
            .clamp(20, 1000)
    }

    pub(super) fn height(&self) -> usize {
        terminal_size::terminal_size_of(std::io::stdout()).map_or(24, |it| it.1.0.into())
    }

    pub(super) fn size(&self) -> Size {
        match self.width() {
            _ if self.is_narrow => Size::Compact,
            ..60 => Size::Compact,
            60..100 => Size::Medium,
            _ => Size::Wide,
        }
    }

    /// In characters.
    pub(super) fn headline_cap(&self) -> usize {
        [80, 100, 120][self.size() as usize]
    }

    /// In cells: how much of a message is shown as it comes.
    pub(super) fn soft_limit(&self) -> usize {
        [240, 300, 400][self.size() as usize]
    }

    pub(super) fn glyph(&self, glyph: &'static str, plain: &'static str) -> &'static str {
        if self.has_glyphs { glyph } else { plain }
    }
}

/// With stand-ins for the glyphs that `ralph`'s own messages have.
pub(super) fn in_ascii(text: &str) -> String {
    [("…", "..."), ("→", "->"), ("⚠", "!"), ("·", "-")]
        .iter()
        .fold(text.to_owned(), |text, (glyph, plain)| {
            text.replace(glyph, plain)
        })
}
