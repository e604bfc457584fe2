//! Installs `ralph` in each way that a user can, outside the checkout, and runs its demo.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use fs_err as fs;

use crate::cargo::{Profile, cargo, output, target};
use crate::dist::{self, COMPLETIONS, MANUAL, PROGRAMS};

pub(crate) fn from_archive(root: &Path, profile: Profile) -> Result<()> {
    let (archive, prefix) = (dist::archive(root, profile)?, tempfile::tempdir()?);
    output(
        Command::new("tar")
            .args(["--strip-components=1", "-xzf"])
            .arg(archive)
            .current_dir(&prefix),
    )?;
    let (pages, completions) = (
        ["ralph.1", "ralph-build.1"].map(|it| format!("{MANUAL}/{it}")),
        COMPLETIONS.map(|it| it.1.to_owned()),
    );
    for file in pages.iter().chain(&completions) {
        ensure!(
            fs::read_to_string(prefix.path().join(file))?.contains("sandbox"),
            "`{file}` lacks the flags"
        );
    }
    run_demo(prefix.path())
}

/// Of the commit that is checked out.
pub(crate) fn from_git(root: &Path) -> Result<()> {
    let prefix = tempfile::tempdir()?;
    output(install(root, prefix.path()).args([
        "--locked",
        "--git",
        &format!("file://{}", root.display()),
        "ralph",
    ]))?;
    run_demo(prefix.path())
}

pub(crate) fn from_crates(root: &Path) -> Result<()> {
    let (prefix, packed) = (tempfile::tempdir()?, tempfile::tempdir()?);
    output(
        cargo(root)
            .args([
                "package",
                "--locked",
                "--no-verify",
                "--exclude-lockfile",
                "--allow-dirty",
                "--target-dir",
            ])
            .arg(packed.path()),
    )?;
    let (mut install, ending) = (
        install(root, prefix.path()),
        concat!("-", env!("CARGO_PKG_VERSION"), ".crate"),
    );
    for entry in fs::read_dir(packed.path().join("package"))? {
        let file = entry?.path();
        let Some(name) = file
            .file_name()
            .and_then(|it| it.to_str()?.strip_suffix(ending))
        else {
            continue;
        };
        let folder = packed.path().join(name);
        fs::create_dir(&folder)?;
        output(
            Command::new("tar")
                .args(["--strip-components=1", "-xzf"])
                .arg(&file)
                .current_dir(&folder),
        )?;
        // These stand in for a registry that has them.
        install.arg(format!("--config=patch.crates-io.{name}.path={folder:?}"));
    }
    // A crate has none of the workspace's profiles, so all is built anew, and this is the quickest way.
    output(
        install
            .args(["--debug", "--config=profile.dev.debug=false", "--path"])
            .arg(packed.path().join("ralph")),
    )?;
    run_demo(prefix.path())
}

/// It shares the checkout's built dependencies, and nothing else.
fn install(root: &Path, prefix: &Path) -> Command {
    let mut install = cargo(prefix);
    install
        .args(["install", "--root", ".", "--target-dir"])
        .arg(target(root));
    install
}

/// With a fresh home, and only git and the shell's tools on its PATH.
fn run_demo(prefix: &Path) -> Result<()> {
    let script = r#"mkdir home tools; for tool in cat git grep mkdir rm sed sh sleep; do ln -s "$(command -v $tool)" tools; done"#;
    output(Command::new("sh").args(["-ec", script]).current_dir(prefix))?;
    let run = |program: &str, argument: &str| {
        let mut command = Command::new(prefix.join("bin").join(program));
        command
            .env_clear()
            .env("HOME", prefix.join("home"))
            .env("PATH", prefix.join("tools"))
            .env("TMPDIR", prefix.join("home"));
        output(command.arg(argument).current_dir(prefix))
    };
    PROGRAMS
        .iter()
        .try_for_each(|it| run(it, "--help").map(drop))?;
    let shown = run("ralph", "demo")?;
    ensure!(
        shown.contains("Done, verified"),
        "the demo has not ended well:\n{shown}"
    );
    println!(
        "The installed {} runs the demo.",
        run("ralph", "--version")?.trim()
    );
    Ok(())
}
