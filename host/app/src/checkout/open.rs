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

use super::linked_worktrees;
use crate::app::App;
use crate::checkout::target::Target;
use crate::checkout::user::UserCheckout;

/// What is needed to open a run's checkouts.
#[derive(Clone, Copy)]
pub(crate) struct CheckoutRequest<'a> {
    pub app: &'a App,
    pub user: &'a UserCheckout,
    pub dir: &'a RunDir,
    pub workflow: &'a Workflow,
    pub flags: &'a Flags,
    /// Where the run delivers, or `None` if it works in place.
    pub target: Option<&'a Target>,
    /// The state that the run is resumed from, or `None` if it is new.
    pub state: Option<&'a State>,
}

/// The open checkouts of a run.
pub(crate) struct RunCheckouts {
    /// The lead worker's checkout: a copy, or for a run in place the user's own.
    pub lead: Workspace,
    /// The user's branch, to which work is delivered.
    pub destination: UserBranch,
    /// Makes the checkouts of numbered workers, if any story will have one.
    pub workers: Option<WorkerCopies>,
    /// What was too large to copy.
    pub left_out: LeftOut,
}

impl CheckoutRequest<'_> {
    pub(crate) fn open(self) -> Result<RunCheckouts, Halt> {
        let Self {
            app,
            user,
            dir,
            workflow,
            target,
            state,
            ..
        } = self;
        if state.is_some() {
            repair_store(app, dir)?;
        } else if let Some(previous) = app.project_runs().find(|it| it.id != dir.id) {
            Workspace::share_snapshots(&dir.path, &previous.path)?;
        }
        let mut repository = user.repository_of(dir);
        let branch = match (target, &repository) {
            (Some(target), _) => target.branch.clone(),
            (None, Some(repository)) => repository.branch()?,
            (None, None) => None,
        };
        if let Some(repository) = &mut repository {
            repository.note_filters()?;
        }
        let had_workers = state.is_some_and(|it| it.assignments().next().is_some());
        let backlog = workflow.backlog();
        let has_workers = backlog.is_some_and(|it| it.has_workers() || had_workers);
        let mut copies = None;
        if has_workers || target.is_some() {
            copies = Some(self.copies(repository.clone(), branch.clone())?);
        }
        let lead = match &copies {
            Some(copies) if target.is_some() => {
                copies.open_lead(state.and_then(State::snapshot))?
            }
            _ => user.open_in_place(dir, workflow, state)?,
        };

        let killed = state.filter(|it| it.result().is_none() && it.has_undelivered_commits());
        let backlog_file = workflow.backlog_file().map(|it| &*it.path);
        let destination = UserBranch::new(repository, branch, &dir.id, backlog_file);
        let left_out = copies.as_ref().map(|it| it.left_out().clone());
        Ok(RunCheckouts {
            destination: destination.after_kill(killed.map(State::last_at)),
            left_out: left_out.unwrap_or_default(),
            workers: copies
                .filter(|_| has_workers)
                .map(|it| WorkerCopies::new(it, &lead)),
            lead,
        })
    }

    /// Sets up the making of copies, and turns the linked worktrees of a run of format 1 into some.
    fn copies(
        self,
        repository: Option<Repository>,
        branch: Option<String>,
    ) -> Result<Arc<Copies>, Diagnostic> {
        let Self { app, user, dir, .. } = self;
        let copies = Copies::new(CopySettings {
            home: &app.home,
            run_dir: &dir.path,
            workflow: self.workflow,
            user: repository,
            project: &user.project,
            sandbox: &user.base_sandbox,
            identity: &user.identity,
            branch,
            is_apart: self.flags.worktree().is_some(),
        })?;
        match self.flags.worktree() {
            Some(path) if Target::is_saved_in(dir) => {
                linked_worktrees::shelve(app, user, dir, path)?
            }
            Some(path) => copies.adopt_worktree(WorkerId::Lead, path)?,
            None => {}
        }
        for (path, number) in linked_worktrees::named(&app.home, &format!("{}-", dir.id)) {
            if let Ok(number) = number.parse() {
                copies.adopt_worktree(WorkerId::Numbered(number), &path)?;
            }
        }
        Ok(copies)
    }
}

/// Repairs a run's snapshot store, so that it can go on after a power cut has damaged that.
pub(crate) fn repair_store(app: &App, run: &RunDir) -> Result<(), Diagnostic> {
    let mut by_worker: BTreeMap<Option<u32>, Vec<SnapshotId>> = BTreeMap::new();
    run.read(|record| {
        by_worker
            .entry(record.worker)
            .or_default()
            .extend(record.snapshot)
    })?;
    if repair_snapshots(&run.path, &Vec::from_iter(by_worker.into_values()))? {
        app.warn(format!(
            "run {} has lost a snapshot, as in a power cut, so the nearest one stands in for it",
            run.id
        ));
    }
    Ok(())
}

/// Says where a killed run has left work in copies of the checkout at `root`, when it is not going
/// to open those again.
pub(crate) fn point_out_unsaved_work(app: &App, root: &Path, run: &RunDir) {
    for slot in Slot::unused(&app.home, root) {
        if slot.run_with_unsaved_work().is_some_and(|id| run.id == id) {
            let path = slot.directory().display();
            app.note(format!("What the run had not finished is in `{path}`."));
        }
    }
}
