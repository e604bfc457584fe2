//! Splits a file into lines, and says what each is.

use std::fmt::Display;

use crate::checkbox::{Checkbox, bullet};

/// The columns by which a line must be indented to belong to the item above it.
pub(crate) const NESTING: usize = 2;
const TAB_WIDTH: usize = 4;
/// The most bytes of a line that a message quotes.
const QUOTE_LIMIT: usize = 60;

/// What a line is.
#[derive(Clone, Copy)]
pub enum Kind<'a> {
    /// An empty line, a rule or a heading's underline.
    Blank,
    /// A heading's level and text. A line such as `Phase 2: Storage` has level 7.
    Heading(usize, &'a str),
    /// A line that starts with a checkbox.
    Checkbox(Checkbox<'a>),
    /// A list's item without a checkbox, and its text.
    Bullet(&'a str),
    /// The line that opens a code block, and the block's language.
    Fence(&'a str),
    /// A line in a code block.
    Code,
    /// The line that closes a code block.
    FenceEnd,
    /// A line of an HTML comment.
    Comment,
    /// A line that has been read as part of the gates.
    Gate,
    /// Any other line.
    Text,
}

/// One line of a file.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// The line's number, from 1.
    pub number: usize,
    /// The line without its ending.
    pub raw: &'a str,
    /// The line without the space around it.
    pub text: &'a str,
    /// The width of its indentation. A line of a code block has that of the block's first.
    pub indent: usize,
    /// Whether it is indented under a checkbox.
    pub is_nested: bool,
    /// What it is.
    pub kind: Kind<'a>,
}

impl<'a> Line<'a> {
    /// Returns the checkbox with which the line starts.
    pub fn checkbox(&self) -> Option<Checkbox<'a>> {
        match self.kind {
            Kind::Checkbox(checkbox) => Some(checkbox),
            _ => None,
        }
    }

    /// Returns a message about this line, which starts with its place and quotes it.
    pub fn message(&self, problem: impl Display) -> String {
        let column = self.raw.chars().take_while(|it| it.is_whitespace()).count() + 1;
        let quote = &self.text[..self.text.floor_char_boundary(QUOTE_LIMIT)];
        let more = if quote.len() < self.text.len() {
            "…"
        } else {
            ""
        };
        format!("{}:{column}: \"{quote}{more}\" {problem}", self.number)
    }

    /// Returns the checkbox of a list item that is in a code block or a comment.
    pub(crate) fn hidden_checkbox(&self) -> Option<Checkbox<'a>> {
        let is_hidden = matches!(self.kind, Kind::Code | Kind::Comment);
        Checkbox::parse(self.text).filter(|_| is_hidden && bullet(self.text).is_some())
    }
}

/// A code block or a comment that has not ended yet.
struct Block<'a> {
    /// The index of its first line.
    start: usize,
    /// The backticks or tildes that opened it, or `None` for a comment.
    fence: Option<&'a str>,
}

/// A file's lines.
pub(crate) struct Scan<'a> {
    pub lines: Vec<Line<'a>>,
    /// The index of the line that opens a code block or a comment which never ends.
    pub unclosed: Option<usize>,
}

pub(crate) fn scan(content: &str) -> Scan<'_> {
    let mut lines: Vec<Line> = Vec::new();
    let mut block: Option<Block> = None;
    // The indentation of the outermost checkbox that later lines may be nested in.
    let mut item = None;
    let content = content.trim_start_matches('\u{feff}');
    for raw in content.lines().flat_map(|line| line.split('\r')) {
        let text = visible(raw);
        let mut line = Line {
            number: lines.len() + 1,
            raw,
            text,
            indent: indentation(raw),
            is_nested: false,
            kind: Kind::Blank,
        };
        if let Some(Block { start, fence }) = block {
            line.indent = lines[start].indent;
            line.is_nested = lines[start].is_nested;
            line.kind = match fence {
                Some(fence) if closes(text, fence) => Kind::FenceEnd,
                Some(_) => Kind::Code,
                None => Kind::Comment,
            };
            if matches!(line.kind, Kind::FenceEnd) || (fence.is_none() && text.contains("-->")) {
                block = None;
            }
        } else if !text.is_empty() {
            item = item.filter(|indent| line.indent >= indent + NESTING);
            line.is_nested = item.is_some();
            let start = lines.len();
            if let Some((fence, language)) = opening_fence(text) {
                let fence = Some(fence);
                block = Some(Block { start, fence });
                line.kind = Kind::Fence(language);
            } else if text.starts_with("<!--") {
                block = (!text.contains("-->")).then_some(Block { start, fence: None });
                line.kind = Kind::Comment;
            } else if is_rule(text) {
                underline(&mut lines, text);
            } else {
                line.kind = classify(text, line.is_nested);
            }
            if line.checkbox().is_some_and(|it| !it.text.is_empty()) {
                item = item.or(Some(line.indent));
            }
        }
        lines.push(line);
    }
    let unclosed = block.map(|block| block.start);
    Scan { lines, unclosed }
}

/// Returns a line without the space, invisible characters and a terminal's colours around it.
fn visible(raw: &str) -> &str {
    let is_invisible = |it: char| it.is_whitespace() || "\0\u{200b}\u{feff}".contains(it);
    let is_parameter = |it: char| it.is_ascii_digit() || it == ';';
    let mut text = raw;
    loop {
        text = text.trim_matches(is_invisible);
        let after_colour = text
            .strip_prefix("\x1b[")
            .and_then(|rest| rest.trim_start_matches(is_parameter).strip_prefix('m'));
        let before_colour = || {
            text.strip_suffix('m')?
                .trim_end_matches(is_parameter)
                .strip_suffix("\x1b[")
        };
        match after_colour.or_else(before_colour) {
            Some(rest) => text = rest,
            None => return text,
        }
    }
}

fn classify(text: &str, is_nested: bool) -> Kind<'_> {
    let after_hashes = text.trim_start_matches('#');
    let level = text.len() - after_hashes.len();
    if let Some(checkbox) = Checkbox::parse(text) {
        Kind::Checkbox(checkbox)
    } else if let Some(item) = bullet(text) {
        Kind::Bullet(item)
    } else if is_nested {
        Kind::Text
    } else if level > 0 && !after_hashes.starts_with(char::is_numeric) {
        Kind::Heading(level, after_hashes.trim())
    } else if is_phase_label(text) {
        Kind::Heading(7, text.trim_matches('*'))
    } else {
        Kind::Text
    }
}

/// Whether a plain line names a phase, as `Phase 2: Storage` does.
fn is_phase_label(text: &str) -> bool {
    let label = text.split_once(':').map_or("", |(label, _)| label);
    match Vec::from_iter(label.trim_matches('*').split_whitespace().take(3))[..] {
        [word, number] => {
            word.eq_ignore_ascii_case("phase") && number.starts_with(char::is_numeric)
        }
        _ => false,
    }
}

/// Returns the width of a line's indentation.
pub(crate) fn indentation(raw: &str) -> usize {
    let spaces = raw.chars().take_while(|it| it.is_whitespace());
    spaces.fold(0, |width, space| match space {
        '\t' => (width / TAB_WIDTH + 1) * TAB_WIDTH,
        _ => width + 1,
    })
}

/// Splits a line that opens a code block into its fence and its language.
fn opening_fence(text: &str) -> Option<(&str, &str)> {
    let text = bullet(text).unwrap_or(text);
    let symbol = text.chars().next().filter(|it| "`~".contains(*it))?;
    let language = text.trim_start_matches(symbol);
    let fence = &text[..text.len() - language.len()];
    (fence.len() >= 3 && !language.contains(symbol)).then(|| (fence, language.trim()))
}

fn closes(text: &str, fence: &str) -> bool {
    let before = text.strip_suffix(fence);
    before.is_some_and(|before| !before.trim_end_matches(['`', '~']).contains(fence))
}

fn is_rule(text: &str) -> bool {
    let is_all = |symbol| text.chars().all(|it| it == symbol || it == ' ');
    text.len() >= 3 && ['-', '=', '*', '_'].into_iter().any(is_all)
}

/// Makes a heading of the last line, if it is a paragraph of its own that `rule` underlines.
fn underline(lines: &mut [Line], rule: &str) {
    if let [before @ .., last] = lines
        && before
            .last()
            .is_none_or(|it| matches!(it.kind, Kind::Blank))
        && matches!(last.kind, Kind::Text)
        && !last.is_nested
        && rule.starts_with(['=', '-'])
    {
        last.kind = Kind::Heading(if rule.starts_with('=') { 1 } else { 2 }, last.text);
    }
}

/// Returns a heading's or a label's words in lower case, without emphasis, emoji or a colon.
pub(crate) fn plain(text: &str) -> String {
    let words = text.trim_matches(|it: char| !it.is_alphanumeric());
    Vec::from_iter(words.split_whitespace())
        .join(" ")
        .to_lowercase()
}
