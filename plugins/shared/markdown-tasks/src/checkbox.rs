//! Bullets and checkboxes, in the ways that people type them.

const BULLETS: [char; 9] = ['-', '*', '+', '•', '◦', '▪', '·', '–', '—'];
const DONE: &str = "x ✓ ✔ ✔️ ✅ ☑ √ × х done complete completed";
const OPEN: &str = "todo open pending";
/// Words that are a status between brackets. Any other word there is a link or a label.
const OTHER: &str = "wip doing in-progress in_progress blocked skip skipped deferred cancelled \
    canceled partial review failed n/a xx";
/// The most bytes between a checkbox's brackets.
const MARK_LIMIT: usize = 16;

/// A checkbox at the start of a line.
#[derive(Clone, Copy)]
pub struct Checkbox<'a> {
    /// What stands between the brackets. It is a slice of the file.
    pub mark: &'a str,
    /// What follows the box.
    pub text: &'a str,
    /// Whether a star follows the box, which makes its task optional.
    pub is_optional: bool,
    /// Whether a strike-through starts before the box.
    pub(crate) is_in_strike: bool,
}

impl<'a> Checkbox<'a> {
    /// Reads the checkbox with which a trimmed line starts, after any bullet.
    pub(crate) fn parse(line: &'a str) -> Option<Self> {
        let (prefix, rest) = line.split_once('[')?;
        let bare = prefix.trim_end_matches('\\');
        if !bare.split_whitespace().all(is_box_prefix) {
            return None;
        }
        let (mut mark, mut rest) = rest.split_once(']')?;
        if bare.len() < prefix.len() {
            mark = mark.strip_suffix('\\').unwrap_or(mark);
        }
        if bare.ends_with("**") {
            rest = rest.strip_prefix("**").unwrap_or(rest);
        }
        let starts_word = |text: &str| text.starts_with(|it: char| !it.is_whitespace());
        let after_star = rest.strip_prefix('*').or(rest.strip_prefix("\\*"));
        let after_star =
            after_star.filter(|it| !starts_word(it) || it.starts_with(char::is_numeric));
        rest = after_star.unwrap_or(rest);

        let core = mark.trim();
        let is_usual = ["", "x", "X", "-", "~"].contains(&core);
        let is_box = if starts_word(rest) {
            is_usual && !mark.is_empty() && !rest.starts_with(['(', ':'])
        } else if bare.is_empty() || bare.ends_with("**") {
            is_usual
        } else {
            let is_symbol = core.trim_end_matches('\u{fe0f}').chars().count() <= 1;
            is_symbol || [DONE, OPEN, OTHER].iter().any(|it| is_among(it, core))
        };
        (is_box && mark.len() <= MARK_LIMIT).then(|| Self {
            mark,
            text: rest.trim(),
            is_optional: after_star.is_some(),
            is_in_strike: prefix.contains("~~"),
        })
    }

    /// Whether the box is ticked.
    pub fn is_ticked(&self) -> bool {
        is_among(DONE, self.mark.trim())
    }

    /// Whether the box is empty, or says so.
    pub fn is_empty(&self) -> bool {
        self.mark.trim().is_empty() || is_among(OPEN, self.mark.trim())
    }

    /// Whether the box, under a task, must be ticked for the task to be done. A footnote such as
    /// `[1]` need not.
    pub(crate) fn is_step(&self) -> bool {
        let is_footnote = matches!(self.mark.as_bytes(), [it] if it.is_ascii_alphanumeric());
        let is_struck = self.is_in_strike || self.text.starts_with("~~");
        !(self.is_optional || is_struck || (is_footnote && !self.is_ticked()))
    }
}

fn is_among(words: &str, mark: &str) -> bool {
    mark.len() <= MARK_LIMIT && {
        let mark = mark.to_lowercase().replace(' ', "-");
        words.split_whitespace().any(|word| word == mark)
    }
}

/// Whether a word may stand before a checkbox: a bullet, a list's number or the start of emphasis.
fn is_box_prefix(word: &str) -> bool {
    let word = word.trim_matches(|it| BULLETS.contains(&it) || "~\\".contains(it));
    let is_label = |label: &str| {
        let is_letter = matches!(label.as_bytes(), [it] if it.is_ascii_lowercase());
        is_letter || (!label.is_empty() && label.bytes().all(|it| it.is_ascii_digit()))
    };
    word.is_empty() || word.strip_suffix(['.', ')']).is_some_and(is_label)
}

/// Returns what follows a list's marker, such as `-`, `*`, `1.` or `1)`.
pub(crate) fn bullet(line: &str) -> Option<&str> {
    let after_number = line.trim_start_matches(|it: char| it.is_ascii_digit());
    let markers: &[char] = if after_number.len() < line.len() {
        &['.', ')']
    } else {
        &BULLETS
    };
    let rest = after_number.strip_prefix(markers)?;
    Some(rest.strip_prefix(char::is_whitespace)?.trim_start())
}
