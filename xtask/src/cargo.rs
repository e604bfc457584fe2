//! Runs cargo, and other programs that have to succeed.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Prepares a `cargo` command that runs in `directory`.
pub(crate) fn cargo(directory: &Path) -> Command {
    let mut cargo = Command::new("cargo");
    // Build scripts watch the variables that `cargo run` sets, so inheriting them would rebuild
    // half the dependencies.
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo.current_dir(directory);
    cargo
}

/// Returns cargo's target directory.
pub(crate) fn target(root: &Path) -> PathBuf {
    root.join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// The build of `ralph` that a task uses.
#[derive(Clone, Copy)]
pub(crate) enum Profile {
    /// The build that the tests use.
    Debug,
    /// The fully optimised build of a release.
    Dist,
}

/// Builds the programs, and returns the directory that holds them.
pub(crate) fn build(root: &Path, profile: Profile) -> Result<PathBuf> {
    let (flags, directory): (&[_], _) = match profile {
        // `--tests` selects the same features as `cargo test`, so that its build is reused.
        Profile::Debug => (&["--bins", "--tests"], "debug"),
        Profile::Dist => (&["--profile=dist", "--package=ralph"], "dist"),
    };
    output(cargo(root).args(["build", "--locked"]).args(flags))?;
    Ok(target(root).join(directory))
}

/// Runs a command, which must succeed, and returns its standard output. Standard error is shown.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("failed to start `{program}`"))?;
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    ensure!(output.status.success(), "`{program}` has failed\n{stdout}");
    Ok(stdout)
}
