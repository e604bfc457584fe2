//! The *ledger*: what a run knows about a checkout and cannot read from git, above all whose each
//! change is. It is stored in every snapshot, so its field names are a stored format.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use ralph_model::{CommitId, Fingerprint};
use serde::{Deserialize, Serialize};

use crate::content::{Content, Files};
use crate::git::dirs::KnownDirs;
use crate::git::objects::{GitEntry, TreeId};
use crate::path::RepoPath;

/// One checkout's ledger.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    /// The commit on which the run began.
    pub base: Option<CommitId>,
    /// The last commit that is the user's or has passed the checks.
    pub accepted: Option<CommitId>,
    /// The run's tree when the present cycle began. It is `None` in the first.
    pub cycle_start: Option<TreeId>,
    /// The run's changes that no tree could hold when the present cycle began.
    #[serde(rename = "stranded_at_cycle_start")]
    pub uncommittable_at_cycle_start: Files,
    /// The paths in the run's accepted commits.
    pub committed: BTreeSet<RepoPath>,
    /// The user's uncommitted changes.
    pub user_edits: BTreeMap<RepoPath, UserEdit>,
    /// Files as a check left them. While they stay so, they are nobody's change.
    #[serde(rename = "by_products")]
    pub build_artifacts: Files,
    /// The files and directories that git ignored at `ignored_at`.
    pub ignored: BTreeSet<RepoPath>,
    /// When the ignored files were last the user's alone.
    pub ignored_at: Timestamp,
    /// A blob in the store that lists the other branches' tips, as the user left them.
    pub known_tips: Option<String>,
    /// Whether the backlog was tracked and unchanged at the start, and so goes into commits.
    pub commits_backlog: bool,
    /// The git directories that the work tree had when it was last the user's alone.
    #[serde(rename = "git_folders")]
    pub git_dirs: KnownDirs,
    /// The files in conflict, as a rebase has left them.
    pub conflicts: BTreeMap<RepoPath, Option<Content>>,
    /// The *anchor*: the commit with which a scan compares the files, if that is not `base`.
    #[serde(default)]
    pub anchor: Option<CommitId>,
    /// Keeps the fingerprint the same when the anchor moves.
    #[serde(default, rename = "digest_alias")]
    pub fingerprint_alias: Option<FingerprintAlias>,
    /// What the user's files held at a copy's last exchange, where that differs from `accepted`.
    #[serde(default)]
    pub synced: Files,
    /// When the ignored files that the run had made in a copy were last put on a shelf.
    #[serde(default)]
    pub ignored_kept_at: Timestamp,
    /// Whether a copy's dependencies were installed from the lock file.
    #[serde(default)]
    pub has_installed: bool,
    /// What agents have written among the ignored files.
    #[serde(default)]
    pub writes: AgentWrites,
    /// The last pending commit that the hooks have seen.
    #[serde(default)]
    pub hooked: Option<CommitId>,
}

impl Ledger {
    /// Returns the user's version of each file in which they have an uncommitted change.
    pub(crate) fn user_versions(&self) -> Files {
        let edits = self.user_edits.iter();
        edits
            .map(|(path, edit)| (path.clone(), edit.with.clone()))
            .collect()
    }

    /// Forgets a user's edit that a copy no longer has. It stays in the user's own checkout.
    pub(crate) fn forget_edit(&mut self, path: &RepoPath) {
        self.user_edits.remove(path);
        self.synced.remove(path);
    }
}

/// The two fingerprints of the same files, so that check results outlast a move of the anchor.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct FingerprintAlias {
    /// The fingerprint after the move.
    pub found: Fingerprint,
    /// The fingerprint before the move, which is reported in its place.
    pub earlier: Fingerprint,
}

/// An uncommitted change of the user's to one path.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct UserEdit {
    /// The content that the user started from, or `None` if that is HEAD's.
    pub without: Option<Content>,
    /// The content as the user left it.
    pub with: Content,
    /// The user's index entry, where that differs from HEAD.
    pub staged: Option<GitEntry>,
    /// Whether the run has written over the change, and a copy of it is on a shelf.
    pub is_rescued: bool,
}

impl UserEdit {
    /// Describes an unstaged change to what HEAD has.
    pub(crate) fn over_head(with: Content) -> Self {
        Self {
            without: None,
            with,
            staged: None,
            is_rescued: false,
        }
    }

    /// Whether a file with this content has the user's change, and none of the run's.
    pub(crate) fn is_all_of(&self, content: &Content) -> bool {
        self.without.is_none() && self.with == *content
    }
}

/// What agents have written among the ignored files of one checkout.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct AgentWrites {
    /// Files and directories that are neither dependencies nor build output.
    pub files: BTreeSet<RepoPath>,
    /// Writes among the dependencies since the last commit, each with whether the path is new.
    pub dependencies: BTreeMap<RepoPath, bool>,
    /// The build directories in which the last attempt's writes were undone.
    pub undone: BTreeSet<RepoPath>,
    /// Build output that an agent has made anew, and that is the user's older version again.
    pub stale: BTreeSet<RepoPath>,
    /// New build output that has been moved to a shelf.
    pub shelved: BTreeSet<RepoPath>,
    /// When the last attempt's writes were noted.
    pub noted_at: Timestamp,
    /// A count of the attempts that have added to `files`, `dependencies` or `stale`.
    pub version: u32,
    /// When work was last accepted.
    pub accepted_at: Timestamp,
}
