//! Reads the Markdown of the manual.

/// As GitHub makes it of a heading.
pub fn anchor(heading: &str) -> String {
    let is_kept = |it: &char| it.is_alphanumeric() || "-_".contains(*it);
    heading
        .to_lowercase()
        .replace(' ', "-")
        .chars()
        .filter(is_kept)
        .collect()
}
