//! Takes what a run has delivered out of the user's checkout or, for a run in place, puts that
//! checkout back to a snapshot. An undo is recorded in the journal, so another can take it back.

mod deliveries;
mod items;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use ralph_config::{Flags, Mode};
use ralph_journal::RunDir;
use ralph_model::checkout::Snapshots;
use ralph_model::text::{headline, list};
use ralph_model::{Diagnostic, SnapshotId, Step};
use ralph_workspace::{Restored, Revert, RevertRequest, UndoPlan};
use serde::Serialize;

use crate::app::App;
use crate::checkout::{
    Target, UserCheckout, linked_worktrees, point_out_unsaved_work, repair_store,
};
use crate::stored_run::StoredRun;
use crate::undo::deliveries::DeliveryLog;

/// A step of a run that can be gone back to.
#[derive(Serialize)]
pub struct UndoPoint {
    /// The number of its record.
    pub step: u64,
    /// When it happened.
    pub at: Timestamp,
    /// What had just happened, or was about to.
    pub description: String,
    #[serde(skip)]
    snapshot: SnapshotId,
}

/// An undo that is about to be made.
pub struct UndoPreview<'a> {
    /// The step that it goes back to.
    pub point: &'a UndoPoint,
    /// What it changes.
    pub plan: UndoPlan,
    /// Whether the run worked in place. If so, the user's later changes to those files go too.
    pub is_in_place: bool,
}

/// Asks a person whether to go on with an undo. An error calls it off.
pub type Confirm<'a> = &'a dyn Fn(UndoPreview<'_>) -> Result<(), Diagnostic>;

/// Goes back to step `to`. With none, it takes back the last undo, or else goes to the run's start.
pub fn undo(
    app: &App,
    dir: &RunDir,
    to: Option<u64>,
    confirm: Option<Confirm<'_>>,
) -> Result<(UndoPoint, Restored), Diagnostic> {
    let run = StoredRun::read(dir.clone())?;
    let app = &run.app(app)?;
    let workflow = run.workflow()?;
    let user = UserCheckout::for_run(app, &workflow, &run.flags)?;
    // Unlike a loop's run, an undo shares the checkout with nobody.
    let _lock = user.lock_destination(
        app,
        &Flags {
            mode: Mode::Pipeline,
            ..run.flags
        },
    )?;
    if let Some(repository) = &user.repository {
        repository.check_index()?;
    }
    // Only now, under the lock, is it certain that nobody is adding to the journal.
    let mut run = StoredRun::read(dir.clone())?;
    ralph_process::kill_run_processes(&dir.id);
    repair_store(app, dir)?;
    // Nothing may change unless it can be recorded, or no later undo could take it back.
    dir.open_journal(run.journal_length)?;

    let last = run.state.seq();
    let step = to.or(run.state.undone_from()).unwrap_or(1);
    let point = points(dir)?
        .into_iter()
        .rfind(|it| it.step <= step && step <= last);
    let point = point.ok_or(Diagnostic::new(
        format!("run {} has no step {step}", dir.id),
        "`ralph undo --list` shows its steps.",
    ))?;
    let label = format!("undo-{}", last + 1);
    let undone = Step::Undone {
        to: point.step,
        from: run.state.undo_begun().unwrap_or(last + 1),
    };
    let mut worktrees =
        Vec::from_iter(linked_worktrees::named(&app.home, &format!("{}-", dir.id)).into_keys());
    worktrees.extend(run.flags.worktree().map(Path::to_owned));
    let shelve_worktrees = || {
        worktrees
            .iter()
            .try_for_each(|it| linked_worktrees::shelve(app, &user, dir, it))
    };

    let restored = if let Some(target) = Target::read(dir, &run.flags)? {
        let log = DeliveryLog::read(dir)?;
        let [removed, added] = log.between(last, point.step);
        // With `--worktree`, the user's file has the statuses only if git does not track it.
        let has_statuses = |path: &PathBuf| {
            run.flags.worktree().is_none() || user.repository.iter().all(|it| !it.tracks(path))
        };
        let backlog = workflow
            .backlog_file()
            .map(|it| user.project.join(&it.path))
            .filter(has_statuses);
        let edits = log.backlog_edits(dir, last, point.step)?;
        let revert = Revert::plan(RevertRequest {
            run_dir: &dir.path,
            label: &label,
            repository: user.repository.as_ref(),
            root: &user.root,
            branch: target.branch.as_deref(),
            removed,
            added,
            backlog: backlog.as_deref().map(|path| (path, edits)),
        })?;
        if let Some(confirm) = confirm {
            confirm(UndoPreview {
                point: &point,
                plan: revert.summary()?,
                is_in_place: false,
            })?;
        }
        shelve_worktrees()?;
        let restored = revert.apply()?;
        run.append(Step::UndoStarted, run.state.snapshot().cloned())?;
        run.append(undone, None)?;
        restored
    } else {
        let mut workspace = user.open_in_place(dir, &workflow, Some(&run.state))?;
        let plan = workspace.plan_undo(&point.snapshot)?;
        if let Some(confirm) = confirm {
            confirm(UndoPreview {
                point: &point,
                plan,
                is_in_place: true,
            })?;
        }
        run.append(Step::UndoStarted, Some(workspace.snapshot()?))?;
        let restored = workspace.restore(&label, &point.snapshot)?;
        run.append(undone, Some(workspace.snapshot()?))?;
        shelve_worktrees()?;
        restored
    };
    items::follow(app, dir, &workflow, [last, point.step])?;
    point_out_unsaved_work(app, &user.root, dir);
    Ok((point, restored))
}

/// The steps of a run that can be gone back to, oldest first.
pub fn points(run: &RunDir) -> Result<Vec<UndoPoint>, Diagnostic> {
    let mut points = Vec::new();
    let mut phase = String::new();
    run.read(|record| {
        let description = match &record.step {
            _ if record.worker.is_some() => return,
            Step::PhaseEntered { phase: name, .. } => return phase = name.to_string(),
            Step::FannedOut { .. } => format!("before the work units, in {phase}"),
            Step::RunStarted { .. } => "the start of the run".to_owned(),
            Step::RunResumed { .. } => "a resumption".to_owned(),
            Step::IterationStarted { number, story, .. } => {
                let at = story
                    .as_ref()
                    .map(|it| format!(", at {}", headline(&it.id, 60)));
                format!("before iteration {number}{}", at.unwrap_or_default())
            }
            Step::AttemptStarted { attempt, .. } => format!("before attempt {attempt}, in {phase}"),
            Step::AttemptSettled => format!("after an attempt, in {phase}"),
            Step::Committed { commits } => {
                let subjects = commits.iter().map(|it| headline(&it.subject, 60));
                format!("after committing {}", list(subjects))
            }
            Step::RunStopped { .. } => "a stop of the run".to_owned(),
            Step::UndoStarted => "before an undo".to_owned(),
            _ => return,
        };
        if let Some(snapshot) = record.snapshot {
            points.push(UndoPoint {
                step: record.seq,
                at: record.at,
                description,
                snapshot,
            });
        }
    })?;
    Ok(points)
}
