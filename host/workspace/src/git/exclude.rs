//! Adds patterns to git's ignore files.

use std::io::{self, Write};
use std::path::Path;

use ralph_model::ports::ProjectFiles;

use crate::files::ConfinedFiles;
use crate::path::RepoPath;

/// The size of the largest ignore file that is read.
const SIZE_LIMIT: u64 = 16 << 20;

/// Returns a pattern that matches `path` and nothing else.
pub(crate) fn exact_pattern(path: &RepoPath) -> String {
    let mut pattern = String::from("/");
    for character in path.to_string_lossy().chars() {
        if r"*?[\ ".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    pattern
}

/// Appends the patterns that a file in `directory` lacks, with the line ending that it uses.
pub(crate) fn add_patterns(directory: &Path, file: &str, patterns: &[String]) -> io::Result<()> {
    let files = ConfinedFiles::open(directory)?;
    let old = files.read(file.as_ref(), SIZE_LIMIT)?.unwrap_or_default();
    let old = String::from_utf8_lossy(&old);
    let ending = if old.contains("\r\n") { "\r\n" } else { "\n" };
    let is_missing = |pattern: &&String| !old.lines().any(|line| line == *pattern);
    let missing = patterns.iter().filter(is_missing);
    let mut addition: String = missing.flat_map(|pattern| [pattern, ending]).collect();
    if addition.is_empty() {
        return Ok(());
    }
    if !old.is_empty() && !old.ends_with('\n') {
        addition.insert_str(0, ending);
    }
    files.append(file.as_ref())?.write_all(addition.as_bytes())
}
