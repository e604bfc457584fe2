//! Opens the checkouts of a run, new or resumed.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use ralph_config::Flags;
use ralph_engine::State;
use ralph_journal::RunDir;
use ralph_model::{Diagnostic, Halt, SnapshotId, WorkerId, Workflow};
use ralph_workspace::{
    Copies, CopySettings, LeftOut, Repository, Slot, UserBranch, WorkerCopies, Workspace,
    repair_snapshots,
};

use crate::display;
use crate::machine::AppContext;
use crate::site::RunCheckout;
use crate::target::{Target, linked_worktrees, shelve_worktree};

/// What is needed to open them.
pub(crate) struct CheckoutRequest<'a> {
    pub machine: &'a AppContext,
    pub site: &'a RunCheckout,
    pub dir: &'a RunDir,
    pub workflow: &'a Workflow,
    pub flags: &'a Flags,
    /// `None` in place.
    pub target: Option<&'a Target>,
    /// `None` for a new run.
    pub state: Option<&'a State>,
}

pub(crate) struct Checkouts {
    pub lead: Workspace,
    pub destination: UserBranch,
    /// `None` if no story will have a worker of its own.
    pub workers: Option<WorkerCopies>,
    pub left_out: LeftOut,
}

impl CheckoutRequest<'_> {
    pub(crate) fn open(&self) -> Result<Checkouts, Halt> {
        let Self {
            machine,
            site,
            dir,
            workflow,
            state,
            ..
        } = *self;
        match state {
            Some(_) => repair_store(dir)?,
            None => {
                let earlier = machine.project_runs().find(|it| it.id != dir.id);
                earlier
                    .iter()
                    .try_for_each(|it| Workspace::share_snapshots(&dir.path, &it.path))?;
            }
        }
        let mut user = site
            .repository
            .clone()
            .filter(|_| !Repository::has_stand_in(&dir.path));
        let branch = match self.target {
            Some(target) => target.branch.clone(),
            None => user.as_ref().map(Repository::branch).transpose()?.flatten(),
        };
        let has_workers = workflow.backlog().is_some_and(|spec| {
            spec.has_workers() || state.is_some_and(|it| it.assignments().next().is_some())
        });
        user.iter_mut().try_for_each(Repository::note_filters)?;
        let needs_copies = has_workers || self.target.is_some();
        let copies = needs_copies
            .then(|| self.copies(user.clone(), branch.clone()))
            .transpose()?;
        let snapshot = state.and_then(State::snapshot);
        let lead = match copies.as_ref().filter(|_| self.target.is_some()) {
            Some(copies) => copies.open_lead(snapshot)?,
            None => site.open_in_place(dir, workflow, state)?,
        };
        let backlog = workflow.backlog().map(|spec| spec.path.as_path());
        let killed = state.filter(|it| it.result().is_none() && it.has_undelivered_commits());
        Ok(Checkouts {
            destination: UserBranch::new(user, branch, &dir.id, backlog)
                .after_kill(killed.map(State::last_at)),
            left_out: copies
                .as_ref()
                .map(|it| it.left_out().clone())
                .unwrap_or_default(),
            workers: copies
                .filter(|_| has_workers)
                .map(|it| WorkerCopies::new(it, &lead)),
            lead,
        })
    }

    fn copies(
        &self,
        user: Option<Repository>,
        branch: Option<String>,
    ) -> Result<Arc<Copies>, Diagnostic> {
        let Self {
            machine,
            site,
            dir,
            workflow,
            flags,
            ..
        } = *self;
        let copies = Copies::new(CopySettings {
            home: &machine.home,
            run_dir: &dir.path,
            workflow,
            user,
            project: &site.project,
            sandbox: &site.outside,
            identity: &site.identity,
            branch,
            is_apart: flags.worktree().is_some(),
        })?;
        // The linked worktrees of a run of format 1 become copies.
        match flags.worktree() {
            Some(directory) if Target::is_saved_in(dir) => shelve_worktree(site, dir, directory)?,
            Some(directory) => copies.adopt_worktree(WorkerId::Lead, directory)?,
            None => {}
        }
        for (directory, number) in linked_worktrees(machine, &format!("{}-", dir.id)) {
            number.parse().map_or(Ok(()), |it| {
                copies.adopt_worktree(WorkerId::Numbered(it), &directory)
            })?;
        }
        Ok(copies)
    }
}

/// Lets a run go on although a power cut has taken some of its snapshots.
pub(crate) fn repair_store(dir: &RunDir) -> Result<(), Diagnostic> {
    let mut series: BTreeMap<Option<u32>, Vec<SnapshotId>> = BTreeMap::new();
    dir.read(|record| {
        series
            .entry(record.worker)
            .or_default()
            .extend(record.snapshot)
    })?;
    if repair_snapshots(&dir.path, &Vec::from_iter(series.into_values()))? {
        display::warning(&format!(
            "run {} has lost a snapshot, as in a power cut, so the nearest one stands in for it",
            dir.id
        ));
    }
    Ok(())
}

/// Says where a killed run has work in copies of the checkout at `root`, which it will not open again.
pub(crate) fn point_out_unsaved_work(machine: &AppContext, root: &Path, dir: &RunDir) {
    for slot in Slot::unused(&machine.home, root) {
        if slot.run_with_unsaved_work().as_ref() == Some(&dir.id) {
            display::note(&format!(
                "What the run had not finished is in `{}`.",
                slot.directory().display()
            ));
        }
    }
}
