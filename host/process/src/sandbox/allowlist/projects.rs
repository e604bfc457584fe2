//! Finds the secrets in another project, which has to be readable as a dependency or a tool.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use super::credentials::without_credentials;
use crate::files::list_dir;

/// How far below the project's top secrets are looked for.
const DEPTH: u32 = 3;
/// The most directories that are searched.
const MAX_DIRS: usize = 200;
const SKIPPED_DIRS: [&str; 4] = ["include", "node_modules", "site-packages", "target"];
/// Files that tools fail without, and that are therefore hidden only if they hold a credential.
const SETTINGS: [&str; 3] = [".git/config", ".npmrc", ".yarnrc.yml"];

/// Returns the project's `.env` files, and its settings that hold a credential.
pub(super) fn secrets_in(project: &Path) -> Vec<PathBuf> {
    let has_credential = |path: &PathBuf| {
        std::fs::read_to_string(path).is_ok_and(|text| without_credentials(&text) != text)
    };
    let mut found = Vec::from_iter(SETTINGS.map(|it| project.join(it)));
    found.retain(has_credential);
    let mut pending = VecDeque::from([(project.to_owned(), 0)]);
    for _ in 0..MAX_DIRS {
        let Some((directory, depth)) = pending.pop_front() else {
            break;
        };
        for entry in list_dir(&directory) {
            let name = entry.file_name().to_string_lossy().into_owned();
            if !entry.file_type().is_ok_and(|it| it.is_dir()) {
                found.extend(is_env_file(&name).then(|| entry.path()));
            } else if depth < DEPTH && !name.starts_with('.') && !SKIPPED_DIRS.contains(&&*name) {
                pending.push_back((entry.path(), depth + 1));
            }
        }
    }
    found
}

/// Whether a file of this name sets environment variables, and is not just a sample.
fn is_env_file(name: &str) -> bool {
    const SAMPLES: [&str; 3] = [".example", ".sample", ".template"];
    let is_sample = SAMPLES.iter().any(|it| name.ends_with(it));
    !is_sample && (name == ".envrc" || name.ends_with(".env") || name.starts_with(".env."))
}
