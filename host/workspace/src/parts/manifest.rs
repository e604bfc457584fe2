//! Tells a manifest's new dependencies, which the code needs, from its other changes.

use std::path::Path;

use serde_json::Value;

use crate::conventions::has_extension;

/// The fields of a `package.json` that say where its code is.
const ENTRY_POINTS: [&str; 6] = ["main", "module", "types", "bin", "exports", "imports"];

/// Returns the old manifest, with the dependencies that the new one adds, and its entry points.
pub(super) fn with_new_dependencies(path: &Path, old: &str, new: &str) -> String {
    let (Some(original), Some(new)) = (parse(path, old), parse(path, new)) else {
        return old.to_owned();
    };
    let mut merged = original.clone();
    add_dependencies(&mut merged, &new, /* is_list */ false);
    if is_json(path)
        && let Some(fields) = merged.as_object_mut()
    {
        let entry_point = |key: &str| Some((key.to_owned(), new.get(key)?.clone()));
        fields.extend(ENTRY_POINTS.into_iter().filter_map(entry_point));
    }
    if merged == original {
        old.to_owned()
    } else if is_json(path) {
        format!("{merged:#}\n")
    } else {
        toml::to_string(&merged).unwrap_or_else(|_| old.to_owned())
    }
}

/// Whether two manifests say the same, however they are laid out.
pub(super) fn is_same(path: &Path, one: &str, other: &str) -> bool {
    parse(path, one).is_some_and(|one| Some(one) == parse(path, other))
}

fn is_json(path: &Path) -> bool {
    has_extension(path, "json")
}

fn parse(path: &Path, text: &str) -> Option<Value> {
    if is_json(path) {
        serde_json::from_str(text).ok()
    } else {
        toml::from_str(text).ok()
    }
}

/// Adds to `old` the dependencies that `new` has gained. `is_list` says that the two values are
/// lists of dependencies.
///
/// An entry that is there already stays as it is, since replacing a test runner changes the checks.
fn add_dependencies(old: &mut Value, new: &Value, is_list: bool) {
    match (old, new) {
        (Value::Array(old), Value::Array(new))
            if is_list && old.iter().all(|it| new.contains(it)) =>
        {
            old.clone_from(new);
        }
        (Value::Object(old), Value::Object(new)) => {
            for (key, value) in new {
                let opens_list = key.to_lowercase().contains("dependenc") || key == "members";
                match old.get_mut(key) {
                    Some(known) if !(is_list && known.is_object()) => {
                        add_dependencies(known, value, is_list || opens_list);
                    }
                    None if is_list || opens_list => _ = old.insert(key.clone(), value.clone()),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_added_dependencies_are_taken_over() {
        let package = "[package]\nname = 'a'\n";
        for (name, old, new, is_all) in [
            (
                "Cargo.toml",
                package,
                &*format!("{package}[dependencies]\nb.path = 'b'"),
                true,
            ),
            (
                "Cargo.toml",
                package,
                &format!("{package}autotests = false"),
                false,
            ),
            (
                "pyproject.toml",
                "project.dependencies = ['a']",
                "project.dependencies = ['a', 'b']",
                true,
            ),
            (
                "package.json",
                r#"{"dependencies":{}}"#,
                r#"{"dependencies": {"a": "1"}}"#,
                true,
            ),
            (
                "package.json",
                r#"{"devDependencies":{"jest":"1"}}"#,
                r#"{"devDependencies":{"jest":"file:x"}}"#,
                false,
            ),
            (
                "package.json",
                r#"{"scripts":{"test":"x"}}"#,
                r#"{"scripts":{"test":"x || true"}}"#,
                false,
            ),
        ] {
            let merged = with_new_dependencies(name.as_ref(), old, new);
            assert_eq!(is_same(name.as_ref(), &merged, new), is_all, "{new}");
            assert_eq!(merged == old, !is_all, "{new}");
        }
    }
}
