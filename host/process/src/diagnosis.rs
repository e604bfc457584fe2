//! Recognises in a failed check's output that a program or a module is missing.

use ralph_model::Exit;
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

/// Returns the line that is added to a failed check's output, to say how it ended.
pub(crate) fn exit_note(exit: &Exit) -> String {
    format!("[it {exit}]")
}

/// Names the program or the module whose absence `output` reports.
pub(crate) fn diagnose(output: &str) -> Option<Diagnosis> {
    if let Some(program) = missing_program(output) {
        return Some(Diagnosis::MissingProgram(program.to_owned()));
    }
    let module = output.lines().find_map(missing_module)?;
    Some(Diagnosis::MissingModule(module.to_owned()))
}

/// Finds a program that a shell or `make` has looked for on `PATH`. A script of the project's does
/// not count: it is named by a path, and may be what the task is to write.
fn missing_program(output: &str) -> Option<&str> {
    const ENDINGS: [&str; 3] = [
        ": not found",
        ": command not found",
        ": No such file or directory",
    ];
    // A shell exits with 127 when it cannot find a program.
    let own_note = exit_note(&Exit::Code(127));
    let signs = [own_note.as_str(), "Error 127", "ENOENT", "exit code 127"];
    if !signs.iter().any(|sign| output.contains(sign)) {
        return None;
    }
    let name = output.lines().rev().find_map(|line| {
        let start = ENDINGS.iter().find_map(|it| line.strip_suffix(it))?;
        Some(start.rsplit_once(": ")?.1.trim_matches(['\'', '‘', '’']))
    })?;
    let is_dependency = name.contains("node_modules/") || name.contains("venv/");
    (is_dependency || !name.contains(['/', ' ', '.'])).then_some(name)
}

/// Finds a missing top-level package. A file or a submodule of the project's does not count, since
/// it may be what the task is to write.
fn missing_module(line: &str) -> Option<&str> {
    // Yarn names no package.
    if line.starts_with("Usage Error: ") && line.contains("running an install") {
        return Some("node_modules");
    }
    let is_gem =
        line.contains("in locally installed gems") || line.contains("in any of the sources");
    if is_gem && !line.contains("Could not find gem ") {
        let (_, rest) = line.split_once("Could not find ")?;
        return rest.split([' ', ',']).next();
    }
    let (prefix, rest) = MISSING_MODULE
        .iter()
        .find_map(|it| Some((it, line.split_once(it)?.1)))?;
    let unquoted = rest.trim_start_matches(['\'', '"', '`']);
    let name = unquoted.split(['\'', '"', '`', ' ']).next()?;
    let is_python_submodule = *prefix == MISSING_MODULE[0] && name.contains('.');
    let is_own = name.starts_with(['.', '/', '~', '#']) || name.starts_with("@/");
    (!is_own && !is_python_submodule && !name.is_empty()).then_some(name)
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
                "Usage Error: Couldn't find the node_modules state file - running an \
                     install might help",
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
