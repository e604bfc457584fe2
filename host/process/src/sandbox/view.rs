//! How processes see a run's copy of the user's checkout.
//!
//! Installed programs name the user's directory: an editable Python install, a script's first line,
//! `PATH`. So the copy is either mounted at that path, or the path is hidden and every mention of it
//! that Ralph passes on is changed to the copy's.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::environment::{Change, set};

/// A copy that stands in for the user's checkout.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct View {
    /// The top of the user's checkout.
    pub original: PathBuf,
    pub copy: PathBuf,
    /// What was too large to copy and can be read in the original, by its path from the top.
    pub shared: Vec<PathBuf>,
}

impl View {
    /// The place in the copy for a path in the original. Any other path stays as it is.
    pub fn in_copy(&self, path: &Path) -> PathBuf {
        move_path(path, &self.original, &self.copy)
    }

    /// The place in the original for a path in the copy.
    pub fn in_original(&self, path: &Path) -> PathBuf {
        move_path(path, &self.copy, &self.original)
    }

    pub(super) fn translate(&self, text: &OsStr) -> OsString {
        OsString::from_vec(replace_dir(text.as_bytes(), &self.original, &self.copy))
    }

    /// The variables that point a process at the copy, where that is not mounted.
    pub(super) fn variables(&self) -> Vec<Change> {
        let changed = std::env::vars_os().filter_map(|(name, value)| {
            let translated = self.translate(&value);
            (translated != value).then(|| set(name, translated))
        });
        changed.chain(self.python_path()).collect()
    }

    /// A virtual environment outside the project is not copied, so what is installed in it as
    /// editable has to be found in the copy first.
    fn python_path(&self) -> Option<Change> {
        let entries = |directory: PathBuf| directory.read_dir().into_iter().flatten().flatten();
        let environment = ["VIRTUAL_ENV", "CONDA_PREFIX"]
            .iter()
            .find_map(std::env::var_os)?;
        let mut directories: Vec<PathBuf> = entries(Path::new(&environment).join("lib"))
            .flat_map(|python| entries(python.path().join("site-packages")))
            .filter(|file| file.path().extension().is_some_and(|it| it == "pth"))
            .flat_map(|file| std::fs::read_to_string(file.path()))
            .flat_map(|text| text.lines().map(PathBuf::from).collect::<Vec<_>>())
            .filter(|directory| directory.starts_with(&self.original))
            .collect();
        if directories.is_empty() || Path::new(&environment).starts_with(&self.original) {
            return None;
        }
        directories.splice(
            ..0,
            std::env::var_os("PYTHONPATH")
                .iter()
                .flat_map(std::env::split_paths),
        );
        let path = std::env::join_paths(directories.iter().map(|it| self.in_copy(it))).ok()?;
        Some(set("PYTHONPATH", path))
    }
}

fn move_path(path: &Path, from: &Path, to: &Path) -> PathBuf {
    path.strip_prefix(from)
        .map_or_else(|_| path.to_owned(), |rest| to.iter().chain(rest).collect())
}

/// Replaces each mention of the directory `from` in a text, but not of one whose path merely contains it.
pub fn replace_dir(text: &[u8], from: &Path, to: &Path) -> Vec<u8> {
    let from = from.as_os_str().as_bytes();
    let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
    let mut replaced = Vec::new();
    let mut done = 0;
    for start in memchr::memmem::find_iter(text, from) {
        let end = start + from.len();
        // A full stop may end a sentence, and an option's letter may come before its path.
        let next = text[end..].iter().find(|byte| **byte != b'.');
        let word = text[..start]
            .iter()
            .rev()
            .take_while(|byte| is_name(byte))
            .count();
        let is_start = word == 0 || (word == 2 && text[start - 2] == b'-');
        if is_start && !next.is_some_and(is_name) {
            replaced.extend([&text[done..start], to.as_os_str().as_bytes()].concat());
            done = end;
        }
    }
    replaced.extend(&text[done..]);
    replaced
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_folder_itself_is_replaced() {
        for (text, expected) in [
            ("/app", "/copy/app"),
            ("#!/app/.venv/bin/python", "#!/copy/app/.venv/bin/python"),
            ("/bin:/app/bin:/app", "/bin:/copy/app/bin:/copy/app"),
            (
                "file:///app, -I/app/include, in /app.",
                "file:///copy/app, -I/copy/app/include, in /copy/app.",
            ),
            (
                "/apple /app.old /app-2 /srv/app /copy/app",
                "/apple /app.old /app-2 /srv/app /copy/app",
            ),
        ] {
            let replaced = replace_dir(text.as_bytes(), "/app".as_ref(), "/copy/app".as_ref());
            assert_eq!(String::from_utf8(replaced).unwrap(), expected);
        }
    }
}
