//! What is wrong with the user's files: all of it at once, each fault with its place and hint.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use ralph_model::Diagnostic;
use ralph_model::text::{count, headline, list};

use crate::document::Key;
use crate::files::nearest;

/// Of faults, and of warnings.
pub(crate) const MOST_SHOWN: usize = 50;

/// A key, and the nearest thing to it that a file has.
pub(crate) struct Spot<'a> {
    /// As the file spells it.
    pub key: Key,
    /// As it was asked for.
    pub sought: Key,
    pub file: &'a str,
    pub text: &'a str,
    /// Where each line of `text` starts.
    pub lines: &'a [usize],
    pub span: Range<usize>,
}

impl Spot<'_> {
    /// For what is in no file.
    pub(crate) fn nowhere(key: Key) -> Self {
        Self {
            sought: key.clone(),
            key,
            file: "",
            text: "",
            lines: &[],
            span: 0..0,
        }
    }

    pub(crate) fn line(&self) -> usize {
        self.lines
            .partition_point(|it| *it <= self.span.start)
            .max(1)
    }

    fn excerpt(&self, message: &str) -> String {
        let start = self.lines.get(self.line() - 1).copied().unwrap_or(0);
        let line = self.text[start..].lines().next().unwrap_or_default();
        let within = |at: usize| line.floor_char_boundary(at.saturating_sub(start));
        let mark = AnnotationKind::Primary.span(within(self.span.start)..within(self.span.end));
        let snippet = Snippet::source(line)
            .line_start(self.line())
            .path(self.file)
            .annotation(mark);
        Renderer::plain().render(&[Level::ERROR.primary_title(message).element(snippet)])
    }
}

#[derive(Default)]
pub(crate) struct Report {
    /// Each with its file and its place there, its text, and its hint.
    faults: Vec<((String, usize), String, String)>,
    fault_count: usize,
    warnings: Vec<String>,
    warning_count: usize,
    /// Keys whose values were of no use. That they are missing is no news.
    broken: Vec<Key>,
}

impl Report {
    pub(crate) fn fault(&mut self, spot: Spot, message: impl AsRef<str>, hint: impl Into<String>) {
        if self.broken.iter().any(|it| spot.sought.starts_with(it)) {
            return;
        }
        self.fault_count += 1;
        if !self.is_full() {
            let text = match spot.file {
                "" => format!("error: {}", message.as_ref()),
                _ => spot.excerpt(&headline(message.as_ref(), 400)),
            };
            self.faults
                .push(((spot.file.to_owned(), spot.span.start), text, hint.into()));
        }
    }

    /// For a name that is not among `known`.
    pub(crate) fn unknown<'a>(
        &mut self,
        spot: Spot,
        kind: &str,
        name: &str,
        known: impl Iterator<Item = &'a String> + Clone,
    ) {
        let hint = match if self.is_full() {
            None
        } else {
            nearest(name, known.clone().map(String::as_str))
        } {
            Some(nearest) => format!("Did you mean `{nearest}`?"),
            None if known.clone().next().is_none() => "Declare it.".to_owned(),
            None => format!("Use one of {}.", list(known.take(100))),
        };
        let message = format!(
            "`{}` names the {kind} `{name}`, which does not exist",
            spot.key.join(".")
        );
        self.fault(spot, message, hint);
    }

    pub(crate) fn mark_broken(&mut self, key: Key) {
        self.broken.push(key);
    }

    pub(crate) fn broken(&self) -> &[Key] {
        &self.broken
    }

    pub(crate) fn has_broken(&self, under: &Key) -> bool {
        self.broken.iter().any(|it| it.starts_with(under))
    }

    pub(crate) fn warn(&mut self, spot: Spot, message: impl AsRef<str>) {
        self.warning_count += 1;
        if self.warning_count <= MOST_SHOWN {
            self.warnings.push(format!(
                "{}:{}: {}",
                spot.file,
                spot.line(),
                headline(message.as_ref(), 400)
            ));
        }
    }

    /// `why` follows "has no effect".
    pub(crate) fn no_effect(&mut self, spot: Spot, why: &str) {
        let message = format!("`{}` has no effect{why}", spot.key.join("."));
        self.warn(spot, message);
    }

    /// Takes over the faults of other files.
    pub(crate) fn add_faults(&mut self, other: Self) {
        self.faults.extend(other.faults);
        self.fault_count += other.fault_count;
    }

    pub(crate) fn has_faults(&self) -> bool {
        self.fault_count > 0
    }

    pub(crate) fn is_full(&self) -> bool {
        self.fault_count > MOST_SHOWN
    }

    /// For what is `None` only because of a fault.
    pub(crate) fn conclude_with<T>(
        &mut self,
        read: Option<T>,
        warnings: &mut Vec<String>,
    ) -> Result<T, Diagnostic> {
        self.conclude(warnings)?;
        read.ok_or_else(|| Diagnostic::new("a file is no TOML", "Correct it."))
    }

    pub(crate) fn hand_over_warnings(&mut self, warnings: &mut Vec<String>) {
        let own = std::mem::take(&mut self.warnings);
        warnings.extend(
            own.into_iter()
                .filter(|it| !warnings.contains(it))
                .collect::<Vec<_>>(),
        );
        if let more @ 1.. = std::mem::take(&mut self.warning_count).saturating_sub(MOST_SHOWN) {
            warnings.push(format!("{} not shown", count(more, "further warning")));
        }
    }

    /// Hands over the warnings, and fails if there is any fault.
    pub(crate) fn conclude(&mut self, warnings: &mut Vec<String>) -> Result<(), Diagnostic> {
        self.hand_over_warnings(warnings);
        let Self {
            mut faults,
            fault_count,
            ..
        } = std::mem::take(self);
        faults.sort();
        faults.dedup();
        let Some((_, last, mut hint)) = faults.pop() else {
            return Ok(());
        };
        if fault_count > MOST_SHOWN {
            hint += "\n\nThere are more faults than these.";
        }
        let earlier = faults
            .into_iter()
            .map(|(_, text, hint)| format!("{text}\nhint: {hint}\n\n"));
        let text: String = earlier.chain([last]).collect();
        Err(Diagnostic::new(text.trim_start_matches("error: "), hint))
    }
}
