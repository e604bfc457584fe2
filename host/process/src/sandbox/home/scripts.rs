//! Finds the user's own scripts and instructions, which an agent's settings run or import.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::paths::expand;

/// The extensions of scripts and of instructions.
const ENDINGS: [&str; 14] = [
    "bash", "cjs", "fish", "js", "lua", "md", "mjs", "php", "pl", "py", "rb", "sh", "ts", "zsh",
];

/// Whether a file with this name and mode is a program, a script or instructions.
pub(super) fn is_code_or_prompt(name: &OsStr, mode: u32) -> bool {
    let ending = Path::new(name).extension().and_then(OsStr::to_str);
    mode & 0o111 != 0 || ending.is_some_and(|it| ENDINGS.contains(&it))
}

/// Returns the scripts that a text names by a whole path, as a hook's command or an `@` import
/// does. No other kind of file counts, since settings also name files in order to keep the agent
/// from them.
pub(super) fn named_in(text: &str) -> Vec<PathBuf> {
    let words = text.split(|it: char| it.is_whitespace() || "\"'\\;|&,[]".contains(it));
    let paths = words.filter_map(|it| expand(it.trim_start_matches('@').as_ref()));
    let is_existing_script = |path: &PathBuf| {
        let file = path.metadata().ok().filter(|it| it.is_file());
        file.is_some_and(|it| is_code_or_prompt(path.as_os_str(), it.permissions().mode()))
    };
    Vec::from_iter(paths.filter(|it| it.is_absolute() && is_existing_script(it)))
}
