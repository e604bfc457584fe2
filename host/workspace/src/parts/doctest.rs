//! Finds Python's doctests. They stand among the code and the prose, where no trial can put them
//! back, so a lost one has to be noticed by reading.

use std::path::Path;

use crate::conventions::has_extension;

/// The files in which pytest is told to run doctests.
pub(super) const SETTINGS: [&str; 4] = ["pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini"];

/// Whether pytest would look for doctests in a file of this kind.
pub(super) fn may_hold_examples(path: &Path) -> bool {
    has_extension(path, "py md rst txt")
}

/// Whether an example has gone, or now expects something else.
pub(super) fn has_lost_examples(old: &str, new: &str) -> bool {
    let kept = examples(new);
    examples(old).iter().any(|example| !kept.contains(example))
}

/// Returns each `>>>` line, with the lines that it expects.
fn examples(text: &str) -> Vec<Vec<&str>> {
    let mut examples: Vec<Vec<&str>> = Vec::new();
    let mut is_open = false;
    for line in text.lines().map(str::trim) {
        if line.starts_with(">>>") {
            examples.push(Vec::new());
            is_open = true;
        }
        is_open &= !line.is_empty() && !["\"\"\"", "```"].contains(&line);
        if is_open && let Some(example) = examples.last_mut() {
            example.push(line);
        }
    }
    examples
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_example_is_lost_if_its_result_changes() {
        let old = "Adds.\n>>> add(1, 2)\n3\n\"\"\"\nreturn 0";
        assert!(!has_lost_examples(
            old,
            &old.replace("return 0", "return a + b")
                .replace("3\n", "3\n>>> add(0, 0)\n0\n")
        ));
        assert!(has_lost_examples(old, &old.replace('3', "0")));
    }
}
