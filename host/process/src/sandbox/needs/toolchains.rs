//! Finds the compilers, interpreters and other programs that the user has installed.

use std::path::{Path, PathBuf};

use super::is_too_wide;
use crate::sandbox::environment::{Change, set};
use crate::sandbox::paths::{expand, real_path, usual_places};

const LIST: &str = include_str!("toolchains.txt");

fn entries() -> impl Iterator<Item = &'static str> {
    LIST.lines()
        .filter(|it| !it.is_empty() && !it.starts_with('#'))
}

/// The directories of version managers.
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

/// The paths that variables such as `JAVA_HOME` and `PYTHONPATH` name.
pub(super) fn in_variables() -> Vec<PathBuf> {
    entries()
        .filter_map(|it| it.strip_prefix('$'))
        .flat_map(paths_in)
        .collect()
}

fn paths_in(variable: &str) -> Vec<PathBuf> {
    let value = std::env::var_os(variable).unwrap_or_default();
    std::env::split_paths(&value)
        .filter(|it| it.is_absolute())
        .collect()
}

/// The Python that the project's virtual environment was made from.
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

/// Points each version manager at its real directory. Where `HOME` is another in each process, a path
/// below it that a tool has noted down would lead nowhere in the next.
pub(in crate::sandbox) fn pinned_variables() -> Vec<Change> {
    let unset = entries()
        .filter_map(|it| it.split_once('='))
        .filter(|it| std::env::var_os(it.0).is_none());
    unset
        .filter_map(|(name, usual)| {
            Some(set(
                name,
                usual_places(usual).into_iter().find(|it| it.is_dir())?,
            ))
        })
        .collect()
}

/// The directories on `PATH`, with the installations that they belong to or have links into.
pub(super) fn on_path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut found = Vec::new();
    for directory in std::env::split_paths(&path).filter(|it| it.is_absolute()) {
        // The system's own directories are large, and have no links to the user's files.
        let is_systems = ["/bin", "/sbin", "/usr/bin", "/usr/sbin"]
            .iter()
            .any(|it| directory == Path::new(it));
        if is_systems || directory.starts_with("/mnt") {
            continue;
        }
        let entries = directory.read_dir().into_iter().flatten().flatten();
        let links = entries.filter(|it| it.file_type().is_ok_and(|it| it.is_symlink()));
        let leads_elsewhere =
            |link: &PathBuf| link.read_link().is_ok_and(|it| it.components().count() > 1);
        found.extend(
            links
                .map(|it| it.path())
                .filter(leads_elsewhere)
                .flat_map(|it| of_program(&it)),
        );
        found.extend(installation(&real_path(&directory)));
        found.push(directory);
    }
    found.sort();
    found.dedup();
    found
}

/// What a program needs to run: itself, and the installation that it is a part of.
pub(in crate::sandbox) fn of_program(program: &Path) -> Vec<PathBuf> {
    let real = real_path(program);
    let mut needed = real.parent().map(installation).unwrap_or_default();
    needed.push(program.to_owned());
    needed
}

/// The installation that a directory of programs belongs to.
fn installation(directory: &Path) -> Vec<PathBuf> {
    if let Some(packages) = directory
        .ancestors()
        .filter(|it| it.ends_with("node_modules"))
        .last()
    {
        return vec![packages.to_owned()];
    }
    let Some(prefix) = directory.parent().filter(|_| directory.ends_with("bin")) else {
        // Installers unpack each release of a program there.
        let is_below =
            |place: &&str| expand(place.as_ref()).is_some_and(|it| directory.starts_with(it));
        let is_unpacked = ["~/.local/share", "~/.local/opt", "~/opt"]
            .iter()
            .any(is_below);
        return Vec::from_iter(
            (is_unpacked && !is_too_wide(directory)).then(|| directory.to_owned()),
        );
    };
    // A project, a directory of dotfiles and Go's workspace have `bin` too, but none of these.
    let marks = [
        "NOTICE",
        "VERSION",
        "conda-meta",
        "include",
        "libexec",
        "pyvenv.cfg",
        "release",
    ];
    let is_installation = marks.iter().any(|it| prefix.join(it).exists());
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
