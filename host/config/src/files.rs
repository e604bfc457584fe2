//! Reads text and layers of TOML.

use std::io::ErrorKind;
use std::path::Path;

use ralph_model::{DOCUMENT_LIMIT, Problem, text};
use serde::de::DeserializeOwned;
use toml::{Table, Value};

/// `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>, Problem> {
    let problem =
        |fault: String, remedy: &str| Problem::new(format!("`{}` {fault}", path.display()), remedy);
    let unreadable = |error| problem(format!("cannot be read: {error}"), "Check its permissions.");
    match path.metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(unreadable(error)),
        Ok(metadata) if !metadata.is_file() => {
            Err(problem("is not a file".into(), "Put a text file in its place."))
        }
        Ok(metadata) if metadata.len() > DOCUMENT_LIMIT => Err(problem(
            format!("is over the limit of {} MiB", DOCUMENT_LIMIT >> 20),
            "Move the bulk into another file, and refer to that.",
        )),
        Ok(_) => std::fs::read(path).map(|bytes| Some(text::decode(&bytes))).map_err(unreadable),
    }
}

/// Reads one layer. It is tried as a `T` by itself, so that a fault has its line and column.
/// `known_keys` are the spellings to suggest for a key that `T` lacks.
pub(crate) fn read_layer<T: DeserializeOwned>(
    path: &Path,
    known_keys: &str,
    warnings: &mut Vec<String>,
) -> Result<Option<Table>, Problem> {
    let Some(source) = read_text(path)? else { return Ok(None) };
    let located = |error: toml::de::Error| locate(path, &source, &error);
    let document = toml::Deserializer::parse(&source).map_err(located)?;
    let _: T = serde_ignored::deserialize(document, |key| {
        let key = key.to_string().replace(".?", "");
        let last = key.rsplit('.').next().unwrap_or_default();
        let nearest = nearest(last, known_keys.split_whitespace());
        let hint = nearest.map(|it| format!("; did you mean `{it}`?")).unwrap_or_default();
        warnings.push(format!("`{key}` in `{}` has no effect{hint}", path.display()));
    })
    .map_err(located)?;
    source.parse().map(Some).map_err(located)
}

/// The candidate that `word` looks like a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let others = candidates.into_iter().filter(|it| *it != word && word.len() < 100);
    let scored = others.map(|it| (strsim::normalized_damerau_levenshtein(word, it), it));
    scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, it)| it)
}

fn locate(path: &Path, source: &str, error: &toml::de::Error) -> Problem {
    let before = text::head(source, error.span().map_or(0, |span| span.start));
    let line_start = before.rfind('\n').map_or(0, |end| end + 1);
    let (line, column) =
        (before.matches('\n').count() + 1, before[line_start..].chars().count() + 1);
    let excerpt = source[line_start..].lines().next().unwrap_or_default();
    let mut message = format!("{}:{line}:{column}: {}", path.display(), error.message());
    if excerpt.len() <= 200 {
        message += &format!("\n  | {}\n  | {:>column$}", excerpt.replace('\t', " "), "^");
    }
    let has_curly_quotes = excerpt.contains(['“', '”', '‘', '’']);
    Problem::new(
        message,
        match has_curly_quotes {
            true => format!("Use straight quotes on line {line}."),
            false => format!("Correct the TOML on line {line}."),
        },
    )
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

pub(crate) fn bundled(source: &str) -> Result<Table, Problem> {
    source.parse().map_err(|error| Problem::from_error(&error))
}

pub(crate) fn finish<T: DeserializeOwned>(merged: Table) -> Result<T, Problem> {
    merged.try_into().map_err(|error| Problem::from_error(&error))
}
