//! How processes see a run's copy of the user's checkout.
//!
//! Installed programs name the user's directory: an editable Python install, a script's first line,
//! `PATH`. So the copy is either mounted at that path, or the path is hidden and every mention of
//! it that Ralph passes on is changed to the copy's.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::environment::{EnvChange, set};
use crate::files::list_dir;
use crate::paths::rebase;

/// A run's copy of the user's checkout, which processes use in place of that.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct View {
    /// The top of the user's checkout.
    pub original: PathBuf,
    /// The top of the copy.
    pub copy: PathBuf,
    /// What was too large to copy and can be read in the original, by its path from the top.
    pub shared: Vec<PathBuf>,
}

impl View {
    /// Returns the place in the copy for a path in the original. Any other path stays as it is.
    pub fn in_copy(&self, path: &Path) -> PathBuf {
        rebase(path, &self.original, &self.copy)
    }

    /// Returns the place in the original for a path in the copy. Any other path stays as it is.
    pub fn in_original(&self, path: &Path) -> PathBuf {
        rebase(path, &self.copy, &self.original)
    }

    /// Returns the full paths, in the original, of what is shared.
    pub(super) fn shared_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.shared.iter().map(|it| self.original.join(it))
    }

    /// Replaces each mention of the original in `text` with the copy.
    pub(super) fn translate(&self, text: &OsStr) -> OsString {
        OsString::from_vec(replace_dir(text.as_bytes(), &self.original, &self.copy))
    }

    /// Returns the variables that point a process at the copy, where that is not mounted.
    pub(super) fn variables(&self) -> Vec<EnvChange> {
        let changed = std::env::vars_os().filter_map(|(name, value)| {
            let translated = self.translate(&value);
            (translated != value).then(|| set(name, translated))
        });
        changed.chain(self.python_path()).collect()
    }

    /// Returns a `PYTHONPATH` that leads to the copy first. A virtual environment outside the
    /// project is not copied, so its editable installs still name the original.
    fn python_path(&self) -> Option<EnvChange> {
        let environment = std::env::var_os("VIRTUAL_ENV").or(std::env::var_os("CONDA_PREFIX"))?;
        let editable: Vec<PathBuf> = list_dir(&Path::new(&environment).join("lib"))
            .flat_map(|python| list_dir(&python.path().join("site-packages")))
            .filter(|file| file.path().extension().is_some_and(|it| it == "pth"))
            .flat_map(|file| std::fs::read_to_string(file.path()))
            .flat_map(|text| text.lines().map(PathBuf::from).collect::<Vec<_>>())
            .filter(|directory| directory.starts_with(&self.original))
            .collect();
        if editable.is_empty() || Path::new(&environment).starts_with(&self.original) {
            return None;
        }
        let users = std::env::var_os("PYTHONPATH");
        let directories = users.iter().flat_map(std::env::split_paths).chain(editable);
        let path = std::env::join_paths(directories.map(|it| self.in_copy(&it))).ok()?;
        Some(set("PYTHONPATH", path))
    }
}

/// Replaces each mention of the directory `from` in a text, but not of one whose path merely
/// contains it.
pub fn replace_dir(text: &[u8], from: &Path, to: &Path) -> Vec<u8> {
    let from = from.as_os_str().as_bytes();
    let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
    let mut replaced = Vec::new();
    let mut done = 0;
    for start in memchr::memmem::find_iter(text, from) {
        let end = start + from.len();
        // A full stop may end a sentence, and an option's letter may come before its path.
        let next = text[end..].iter().find(|byte| **byte != b'.');
        let letters_before = text[..start].iter().rev().take_while(|it| is_name(it));
        let is_start = match letters_before.count() {
            0 => true,
            2 => text[start - 2] == b'-',
            _ => false,
        };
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
    fn only_the_directory_itself_is_replaced() {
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
