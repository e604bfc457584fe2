//! Chooses what is too large to copy. Tracked files are always copied.

use std::path::{Path, PathBuf};

use ralph_model::{WorktreeSettings, name_matches};
use rayon::prelude::*;

use crate::conventions::is_regenerated;
use crate::disk::files_at;

/// How many bytes of files that git does not track go into a copy, unless the user says.
const DEFAULT_LIMIT: u64 = 2 << 30;

/// What a copy lacks, by paths from the top of the checkout.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LeftOut {
    /// Data, which agents can read in the user's checkout.
    pub shared: Vec<PathBuf>,
    /// Build output and dependencies, of which the copy makes its own.
    pub rebuilt: Vec<PathBuf>,
}

impl LeftOut {
    /// Leaves out the largest of the untracked files and directories, until the rest is within the
    /// limit. What `copy` in the settings names is never left out.
    pub(super) fn choose(
        root: &Path,
        prefix: &Path,
        untracked: &[PathBuf],
        settings: &WorktreeSettings,
    ) -> Self {
        let limit = settings.copy_limit.unwrap_or(DEFAULT_LIMIT);
        let patterns = Vec::from_iter(settings.copy.iter().map(|it| prefix.join(it)));
        let is_wanted = |path: &Path| {
            patterns.iter().any(|pattern| {
                let overlaps = pattern.starts_with(path) || path.starts_with(pattern);
                overlaps || name_matches(&pattern.to_string_lossy(), &path.to_string_lossy())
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
            if total > limit && is_regenerated(path) {
                left_out.rebuilt.push(path.clone());
            } else if total > limit {
                left_out.shared.push(path.clone());
            }
        }
        left_out
    }

    pub(super) fn all(&self) -> Vec<PathBuf> {
        [&self.shared[..], &self.rebuilt].concat()
    }
}

/// Counts the bytes at or below a path, and stops once they are over `limit`.
fn size(path: &Path, limit: u64) -> u64 {
    let mut total = 0_u64;
    for (_, metadata) in files_at(path) {
        total = total.saturating_add(metadata.len());
        if total > limit {
            break;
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
