//! Chooses what is too large to copy. Tracked files are always copied.

use std::path::{Path, PathBuf};

use ralph_model::{WorktreeSettings, name_matches};
use rayon::prelude::*;

use super::mirror::list;

/// How many bytes of files that git does not track go into a copy, unless the user says.
const DEFAULT_LIMIT: u64 = 2 << 30;

/// Directories that a build writes, and makes anew if they are missing.
const BUILD_DIRS: [&str; 12] = [
    "target", "build", "_build", "dist", "out", "obj", ".build", ".gradle", ".next", ".turbo",
    ".tox", "coverage",
];
/// Directories that an installer fills.
const DEPENDENCY_DIRS: [&str; 5] = ["node_modules", ".venv", "venv", ".bundle", ".yarn"];

/// What a copy lacks, by paths from the top of the checkout.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LeftOut {
    /// Data, which agents can read in the user's checkout.
    pub shared: Vec<PathBuf>,
    /// Build output and dependencies, of which the copy makes its own.
    pub rebuilt: Vec<PathBuf>,
}

impl LeftOut {
    /// Leaves out the largest of the untracked files and directories, until the rest is within the limit.
    pub(super) fn choose(
        root: &Path,
        prefix: &Path,
        untracked: &[PathBuf],
        settings: &WorktreeSettings,
    ) -> Self {
        let limit = settings.copy_limit.unwrap_or(DEFAULT_LIMIT);
        let is_wanted = |path: &Path| {
            settings
                .copy
                .iter()
                .map(|pattern| prefix.join(pattern))
                .any(|pattern| {
                    pattern.starts_with(path)
                        || path.starts_with(&pattern)
                        || name_matches(&pattern.to_string_lossy(), &path.to_string_lossy())
                })
        };
        let optional = untracked.par_iter().filter(|path| !is_wanted(path));
        let mut sizes: Vec<_> = optional
            .map(|path| (size(&root.join(path), limit), path))
            .collect();
        sizes.sort();
        let mut left_out = Self::default();
        let mut total = 0_u64;
        for (size, path) in sizes {
            total = total.saturating_add(size);
            if total > limit {
                let kind = if is_regenerated(path) {
                    &mut left_out.rebuilt
                } else {
                    &mut left_out.shared
                };
                kind.push(path.clone());
            }
        }
        left_out
    }

    pub(super) fn all(&self) -> Vec<PathBuf> {
        [&self.shared[..], &self.rebuilt].concat()
    }
}

/// Whether a build, a test run or an installer would make this again.
pub(super) fn is_regenerated(path: &Path) -> bool {
    is_build_output(path) || is_dependency_dir(path)
}

pub(crate) fn is_dependency_dir(path: &Path) -> bool {
    DEPENDENCY_DIRS.iter().any(|name| path.ends_with(name))
}

pub(crate) fn is_build_dir(path: &Path) -> bool {
    BUILD_DIRS.iter().any(|name| path.ends_with(name))
}

pub(super) fn is_build_output(path: &Path) -> bool {
    is_build_dir(path)
        || path
            .extension()
            .is_some_and(|it| it == "pyc" || it == "egg-info")
        || crate::ignore::is_cache(path)
}

/// The bytes at a path. It stops counting once they are over `limit`.
fn size(path: &Path, limit: u64) -> u64 {
    let Ok(metadata) = path.symlink_metadata() else {
        return 0;
    };
    let mut total = if metadata.is_dir() { 0 } else { metadata.len() };
    let mut directories = Vec::from_iter(metadata.is_dir().then(|| path.to_owned()));
    while let Some(directory) = directories.pop().filter(|_| total <= limit) {
        for (name, metadata) in list(&directory).unwrap_or_default() {
            if metadata.is_dir() {
                directories.push(directory.join(name));
            } else {
                total = total.saturating_add(metadata.len());
            }
        }
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_are_left_out_unless_the_user_names_them() {
        let root = tempfile::tempdir().unwrap();
        let sizes = [
            (".env", 10),
            ("models", 60),
            ("corpus", 70),
            ("target", 500),
            ("db", 900),
        ];
        for (name, size) in sizes {
            std::fs::create_dir(root.path().join(name)).unwrap();
            std::fs::write(root.path().join(name).join("file"), vec![0; size]).unwrap();
        }
        let settings = WorktreeSettings {
            copy: vec!["db".into()],
            copy_limit: Some(100),
            setup: None,
        };
        let left_out = LeftOut::choose(
            root.path(),
            "".as_ref(),
            &sizes.map(|it| it.0.into()),
            &settings,
        );
        assert_eq!(
            left_out,
            LeftOut {
                shared: vec!["corpus".into()],
                rebuilt: vec!["target".into()]
            }
        );
    }
}
