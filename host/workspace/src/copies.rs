//! Opens a run's copies of the user's checkout: new ones, and those of a run that is resumed.

use std::path::Path;
use std::sync::Arc;

use ralph_model::{SnapshotId, WorkerId};

use crate::checkout::snapshot::Snapshot;
use crate::checkout::state::Checkout;
use crate::checkout::{attribution, history, repair, setup};
use crate::copy::checkout_copy::CheckoutCopy;
use crate::copy::limit::LeftOut;
use crate::copy::source::{CopySettings, CopySource};
use crate::error::Result;
use crate::git::repository::Repository;
use crate::store::Store;
use crate::workspace::Workspace;
use crate::{disk, open};

/// Makes one run's copies of the user's checkout.
pub struct Copies {
    pub(crate) source: Arc<CopySource>,
}

impl Copies {
    /// Looks at the user's checkout, and copies nothing yet.
    pub fn new(settings: CopySettings<'_>) -> Result<Arc<Self>> {
        let source = Arc::new(CopySource::new(settings)?);
        Ok(Arc::new(Self { source }))
    }

    /// Returns what is too large to be copied.
    pub fn left_out(&self) -> &LeftOut {
        &self.source.left_out
    }

    /// Opens the lead worker's copy: a new one like the user's checkout, or the one at `snapshot`.
    pub fn open_lead(&self, snapshot: Option<&SnapshotId>) -> Result<Workspace> {
        let source = &self.source;
        let user = source.user.as_ref();
        let copy = CheckoutCopy::claim(source, WorkerId::Lead)?;
        if let Some(snapshot) = snapshot {
            return resume(copy, user, snapshot).map(Workspace);
        }
        if let Some(user) = user {
            user.refuse_to_overwrite(&source.workflow)?;
            user.exclude_paths(&source.own_files)?;
        }
        let repository = copy.fill(user)?;
        if let Some(tip) = source.users_tip()?.filter(|_| source.is_apart) {
            // Such a run starts from the branch's commit, without the user's uncommitted edits.
            repository.git.reset("--hard", tip.as_str())?;
            let kept = source.workflow.worktree.copy.iter();
            let command = repository.git.command("clean --quiet -fd");
            command
                .args(kept.flat_map(|pattern| ["-e", pattern]))
                .run()?;
            fs_err::create_dir_all(&repository.project)?;
        }
        begin(copy, repository).map(Workspace)
    }

    /// Turns the linked worktree, in which a run of format 1 had this worker, into a copy with all
    /// that it holds.
    pub fn adopt_worktree(&self, worker: WorkerId, directory: &Path) -> Result<()> {
        let Some(user) = &self.source.user else {
            return Ok(());
        };
        if let Ok(Some(worktree)) = Repository::discover(directory, &self.source.sandbox)
            && worktree.root == directory
            && worktree.common_dir == user.common_dir
        {
            let copy = CheckoutCopy::claim(&self.source, worker)?;
            copy.fill(Some(&worktree))?;
            copy.reserve()?;
            disk::remove_all(directory)?;
        }
        user.forget_worktree(directory)
    }
}

/// Opens a copy that has just been filled. All that is uncommitted in it is the user's.
pub(crate) fn begin(copy: CheckoutCopy, repository: Repository) -> Result<Checkout> {
    let mut checkout = open::copy(repository, None, copy)?;
    // The first scan has noted in the index what is on disk, which the slot's next use can reuse.
    let copy = checkout.copy()?;
    if let Some(git_dir) = copy.git_dir().filter(|_| !copy.source.is_apart) {
        git_dir.save_index()?;
    }
    let mut synced = checkout.scan.files.clone();
    synced.retain(|path, _| !checkout.is_backlog(path));
    checkout.ledger.synced = synced;
    setup::run_configured(&mut checkout)?;
    checkout.copy()?.reserve()?;
    Ok(checkout)
}

/// Opens a copy as its worker left it. If another has had its slot since, it is made anew from
/// `original`, and rolled back to the snapshot.
pub(crate) fn resume(
    mut copy: CheckoutCopy,
    original: Option<&Repository>,
    id: &SnapshotId,
) -> Result<Checkout> {
    let snapshot = Snapshot::load(&Store::open(&copy.source.run_dir)?, id)?;
    let is_intact = copy.is_intact();
    tracing::debug!(snapshot = %id, is_intact, "resuming in a copy");
    if !is_intact {
        copy.fill(original)?;
    }
    copy.is_resumed = true;
    copy.is_new = false;
    let repository = copy.repository()?;
    let mut ledger = snapshot.ledger.clone();
    copy.repair_git(&repository, ledger.accepted.as_ref())?;
    if !is_intact {
        // The first scan of the new copy then has no commits to compare.
        ledger.anchor = repository.git.head()?;
    }
    let mut checkout = open::copy(repository, Some(ledger), copy)?;
    history::forget_lost_cycle_start(&mut checkout)?;
    if !is_intact {
        let git_dirs = checkout.ledger.git_dirs.clone();
        repair::roll_back(&mut checkout, snapshot)?;
        checkout.ledger.git_dirs = git_dirs;
        attribution::note_ignored(&mut checkout);
        if !setup::run_configured(&mut checkout)? && checkout.ledger.has_installed {
            setup::install_locked(&mut checkout)?;
        }
    }
    checkout.copy()?.reserve()?;
    Ok(checkout)
}
