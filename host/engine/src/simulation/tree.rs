//! A checkout with no files behind it, whose changes come from a script.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use ralph_model::checkout::{
    CommitRequest, Commits, FileActivity, IgnoreRule, Isolation, OpenAttempt, PatchDelivery,
    Proposal, Reconciled, Shelves, Snapshots, Trials, Uncommittable, Undelivered, WorkTree,
};
use ralph_model::{
    ChangeKind, ChangedFile, Commit, CommitId, Diagnostic, Fingerprint, Halt, Part, Patch, Shelf,
    Since, SnapshotId, TreeReport, WorkParts, digest,
};
use serde::Deserialize;

/// Says what a [`ScriptedTree`] holds.
pub(super) trait TreeScript: Send + Sync {
    /// Returns the changes since some point.
    fn changes(&self, since: Since) -> Vec<Change>;
    /// Returns a number that differs whenever the files do.
    fn version(&self) -> usize {
        0
    }
    /// Learns that a new cycle begins.
    fn begin_cycle(&self) {}
    /// Learns that the changes have been committed.
    fn note_commit(&self, _message: &str) {}
}

/// The view of a worker that shares the lead's checkout. The lead tracks the changes there, so this
/// worker sees none.
pub struct UntrackedTree;

impl UntrackedTree {
    /// Returns a checkout with that view.
    pub fn open() -> Box<dyn WorkTree> {
        Box::new(ScriptedTree::new(Arc::new(Self)))
    }
}

impl TreeScript for UntrackedTree {
    fn changes(&self, _: Since) -> Vec<Change> {
        Vec::new()
    }
}

impl FileActivity for UntrackedTree {
    fn last_change(&self) -> Option<Timestamp> {
        None
    }
}

/// A checkout that is in place, has no history, and shelves and ignores nothing.
pub(super) struct ScriptedTree {
    script: Arc<dyn TreeScript>,
    head: Option<CommitId>,
    pending: Vec<Commit>,
}

impl ScriptedTree {
    pub(super) fn new(script: Arc<dyn TreeScript>) -> Self {
        Self {
            script,
            head: None,
            pending: Vec::new(),
        }
    }
}

impl Snapshots for ScriptedTree {
    fn snapshot(&mut self) -> Result<SnapshotId, Halt> {
        Ok(SnapshotId::default())
    }
    fn fingerprint(&mut self) -> Result<Fingerprint, Halt> {
        Ok(Fingerprint::new(self.script.version().to_string()))
    }
    fn ignored_files_changed(&mut self, _: Timestamp) -> Result<bool, Halt> {
        Ok(false)
    }
    fn changes(&mut self, since: Since) -> Result<Vec<ChangedFile>, Halt> {
        let count = |lines: &[String]| u32::try_from(lines.len()).unwrap_or(u32::MAX);
        let file = |change: Change| ChangedFile {
            kind: change.kind.unwrap_or(ChangeKind::Modified),
            lines_added: count(&change.added),
            lines_removed: count(&change.removed),
            path: change.path,
        };
        Ok(self.script.changes(since).into_iter().map(file).collect())
    }
    fn patches(&mut self, since: Since) -> Result<Vec<Patch>, Halt> {
        let patch = |change: Change| {
            let removed = change.removed.len();
            let added = change.added.len();
            let mut hunks = String::new();
            if added + removed > 0 {
                let line = change.line.unwrap_or(1);
                hunks = format!("@@ -{line},{removed} +{line},{added} @@\n");
            }
            hunks.extend(change.removed.iter().map(|line| format!("-{line}\n")));
            hunks.extend(change.added.iter().map(|line| format!("+{line}\n")));
            Patch {
                path: change.path,
                kind: change.kind.unwrap_or(ChangeKind::Modified),
                hunks,
            }
        };
        Ok(self.script.changes(since).into_iter().map(patch).collect())
    }
    fn begin_cycle(&mut self) -> Result<(), Halt> {
        self.script.begin_cycle();
        Ok(())
    }
    fn reconcile(&mut self, _: &str, _: &OpenAttempt) -> Result<Reconciled, Halt> {
        Ok(Reconciled::default())
    }
    fn mark_check_output(&mut self, _: &SnapshotId) -> Result<(), Halt> {
        Ok(())
    }
    fn ignore(&mut self, _: &IgnoreRule<'_>) -> Result<Option<String>, Halt> {
        Ok(None)
    }
    fn report(&mut self) -> Result<TreeReport, Halt> {
        Ok(TreeReport::default())
    }
}

impl Commits for ScriptedTree {
    fn head(&self) -> Option<CommitId> {
        self.head.clone()
    }
    fn base_commit(&self) -> Option<CommitId> {
        None
    }
    fn accepted_commit(&self) -> Option<CommitId> {
        None
    }
    fn obstacle(&mut self) -> Result<Option<String>, Halt> {
        Ok(None)
    }
    fn pending_commits(&mut self) -> Result<Vec<Commit>, Halt> {
        Ok(self.pending.clone())
    }
    fn pending_patches(&mut self) -> Result<Vec<Patch>, Halt> {
        Ok(Vec::new())
    }
    fn propose_commit(&mut self, request: &CommitRequest<'_>) -> Result<Proposal, Halt> {
        if self.script.changes(Since::LastCommit).is_empty() {
            return Ok(Proposal::NothingToCommit);
        }
        self.script.note_commit(request.message);
        let id = CommitId::new(digest(request.message));
        let subject = request.message.lines().next().unwrap_or_default().into();
        self.head = Some(id.clone());
        self.pending.push(Commit { id, subject });
        Ok(Proposal::Made)
    }
    fn replay_through_hooks(&mut self, _: Duration) -> Result<Option<String>, Halt> {
        Ok(None)
    }
    fn keep_work(&mut self, _: &str) -> Result<Option<(String, CommitId)>, Halt> {
        Err(absent("repository"))
    }
    fn adopt(&mut self, _: &CommitId) -> Result<(), Halt> {
        Err(absent("repository"))
    }
    fn amend_backlog(&mut self, _: Option<&[u8]>) -> Result<(), Halt> {
        Err(absent("backlog"))
    }
    fn accept_commits(&mut self) -> Result<Vec<Commit>, Halt> {
        Ok(std::mem::take(&mut self.pending))
    }
    fn withdraw_commits(&mut self, _: &str) -> Result<Option<String>, Halt> {
        self.pending.clear();
        Ok(None)
    }
    fn try_rebase(&mut self, _: &CommitId) -> Result<bool, Halt> {
        Err(absent("history"))
    }
    fn rebase_with_markers(&mut self, _: &str, _: &CommitId) -> Result<CommitId, Halt> {
        Err(absent("history"))
    }
    fn unresolved_conflicts(&mut self) -> Result<Vec<String>, Halt> {
        Err(absent("history"))
    }
    fn advance(&mut self, _: &CommitId, _: &[CommitId]) -> Result<(), Halt> {
        Err(absent("history"))
    }
}

impl Shelves for ScriptedTree {
    fn shelve(&mut self, _: &str, _: &[String]) -> Result<Option<Shelf>, Halt> {
        Ok(None)
    }
    fn shelve_since(&mut self, _: &str, _: &SnapshotId) -> Result<Option<Shelf>, Halt> {
        Ok(None)
    }
    fn shelve_uncommittable(&mut self, _: &str) -> Result<Option<Uncommittable>, Halt> {
        Ok(None)
    }
    fn unshelve(&mut self, _: &str) -> Result<bool, Halt> {
        Ok(false)
    }
}

/// A script has only code, so there is nothing to leave out.
impl Trials for ScriptedTree {
    fn parts(&mut self, _: Since) -> Result<WorkParts, Halt> {
        Ok(WorkParts::default())
    }
    fn ignored_version(&self) -> u32 {
        0
    }
    fn undone_build_output(&self) -> Vec<String> {
        Vec::new()
    }
    fn begin_trial(&mut self, _: Since, _: &[Part]) -> Result<(), Halt> {
        Ok(())
    }
    fn end_trial(&mut self) -> Result<(), Halt> {
        Ok(())
    }
}

impl Isolation for ScriptedTree {
    fn is_in_place(&self) -> bool {
        true
    }
    fn has_copy_of(&self, _: &Path) -> bool {
        false
    }
    fn is_behind_user(&mut self) -> Result<bool, Halt> {
        Ok(false)
    }
    fn follow_user(&mut self, _: &SnapshotId) -> Result<Option<String>, Halt> {
        Ok(None)
    }
    fn roll_back(&mut self, _: &SnapshotId) -> Result<(), Halt> {
        Err(absent("snapshots"))
    }
    fn lacks_dependencies(&mut self) -> Result<bool, Halt> {
        Ok(false)
    }
    fn install_dependencies(&mut self) -> Result<bool, Halt> {
        Ok(false)
    }
    fn deliver_changes(&mut self) -> Result<PatchDelivery, Halt> {
        Ok(PatchDelivery::NothingToDeliver)
    }
    fn changes_taken_back(&mut self) -> Result<Vec<String>, Halt> {
        Ok(Vec::new())
    }
    fn keep_undelivered(&mut self, _: &str) -> Result<Undelivered, Halt> {
        Ok(Undelivered::default())
    }
}

/// A scripted change to one file: the lines that it adds and removes.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Change {
    pub path: String,
    pub kind: Option<ChangeKind>,
    /// The number of the first line that it touches.
    pub line: Option<u32>,
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

impl Change {
    /// Returns the change that an agent makes where the script names none.
    pub(super) fn sample() -> Self {
        Self {
            path: "work.txt".to_owned(),
            added: vec!["work".to_owned()],
            ..Self::default()
        }
    }
}

/// Makes the halt for a call that needs something which a scripted run lacks.
pub(super) fn absent(what: &str) -> Halt {
    Diagnostic::without_hint(format!("a simulation has no {what}")).into()
}
