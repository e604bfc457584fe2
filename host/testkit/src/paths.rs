//! The paths that have a meaning in the in-memory project.

use std::path::Path;

/// The absolute path at which every checkout appears.
pub const PROJECT: &str = "/project";
/// The lock file. A project that has one has dependencies to install.
pub const LOCK_FILE: &str = "lock";
/// The file to which installing the dependencies copies the lock file.
///
/// No snapshot notices it, just as none notices a cache in the user's home directory.
pub const INSTALLED: &str = "installed";
/// The start of the name of each file that is part of the checks.
pub const CHECK_FILE: &str = "check";
/// The start of the name of each file that holds tests.
pub const TEST_FILE: &str = "test_";

/// Returns the key under which a file is stored: its path from the project or, for a file outside
/// the project, its absolute path.
pub(crate) fn file_key(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    let from_project = path.strip_prefix(PROJECT).unwrap_or(path);
    from_project.display().to_string()
}

/// Returns whether a path lies in the project, so that each checkout has its own copy of the file.
pub(crate) fn is_in_project(path: impl AsRef<Path>) -> bool {
    Path::new(PROJECT).join(path).starts_with(PROJECT)
}
