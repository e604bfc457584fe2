//! Finds the packages outside the project that its manifests name by a path.
//!
//! It reads every format in the same way: any word that leads out of the project to a package or to
//! a package's archive counts, outside comments. So do the links that `npm link` makes.

use std::collections::{BTreeSet, VecDeque};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::files::{links_in, list_dir};
use crate::paths::{expand, is_too_wide, join, real_path};

/// The names of the files in which projects declare their dependencies.
const MANIFESTS: [&str; 23] = [
    "CMakeLists.txt",
    "Cargo.toml",
    "Gemfile",
    "Package.swift",
    "Pipfile",
    "build.zig.zon",
    "cabal.project",
    "composer.json",
    "deno.json",
    "deps.edn",
    "go.mod",
    "go.work",
    "mix.exs",
    "package.json",
    "pnpm-workspace.yaml",
    "pom.xml",
    "pubspec.yaml",
    "pyproject.toml",
    "settings.gradle",
    "settings.gradle.kts",
    "setup.cfg",
    "setup.py",
    "stack.yaml",
];
const MANIFEST_ENDINGS: [&str; 4] = [".cabal", ".csproj", ".fsproj", ".gemspec"];
/// The endings of packages that are a single file.
const ARCHIVES: [&str; 5] = [".gem", ".jar", ".tar.gz", ".tgz", ".whl"];
/// Directories of build artifacts and installed packages, which are not searched.
const SKIPPED_DIRS: [&str; 5] = ["build", "dist", "node_modules", "target", "vendor"];
/// How far below a project's top manifests are looked for.
const DEPTH: u32 = 2;
/// The most directories that are searched.
const MAX_DIRS: usize = 200;
/// The most bytes that are read of one manifest.
const MANIFEST_LIMIT: u64 = 256 << 10;

/// Returns the path dependencies of the project at `root`, and their own.
pub(super) fn of(root: &Path) -> Vec<PathBuf> {
    // Tools keep their data, and often their keys, in directories whose names begin with a dot.
    let is_foreign = |package: &PathBuf| {
        let mut directories = package.ancestors().take_while(|it| !root.starts_with(it));
        let is_hidden = |directory: &Path| {
            let name = directory.file_name().unwrap_or_default();
            name.as_encoded_bytes().starts_with(b".")
        };
        !package.starts_with(root) && !directories.any(is_hidden)
    };
    let mut found = BTreeSet::from_iter(linked_packages(root).filter(is_foreign));
    let mut seen = BTreeSet::new();
    let mut pending = VecDeque::from([(root.to_owned(), 0)]);
    while let Some((directory, depth)) = pending.pop_front().filter(|_| seen.len() < MAX_DIRS) {
        if !seen.insert(directory.clone()) {
            continue;
        }
        for entry in list_dir(&directory) {
            let name = entry.file_name().to_string_lossy().into_owned();
            let Ok(kind) = entry.file_type() else {
                continue;
            };
            let is_skipped = name.starts_with('.') || SKIPPED_DIRS.contains(&name.as_str());
            if kind.is_dir() && depth < DEPTH && !is_skipped {
                pending.push_back((entry.path(), depth + 1));
            } else if kind.is_file() && is_manifest(&name) {
                for package in packages_named_in(&entry.path()).filter(is_foreign) {
                    let workspace = workspace_of(&package).filter(|it| !root.starts_with(it));
                    pending.push_front((package.clone(), DEPTH));
                    pending.extend(workspace.clone().map(|it| (it, DEPTH)));
                    found.insert(workspace.unwrap_or(package));
                }
            }
        }
    }
    found.into_iter().collect()
}

/// Returns the packages that links in `node_modules` lead to.
fn linked_packages(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let modules = root.join("node_modules");
    let scopes =
        list_dir(&modules).filter(|it| it.file_name().as_encoded_bytes().starts_with(b"@"));
    // The many links of pnpm all lead to its own directory.
    let leads_out = |link: &PathBuf| {
        link.read_link()
            .is_ok_and(|target| !target.iter().any(|it| it == ".pnpm"))
    };
    links_in(&modules)
        .chain(scopes.flat_map(|scope| links_in(&scope.path())))
        .filter(leads_out)
        .filter_map(|it| package_at(real_path(&it)))
}

fn is_manifest(name: &str) -> bool {
    MANIFESTS.contains(&name)
        || MANIFEST_ENDINGS.iter().any(|it| name.ends_with(it))
        || (name.starts_with("requirements") && name.ends_with(".txt"))
}

/// Returns the packages outside its directory that a manifest names.
fn packages_named_in(manifest: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let mut text = String::new();
    if let Ok(file) = std::fs::File::open(manifest) {
        let _ = file.take(MANIFEST_LIMIT).read_to_string(&mut text);
    }
    let directory = manifest.with_file_name("");
    let is_comment = |line: &str| line.starts_with('#') || line.starts_with("//");
    let lines = Vec::from_iter(text.lines().filter(|it| !is_comment(it.trim_start())));
    let text = lines.join("\n").replace('\\', "/");
    // A quoted path may have spaces.
    let quoted = text
        .lines()
        .flat_map(|it| it.split(['"', '\'']).skip(1).step_by(2));
    let words = text.split(|it: char| it.is_whitespace() || "\"'=,()[]<>".contains(it));
    let paths = words.chain(quoted).filter_map(outward_path);
    let paths = BTreeSet::from_iter(paths.map(|it| join(&directory, &it)));
    paths.into_iter().filter_map(package_at)
}

/// Returns the path in a manifest's word, if it leads out of the manifest's directory.
fn outward_path(word: &str) -> Option<PathBuf> {
    const SCHEMES: [&str; 5] = ["git+file://", "file://", "file:", "link:", "portal:"];
    let without_scheme = SCHEMES.iter().find_map(|it| word.strip_prefix(it));
    let path = without_scheme.unwrap_or(word).split('#').next()?;
    let path = path.trim_start_matches("./");
    let leads_out = ["../", "/", "~/"].iter().any(|it| path.starts_with(it));
    expand(path.as_ref()).filter(|_| leads_out)
}

/// Returns the package that a path stands for: a directory with a manifest, that manifest, or an
/// archive.
fn package_at(path: PathBuf) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    if path.is_file() && ARCHIVES.iter().any(|it| name.ends_with(it)) {
        return Some(path);
    }
    let directory = if is_manifest(name) {
        path.parent()?.to_owned()
    } else {
        path
    };
    let has_manifest =
        list_dir(&directory).any(|it| is_manifest(&it.file_name().to_string_lossy()));
    (has_manifest && !is_too_wide(&directory)).then_some(directory)
}

/// Returns the Cargo workspace that a crate lies in, and takes its version and its dependencies
/// from.
fn workspace_of(package: &Path) -> Option<PathBuf> {
    let read = |directory: &Path| std::fs::read_to_string(directory.join("Cargo.toml")).ok();
    read(package)?;
    let mut directories = package.ancestors().take_while(|it| !is_too_wide(it));
    directories
        .find(|it| read(it).is_some_and(|text| text.contains("[workspace")))
        .map(Path::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_packages_that_a_manifest_names_are_found() {
        let directory = tempfile::tempdir().unwrap();
        let top = directory.path().canonicalize().unwrap();
        for (path, text) in [
            (
                "app/Cargo.toml",
                "a = { path = '../libs/crates/a' }\nnotes = '../notes'",
            ),
            (
                "app/web/ui/package.json",
                r#"{"dependencies": {"b": "file:../../../my lib", "c": "../../../c.tgz"}}"#,
            ),
            ("app/go.mod", "replace example.org/d => ../d\n"),
            (
                "app/requirements-dev.txt",
                "-e ../e[test]\n-e ./inner\n# ../other\n../.tool\n",
            ),
            ("app/inner/setup.py", ""),
            ("app/README.md", "See ../other"),
            ("libs/Cargo.toml", "[workspace]"),
            (
                "libs/crates/a/Cargo.toml",
                "[dependencies]\nf.path = '../../../f'",
            ),
            ("my lib/package.json", "{}"),
            (".tool/package.json", "{}"),
            ("app/node_modules/@me/plain/package.json", "{}"),
            ("linked/package.json", "{}"),
            ("c.tgz", ""),
            ("d/go.mod", ""),
            ("e/pyproject.toml", ""),
            ("f/Cargo.toml", ""),
            ("notes/diary.txt", ""),
            ("other/package.json", "{}"),
        ] {
            std::fs::create_dir_all(top.join(path).parent().unwrap()).unwrap();
            std::fs::write(top.join(path), text).unwrap();
        }
        std::os::unix::fs::symlink("../../../linked", top.join("app/node_modules/@me/ui")).unwrap();
        let expected = ["c.tgz", "d", "e", "f", "libs", "linked", "my lib"].map(|it| top.join(it));
        assert_eq!(of(&top.join("app")), expected);
    }
}
