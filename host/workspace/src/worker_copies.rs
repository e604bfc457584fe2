//! Copies for numbered workers. Each is made from the lead's checkout, and goes from one story to
//! the next without being copied again.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use ralph_model::WorkerId;
use ralph_model::checkout::CheckoutStart;
use ralph_util::lock;

use crate::checkout::ledger::Ledger;
use crate::checkout::rebase::Rebase;
use crate::checkout::state::{Checkout, RunChanges, Shared};
use crate::content::Files;
use crate::copies::{self, Copies};
use crate::copy::checkout_copy::CheckoutCopy;
use crate::error::Result;
use crate::git::repository::Repository;
use crate::open;
use crate::path::RepoPath;
use crate::workspace::Workspace;

/// A copy that a worker is using, or has finished with.
struct Lease {
    shared: Shared,
    /// The user's edits in the lead's checkout when the copy was opened.
    user_versions: Files,
}

/// Opens and reuses the copies of one run's numbered workers.
pub struct WorkerCopies {
    copies: Arc<Copies>,
    lead: Repository,
    lead_shared: Shared,
    lead_backlog: Option<RepoPath>,
    in_use: Mutex<BTreeMap<u32, Lease>>,
    idle: Mutex<Vec<Lease>>,
}

impl WorkerCopies {
    /// Prepares to copy the lead worker's checkout, and copies nothing yet.
    pub fn new(copies: Arc<Copies>, lead: &Workspace) -> Self {
        Self {
            copies,
            lead: lead.0.repository.clone(),
            lead_shared: lead.0.shared.clone(),
            lead_backlog: lead.0.backlog.clone(),
            in_use: Mutex::default(),
            idle: Mutex::default(),
        }
    }

    /// Opens a copy for the worker with this number.
    pub fn open(&self, number: u32, start: &CheckoutStart) -> Result<Workspace> {
        let worker = WorkerId::Numbered(number);
        let lead = self.lead_shared.lock().ledger.clone();
        let mut user_versions = lead.user_versions();
        user_versions.retain(|path, _| Some(path) != self.lead_backlog.as_ref());
        let checkout = match start {
            CheckoutStart::Resumed(snapshot) => {
                let copy = CheckoutCopy::claim(&self.copies.source, worker)?;
                copies::resume(copy, Some(&self.lead), snapshot)?
            }
            CheckoutStart::Fresh(commit) => {
                let mut checkout = match self.reuse(worker, &user_versions)? {
                    Some(checkout) => checkout,
                    None => self.copy_lead(worker, &lead)?,
                };
                if checkout.ledger.accepted.as_ref() != Some(commit) {
                    Rebase::new(&mut checkout, commit)?.pick()?;
                }
                let ledger = &mut checkout.ledger;
                ledger.base.clone_from(&ledger.accepted);
                ledger.cycle_start = None;
                ledger.committed.clear();
                ledger.conflicts.clear();
                ledger.commits_backlog = lead.commits_backlog;
                checkout
            }
        };
        let lease = Lease {
            shared: checkout.shared.clone(),
            user_versions,
        };
        lock(&self.in_use).insert(number, lease);
        Ok(Workspace(checkout))
    }

    /// Offers the copy of a worker that has ended to the next one.
    pub fn release(&self, number: u32) {
        let lease = lock(&self.in_use).remove(&number);
        lock(&self.idle).extend(lease);
    }

    /// Opens an idle copy, if there is one that has the same edits of the user's and no work.
    fn reuse(&self, worker: WorkerId, user_versions: &Files) -> Result<Option<Checkout>> {
        let lease = lock(&self.idle).pop();
        let Some(lease) = lease.filter(|it| it.user_versions == *user_versions) else {
            return Ok(None);
        };
        let left = std::mem::take(&mut *lease.shared.lock());
        let Some(mut copy) = left.released_copy else {
            return Ok(None);
        };
        copy.worker = worker;
        let checkout = open::copy(copy.repository()?, Some(left.ledger), copy)?;
        // What the last story has left behind must not become part of the next.
        if checkout.run_changes()? != RunChanges::default() {
            return Ok(None);
        }
        tracing::debug!(?worker, "reusing an idle copy");
        checkout.copy()?.reserve()?;
        Ok(Some(checkout))
    }

    fn copy_lead(&self, worker: WorkerId, lead: &Ledger) -> Result<Checkout> {
        let copy = CheckoutCopy::claim(&self.copies.source, worker)?;
        let repository = copy.fill(Some(&self.lead))?;
        let mut checkout = copies::begin(copy, repository)?;
        let ledger = &mut checkout.ledger;
        ledger.has_installed = lead.has_installed;
        // The lead's build artifacts have come along, and have just been taken for the user's.
        let artifacts = lead.build_artifacts.keys();
        for path in artifacts.filter(|it| !lead.user_edits.contains_key(it)) {
            ledger.synced.remove(path);
            if let Some(edit) = ledger.user_edits.remove(path) {
                ledger.build_artifacts.insert(path.clone(), edit.with);
            }
        }
        Ok(checkout)
    }
}
