//! Where keys, credentials, browser profiles and logins are kept.
//!
//! The home directory is closed, so this matters where the user opens it, or a toolchain's
//! directory holds one.

use std::path::PathBuf;

use crate::paths::usual_places;

const SECRETS: &str = include_str!("secret_paths.txt");

/// Returns the paths in `secret_paths.txt`, expanded.
pub(super) fn usual() -> Vec<PathBuf> {
    SECRETS
        .lines()
        .filter(|it| it.starts_with(['~', '$', '/']))
        .flat_map(usual_places)
        .collect()
}
