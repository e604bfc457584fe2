//! Installs `ralph` in each way that a user can, outside the checkout, and runs its demo.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use fs_err as fs;

use crate::cargo::{Profile, cargo, output, target};
use crate::dist::{self, COMPLETIONS, MANUAL, PROGRAMS};

/// Makes the archive, unpacks it, and tries it.
pub(crate) fn from_archive(root: &Path, profile: Profile) -> Result<()> {
    let archive = dist::archive(root, profile)?;
    let prefix = tempfile::tempdir()?;
    unpack(&archive, prefix.path())?;
    let pages = ["ralph.1", "ralph-build.1"].map(|page| format!("{MANUAL}/{page}"));
    let completions = COMPLETIONS.map(|(_, path)| path.to_owned());
    for file in pages.iter().chain(&completions) {
        ensure!(
            fs::read_to_string(prefix.path().join(file))?.contains("sandbox"),
            "`{file}` lacks the flags"
        );
    }
    run_demo(prefix.path())
}

/// Installs the commit that is checked out with `cargo install --git`, and tries it.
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

/// Installs from the crates that `cargo package` makes, and tries the result. This shows that each
/// crate holds every file that it needs.
pub(crate) fn from_crates(root: &Path) -> Result<()> {
    let prefix = tempfile::tempdir()?;
    let packed = tempfile::tempdir()?;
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
    let mut install = install(root, prefix.path());
    let ending = concat!("-", env!("CARGO_PKG_VERSION"), ".crate");
    for entry in fs::read_dir(packed.path().join("package"))? {
        let file = entry?.path();
        let Some(name) = file
            .file_name()
            .and_then(|it| it.to_str()?.strip_suffix(ending))
        else {
            continue;
        };
        let directory = packed.path().join(name);
        fs::create_dir(&directory)?;
        unpack(&file, &directory)?;
        // These stand in for a registry that has them.
        install.arg(format!(
            "--config=patch.crates-io.{name}.path={directory:?}"
        ));
    }
    // A packaged crate lacks the workspace's profiles, so everything is rebuilt. A debug build
    // without debug information is the quickest.
    output(
        install
            .args(["--debug", "--config=profile.dev.debug=false", "--path"])
            .arg(packed.path().join("ralph")),
    )?;
    run_demo(prefix.path())
}

/// Unpacks an archive into `directory`, without the archive's own top directory.
fn unpack(archive: &Path, directory: &Path) -> Result<()> {
    let mut tar = Command::new("tar");
    tar.args(["--strip-components=1", "-xzf"]).arg(archive);
    output(tar.current_dir(directory)).map(drop)
}

/// Prepares a `cargo install` into `prefix`, which shares only built dependencies with the
/// checkout.
fn install(root: &Path, prefix: &Path) -> Command {
    let mut install = cargo(prefix);
    install
        .args(["install", "--root", ".", "--target-dir"])
        .arg(target(root));
    install
}

/// Runs the installed `ralph demo` with a fresh home, and only git and the shell's tools on PATH.
fn run_demo(prefix: &Path) -> Result<()> {
    let script = r#"mkdir home tools
        for tool in cat git grep mkdir rm sed sh sleep
        do ln -s "$(command -v $tool)" tools; done"#;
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
    for program in PROGRAMS {
        run(program, "--help")?;
    }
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
