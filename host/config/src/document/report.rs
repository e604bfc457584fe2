//! Collects the errors and warnings about the user's files, so that all are shown at once.

use std::mem::take;

use ralph_model::Diagnostic;
use ralph_model::text::{count, list};

use super::key::Key;
use super::location::{Location, shorten};
use crate::spelling::nearest;

/// The most errors that are shown, and also the most warnings.
const MAX_SHOWN: usize = 50;

/// One error, rendered. The order of the fields sorts errors by file and position.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Finding {
    file: String,
    offset: usize,
    text: String,
    hint: String,
}

/// The errors and warnings found so far.
#[derive(Default)]
pub(crate) struct Report {
    errors: Vec<Finding>,
    /// The number of errors, with those past [`MAX_SHOWN`].
    error_count: usize,
    warnings: Vec<String>,
    /// The number of warnings, with those past [`MAX_SHOWN`].
    warning_count: usize,
    /// Keys that were dropped for an invalid value. Later errors at or below them would only say
    /// that they are missing, so those are suppressed.
    pub dropped_keys: Vec<Key>,
}

impl Report {
    /// Adds an error, unless it follows from a dropped key.
    pub(crate) fn error(&mut self, at: Location, message: impl AsRef<str>, hint: impl AsRef<str>) {
        if self.dropped_keys.iter().any(|key| at.key.starts_with(key)) {
            return;
        }
        self.error_count += 1;
        if !self.is_full() {
            self.errors.push(Finding {
                file: at.file_name().to_owned(),
                offset: at.span.start,
                text: at.render(message.as_ref()),
                hint: hint.as_ref().to_owned(),
            });
        }
    }

    /// Adds the error that `name` is not among the `known` names of a `kind` of thing.
    pub(crate) fn unknown<'a>(
        &mut self,
        at: Location,
        kind: &str,
        name: &str,
        known: impl Iterator<Item = &'a String> + Clone,
    ) {
        // The search is slow, and its result is not shown once the report is full.
        let candidates = known.clone().take_while(|_| !self.is_full());
        let hint = match nearest(name, candidates.map(String::as_str)) {
            Some(nearest) => format!("Did you mean `{nearest}`?"),
            None if known.clone().next().is_none() => "Declare it.".to_owned(),
            None => format!("Use one of {}.", list(known.take(100))),
        };
        let key = &at.spelling;
        let message = format!("`{key}` names the {kind} `{name}`, which does not exist");
        self.error(at, message, hint);
    }

    /// Adds a warning.
    pub(crate) fn warn(&mut self, at: Location, message: impl AsRef<str>) {
        self.warning_count += 1;
        if self.warning_count <= MAX_SHOWN {
            let message = shorten(message.as_ref());
            let warning = format!("{}:{}: {message}", at.file_name(), at.line());
            self.warnings.push(warning);
        }
    }

    /// Adds the warning that a key "has no effect". `why` continues that sentence.
    pub(crate) fn no_effect(&mut self, at: Location, why: impl AsRef<str>) {
        let message = format!("`{}` has no effect{}", at.spelling, why.as_ref());
        self.warn(at, message);
    }

    /// Takes over the errors of another report.
    pub(crate) fn add_errors(&mut self, other: Self) {
        self.errors.extend(other.errors);
        self.error_count += other.error_count;
    }

    /// Whether `key`, or a key below it, was dropped for an invalid value.
    pub(crate) fn has_dropped(&self, key: &Key) -> bool {
        self.dropped_keys.iter().any(|it| it.starts_with(key))
    }

    /// Whether any error has been added.
    pub(crate) fn has_errors(&self) -> bool {
        self.error_count > 0
    }

    /// Whether there are more errors than will be shown.
    pub(crate) fn is_full(&self) -> bool {
        self.error_count > MAX_SHOWN
    }

    /// Moves the warnings to `warnings`, leaving out those that it has already.
    pub(crate) fn move_warnings(&mut self, warnings: &mut Vec<String>) {
        self.warnings.retain(|warning| !warnings.contains(warning));
        warnings.append(&mut self.warnings);
        if let more @ 1.. = take(&mut self.warning_count).saturating_sub(MAX_SHOWN) {
            warnings.push(format!("{} not shown", count(more, "further warning")));
        }
    }

    /// Empties the report: moves the warnings to `warnings`, and returns all errors as one.
    pub(crate) fn finish(&mut self, warnings: &mut Vec<String>) -> Result<(), Diagnostic> {
        self.move_warnings(warnings);
        let mut report = take(self);
        report.errors.sort();
        report.errors.dedup();
        let Some(mut last) = report.errors.pop() else {
            return Ok(());
        };
        if report.is_full() {
            last.hint += "\n\nThere are more faults than these.";
        }
        // Whoever prints a diagnostic adds the first "error: " and the last "hint: ".
        let mut all = String::new();
        for Finding { text, hint, .. } in report.errors {
            all += &format!("{text}\nhint: {hint}\n\n");
        }
        all += &last.text;
        let message = all.trim_start_matches("error: ");
        Err(Diagnostic::new(message, last.hint))
    }

    /// Finishes the report, and unwraps a value that is `None` only after a syntax error.
    pub(crate) fn finish_with<T>(
        &mut self,
        value: Option<T>,
        warnings: &mut Vec<String>,
    ) -> Result<T, Diagnostic> {
        self.finish(warnings)?;
        value.ok_or_else(|| Diagnostic::new("a file is no TOML", "Correct it."))
    }
}
