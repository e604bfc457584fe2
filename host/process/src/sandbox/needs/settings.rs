//! The settings of git and of package managers, which builds need and which can hold credentials.

use std::path::{Path, PathBuf};

use super::{Needs, without_credentials};
use crate::sandbox::paths::{expand, usual_places};

/// Files, and directories of files.
const TOOL_SETTINGS: [&str; 34] = [
    "$CARGO_HOME/config",
    "$CARGO_HOME/config.toml",
    "$NPM_CONFIG_USERCONFIG",
    "$PIP_CONFIG_FILE",
    "$npm_config_userconfig",
    "~/.bundle/config",
    "~/.bunfig.toml",
    "~/.cargo/config",
    "~/.cargo/config.toml",
    "~/.condarc",
    "~/.config/git/attributes",
    "~/.config/git/ignore",
    "~/.config/go/env",
    "~/.config/mise/config.toml",
    "~/.config/pip/pip.conf",
    "~/.config/pnpm/rc",
    "~/.config/pypoetry/config.toml",
    "~/.config/uv/uv.toml",
    "~/.editorconfig",
    "~/.gemrc",
    "~/.gradle/gradle.properties",
    "~/.gradle/init.d",
    "~/.gradle/init.gradle",
    "~/.m2/settings.xml",
    "~/.m2/toolchains.xml",
    "~/.npmrc",
    "~/.nuget/NuGet/NuGet.Config",
    "~/.nvmrc",
    "~/.pip/pip.conf",
    "~/.python-version",
    "~/.ruby-version",
    "~/.tool-versions",
    "~/.yarnrc",
    "~/.yarnrc.yml",
];
const GIT_SETTINGS: [&str; 3] = ["$GIT_CONFIG_GLOBAL", "~/.gitconfig", "~/.config/git/config"];
/// Git's keys that name a file or a directory which it reads.
const GIT_PATH_KEYS: [&str; 7] = [
    "attributesfile",
    "excludesfile",
    "hookspath",
    "ignorerevsfile",
    "sslcainfo",
    "template",
    "templatedir",
];
/// As deep as git follows includes.
const INCLUDE_DEPTH: u32 = 10;

pub(super) fn add_all(needs: &mut Needs, checkout: &Path) {
    let with_entries = |path: PathBuf| {
        let entries = path.read_dir().into_iter().flatten().flatten();
        entries.map(|it| it.path()).chain([path])
    };
    for path in TOOL_SETTINGS
        .into_iter()
        .flat_map(usual_places)
        .flat_map(with_entries)
    {
        if let Ok(text) = std::fs::read_to_string(&path) {
            add(needs, path, &text, without_credentials(&text));
        }
    }
    for path in GIT_SETTINGS.into_iter().flat_map(usual_places) {
        add_git_config(needs, path, 0);
    }
    let own = checkout.join(".git/config");
    add_git_paths(
        needs,
        &own,
        &std::fs::read_to_string(&own).unwrap_or_default(),
        0,
    );
}

fn add(needs: &mut Needs, path: PathBuf, text: &str, wanted: String) {
    if wanted == text {
        needs.readable.push(path);
    } else {
        needs.hidden.push(path.clone());
        needs.copies.insert(path, wanted);
    }
}

fn add_git_config(needs: &mut Needs, path: PathBuf, depth: u32) {
    let Ok(text) = std::fs::read_to_string(&path) else {
        return;
    };
    add_git_paths(needs, &path, &text, depth);
    // `HOME` may be another directory for the process. It has the includes, but not the repository.
    let home = format!("{}/", std::env::home_dir().unwrap_or_default().display());
    let relocate = |line: &str| match line.split_once('=') {
        Some((key, _)) if key.trim().eq_ignore_ascii_case("path") => line.replacen(&home, "~/", 1),
        _ => line
            .replace("gitdir:~/", &format!("gitdir:{home}"))
            .replace("gitdir/i:~/", &format!("gitdir/i:{home}")),
    };
    let wanted = without_credentials(&text)
        .split_inclusive('\n')
        .map(relocate)
        .collect();
    add(needs, path, &text, wanted);
}

/// Adds what a file of git's settings includes or names.
fn add_git_paths(needs: &mut Needs, file: &Path, text: &str, depth: u32) {
    for (key, value) in text.lines().filter_map(|it| it.split_once('=')) {
        let key = key
            .rsplit(']')
            .next()
            .unwrap_or(key)
            .trim()
            .to_ascii_lowercase();
        let value = value
            .split(" #")
            .next()
            .unwrap_or(value)
            .trim()
            .trim_matches('"');
        let Some(path) = expand(value.as_ref()) else {
            continue;
        };
        if key == "path" && depth < INCLUDE_DEPTH {
            add_git_config(needs, file.with_file_name("").join(path), depth + 1);
        } else if GIT_PATH_KEYS.contains(&key.as_str()) && path.is_absolute() {
            needs.readable.push(path);
        }
    }
}
