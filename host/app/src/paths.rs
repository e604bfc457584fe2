//! Finds the directories that a command works from, and reads the paths that a user has named.

use std::path::{Path, PathBuf};

use ralph_config::{Project, read_text};
use ralph_model::Diagnostic;
use ralph_process::real_path;
use ralph_util::env::path_variable;

/// The directory that a command works from: `RALPH_WORKSPACE`, or else the process's own.
pub fn current_dir() -> Result<PathBuf, Diagnostic> {
    if let Some(named) = path_variable("RALPH_WORKSPACE") {
        let message = format!(
            "`RALPH_WORKSPACE` is `{}`, which is no folder",
            named.display()
        );
        let directory = named.canonicalize().ok().filter(|it| it.is_dir());
        return directory.ok_or(Diagnostic::new(message, "Correct it, or unset it."));
    }
    std::env::current_dir().map_err(|error| {
        let message = format!("the current folder cannot be used: {error}");
        Diagnostic::new(message, "Change to your project's folder.")
    })
}

/// The directory of ralph's own state: `RALPH_HOME`, or else `~/.ralph`.
pub fn home() -> Result<PathBuf, Diagnostic> {
    let missing = Diagnostic::new("there is no home folder", "Set `HOME` or `RALPH_HOME`.");
    let default = || Some(std::env::home_dir()?.join(".ralph"));
    let home = path_variable("RALPH_HOME").or_else(default);
    Ok(real_path(&home.ok_or(missing)?))
}

/// The project of the story commands: `RALPH_ROOT`, or else the one around the current directory.
pub fn story_root() -> Result<PathBuf, Diagnostic> {
    let directory = current_dir()?;
    Ok(match path_variable("RALPH_ROOT") {
        Some(named) => real_path(&directory.join(named)),
        None => Project::find_root(&directory).to_owned(),
    })
}

/// Quotes `text` as one word of a shell line. It adds no backslash, which cron would misread.
pub fn shell_word(text: &str) -> String {
    if text
        .chars()
        .all(|it| it.is_alphanumeric() || "/._-+".contains(it))
    {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r#"'"'"'"#))
}

/// Reads a text file that the user has named. `hint` says what they should have named.
pub fn read_named_file(path: &Path, hint: &str) -> Result<String, Diagnostic> {
    let message = format!("there is no file `{}`", path.display());
    read_text(path)?.ok_or(Diagnostic::new(message, hint))
}

/// Resolves a directory that the user has named. `hint` says what they should have named.
pub fn named_dir(path: &Path, hint: &str) -> Result<PathBuf, Diagnostic> {
    let message = format!("there is no folder `{}`", path.display());
    let resolved = path.canonicalize().ok().filter(|it| it.is_dir());
    resolved.ok_or(Diagnostic::new(message, hint))
}
