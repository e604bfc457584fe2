//! What the work tree reports. Paths are relative to the project.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::CommitId;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Since {
    LastCommit,
    Accepted,
    Cycle,
    Run,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ChangedFile {
    pub path: String,
    pub kind: ChangeKind,
    pub lines_added: u32,
    pub lines_removed: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    pub path: String,
    pub kind: ChangeKind,
    pub hunks: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub id: CommitId,
    pub subject: String,
}

impl Commit {
    pub fn short_id(&self) -> &str {
        crate::text::head(self.id.as_str(), 7)
    }
}

/// Changes that were taken out of the work tree.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Shelf {
    pub name: String,
    /// Holds the files as they were.
    #[serde(rename = "folder")]
    pub directory: PathBuf,
    pub paths: Vec<String>,
}

/// The work tree when a run stops.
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
