//! Recognises build output, caches and dependencies by the names that common tools give them.

use std::path::Path;

use crate::disk::file_name;

/// Directories that a build writes, and makes anew if they are missing.
const BUILD_DIRS: [&str; 12] = [
    "target", "build", "_build", "dist", "out", "obj", ".build", ".gradle", ".next", ".turbo",
    ".tox", "coverage",
];
/// Directories that an installer fills.
const DEPENDENCY_DIRS: [&str; 5] = ["node_modules", ".venv", "venv", ".bundle", ".yarn"];

/// Whether a build, a test run or an installer would make this again.
pub(crate) fn is_regenerated(path: &Path) -> bool {
    is_build_output(path) || is_dependency_dir(path)
}

pub(crate) fn is_dependency_dir(path: &Path) -> bool {
    DEPENDENCY_DIRS.iter().any(|name| path.ends_with(name))
}

pub(crate) fn is_build_dir(path: &Path) -> bool {
    BUILD_DIRS.iter().any(|name| path.ends_with(name))
}

/// Whether a build or a test run would make this again.
pub(crate) fn is_build_output(path: &Path) -> bool {
    is_build_dir(path) || has_extension(path, "pyc egg-info") || is_cache(path)
}

/// Whether a path is named like `__pycache__` or `.eslintcache`, but not like `cache_keys.env`.
pub(crate) fn is_cache(path: &Path) -> bool {
    let name = file_name(path);
    name.trim_end_matches(['_', 's']).ends_with("cache")
}

/// Whether a path is compiled Python.
pub(crate) fn is_bytecode(path: &Path) -> bool {
    path.ends_with("__pycache__") || has_extension(path, "pyc")
}

/// Whether a path's extension is among `extensions`, which are separated by spaces.
pub(crate) fn has_extension(path: &Path, extensions: &str) -> bool {
    let extension = path.extension().unwrap_or_default();
    is_among(extensions, &extension.to_string_lossy())
}

/// Whether `word` is in `list`, whose words are separated by spaces.
pub(crate) fn is_among(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|it| it == word)
}
