//! Runs cargo, and other programs that have to succeed.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub(crate) fn cargo(folder: &Path) -> Command {
    let mut cargo = Command::new("cargo");
    // Build scripts watch what `cargo run` has set, and would have half the dependencies built anew.
    let of_this_run =
        |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    std::env::vars()
        .map(|it| it.0)
        .filter(of_this_run)
        .for_each(|it| _ = cargo.env_remove(it));
    cargo.current_dir(folder);
    cargo
}

pub(crate) fn target(root: &Path) -> PathBuf {
    root.join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

#[derive(Clone, Copy)]
pub(crate) enum Profile {
    Debug,
    Dist,
}

/// Gives the folder of the programs.
pub(crate) fn build(root: &Path, profile: Profile) -> Result<PathBuf> {
    let (flags, folder): (&[_], _) = match profile {
        // With the tests' features, so that their build serves.
        Profile::Debug => (&["--bins", "--tests"], "debug"),
        Profile::Dist => (&["--profile=dist", "--package=ralph"], "dist"),
    };
    output(cargo(root).args(["build", "--locked"]).args(flags))?;
    Ok(target(root).join(folder))
}

/// Its standard error is shown.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("failed to start `{program}`"))?;
    let said = String::from_utf8_lossy(&output.stdout).into_owned();
    ensure!(output.status.success(), "`{program}` has failed\n{said}");
    Ok(said)
}
