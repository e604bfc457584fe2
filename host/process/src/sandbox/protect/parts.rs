//! Files of which only a part is protected, since the rest changes in ordinary use.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The part of a file or a directory that is protected.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Part {
    /// The whole file or directory.
    Whole,
    /// A git configuration, but for what git and editors note about branches and submodules.
    GitConfig,
    /// Some keys of a JSON file, each a pattern such as `/projects/*/hooks`.
    Keys(Vec<String>),
    /// A directory, but for the entry with this name.
    AllBut(String),
}

/// The result of comparing the protected part of a file with what it was.
pub(super) enum Comparison {
    /// The protected part has not changed.
    Same,
    /// The protected part has changed, and the whole file has to be replaced.
    Changed,
    /// Only some keys have to be restored. This is the new content, with those keys as they were.
    Patched(Vec<u8>),
}

impl Part {
    /// Whether `path` lies outside the protected part of the directory `root`.
    pub(crate) fn leaves_out(&self, root: &Path, path: &Path) -> bool {
        matches!(self, Self::AllBut(name) if path.starts_with(root.join(name)))
    }

    /// Returns the protected part of a file, as text.
    pub(crate) fn text_of(&self, content: &[u8]) -> String {
        let Self::Keys(patterns) = self else {
            return String::from_utf8_lossy(content).into();
        };
        let document = serde_json::from_slice(content).unwrap_or_default();
        let found = patterns.iter().flat_map(|it| select_keys(&document, it));
        found.map(|(_, value)| value.to_string()).collect()
    }

    /// Whether the protected part of a file has changed. `old` is `None` if there was no file.
    pub(crate) fn differs(&self, old: Option<&[u8]>, new: &[u8]) -> bool {
        !matches!(self.compare(old, new), Comparison::Same)
    }

    /// Compares two contents of a file. `old` is `None` if there was no file.
    pub(super) fn compare(&self, old: Option<&[u8]>, new: &[u8]) -> Comparison {
        match self {
            _ if old == Some(new) => Comparison::Same,
            Self::GitConfig
                if old.is_some_and(|old| significant_lines(old) == significant_lines(new)) =>
            {
                Comparison::Same
            }
            Self::Keys(patterns) => {
                let old = serde_json::from_slice(old.unwrap_or_default()).unwrap_or_default();
                match serde_json::from_slice(new) {
                    Ok(new) => patch(patterns, &old, new).unwrap_or(Comparison::Changed),
                    Err(_) => Comparison::Changed,
                }
            }
            _ => Comparison::Changed,
        }
    }
}

/// Returns the lines of a git configuration that are not mere notes, each with its section's
/// header. Only what is written exactly as git writes it is passed over.
fn significant_lines(config: &[u8]) -> Vec<(&[u8], &[u8])> {
    let text = |bytes| str::from_utf8(bytes).unwrap_or_default();
    let mut header: &[u8] = b"";
    let mut lines = Vec::new();
    for line in config.split(|it| *it == b'\n').filter(|it| !it.is_empty()) {
        if line.trim_ascii_start().starts_with(b"[") {
            header = line;
        }
        let keys = note_keys(text(header));
        if !keys.is_some_and(|keys| line == header || is_note(keys, text(line))) {
            lines.push((header, line));
        }
    }
    lines
}

/// Returns the keys that git and editors write as notes under a section's `header`, if it has any.
fn note_keys(header: &str) -> Option<&'static [&'static str]> {
    const BRANCH: &[&str] = &[
        "merge",
        "remote",
        "rebase",
        "vscode-merge-base",
        "github-pr-owner-number",
    ];
    const SECTIONS: [(&str, &[&str]); 3] = [
        ("[branch \"", BRANCH),
        ("[submodule \"", &["active", "url"]),
        ("[lfs", &["repositoryformatversion"]),
    ];
    // Git accepts another header, or a key, on the same line.
    let ends_header = |rest: &str| {
        let name = rest.strip_suffix("\"]");
        rest == "]" || name.is_some_and(|it| !it.contains(['"', '\\']))
    };
    SECTIONS
        .into_iter()
        .find(|(start, _)| header.strip_prefix(start).is_some_and(ends_header))
        .map(|(_, keys)| keys)
}

/// Whether `line` gives one of `keys` a plain value, which cannot make git run anything.
fn is_note(keys: &[&str], line: &str) -> bool {
    let (key, value) = line.trim_start().split_once(" = ").unwrap_or_default();
    // A remote could also be a path or a URL, and `::` names a program.
    let punctuation = if key == "remote" { "-_" } else { "-_/.:@#+~" };
    let unquoted = value.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
    let value = unquoted.unwrap_or(value);
    let is_plain = |letter: char| letter.is_alphanumeric() || punctuation.contains(letter);
    keys.contains(&key) && !value.contains("::") && value.chars().all(is_plain)
}

/// Restores the protected keys of `old` in `new`. Returns `None` if one has no place left to go
/// back to.
fn patch(patterns: &[String], old: &Value, mut new: Value) -> Option<Comparison> {
    let protected = |document: &Value| -> BTreeMap<Vec<String>, Value> {
        let found = patterns.iter().flat_map(|it| select_keys(document, it));
        let is_empty =
            |value: &Value| value.is_null() || *value == json!({}) || *value == json!([]);
        found
            .filter(|(_, value)| !is_empty(value))
            .map(|(keys, value)| (keys, value.clone()))
            .collect()
    };
    let before = protected(old);
    let now = protected(&new);
    if before == now {
        return Some(Comparison::Same);
    }
    for keys in BTreeSet::from_iter(before.keys().chain(now.keys())) {
        let (last, parents) = keys.split_last()?;
        let mut parent = new.as_object_mut()?;
        for key in parents {
            parent = parent.entry(key).or_insert(json!({})).as_object_mut()?;
        }
        match before.get(keys) {
            Some(value) => parent.insert(last.clone(), value.clone()),
            None => parent.remove(last),
        };
    }
    Some(Comparison::Patched(serde_json::to_vec_pretty(&new).ok()?))
}

/// Returns the values at a pattern such as `/providers/*/url`, each with the keys that lead to it.
pub fn select_keys<'a>(document: &'a Value, pattern: &str) -> Vec<(Vec<String>, &'a Value)> {
    let mut found = vec![(Vec::new(), document)];
    for wanted in pattern.split('/').skip(1) {
        for (keys, value) in std::mem::take(&mut found) {
            let children: Vec<(String, &Value)> = match value {
                Value::Object(members) => members.keys().cloned().zip(members.values()).collect(),
                Value::Array(items) => (0..).map(|it: usize| it.to_string()).zip(items).collect(),
                _ => continue,
            };
            for (key, child) in children {
                if wanted == "*" || key == wanted {
                    found.push(([&keys[..], &[key]].concat(), child));
                }
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_note_about_a_branch_is_let_into_gits_configuration() {
        let old = "[core]\n\tbare = false\n\thooksPath = /mine\n";
        let is_same = |new: &str| {
            matches!(
                Part::GitConfig.compare(Some(old.as_bytes()), new.as_bytes()),
                Comparison::Same
            )
        };
        assert!(is_same(&format!(
            "{old}[branch \"a/b\"]\n\tremote = origin\n\tmerge = refs/heads/a/b\n"
        )));
        for added in [
            "[branch \"a\"]\n\tremote = ./evil\n",
            "[branch \"a\"] [core] pager = x\n",
            "[branch \"a\"]\n\tmergeOptions = -s x\n",
            "[alias]\n\tmerge = x\n",
        ] {
            assert!(!is_same(&format!("{old}{added}")), "{added}");
        }
        assert!(!is_same(
            "[core]\n\tbare = false\n[branch \"a\"]\n\thooksPath = /mine\n"
        ));
    }
}
