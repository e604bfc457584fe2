//! Packs the programs with their completions, manual pages and licences. The archive is laid out
//! as a prefix such as `/usr/local`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use fs_err as fs;
use serde_json::Value;

use crate::cargo::{Profile, build, cargo, output, target};

/// The programs in the archive's `bin`.
pub(crate) const PROGRAMS: [&str; 3] = ["ralph", "ralph-mcp", "ralph-prompt"];
/// Each shell, with the path of its completions in the archive.
pub(crate) const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/ralph"),
    ("fish", "share/fish/vendor_completions.d/ralph.fish"),
    ("zsh", "share/zsh/scratch-functions/_ralph"),
];
/// The directory of the manual pages in the archive.
pub(crate) const MANUAL: &str = "share/man/man1";

/// Writes the archive and its checksum to `target/dist`, and returns the archive's path.
pub(crate) fn archive(root: &Path, profile: Profile) -> Result<PathBuf> {
    let built = build(root, profile)?;
    let stage = tempfile::tempdir()?;
    let platform = output(Command::new("rustc").args(["--print", "host-tuple"]))?
        .trim()
        .to_owned();
    let name = format!("ralph-{}-{platform}", env!("CARGO_PKG_VERSION"));
    let place = |path: &str| -> Result<PathBuf> {
        let path = stage.path().join(&name).join(path);
        fs::create_dir_all(path.parent().context("no directory")?)?;
        Ok(path)
    };
    for program in PROGRAMS {
        output(
            Command::new("strip")
                .arg("-o")
                .arg(place(&format!("bin/{program}"))?)
                .arg(built.join(program)),
        )?;
    }
    let ralph = || {
        let mut command = Command::new(built.join("ralph"));
        command.env_clear().env("HOME", stage.path());
        command
    };
    for (shell, path) in COMPLETIONS {
        fs::write(place(path)?, output(ralph().args(["completions", shell]))?)?;
    }
    output(ralph().arg("man").arg(place(MANUAL)?))?;
    fs::copy(
        root.join(crate::prices::LICENCE),
        place("share/doc/ralph/THIRD-PARTY-LICENSES-PRICES")?,
    )?;
    fs::write(
        place("share/doc/ralph/THIRD-PARTY-LICENSES")?,
        licences(root, &platform)?,
    )?;
    fs::copy(
        root.join("host/dashboard/page/licenses.txt"),
        place("share/doc/ralph/THIRD-PARTY-LICENSES-DASHBOARD")?,
    )?;
    output(
        Command::new("cp")
            .args([
                "-R",
                "README.md",
                "CHANGELOG.md",
                "CONTRIBUTING.md",
                "LICENSE",
                "docs",
            ])
            .arg(place("share/doc/ralph")?)
            .current_dir(root),
    )?;

    let directory = target(root).join("dist");
    let file = format!("{name}.tar.gz");
    fs::create_dir_all(&directory)?;
    let archive = directory.join(&file);
    // Without these owners, root would unpack the files under the builder's user id.
    output(
        Command::new("tar")
            .args(["--owner=0", "--group=0", "-czf"])
            .arg(&archive)
            .arg(&name)
            .current_dir(&stage),
    )?;
    fs::write(
        archive.with_added_extension("sha256"),
        format!("{}  {file}\n", ralph_model::digest(fs::read(&archive)?)),
    )?;
    Ok(archive)
}

/// Returns the dependencies' licences. Each text appears once, under the names of the crates that
/// have it.
fn licences(root: &Path, platform: &str) -> Result<String> {
    let mut command = cargo(root);
    command.args(["metadata", "--locked", "--format-version=1"]);
    let metadata = output(command.args(["--filter-platform", platform]))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let packages = metadata["packages"].as_array().context("no packages")?;
    let mut texts = BTreeMap::<_, Vec<_>>::new();
    // The workspace's own crates have no source.
    for package in packages.iter().filter(|it| !it["source"].is_null()) {
        let [name, licence, manifest] = ["name", "license", "manifest_path"]
            .map(|key| package[key].as_str().unwrap_or_default());
        let mut found = notices(Path::new(manifest).parent().context("no directory")?)?;
        if found.is_empty() {
            found.push(format!("Licensed under {licence}.\n"));
        }
        for text in found {
            texts.entry(text).or_default().push(name);
        }
    }
    let texts = String::from_iter(
        texts
            .iter()
            .map(|(text, names)| format!("\n==== {}\n\n{text}", names.join(", "))),
    );
    Ok(format!(
        "The source of each of these is at https://crates.io.\n{texts}"
    ))
}

/// Returns the texts of a crate's licence files. It looks one directory down too, where a crate
/// keeps a C library.
fn notices(directory: &Path) -> Result<Vec<String>> {
    let entries = |directory: &Path| {
        Vec::from_iter(
            directory
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .map(|it| it.path()),
        )
    };
    let is_notice = |path: &PathBuf| {
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_uppercase();
        path.is_file()
            && ["LICENSE", "LICENCE", "COPYING", "NOTICE"]
                .iter()
                .any(|it| name.starts_with(it))
    };
    let files = entries(directory)
        .into_iter()
        .flat_map(|it| [entries(&it), vec![it]].concat())
        .filter(is_notice);
    files
        .map(|it| Ok(String::from_utf8_lossy(&fs::read(it)?).into_owned()))
        .collect()
}
