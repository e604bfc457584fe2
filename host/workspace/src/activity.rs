//! Watches a checkout for signs of progress while an agent works in it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::Timestamp;
use ralph_model::checkout::FileActivity;

use crate::disk::changed_at;
use crate::git::repository::Repository;
use crate::git::status::Status;
use crate::path::RepoPath;

/// Tells the watchdog when a checkout last changed.
pub(crate) struct TreeActivity {
    pub repository: Repository,
    /// Ralph's notes and artifacts, whose changes are no progress.
    pub own_files: BTreeSet<RepoPath>,
}

impl FileActivity for TreeActivity {
    fn last_change(&self) -> Option<Timestamp> {
        let repository = &self.repository;
        // A lock would be in the way of the agent's own git.
        let git = repository.git.with_env("GIT_OPTIONAL_LOCKS", "0");
        let dirty = Status::read(&git, &RepoPath::default()).ok()?.dirty;
        // A log that grows is no sign of progress.
        let is_work = |path: &&RepoPath| {
            !path.is_under_any(&self.own_files) && !path.bytes().ends_with(b".log")
        };
        // A file that is gone has left its mark on its directory.
        let changed = |path: PathBuf| {
            let metadata = path.ancestors().find_map(|it| it.symlink_metadata().ok())?;
            Timestamp::try_from(changed_at(&metadata)).ok()
        };
        let files = dirty
            .keys()
            .filter(is_work)
            .map(|it| repository.root.join(it));
        let reflog = repository.git_dir.join("logs/HEAD");
        files.chain([reflog]).filter_map(changed).max()
    }
}
