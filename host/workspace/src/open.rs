//! Opens a checkout for a run: the user's own, or a copy that has been filled.

use std::path::Path;

use ralph_model::{SnapshotId, Workflow};

use crate::checkout::ledger::Ledger;
use crate::checkout::snapshot::Snapshot;
use crate::checkout::state::{Checkout, Scan, Shared};
use crate::checkout::{attribution, history};
use crate::content::Files;
use crate::copy::checkout_copy::CheckoutCopy;
use crate::error::Result;
use crate::files::ConfinedFiles;
use crate::git::repository::Repository;
use crate::git::sign::Signer;
use crate::shelves::ShelfDir;
use crate::store::Store;
use crate::{disk, trial};

/// Opens the user's own checkout, as [`crate::Workspace::open_in_place`] describes.
pub(crate) fn in_place(
    repository: Repository,
    run_dir: &Path,
    workflow: &Workflow,
    snapshot: Option<&SnapshotId>,
    was_at_rest: bool,
) -> Result<Checkout> {
    let Some(id) = snapshot else {
        repository.refuse_to_overwrite(workflow)?;
        let checkout = open(repository, run_dir, workflow, None, was_at_rest, None)?;
        history::pin_start(&checkout)?;
        return Ok(checkout);
    };
    let ledger = Snapshot::load(&Store::open(run_dir)?, id)?.ledger;
    open(
        repository,
        run_dir,
        workflow,
        Some(ledger),
        was_at_rest,
        None,
    )
}

/// Opens a copy. Without a ledger, all that is uncommitted in it is the user's.
pub(crate) fn copy(
    repository: Repository,
    ledger: Option<Ledger>,
    copy: CheckoutCopy,
) -> Result<Checkout> {
    // A run of format 1 had a linked worktree, with other git directories than the copy that has
    // taken its place.
    let is_adopted = |ledger: &Ledger| !ledger.git_dirs.has_own() && !repository.is_stand_in;
    let was_at_rest = !copy.is_resumed || ledger.as_ref().is_none_or(is_adopted);
    let source = copy.source.clone();
    open(
        repository,
        &source.run_dir,
        &source.workflow,
        ledger,
        was_at_rest,
        Some(copy),
    )
}

/// Protects the repository, ends any trial that a kill has cut short, and scans the files.
///
/// `was_at_rest` says that no agent has been at work unseen, so that every git directory in the
/// work tree can be taken for the user's.
fn open(
    mut repository: Repository,
    run_dir: &Path,
    workflow: &Workflow,
    ledger: Option<Ledger>,
    was_at_rest: bool,
    copy: Option<CheckoutCopy>,
) -> Result<Checkout> {
    let is_new = ledger.is_none();
    tracing::debug!(root = %repository.root.display(), is_new, was_at_rest, "opening a checkout");
    let git_dirs = repository.protect()?;
    let mut ledger = ledger.unwrap_or_default();
    if is_new {
        ledger.base = repository.git.head()?;
        ledger.accepted.clone_from(&ledger.base);
    }
    if was_at_rest {
        ledger.git_dirs = git_dirs;
    } else {
        repository.disable_hooks_except(&ledger.git_dirs)?;
    }
    let locate = |path: &Path| repository.locate(path);
    let hidden = Vec::from_iter(workflow.hidden_files().filter_map(locate));
    let artifacts = workflow.artifact_files().map(Path::new).filter_map(locate);
    repository.exclude_paths(&hidden)?;
    let protected = repository.sandbox.protected_paths();
    let scratch = repository.sandbox.scratch()?;
    let mut checkout = Checkout {
        run: disk::file_name(run_dir),
        own_files: artifacts.chain(hidden).collect(),
        backlog: workflow.backlog_file().and_then(|it| locate(&it.path)),
        source_folder: workflow
            .work_source()
            .and_then(|it| locate(it.folder.as_ref()?)),
        protected: protected.iter().filter_map(|it| locate(it)).collect(),
        prefix: repository.prefix(),
        files: ConfinedFiles::open(&repository.root)?,
        git_files: ConfinedFiles::open(&repository.git_dir)?,
        scratch_files: ConfinedFiles::open(scratch.path())?,
        scratch,
        store: Store::open(run_dir)?,
        shelves: ShelfDir {
            directory: run_dir.join("shelves"),
            prefix: repository.prefix(),
        },
        trial_dir: match &copy {
            Some(copy) => copy.trial_dir(),
            None => trial::dir_in_place(run_dir, &repository.root)?,
        },
        check_commands: workflow
            .checks
            .iter()
            .map(|it| it.command.clone())
            .collect(),
        signer: Signer::configured(&repository, &run_dir.join("signing"))?,
        ledger,
        scan: Scan::default(),
        copy,
        shared: Shared::default(),
        saved: None,
        head_diff: None,
        repository,
    };
    trial::end(&mut checkout)?;
    checkout.rescan()?;
    if is_new {
        attribution::note_surroundings(&mut checkout)?;
        checkout.ledger.commits_backlog = is_backlog_committed(&checkout)?;
        if !workflow.adopts_changes {
            let dirty = checkout.scan.dirty.keys().cloned().collect();
            attribution::attribute_to_user(&mut checkout, dirty, &Files::new())?;
        }
    }
    Ok(checkout)
}

/// Whether the backlog is tracked, and has no uncommitted change.
fn is_backlog_committed(checkout: &Checkout) -> Result<bool> {
    match &checkout.backlog {
        Some(path) if !checkout.is_dirty(path) => checkout
            .git()
            .has_object(&format!("HEAD:{}", path.display())),
        _ => Ok(false),
    }
}
