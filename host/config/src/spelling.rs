//! Finds the name that a misspelt one was meant to be.

/// Returns the candidate that `word` looks like a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    candidates
        .into_iter()
        .filter(|other| *other != word && word.len() < 100)
        .map(|other| (strsim::normalized_damerau_levenshtein(word, other), other))
        .filter(|(score, _)| *score >= 0.6)
        .max_by(|one, other| one.0.total_cmp(&other.0))
        .map(|(_, best)| best)
}

/// Returns the end of a warning about `word`, if that looks like a misspelling of a candidate.
pub(crate) fn did_you_mean<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    nearest(word, candidates).map(|meant| format!("; did you mean `{meant}`?"))
}
