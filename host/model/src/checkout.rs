//! The traits through which the engine reaches checkouts: the one in which a worker's agents run,
//! and the user's, to which finished work is delivered.
//!
//! Every change can be asked for again after a crash, and then happens once. A `label` is the same
//! on each try, so that the checkout can recognise what it has already done.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::ports::{Agents, Checks, Incidents, ProjectFiles};
use crate::{
    ChangedFile, Commit, CommitId, Fingerprint, Halt, Part, Patch, Shelf, Since, SnapshotId,
    TreeReport, WorkParts,
};

/// A worker's checkout.
pub trait WorkTree: Snapshots + Commits + Shelves + Trials + Isolation + Send {}

impl<T: Snapshots + Commits + Shelves + Trials + Isolation + Send> WorkTree for T {}

/// Tracks what a checkout holds, and which of it is the run's work.
pub trait Snapshots {
    /// Saves the checkout's state.
    fn snapshot(&mut self) -> Result<SnapshotId, Halt>;
    /// Returns a digest of the files, against which check results are kept.
    fn fingerprint(&mut self) -> Result<Fingerprint, Halt>;
    /// Whether a file that git ignores, and so no fingerprint covers, is newer than `time`.
    fn ignored_files_changed(&mut self, time: Timestamp) -> Result<bool, Halt>;
    /// Returns the files that the run has changed.
    fn changes(&mut self, since: Since) -> Result<Vec<ChangedFile>, Halt>;
    /// Returns the lines that the run has changed.
    fn patches(&mut self, since: Since) -> Result<Vec<Patch>, Halt>;
    /// Sets the point from which [`Since::Cycle`] counts.
    fn begin_cycle(&mut self) -> Result<(), Halt>;
    /// Repairs what an attempt did to the branch, the index and the user's uncommitted edits.
    fn reconcile(&mut self, label: &str, attempt: &OpenAttempt) -> Result<Reconciled, Halt>;
    /// Marks the files that are new since `before` as output of the checks, which is not committed.
    fn mark_check_output(&mut self, before: &SnapshotId) -> Result<(), Halt>;
    /// Adds an ignore pattern, or returns why it may not be added.
    fn ignore(&mut self, rule: &IgnoreRule<'_>) -> Result<Option<String>, Halt>;
    /// Describes the checkout for the receipt.
    fn report(&mut self) -> Result<TreeReport, Halt>;
}

/// Makes, accepts and moves a checkout's commits. A commit is *pending* until it is accepted.
pub trait Commits {
    /// Returns HEAD, as last seen.
    fn head(&self) -> Option<CommitId>;
    /// Returns the commit on which the run began.
    fn base_commit(&self) -> Option<CommitId>;
    /// Returns the commit on which the pending commits lie.
    fn accepted_commit(&self) -> Option<CommitId>;
    /// Returns what to tell the agent if the work cannot be committed or delivered as it is.
    fn obstacle(&mut self) -> Result<Option<String>, Halt>;
    /// Returns the pending commits, oldest first.
    fn pending_commits(&mut self) -> Result<Vec<Commit>, Halt>;
    /// Returns the lines that each pending commit changes.
    fn pending_patches(&mut self) -> Result<Vec<Patch>, Halt>;
    /// Commits the run's changes through the user's hooks, unless the label has a commit already.
    fn propose_commit(&mut self, request: &CommitRequest<'_>) -> Result<Proposal, Halt>;
    /// Runs the hooks on the pending commits that they have not seen. Returns any objection.
    fn replay_through_hooks(&mut self, time_limit: Duration) -> Result<Option<String>, Halt>;
    /// Stores all the work in the user's repository as a commit, and returns its git reference and
    /// its id. No branch of the user's changes.
    fn keep_work(&mut self, label: &str) -> Result<Option<(String, CommitId)>, Halt>;
    /// Takes over work that another worker has kept, as pending commits. The checkout must have no
    /// work of its own.
    fn adopt(&mut self, commit: &CommitId) -> Result<(), Halt>;
    /// Puts this content of the backlog into the last pending commit, and drops that commit if it
    /// is then empty.
    fn amend_backlog(&mut self, content: Option<&[u8]>) -> Result<(), Halt>;
    /// Signs the pending commits if the user signs, stores them in the user's repository, and
    /// returns them.
    fn accept_commits(&mut self) -> Result<Vec<Commit>, Halt>;
    /// Takes the pending commits off the branch and keeps their files. Returns the reference that
    /// holds them, if there were any.
    fn withdraw_commits(&mut self, label: &str) -> Result<Option<String>, Halt>;
    /// Moves the pending commits and the uncommitted work onto `tip`. On a conflict it changes
    /// nothing, and returns false.
    fn try_rebase(&mut self, tip: &CommitId) -> Result<bool, Halt>;
    /// Moves all the work onto `tip`, uncommitted and with conflict markers. Returns a commit that
    /// has the work as it was.
    fn rebase_with_markers(&mut self, label: &str, tip: &CommitId) -> Result<CommitId, Halt>;
    /// Returns the files in which a conflict has not been resolved yet.
    fn unresolved_conflicts(&mut self) -> Result<Vec<String>, Halt>;
    /// Moves a checkout that has no work on to `tip`, which other workers have reached by `landed`.
    fn advance(&mut self, tip: &CommitId, landed: &[CommitId]) -> Result<(), Halt>;
}

/// Takes changes out of a checkout and saves them on a *shelf*, from which they can be put back.
pub trait Shelves {
    /// Shelves the run's changes to these files.
    fn shelve(&mut self, label: &str, paths: &[String]) -> Result<Option<Shelf>, Halt>;
    /// Shelves every uncommitted change since a snapshot.
    fn shelve_since(&mut self, label: &str, snapshot: &SnapshotId) -> Result<Option<Shelf>, Halt>;
    /// Shelves the changes that no commit can hold, because they cannot be told from the user's
    /// uncommitted edits or lie in a nested repository.
    fn shelve_uncommittable(&mut self, label: &str) -> Result<Option<Uncommittable>, Halt>;
    /// Puts a shelf's files back. Returns false if there is no such shelf.
    fn unshelve(&mut self, shelf: &str) -> Result<bool, Halt>;
}

/// Leaves parts of a checkout out for a *trial*: a further run of the checks.
pub trait Trials {
    /// Sorts the work since some point, and whatever else the checkout holds, into [`Part`]s.
    fn parts(&mut self, since: Since) -> Result<WorkParts, Halt>;
    /// Returns a number that changes whenever an agent writes ignored files, which no fingerprint
    /// covers.
    fn ignored_version(&self) -> u32;
    /// Returns the build output that the last attempt wrote, and that was undone after it.
    fn undone_build_output(&self) -> Vec<String>;
    /// Takes the parts out. Until the trial has ended, only checks may use the checkout.
    fn begin_trial(&mut self, since: Since, without: &[Part]) -> Result<(), Halt>;
    /// Puts the parts back, and undoes what the checks have written. Opening a checkout does so
    /// too.
    fn end_trial(&mut self) -> Result<(), Halt>;
}

/// How a checkout relates to the user's: it is a copy of that or, *in place*, the very same.
pub trait Isolation {
    /// Whether this is the user's own checkout.
    fn is_in_place(&self) -> bool;
    /// Whether agents get a copy of the file at `path`, and not the user's own.
    fn has_copy_of(&self, path: &Path) -> bool;
    /// Whether the user may have changed something that [`Self::follow_user`] would take in.
    fn is_behind_user(&mut self) -> Result<bool, Halt>;
    /// Takes in what the user has changed since the snapshot, at which no agent was running.
    /// Returns anything that a reviewer should know.
    fn follow_user(&mut self, since: &SnapshotId) -> Result<Option<String>, Halt>;
    /// Puts a copy back to a snapshot, and discards all later changes.
    fn roll_back(&mut self, snapshot: &SnapshotId) -> Result<(), Halt>;
    /// Whether a copy was made from a project whose locked dependencies seem not to be installed.
    fn lacks_dependencies(&mut self) -> Result<bool, Halt>;
    /// Runs the lock file's set-up command in a copy. Returns false if there is none to run.
    fn install_dependencies(&mut self) -> Result<bool, Halt>;
    /// Applies a copy's uncommitted changes to the user's checkout: all of them, or none.
    fn deliver_changes(&mut self) -> Result<PatchDelivery, Halt>;
    /// Returns the files whose delivered, uncommitted changes the user has since removed.
    fn changes_taken_back(&mut self) -> Result<Vec<String>, Halt>;
    /// Copies what a copy holds and has not delivered onto shelves.
    fn keep_undelivered(&mut self, label: &str) -> Result<Undelivered, Halt>;
}

/// The branch in the user's repository that gets the run's commits.
pub trait Destination: Send {
    /// Returns the branch's tip, or `None` if it has no commit or is gone.
    fn tip(&mut self) -> Result<Option<CommitId>, Halt>;
    /// Whether `ancestor` is `commit`, or is in its history.
    fn contains(&mut self, commit: &CommitId, ancestor: &CommitId) -> Result<bool, Halt>;
    /// Returns the commit with this id, if the branch has it.
    fn find(&mut self, commit: &CommitId) -> Result<Option<Commit>, Halt>;
    /// Fast-forwards the branch, and the user's files if it is checked out.
    fn deliver(&mut self, commit: &CommitId) -> Result<CommitDelivery, Halt>;
    /// Points a branch of the run's own at the commit, and returns its name.
    fn keep_branch(&mut self, label: Option<&str>, commit: &CommitId) -> Result<String, Halt>;
    /// Whether the repository has a branch of this name.
    fn has_branch(&mut self, name: &str) -> Result<bool, Halt>;
    /// Returns those of the commits whose changes the user no longer has, oldest first.
    fn taken_back(&mut self, commits: &[CommitId]) -> Result<Vec<CommitId>, Halt>;
    /// Whether the user's checkout is on the branch, with no merge or rebase under way.
    fn is_checked_out(&mut self) -> Result<bool, Halt>;
    /// Returns the backlog's content in a commit.
    fn backlog_at(&mut self, commit: &CommitId) -> Result<Option<Vec<u8>>, Halt>;
    /// Resets the user's backlog file to the content that their HEAD has.
    fn reset_backlog(&mut self) -> Result<(), Halt>;
}

/// Watches a checkout from another thread while an agent works in it.
pub trait FileActivity: Send + Sync {
    /// Returns when a file that git sees last changed, or a commit was last made.
    fn last_change(&self) -> Option<Timestamp>;
}

/// Reads a checkout's files for policies, routers and guards.
pub trait PluginFiles: Send + Sync {
    /// Reads a file whose path is relative and has no `..`.
    fn read_text(&self, request: ReadRequest<'_>) -> Result<FileReading, Halt>;
}

/// A plugin's request for one of the project's files.
#[derive(Debug, Clone, Copy)]
pub struct ReadRequest<'a> {
    /// The file's path, from the project.
    pub path: &'a str,
    /// Whether the plugin is granted the files that git ignores.
    pub may_read_ignored: bool,
}

impl ReadRequest<'_> {
    /// The most bytes of a file that a plugin can read. A larger one has no patch either.
    pub const LIMIT: u64 = 8 << 20;
    /// The reason for refusing a file that needs a grant.
    pub const NEEDS_GRANT: &'static str =
        "git ignores it or it is in a nested repository, so it needs the grant `read-ignored`";

    /// Makes the answer that refuses this request.
    pub fn refusal(self, reason: &str) -> FileReading {
        let path = crate::text::headline(self.path, 200);
        FileReading::Refused(format!("`{path}` cannot be read: {reason}"))
    }
}

/// The answer to a [`ReadRequest`].
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileReading {
    /// The file's text, with `\n` at the ends of its lines.
    Text(String),
    /// There is no such file.
    Missing,
    /// The plugin does not get the file, for this reason.
    Refused(String),
}

/// The ports that each worker has of its own.
pub struct WorkerEnv {
    /// Runs agents in the worker's checkout.
    pub agents: Arc<dyn Agents>,
    /// Runs checks in the worker's checkout.
    pub checks: Arc<dyn Checks>,
    /// The worker's checkout.
    pub tree: Box<dyn WorkTree>,
    /// Watches that checkout while an agent works.
    pub activity: Arc<dyn FileActivity>,
    /// Reads and writes that checkout's files.
    pub files: Arc<dyn ProjectFiles>,
    /// Reads those of its files that plugins may.
    pub plugin_files: Arc<dyn PluginFiles>,
    /// What the worker's sandbox has refused or undone.
    pub incidents: Arc<dyn Incidents>,
}

/// Opens checkouts for the numbered workers, which run side by side.
pub trait WorkerFactory: Send + Sync {
    /// Opens a checkout for the story worker with this number.
    fn open_checkout(&self, worker: u32, start: &CheckoutStart) -> Result<WorkerEnv, Halt>;
    /// Frees the checkout of a worker that has ended, for the next one to use.
    fn release_checkout(&self, worker: u32) -> Result<(), Halt>;
    /// Opens the lead's checkout for a work unit, with only these directories writable.
    fn open_dirs(&self, worker: u32, directories: &[String]) -> Result<WorkerEnv, Halt>;
}

/// What a worker's checkout holds when it is opened.
#[derive(Debug, Clone, PartialEq)]
pub enum CheckoutStart {
    /// This commit, with the user's uncommitted edits.
    Fresh(CommitId),
    /// What the worker had left in it or, if that is gone, its last snapshot.
    Resumed(SnapshotId),
}

/// An attempt whose effects on the repository have not been reconciled yet.
#[derive(Debug, Clone, PartialEq)]
pub struct OpenAttempt {
    /// The checkout as it was when the attempt started.
    pub snapshot_before: SnapshotId,
    /// When the attempt started.
    pub started_at: Timestamp,
    /// Whether the attempt was allowed to edit. If not, all that it did is shelved.
    pub may_edit: bool,
}

/// What [`Snapshots::reconcile`] had to do.
#[derive(Debug, Default)]
pub struct Reconciled {
    /// What a reviewer should be told.
    pub remarks: Vec<String>,
    /// The edits of an attempt that was not allowed any.
    pub shelf: Option<Shelf>,
}

/// A pattern for git to ignore.
#[derive(Debug)]
pub struct IgnoreRule<'a> {
    /// The pattern, in the syntax of `.gitignore`.
    pub pattern: &'a str,
    /// Whether it goes into `.gitignore`, and so to everyone.
    pub is_shared: bool,
    /// New files that the pattern must not hide.
    pub keep: &'a [String],
}

/// A commit to make.
#[derive(Debug)]
pub struct CommitRequest<'a> {
    /// Identifies the request, so that repeating it after a crash makes no second commit.
    pub label: &'a str,
    /// The commit's message.
    pub message: &'a str,
    /// The id of the story that it is for, which goes into a trailer.
    pub story: Option<&'a str>,
    /// Whether to commit even with no change, so that the backlog can be added later.
    pub allow_empty: bool,
    /// How long the hooks may take.
    pub time_limit: Duration,
}

/// What became of a [`CommitRequest`].
#[derive(Debug, Clone, PartialEq)]
pub enum Proposal {
    /// The commit exists, and is pending.
    Made,
    /// The run has no uncommitted changes.
    NothingToCommit,
    /// The commit was refused, for this reason.
    Refused(String),
    /// The files have passed, and a hook has refused the message.
    MessageRefused(String),
}

/// Changes that were shelved because no commit could hold them.
#[derive(Debug)]
pub struct Uncommittable {
    /// The shelf that holds the changes.
    pub shelf: Shelf,
    /// The files that are now as last committed, so that the agent can change them again.
    pub reset: Vec<String>,
}

/// What became of delivering commits.
#[derive(Debug, Clone, PartialEq)]
pub enum CommitDelivery {
    /// The user's branch has the commits.
    Delivered,
    /// Another git command holds a lock, and may soon be done.
    Locked,
    /// The commits cannot be delivered, for this reason.
    Obstructed(String),
}

/// What became of delivering uncommitted changes.
#[derive(Debug, Clone, PartialEq)]
pub enum PatchDelivery {
    /// The user's checkout has all the changes already.
    NothingToDeliver,
    /// The changes were applied to the user's checkout.
    Delivered {
        /// Names the stored files from before and after, for `ralph undo`.
        patch: String,
        /// The user's uncommitted versions of files in which the run replaced their lines.
        replaced: Option<Shelf>,
    },
    /// The changes cannot be delivered, for this reason.
    Obstructed(String),
}

/// What the user's checkout has not received.
#[derive(Debug, Default)]
pub struct Undelivered {
    /// Changes to files that git sees.
    pub changes: Option<Shelf>,
    /// Files that the run made or changed, and that git ignores.
    pub ignored: Option<Shelf>,
    /// New files in ignored build directories, which were removed before the checks.
    pub build_output: Option<Shelf>,
}
