//! Recognises in a failed check's output that a program or a module is missing.

use ralph_model::ports::Diagnosis;

/// What comes before a missing module's name, in Python, Node.js, Ruby and their installers.
const MISSING_MODULE: [&str; 8] = [
    "No module named ",
    "Cannot find module ",
    "Cannot find package ",
    "cannot load such file -- ",
    "Could not find gem ",
    "bundler: command not found: ",
    "Failed to spawn: ",
    "Command not found: ",
];

pub(crate) fn diagnose(output: &str) -> Option<Diagnosis> {
    let module = || {
        output
            .lines()
            .find_map(missing_module)
            .map(Diagnosis::MissingModule)
    };
    missing_program(output)
        .map(Diagnosis::MissingProgram)
        .or_else(module)
}

/// One that a shell or `make` has looked for on PATH. A script of the project's is named by a path,
/// and may be what the task is to write.
fn missing_program(output: &str) -> Option<String> {
    let is_not_found = ["status 127]", "Error 127", "ENOENT", "exit code 127"];
    if !is_not_found.iter().any(|mark| output.contains(mark)) {
        return None;
    }
    let name = output.lines().rev().find_map(|line| {
        let endings = [
            ": not found",
            ": command not found",
            ": No such file or directory",
        ];
        let start = endings
            .iter()
            .find_map(|ending| line.strip_suffix(ending))?;
        Some(start.rsplit_once(": ")?.1.trim_matches(['\'', '‘', '’']))
    })?;
    let is_installed = ["node_modules/", "venv/"]
        .iter()
        .any(|directory| name.contains(directory));
    (is_installed || !name.contains(['/', ' ', '.'])).then(|| name.to_owned())
}

/// A top-level package. A file or a submodule of the project's may be what the task is to write.
fn missing_module(line: &str) -> Option<String> {
    // Yarn names no package.
    if line.starts_with("Usage Error: ") && line.contains("running an install") {
        return Some("node_modules".to_owned());
    }
    let is_gem = ["in locally installed gems", "in any of the sources"]
        .iter()
        .any(|it| line.contains(it));
    if is_gem && !line.contains("Could not find gem ") {
        return Some(
            line.split_once("Could not find ")?
                .1
                .split([' ', ','])
                .next()?
                .to_owned(),
        );
    }
    let (start, rest) = MISSING_MODULE
        .iter()
        .find_map(|it| Some((it, line.split_once(it)?.1)))?;
    let name = rest
        .trim_start_matches(['\'', '"', '`'])
        .split(['\'', '"', '`', ' '])
        .next()?;
    let is_own = name.starts_with(['.', '/', '~', '#'])
        || name.starts_with("@/")
        || (*start == MISSING_MODULE[0] && name.contains('.'));
    (!is_own && !name.is_empty()).then(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_program_or_package_is_named() {
        let program = |name: &str| Some(Diagnosis::MissingProgram(name.to_owned()));
        let module = |name: &str| Some(Diagnosis::MissingModule(name.to_owned()));
        for (output, expected) in [
            (
                "gate.sh: 1: jest: not found\n[it exited with status 127]",
                program("jest"),
            ),
            (
                "make: ruff: No such file or directory\nmake: *** [a] Error 127",
                program("ruff"),
            ),
            (
                "/bin/sh: 1: ./test.sh: not found\n[it exited with status 127]",
                None,
            ),
            ("user: not found\n[it exited with status 1]", None),
            (
                "E   ModuleNotFoundError: No module named 'yaml'",
                module("yaml"),
            ),
            ("/usr/bin/python3: No module named pytest", module("pytest")),
            ("ModuleNotFoundError: No module named 'shop.refunds'", None),
            (
                "Error: Cannot find module '@scope/left-pad'",
                module("@scope/left-pad"),
            ),
            ("Error: Cannot find module './refunds'", None),
            (
                "Could not find rake-13.0.6 in locally installed gems",
                module("rake-13.0.6"),
            ),
            (
                "Could not find rake-13.0 in any of the sources (Bundler::GemNotFound)",
                module("rake-13.0"),
            ),
            ("Command not found: pytest", module("pytest")),
            (
                "Usage Error: Couldn't find the node_modules state file - running an install might help",
                module("node_modules"),
            ),
            (
                "cannot load such file -- rspec (LoadError)",
                module("rspec"),
            ),
        ] {
            assert_eq!(diagnose(output), expected, "{output}");
        }
    }
}
