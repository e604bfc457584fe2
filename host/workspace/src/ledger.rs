//! Tells the run's changes from the user's uncommitted edits and from the output of checks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::git::GitEntry;
use crate::ignored_writes::AgentWrites;
use crate::path::RepoPath;
use crate::scan::Files;
use crate::store::Content;
use crate::workspace::Snapshot;
use crate::{KnownDirs, Result, Workspace};

const LOCK_FILES: [&str; 8] = [
    "Cargo.lock",
    "Gemfile.lock",
    "go.sum",
    "package-lock.json",
    "pnpm-lock.yaml",
    "poetry.lock",
    "uv.lock",
    "yarn.lock",
];

/// What a run knows about the repository and cannot read from it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    /// The commit on which the run began.
    pub base: Option<String>,
    /// The last commit that is the user's or has passed the checks.
    pub accepted: Option<String>,
    /// The run's tree when the present cycle began. `None` in the first.
    pub cycle_start: Option<String>,
    #[serde(rename = "stranded_at_cycle_start")]
    pub uncommittable_at_cycle_start: Files,
    /// Paths in the run's accepted commits.
    pub committed: BTreeSet<RepoPath>,
    pub user_edits: BTreeMap<RepoPath, UserEdit>,
    /// Files as a check left them. While they stay so, they are nobody's change.
    #[serde(rename = "by_products")]
    pub build_artifacts: Files,
    /// The files and directories that git ignored at `ignored_at`, when they were last the user's alone.
    pub ignored: BTreeSet<RepoPath>,
    pub ignored_at: Timestamp,
    /// A blob with the other branches' tips at that time.
    pub known_tips: Option<String>,
    /// Whether the backlog was tracked and unchanged at the start, and so goes into commits.
    pub commits_backlog: bool,
    /// As they were when the work tree was last the user's alone.
    #[serde(rename = "git_folders")]
    pub git_dirs: KnownDirs,
    /// Files in conflict, as a rebase has left them.
    pub conflicts: BTreeMap<RepoPath, Option<Content>>,
    /// The commit with which the files are compared, if not `base`.
    #[serde(default)]
    pub anchor: Option<String>,
    #[serde(default)]
    pub digest_alias: Option<DigestAlias>,
    /// For a copy: what the user's files held at the last exchange, where that is not `accepted`'s.
    #[serde(default)]
    pub synced: Files,
    /// For a copy: when the ignored files that the run had made were last put on a shelf.
    #[serde(default)]
    pub ignored_kept_at: Timestamp,
    /// For a copy: whether its dependencies were installed from the lock file.
    #[serde(default)]
    pub has_installed: bool,
    #[serde(default)]
    pub writes: AgentWrites,
    /// The last pending commit that the hooks have seen.
    #[serde(default)]
    pub hooked: Option<String>,
}

/// The digests of the same files after and before the anchor moved, so that check results stand.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct DigestAlias {
    pub found: String,
    pub earlier: String,
}

/// An uncommitted change of the user's.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct UserEdit {
    /// What the user started from. `None` for what HEAD has.
    pub without: Option<Content>,
    pub with: Content,
    /// The user's index entry, where that differs from HEAD.
    pub staged: Option<GitEntry>,
    /// An agent has written over it, and a copy is on a shelf.
    pub is_rescued: bool,
}

impl UserEdit {
    pub(crate) fn over_head(with: Content) -> Self {
        Self {
            without: None,
            with,
            staged: None,
            is_rescued: false,
        }
    }
}

/// The run's uncommitted changes.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct RunChanges {
    /// Paths that only the run has changed.
    pub whole: Vec<RepoPath>,
    /// Paths that the user has changed too, with what they would hold without the user's part.
    pub merged: Files,
    /// Paths whose change cannot be told from the user's, or that lie in another repository.
    pub uncommittable: Vec<RepoPath>,
}

impl Workspace {
    pub(crate) fn run_changes(&self) -> Result<RunChanges> {
        let mut changes = RunChanges::default();
        for (path, dirty) in self
            .scan
            .dirty
            .iter()
            .filter(|(path, _)| !self.is_build_artifact(path))
        {
            let now = &self.scan.files[path];
            match self.ledger.user_edits.get(path) {
                Some(edit) if edit.without.is_none() && edit.with == *now => {}
                _ if dirty.is_nested => changes.uncommittable.push(path.clone()),
                None => changes.whole.push(path.clone()),
                Some(edit) => match self.without_edit(path, edit, now)? {
                    Some(content) => drop(changes.merged.insert(path.clone(), content)),
                    None => changes.uncommittable.push(path.clone()),
                },
            }
        }
        Ok(changes)
    }

    pub(crate) fn uncommittable_files(&self) -> Result<Files> {
        Ok(self
            .run_changes()?
            .uncommittable
            .into_iter()
            .map(|path| (path.clone(), self.scan.files[&path].clone()))
            .collect())
    }

    pub(crate) fn is_build_artifact(&self, path: &RepoPath) -> bool {
        let (Some(left), Some(now)) = (
            self.ledger.build_artifacts.get(path),
            self.scan.files.get(path),
        ) else {
            return false;
        };
        // An agent that runs the tests rewrites their binary files too.
        left == now || (self.store.is_binary(left) && self.store.is_binary(now))
    }

    /// What `content` would be without the user's edit. `None` if the two cannot be told apart.
    fn without_edit(
        &self,
        path: &RepoPath,
        edit: &UserEdit,
        content: &Content,
    ) -> Result<Option<Content>> {
        self.store
            .merge(&edit.with, &self.start_of(path, edit)?, content)
    }

    /// Whether the user's edit is still part of what a dirty path holds.
    pub(crate) fn holds_edit(&self, path: &RepoPath, edit: &UserEdit) -> Result<bool> {
        let now = &self.scan.files[path];
        Ok(*now == edit.with
            || self
                .store
                .merge(&self.start_of(path, edit)?, now, &edit.with)?
                .as_ref()
                == Some(now))
    }

    pub(crate) fn start_of(&self, path: &RepoPath, edit: &UserEdit) -> Result<Content> {
        edit.without
            .clone()
            .map_or_else(|| self.head_content(path), Ok)
    }

    /// A dirty path as a checkout of HEAD would write it.
    pub(crate) fn head_content(&self, path: &RepoPath) -> Result<Content> {
        let Some(dirty) = self.scan.dirty.get(path) else {
            return Ok(Content::Absent);
        };
        let Some(entry) = &dirty.in_head else {
            return Ok(Content::Absent);
        };
        let root = &self.repository.root;
        let is_repository =
            |directory: &&Path| dirty.is_nested && root.join(directory).join(".git").exists();
        let Some(directory) = path.as_path().ancestors().skip(1).find(is_repository) else {
            return self.store.put_entry(&self.repository.git, path, entry);
        };
        let inner =
            RepoPath::default().join(path.as_path().strip_prefix(directory).unwrap_or(directory));
        self.store.put_entry(
            &self.repository.git_in(&root.join(directory)),
            &inner,
            entry,
        )
    }

    /// Takes the present state of `paths` for the user's. `runs` has what they held before,
    /// where that included a change of the run's.
    pub(crate) fn give_to_user(&mut self, paths: BTreeSet<RepoPath>, runs: &Files) -> Result<()> {
        for path in paths {
            self.ledger.build_artifacts.remove(&path);
            let earlier = self.ledger.user_edits.remove(&path);
            let Some(dirty) = self.scan.dirty.get(&path) else {
                continue;
            };
            let without = match (runs.get(&path), &earlier) {
                (None, _) => None,
                (Some(content), None) => Some(content.clone()),
                (Some(content), Some(edit)) => self.without_edit(&path, edit, content)?,
            };
            let (with, staged) = (self.scan.files[&path].clone(), dirty.staged.clone());
            self.ledger.user_edits.insert(
                path,
                UserEdit {
                    without,
                    staged,
                    ..UserEdit::over_head(with)
                },
            );
        }
        Ok(())
    }

    /// Takes every change since a snapshot for the user's. Gives what a reviewer should be told.
    pub(crate) fn give_changes_to_user(&mut self, mut before: Snapshot) -> Result<Option<String>> {
        self.note_surroundings()?;
        let mut paths = self.changed_since(&before.files);
        // Until the user touches these again, there is nothing more of theirs to lose.
        let rescued = self
            .ledger
            .user_edits
            .iter()
            .filter(|(path, edit)| edit.is_rescued && !paths.contains(path));
        let rescued = BTreeSet::from_iter(rescued.map(|it| it.0.clone()));
        paths.extend(self.ledger.user_edits.keys().cloned());
        before
            .files
            .retain(|path, _| before.run_paths.contains(path));
        if before.head != self.scan.head {
            self.ledger.accepted.clone_from(&self.scan.head);
            for path in self.committed_since(&before)? {
                before.files.remove(&path);
                paths.insert(path);
            }
        }
        self.give_to_user(paths, &before.files)?;
        self.ledger
            .user_edits
            .iter_mut()
            .for_each(|(path, edit)| edit.is_rescued = rescued.contains(path));
        Ok(self
            .branch_change(&before)
            .map(|change| format!("The checkout was {change}.")))
    }

    /// For when all that is there is the user's.
    pub(crate) fn note_surroundings(&mut self) -> Result<()> {
        self.note_ignored();
        self.note_known_tips()
    }

    /// Accounts for what the checks have done to the tree since `before`. A new file is a
    /// by-product. A change to a tracked one belongs with the run's work, as does a lock file
    /// which that work has brought about.
    pub(crate) fn note_build_artifacts(&mut self, before: &Snapshot) -> Result<()> {
        let has_work = !before.run_paths.is_empty() || before.head != self.ledger.base;
        for path in self.changed_since(&before.files) {
            let Some(dirty) = self.scan.dirty.get(&path) else {
                continue;
            };
            let now = self.scan.files[&path].clone();
            let is_new = !before.files.contains_key(&path) && dirty.in_head.is_none();
            let is_lock_file = LOCK_FILES
                .iter()
                .any(|ending| path.bytes().ends_with(ending.as_bytes()));
            if (is_new && !(has_work && is_lock_file))
                || self.ledger.build_artifacts.contains_key(&path)
            {
                self.ledger.build_artifacts.insert(path, now);
            } else if let Some(edit) = self.ledger.user_edits.get_mut(&path)
                && before.files.get(&path) == Some(&edit.with)
            {
                edit.with = now;
            }
        }
        if !has_work {
            self.note_ignored();
        }
        Ok(())
    }
}
