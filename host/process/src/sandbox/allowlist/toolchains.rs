//! Finds the compilers, interpreters and other programs that the user has installed.

use std::path::{Path, PathBuf};

use crate::files::links_in;
use crate::paths::{expand, is_too_wide, real_path, usual_places};
use crate::sandbox::environment::{EnvChange, set};

const LIST: &str = include_str!("toolchains.txt");

/// Returns the entries of `toolchains.txt`, whose top explains their forms.
fn entries() -> impl Iterator<Item = &'static str> {
    LIST.lines()
        .filter(|it| !it.is_empty() && !it.starts_with('#'))
}

/// Returns the listed directories of version managers and toolchains.
pub(super) fn listed() -> Vec<PathBuf> {
    let places = |entry: &str| match entry.split_once('=') {
        Some((variable, usual)) => [paths_in(variable), usual_places(usual)].concat(),
        None => usual_places(entry),
    };
    entries()
        .filter(|it| !it.starts_with('$'))
        .flat_map(places)
        .collect()
}

/// Returns the paths that variables such as `JAVA_HOME` and `PYTHONPATH` name.
pub(super) fn in_variables() -> Vec<PathBuf> {
    entries()
        .filter_map(|it| it.strip_prefix('$'))
        .flat_map(paths_in)
        .collect()
}

/// Returns the absolute paths in a variable that is a list like `PATH`.
fn paths_in(variable: &str) -> Vec<PathBuf> {
    let value = std::env::var_os(variable).unwrap_or_default();
    std::env::split_paths(&value)
        .filter(|it| it.is_absolute())
        .collect()
}

/// Returns the Python installation that the project's virtual environment was made from.
pub(super) fn of_virtual_environments(root: &Path) -> Vec<PathBuf> {
    let links = [".venv", "venv"].map(|it| root.join(it).join("bin/python"));
    // A project can hold any link, so it has to lead to a Python.
    let is_python = |program: &PathBuf| {
        let name = program.file_name().unwrap_or_default().as_encoded_bytes();
        name.starts_with(b"python") && program.with_file_name("").ends_with("bin")
    };
    links
        .iter()
        .map(|it| real_path(it))
        .filter(is_python)
        .flat_map(|it| of_program(&it))
        .collect()
}

/// Points each version manager at its real directory. Where `HOME` is another in each process, a
/// path below it that a tool has noted down would lead nowhere in the next.
pub(crate) fn pinned_variables() -> Vec<EnvChange> {
    let pin = |entry: &str| {
        let (name, usual) = entry.split_once('=')?;
        if std::env::var_os(name).is_some() {
            return None;
        }
        let directory = usual_places(usual).into_iter().find(|it| it.is_dir())?;
        Some(set(name, directory))
    };
    entries().filter_map(pin).collect()
}

/// Returns the directories on `PATH`, with the installations that they belong to or have links
/// into.
pub(super) fn on_path() -> Vec<PathBuf> {
    const SYSTEM_DIRS: [&str; 4] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin"];
    let mut found = Vec::new();
    for directory in paths_in("PATH") {
        // The system's own directories are large, and have no links to the user's files.
        let is_systems = SYSTEM_DIRS.iter().any(|it| directory == Path::new(it));
        if is_systems || directory.starts_with("/mnt") {
            continue;
        }
        let leads_elsewhere =
            |link: &PathBuf| link.read_link().is_ok_and(|it| it.components().count() > 1);
        for link in links_in(&directory).filter(leads_elsewhere) {
            found.extend(of_program(&link));
        }
        found.extend(installation(&real_path(&directory)));
        found.push(directory);
    }
    found.sort();
    found.dedup();
    found
}

/// Returns what a program needs to run: the installation that it is a part of, and itself.
pub(crate) fn of_program(program: &Path) -> Vec<PathBuf> {
    let real = real_path(program);
    let mut needed = real.parent().map(installation).unwrap_or_default();
    needed.push(program.to_owned());
    needed
}

/// Returns the installation that a directory of programs belongs to or, where that cannot be told
/// from a project, only its libraries.
fn installation(directory: &Path) -> Vec<PathBuf> {
    let node_modules = directory
        .ancestors()
        .filter(|it| it.ends_with("node_modules"));
    if let Some(packages) = node_modules.last() {
        return vec![packages.to_owned()];
    }
    let Some(prefix) = directory.parent().filter(|_| directory.ends_with("bin")) else {
        // Installers unpack each release of a program in one of these.
        let places = ["~/.local/share", "~/.local/opt", "~/opt"].map(|it| expand(it.as_ref()));
        let is_unpacked = places.iter().flatten().any(|it| directory.starts_with(it));
        let is_installation = is_unpacked && !is_too_wide(directory);
        return Vec::from_iter(is_installation.then(|| directory.to_owned()));
    };
    // A project, a directory of dotfiles and Go's workspace have `bin` too, but none of these.
    let markers = [
        "NOTICE",
        "VERSION",
        "conda-meta",
        "include",
        "libexec",
        "pyvenv.cfg",
        "release",
    ];
    let is_installation = markers.iter().any(|it| prefix.join(it).exists());
    if is_installation && !prefix.join(".git").exists() && !is_too_wide(prefix) {
        return vec![prefix.to_owned()];
    }
    let parts = ["lib", "lib64", "libexec", "include", "pkg"].map(|it| prefix.join(it));
    parts.into_iter().filter(|it| it.is_dir()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_brings_its_installation_but_no_project_or_dotfiles() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        for path in [
            "jdk/include",
            "dotfiles/lib",
            "go/pkg",
            "go/src",
            "app/include",
            "app/.git",
        ] {
            std::fs::create_dir_all(root.join(path)).unwrap();
        }
        for (program, expected) in [
            ("jdk/bin/java", &["jdk"][..]),
            ("dotfiles/bin/backup", &["dotfiles/lib"]),
            ("go/bin/gopls", &["go/pkg"]),
            ("app/bin/rails", &["app/include"]),
            ("tools/node_modules/a/bin/a.js", &["tools/node_modules"]),
        ] {
            let expected =
                Vec::from_iter(expected.iter().chain([&program]).map(|it| root.join(it)));
            assert_eq!(of_program(&root.join(program)), expected);
        }
    }
}
