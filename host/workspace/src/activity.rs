//! Watches a checkout for signs of progress while an agent works in it.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use jiff::Timestamp;
use ralph_model::checkout::Activity;

use crate::Repository;
use crate::path::RepoPath;
use crate::scan::status;

pub(crate) struct TreeActivity {
    pub repository: Repository,
    /// Notes and artifacts, whose changes are no progress.
    pub own_files: BTreeSet<RepoPath>,
}

impl Activity for TreeActivity {
    fn last_change(&self) -> Option<Timestamp> {
        let Repository {
            git, root, git_dir, ..
        } = &self.repository;
        // A lock would be in the way of the agent's own git.
        let git = git.with_env("GIT_OPTIONAL_LOCKS", "0");
        let dirty = status(&git, &RepoPath::default()).ok()?.dirty.into_keys();
        let is_own = |path: &RepoPath| {
            self.own_files
                .iter()
                .any(|it| path.as_path().starts_with(it.as_path()))
        };
        // A log that grows is no sign of progress.
        let paths = dirty.filter(|path| !is_own(path) && !path.bytes().ends_with(b".log"));
        // A file that is gone has left its mark on its directory.
        let changed = |path: PathBuf| {
            let metadata = path.ancestors().find_map(|it| it.symlink_metadata().ok())?;
            Timestamp::new(metadata.ctime(), metadata.ctime_nsec().try_into().ok()?).ok()
        };
        let paths = paths.map(|path| root.join(path.as_path()));
        paths
            .chain([git_dir.join("logs/HEAD")])
            .filter_map(changed)
            .max()
    }
}
