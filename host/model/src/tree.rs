//! What a checkout reports of its files and commits. Paths are relative to the project.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::CommitId;

/// The point from which a list of changes starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Since {
    /// The checkout's HEAD.
    LastCommit,
    /// The last commit that is the user's, or that has passed the checks and guards.
    Accepted,
    /// The start of the present cycle, which is when a budget counter last went up.
    Cycle,
    /// The start of the run.
    Run,
}

/// What became of a file. A renaming is a deletion and an addition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    /// The file is new.
    Added,
    /// The file has changed.
    Modified,
    /// The file is gone.
    Deleted,
}

/// A file that the run has changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ChangedFile {
    /// The file's path.
    pub path: String,
    /// What became of the file.
    pub kind: ChangeKind,
    /// How many lines were added.
    pub lines_added: u32,
    /// How many lines were removed.
    pub lines_removed: u32,
}

/// A change to one file, with its lines.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    /// The file's path.
    pub path: String,
    /// What became of the file.
    pub kind: ChangeKind,
    /// The hunks of a unified diff without context. A binary or very large file has none.
    pub hunks: String,
}

/// A git commit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    /// The commit's full hash.
    pub id: CommitId,
    /// The first line of the commit's message.
    pub subject: String,
}

impl Commit {
    /// Returns the start of the hash, for showing to people.
    pub fn short_id(&self) -> &str {
        crate::text::head(self.id.as_str(), 7)
    }
}

/// Changes that were taken out of a checkout and saved.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Shelf {
    /// Identifies the shelf within its run.
    pub name: String,
    /// The directory that holds the files as they were.
    #[serde(rename = "folder")]
    pub directory: PathBuf,
    /// The files whose changes were taken out.
    pub paths: Vec<String>,
}

/// The state of the run's checkout when the run stops.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TreeReport {
    /// All that the run changed, committed or not.
    pub changed: Vec<ChangedFile>,
    /// The run's changes that are not committed.
    pub uncommitted: Vec<String>,
    /// The run's changes that cannot be committed: they overlap the user's, or lie in a submodule.
    #[serde(rename = "stranded")]
    pub uncommittable: Vec<String>,
    /// The user's uncommitted files, which the checks saw too.
    pub user_files: Vec<String>,
    /// Files that the checks wrote and that git does not ignore.
    #[serde(rename = "by_products")]
    pub build_artifacts: Vec<String>,
    /// Files and directories that git ignores and that are new in this run.
    pub new_ignored: Vec<String>,
    /// The agent's own commits that have not been accepted.
    pub unchecked_commits: Vec<Commit>,
}
