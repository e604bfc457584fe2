//! Guesses how a project runs its tests.

use std::path::Path;

use serde_json::Value;

use crate::files::read_text;

/// Returns the command that runs the tests of the project in `directory`, if it is of a known kind.
pub fn test_command(directory: &Path) -> Option<&'static str> {
    let has = |name: &str| directory.join(name).exists();
    // A file that cannot be read only makes the guess worse.
    let text = |name: &str| {
        read_text(&directory.join(name))
            .ok()
            .flatten()
            .unwrap_or_default()
    };

    let makefiles = ["GNUmakefile", "makefile", "Makefile"].map(text);
    let has_make = makefiles
        .iter()
        .flat_map(|it| it.lines())
        .any(is_test_target);

    let package: Value = serde_json::from_str(&text("package.json")).unwrap_or_default();
    let script = package["scripts"]["test"].as_str();
    // The script that `npm init` writes can only fail.
    let has_node = script.is_some_and(|it| !it.contains("no test specified"));

    let python_settings = ["pyproject.toml", "setup.cfg", "tox.ini"].map(text);
    let test_dirs = ["", "tests", "test"].map(|name| directory.join(name));
    let is_python_package = has("pyproject.toml") || has("setup.py");
    let has_python = has("pytest.ini")
        || has("conftest.py")
        || python_settings.iter().any(|it| it.contains("pytest"))
        || test_dirs.iter().any(|it| has_python_tests(it))
        || (is_python_package && has("tests"));

    // A `test` target comes first: it is what the project's people run, whatever the language.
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
    let (_, command) = candidates.into_iter().find(|(fits, _)| *fits)?;
    Some(command)
}

/// Whether a line of a makefile starts the rule for `test`.
fn is_test_target(line: &str) -> bool {
    let (targets, rest) = line.split_once(':').unwrap_or_default();
    let is_assignment = rest.starts_with('=') || targets.contains('=');
    let is_rule = !line.starts_with(['\t', '#']) && !is_assignment;
    is_rule && targets.split_whitespace().any(|target| target == "test")
}

fn has_python_tests(directory: &Path) -> bool {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let mut names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    names.any(|it| it.ends_with("_test.py") || (it.starts_with("test_") && it.ends_with(".py")))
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
