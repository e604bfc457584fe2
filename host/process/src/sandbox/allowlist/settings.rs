//! The settings of git and of package managers, which builds need and which can hold credentials.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::credentials::without_credentials;
use crate::files::list_dir;
use crate::paths::{expand, usual_places};

const TOOL_SETTINGS: &str = include_str!("settings.txt");
/// The places of the user's git configuration.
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
/// The depth to which git follows includes.
const INCLUDE_DEPTH: u32 = 10;

/// The settings that were found, by whether a process may see them as they are.
#[derive(Default)]
pub(super) struct ToolSettings {
    /// The files that can be read as they are.
    pub readable: Vec<PathBuf>,
    /// The files that have to be hidden, each with the text that a process gets in its place.
    pub copies: BTreeMap<PathBuf, String>,
}

impl ToolSettings {
    /// Reads the user's settings, and those that the repository at `checkout` names.
    pub(super) fn find(checkout: &Path) -> Self {
        let mut settings = Self::default();
        let listed = TOOL_SETTINGS.lines().filter(|it| !it.starts_with('#'));
        for place in listed.flat_map(usual_places) {
            for path in list_dir(&place).map(|it| it.path()).chain([place]) {
                if let Ok(text) = std::fs::read_to_string(&path) {
                    settings.add(path, &text, without_credentials(&text));
                }
            }
        }
        for path in GIT_SETTINGS.into_iter().flat_map(usual_places) {
            settings.add_git_config(path, 0);
        }
        let git_config = checkout.join(".git/config");
        let text = std::fs::read_to_string(&git_config).unwrap_or_default();
        settings.add_git_paths(&git_config, &text, 0);
        settings
    }

    /// Adds a file that holds `text`, and that a process is to see as `wanted`.
    fn add(&mut self, path: PathBuf, text: &str, wanted: String) {
        if wanted == text {
            self.readable.push(path);
        } else {
            self.copies.insert(path, wanted);
        }
    }

    /// Adds one of git's configuration files, which was reached through `depth` includes.
    fn add_git_config(&mut self, path: PathBuf, depth: u32) {
        let Ok(text) = std::fs::read_to_string(&path) else {
            return;
        };
        self.add_git_paths(&path, &text, depth);
        // The process's `HOME` may be a private home, which has the included files but not the
        // repository. So an include is made relative to `HOME`, and a `gitdir` condition absolute.
        let home = format!("{}/", std::env::home_dir().unwrap_or_default().display());
        let is_include = |key: &str| key.trim().eq_ignore_ascii_case("path");
        let relocate = |line: &str| match line.split_once('=') {
            Some((key, _)) if is_include(key) => line.replacen(&home, "~/", 1),
            _ => line
                .replace("gitdir:~/", &format!("gitdir:{home}"))
                .replace("gitdir/i:~/", &format!("gitdir/i:{home}")),
        };
        let cleaned = without_credentials(&text);
        let wanted = cleaned.split_inclusive('\n').map(relocate).collect();
        self.add(path, &text, wanted);
    }

    /// Adds what a file of git's configuration includes or names.
    fn add_git_paths(&mut self, file: &Path, text: &str, depth: u32) {
        for (key, value) in text.lines().filter_map(|it| it.split_once('=')) {
            // A section's header may come before the key, and a comment after the value.
            let key = key.rsplit(']').next().unwrap_or(key);
            let key = key.trim().to_ascii_lowercase();
            let value = value.split(" #").next().unwrap_or(value);
            let Some(path) = expand(value.trim().trim_matches('"').as_ref()) else {
                continue;
            };
            if key == "path" && depth < INCLUDE_DEPTH {
                self.add_git_config(file.with_file_name("").join(path), depth + 1);
            } else if GIT_PATH_KEYS.contains(&key.as_str()) && path.is_absolute() {
                self.readable.push(path);
            }
        }
    }
}
