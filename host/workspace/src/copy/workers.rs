//! Copies for numbered workers. Each is made from the lead's checkout, and goes from one story to
//! the next without being copied again.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ralph_model::checkout::CheckoutStart;
use ralph_model::{Halt, WorkerId};

use super::rebase::Rebase;
use super::{Copies, Origin};
use crate::ledger::Ledger;
use crate::scan::Files;
use crate::{Repository, Result, Workspace};

/// What a checkout has told others of itself.
#[derive(Default)]
pub(crate) struct Report {
    /// Its ledger, as of its latest snapshot.
    pub ledger: Ledger,
    /// Set when the workspace of a copy is dropped, if a snapshot has all its work.
    pub origin: Option<Origin>,
}

/// A copy that a worker is using, or has finished with.
struct Lease {
    report: Arc<Mutex<Report>>,
    /// The user's edits in the lead's checkout when the copy was made.
    baseline: Files,
}

/// Opens and reuses the copies of one run's numbered workers.
pub struct WorkerCopies {
    copies: Arc<Copies>,
    lead: Repository,
    lead_report: Arc<Mutex<Report>>,
    lead_backlog: Option<crate::path::RepoPath>,
    in_use: Mutex<BTreeMap<u32, Lease>>,
    idle: Mutex<Vec<Lease>>,
}

impl WorkerCopies {
    pub fn new(copies: Arc<Copies>, lead: &Workspace) -> Self {
        Self {
            copies,
            lead: lead.repository.clone(),
            lead_report: Arc::clone(&lead.report),
            lead_backlog: lead.backlog.clone(),
            in_use: Mutex::default(),
            idle: Mutex::default(),
        }
    }

    pub fn open(&self, number: u32, start: &CheckoutStart) -> Result<Workspace, Halt> {
        let worker = WorkerId::Numbered(number);
        let lead = lock(&self.lead_report).ledger.clone();
        let edits = lead
            .user_edits
            .iter()
            .filter(|(path, _)| Some(*path) != self.lead_backlog.as_ref());
        let baseline: Files = edits
            .map(|(path, edit)| (path.clone(), edit.with.clone()))
            .collect();
        let copy = match start {
            CheckoutStart::Resumed(snapshot) => {
                self.copies
                    .resume(self.copies.claim(worker)?, Some(&self.lead), snapshot)?
            }
            CheckoutStart::Fresh(commit) => {
                let mut copy = match self.reuse(worker, &baseline)? {
                    Some(copy) => copy,
                    None => self.fill(worker, &lead)?,
                };
                if copy.ledger.accepted.as_deref() != Some(commit.as_str()) {
                    Rebase::new(&mut copy, commit.as_str())?.pick()?;
                }
                let ledger = &mut copy.ledger;
                ledger.base.clone_from(&ledger.accepted);
                ledger.cycle_start = None;
                ledger.committed.clear();
                ledger.conflicts.clear();
                ledger.commits_backlog = lead.commits_backlog;
                copy
            }
        };
        lock(&self.in_use).insert(
            number,
            Lease {
                report: Arc::clone(&copy.report),
                baseline,
            },
        );
        Ok(copy)
    }

    /// Offers the copy of a worker that has ended to the next one.
    pub fn release(&self, number: u32) {
        let lease = lock(&self.in_use).remove(&number);
        lock(&self.idle).extend(lease);
    }

    fn reuse(&self, worker: WorkerId, baseline: &Files) -> Result<Option<Workspace>> {
        let lease = lock(&self.idle)
            .pop()
            .filter(|lease| lease.baseline == *baseline);
        let Some(report) = lease.map(|lease| std::mem::take(&mut *lock(&lease.report))) else {
            return Ok(None);
        };
        let Some(origin) = report.origin.map(|origin| Origin { worker, ..origin }) else {
            return Ok(None);
        };
        let Copies {
            run_dir, workflow, ..
        } = &*self.copies;
        let copy = Workspace::open_copy(
            origin.repository()?,
            run_dir,
            workflow,
            Some(report.ledger),
            origin,
        )?;
        // What the last story has left behind must not become part of the next.
        if copy.run_changes()? != Default::default() {
            return Ok(None);
        }
        self.copies.reserve(&copy).map(|()| Some(copy))
    }

    fn fill(&self, worker: WorkerId, lead: &Ledger) -> Result<Workspace> {
        let origin = self.copies.claim(worker)?;
        let repository = origin.fill(Some(&self.lead))?;
        let mut copy = self.copies.begin(origin, repository)?;
        copy.ledger.has_installed = lead.has_installed;
        for path in lead
            .build_artifacts
            .keys()
            .filter(|path| !lead.user_edits.contains_key(path))
        {
            copy.ledger.synced.remove(path);
            if let Some(edit) = copy.ledger.user_edits.remove(path) {
                copy.ledger.build_artifacts.insert(path.clone(), edit.with);
            }
        }
        Ok(copy)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
