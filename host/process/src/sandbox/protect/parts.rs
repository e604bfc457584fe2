//! Files of which only a part is protected, since the rest changes in ordinary use.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Part {
    Whole,
    /// All but what git and editors note about branches and submodules.
    GitConfig,
    /// These keys of a JSON file, each such as `/projects/*/hooks`.
    Keys(Vec<String>),
    /// Of a directory, all but what has this name in it.
    AllBut(String),
}

pub(super) enum Verdict {
    Same,
    Changed,
    /// The new content, with the protected part as it was.
    Patched(Vec<u8>),
}

impl Part {
    pub(crate) fn leaves_out(&self, root: &Path, path: &Path) -> bool {
        matches!(self, Self::AllBut(name) if path.starts_with(root.join(name)))
    }

    /// The protected part of a file, as text.
    pub(crate) fn text_of(&self, content: &[u8]) -> String {
        let Self::Keys(patterns) = self else {
            return String::from_utf8_lossy(content).into();
        };
        let document = serde_json::from_slice(content).unwrap_or_default();
        let found = patterns
            .iter()
            .flat_map(|pattern| select_keys(&document, pattern));
        found.map(|(_, value)| value.to_string()).collect()
    }

    /// Whether the protected part of a file has changed. `old` is `None` if there was no file.
    pub(crate) fn differs(&self, old: Option<&[u8]>, new: &[u8]) -> bool {
        !matches!(self.compare(old, new), Verdict::Same)
    }

    pub(super) fn compare(&self, old: Option<&[u8]>, new: &[u8]) -> Verdict {
        match self {
            _ if old == Some(new) => Verdict::Same,
            Self::GitConfig if old.is_some_and(|old| weighty_lines(old) == weighty_lines(new)) => {
                Verdict::Same
            }
            Self::Keys(patterns) => {
                let old = old
                    .and_then(|it| serde_json::from_slice(it).ok())
                    .unwrap_or_default();
                serde_json::from_slice(new)
                    .ok()
                    .and_then(|new| patch(patterns, &old, new))
                    .unwrap_or(Verdict::Changed)
            }
            _ => Verdict::Changed,
        }
    }
}

/// Each with its section's header. Only what is written exactly as git writes it is passed over.
fn weighty_lines(config: &[u8]) -> Vec<(&[u8], &[u8])> {
    const NOTES: [(&str, &[&str]); 3] = [
        (
            "[branch \"",
            &[
                "merge",
                "remote",
                "rebase",
                "vscode-merge-base",
                "github-pr-owner-number",
            ],
        ),
        ("[submodule \"", &["active", "url"]),
        ("[lfs", &["repositoryformatversion"]),
    ];
    let keys_under = |header: &str| {
        let is_whole = |name: &str| {
            name == "]"
                || name
                    .strip_suffix("\"]")
                    .is_some_and(|it| !it.contains(['"', '\\']))
        };
        NOTES
            .into_iter()
            .find(|(start, _)| header.strip_prefix(start).is_some_and(is_whole))
            .map(|(_, keys)| keys)
    };
    let is_note = |keys: &[&str], line: &str| {
        let (key, value) = line.trim_start().split_once(" = ").unwrap_or_default();
        // A remote could also be a path or a URL, and `::` names a program.
        let marks = if key == "remote" { "-_" } else { "-_/.:@#+~" };
        let value = value
            .strip_prefix('"')
            .and_then(|it| it.strip_suffix('"'))
            .unwrap_or(value);
        keys.contains(&key)
            && !value.contains("::")
            && value
                .chars()
                .all(|it| it.is_alphanumeric() || marks.contains(it))
    };
    let (mut header, mut lines): (&[u8], _) = (b"", Vec::new());
    for line in config.split(|it| *it == b'\n').filter(|it| !it.is_empty()) {
        if line.trim_ascii_start().starts_with(b"[") {
            header = line;
        }
        let text = |bytes| str::from_utf8(bytes).unwrap_or_default();
        if !keys_under(text(header)).is_some_and(|keys| line == header || is_note(keys, text(line)))
        {
            lines.push((header, line));
        }
    }
    lines
}

/// `None` if a protected key has no place left to go back to.
fn patch(patterns: &[String], old: &Value, mut new: Value) -> Option<Verdict> {
    let protected = |document: &Value| -> BTreeMap<Vec<String>, Value> {
        let found = patterns
            .iter()
            .flat_map(|pattern| select_keys(document, pattern));
        let is_empty =
            |value: &Value| value.is_null() || *value == json!({}) || *value == json!([]);
        found
            .filter(|(_, value)| !is_empty(value))
            .map(|(keys, value)| (keys, value.clone()))
            .collect()
    };
    let (before, now) = (protected(old), protected(&new));
    if before == now {
        return Some(Verdict::Same);
    }
    for keys in BTreeSet::from_iter(before.keys().chain(now.keys())) {
        let (last, parents) = keys.split_last()?;
        let parent = parents
            .iter()
            .try_fold(&mut new, |it, key| {
                Some(it.as_object_mut()?.entry(key).or_insert(json!({})))
            })?
            .as_object_mut()?;
        match before.get(keys) {
            Some(value) => parent.insert(last.clone(), value.clone()),
            None => parent.remove(last),
        };
    }
    Some(Verdict::Patched(serde_json::to_vec_pretty(&new).ok()?))
}

/// The values at a pattern such as `/providers/*/url`, each with the keys that lead to it.
pub fn select_keys<'a>(document: &'a Value, pattern: &str) -> Vec<(Vec<String>, &'a Value)> {
    pattern
        .split('/')
        .skip(1)
        .fold(vec![(Vec::new(), document)], |found, wanted| {
            let children = found.into_iter().flat_map(|(keys, value)| {
                let members = value
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(key, it)| (key.clone(), it));
                let items = value.as_array().into_iter().flatten().enumerate();
                members
                    .chain(items.map(|(index, it)| (index.to_string(), it)))
                    .filter(|(key, _)| wanted == "*" || key == wanted)
                    .map(move |(key, value)| ([&keys[..], &[key]].concat(), value))
            });
            children.collect()
        })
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
                Verdict::Same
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
