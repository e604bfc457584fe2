//! Guesses how a project runs its tests.

use std::path::Path;

use crate::files::read_text;

/// The command that runs the tests of the project in `folder`, if it looks like a known kind.
pub fn test_command(directory: &Path) -> Option<&'static str> {
    let has = |name: &str| directory.join(name).exists();
    let text = |name: &str| {
        read_text(&directory.join(name))
            .ok()
            .flatten()
            .unwrap_or_default()
    };

    // A `test` target is what the project's own people run, whatever the language.
    let is_test_target = |line: &str| {
        let (targets, rest) = line.split_once(':').unwrap_or_default();
        !line.starts_with(['\t', '#'])
            && !rest.starts_with('=')
            && !targets.contains('=')
            && targets.split_whitespace().any(|target| target == "test")
    };
    let has_make = ["GNUmakefile", "makefile", "Makefile"]
        .iter()
        .any(|it| text(it).lines().any(is_test_target));

    let package: serde_json::Value =
        serde_json::from_str(&text("package.json")).unwrap_or_default();
    // What `npm init` writes can only fail.
    let has_node = package["scripts"]["test"]
        .as_str()
        .is_some_and(|it| !it.contains("no test specified"));

    let has_python = ["pytest.ini", "conftest.py"].into_iter().any(has)
        || ["pyproject.toml", "setup.cfg", "tox.ini"]
            .iter()
            .any(|file| text(file).contains("pytest"))
        || ["", "tests", "test"]
            .iter()
            .any(|name| has_python_tests(&directory.join(name)))
        || (["pyproject.toml", "setup.py"].into_iter().any(has) && has("tests"));

    let candidates = [
        (has_make, "make test"),
        (has("Cargo.toml"), "cargo test"),
        (has("go.mod"), "go test ./..."),
        (has_node && has("pnpm-lock.yaml"), "pnpm test"),
        (has_node && has("yarn.lock"), "yarn test"),
        (has_node, "npm test"),
        (has_python && has("uv.lock"), "uv run pytest"),
        (has_python && has(".venv/bin/pytest"), ".venv/bin/pytest"),
        (has_python, "pytest"),
    ];
    candidates
        .into_iter()
        .find(|(fits, _)| *fits)
        .map(|(_, command)| command)
}

fn has_python_tests(directory: &Path) -> bool {
    let names = directory
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name());
    names
        .filter_map(|name| name.into_string().ok())
        .any(|name| {
            name.ends_with("_test.py") || (name.starts_with("test_") && name.ends_with(".py"))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(files: &[(&str, &str)], expected: Option<&str>) {
        let directory = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = directory.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        assert_eq!(test_command(directory.path()), expected, "{files:?}");
    }

    #[test]
    fn each_kind_of_project_has_its_command() {
        check(&[("Cargo.toml", "")], Some("cargo test"));
        check(&[("go.mod", "")], Some("go test ./..."));
        check(
            &[("package.json", r#"{"scripts":{"test":"vitest run"}}"#)],
            Some("npm test"),
        );
        check(
            &[("pyproject.toml", "[tool.pytest.ini_options]")],
            Some("pytest"),
        );
        check(&[("tests/test_a.py", "")], Some("pytest"));
        check(
            &[("Makefile", "all test: a\r\n\t./a\r\n"), ("go.mod", "")],
            Some("make test"),
        );
    }

    #[test]
    fn a_command_that_could_only_fail_is_not_suggested() {
        check(
            &[(
                "package.json",
                r#"{"scripts":{"test":"echo \"Error: no test specified\""}}"#,
            )],
            None,
        );
        check(
            &[(
                "Makefile",
                "test := 1\n.PHONY: test\nall:\n\techo test: x\n",
            )],
            None,
        );
        check(&[], None);
    }
}
