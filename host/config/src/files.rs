//! Reads text, and merges TOML.

use std::io::ErrorKind;
use std::path::Path;

use ralph_model::{DOCUMENT_LIMIT, Diagnostic, text};
use serde::de::DeserializeOwned;
use toml::{Table, Value};

/// `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>, Diagnostic> {
    let problem =
        |fault: String, hint: &str| Diagnostic::new(format!("`{}` {fault}", path.display()), hint);
    let unreadable = |error| problem(format!("cannot be read: {error}"), "Check its permissions.");
    match path.metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(unreadable(error)),
        Ok(metadata) if !metadata.is_file() => Err(problem(
            "is not a file".into(),
            "Put a text file in its place.",
        )),
        Ok(metadata) if metadata.len() > DOCUMENT_LIMIT => Err(problem(
            format!("is over the limit of {} MiB", DOCUMENT_LIMIT >> 20),
            "Move the bulk into another file, and refer to that.",
        )),
        Ok(_) => std::fs::read(path)
            .map(|bytes| Some(text::decode(&bytes)))
            .map_err(unreadable),
    }
}

/// The candidate that `word` looks like a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let others = candidates
        .into_iter()
        .filter(|it| *it != word && word.len() < 100);
    let scored = others.map(|it| (strsim::normalized_damerau_levenshtein(word, it), it));
    scored
        .filter(|(score, _)| *score >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, it)| it)
}

/// Ends a warning about a key that looks like a misspelling.
pub(crate) fn did_you_mean<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    nearest(word, candidates).map(|it| format!("; did you mean `{it}`?"))
}

/// Tables merge by key. Anything else, arrays included, is replaced.
pub(crate) fn merge(base: &mut Table, layer: Table) {
    for (key, value) in layer {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(layer)) => merge(base, layer),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

pub(crate) fn finish<T: DeserializeOwned>(merged: Table) -> Result<T, Diagnostic> {
    merged
        .try_into()
        .map_err(|error| Diagnostic::from_error(&error))
}
