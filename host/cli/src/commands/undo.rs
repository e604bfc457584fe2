//! `ralph undo`: takes what a run has delivered out of the user's checkout or, for a run in place,
//! puts that checkout back to a snapshot.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ralph_config::{Flags, Mode};
use ralph_journal::RunDir;
use ralph_model::checkout::Snapshots;
use ralph_model::ports::Journal;
use ralph_model::text::{count, headline, list};
use ralph_model::{Diagnostic, Record, SnapshotId, Step};
use ralph_workspace::{Repository, Restored, Revert, RevertRequest, UndoPlan};
use serde::Serialize;
use serde_json::json;

use crate::args::UndoArgs;
use crate::checkouts::{point_out_unsaved_work, repair_store};
use crate::deliveries::DeliveryLog;
use crate::earlier::StoredRun;
use crate::exit::Status;
use crate::machine::AppContext;
use crate::site::RunCheckout;
use crate::target::{Target, linked_worktrees, shelve_worktree};
use crate::{ask, display};

/// A step that can be gone back to.
#[derive(Serialize)]
struct Point {
    step: u64,
    at: Timestamp,
    description: String,
    #[serde(skip)]
    snapshot: SnapshotId,
}

pub(crate) fn run(args: &UndoArgs) -> Result<Status, Diagnostic> {
    let mut machine = AppContext::here()?;
    crate::moved::follow(&machine)?;
    let dir = machine.find_run(args.subject.id.as_deref())?;
    if args.list {
        return list_points(&points(&dir)?, args);
    }
    let run = StoredRun::read(dir)?;
    run.enter(&mut machine)?;
    let workflow = run.workflow(&machine, &run.flags, false)?;
    let site = RunCheckout::survey(&machine, &workflow, &run.flags)?;
    let _lock = site.lock_for(
        &machine,
        &Flags {
            mode: Mode::Pipeline,
            ..run.flags.clone()
        },
    )?;
    site.repository
        .iter()
        .try_for_each(Repository::check_index)?;
    // Only now, under the lock, is it certain that nobody is adding to the journal.
    let StoredRun {
        dir,
        state,
        length,
        flags,
        ..
    } = StoredRun::read(run.dir)?;
    ralph_process::end_marked(&dir.id);
    repair_store(&dir)?;
    let (step, points) = (args.to.or(state.undone_from()).unwrap_or(1), points(&dir)?);
    let target = points
        .iter()
        .rfind(|it| it.step <= step)
        .filter(|_| step <= state.seq())
        .ok_or_else(|| {
            Diagnostic::new(
                format!("run {} has no step {step}", dir.id),
                "`ralph undo --list` shows its steps.",
            )
        })?;

    let from = state.seq() + 1;
    let label = format!("undo-{from}");
    let journal = dir.open_journal(length)?;
    let record = |seq, step, snapshot: Option<SnapshotId>| {
        journal.append(&Record {
            seq,
            at: Timestamp::now(),
            worker: None,
            step,
            snapshot,
        })
    };
    let undone = Step::Undone {
        to: target.step,
        from: state.undo_begun().unwrap_or(from),
    };
    let restored = if let Some(Target { branch }) = Target::of(&dir, &flags)? {
        let log = DeliveryLog::read(&dir)?;
        let [removed, added] = log.between(state.seq(), target.step);
        let backlog = workflow.backlog().map(|spec| site.project.join(&spec.path));
        // With `--worktree`, the user's file has the statuses only if git does not track it.
        let backlog = backlog.filter(|path| {
            flags.worktree().is_none() || site.repository.iter().all(|it| !it.tracks(path))
        });
        let revert = Revert::plan(RevertRequest {
            run_dir: &dir.path,
            label: &label,
            repository: site.repository.as_ref(),
            root: &site.root,
            branch: branch.as_deref(),
            removed,
            added,
            backlog: backlog.as_deref().zip(Some(log.backlog_changes(
                &dir,
                state.seq(),
                target.step,
            )?)),
        })?;
        if !args.yes {
            confirm(
                &dir,
                target,
                &revert.summary()?,
                "and keeps what you have changed since",
            )?;
        }
        shelve_worktrees(&machine, &site, &dir, &flags)?;
        let restored = revert.apply()?;
        record(from, Step::UndoStarted, state.snapshot().cloned())?;
        record(from + 1, undone, None)?;
        restored
    } else {
        let mut workspace = site.open_in_place(&dir, &workflow, Some(&state))?;
        let plan = workspace.plan_undo(&target.snapshot)?;
        if !args.yes {
            confirm(&dir, target, &plan, "whoever last changed them")?;
        }
        record(from, Step::UndoStarted, Some(workspace.snapshot()?))?;
        let restored = workspace.restore(&label, &target.snapshot)?;
        record(from + 1, undone, Some(workspace.snapshot()?))?;
        shelve_worktrees(&machine, &site, &dir, &flags)?;
        restored
    };
    point_out_unsaved_work(&machine, &site.root, &dir);
    report(&dir, target, &restored, args);
    Ok(if restored.not_restored.is_empty() {
        Status::Done
    } else {
        Status::WorkLeft
    })
}

/// Moves the linked worktrees of a run of format 1 onto its shelves.
fn shelve_worktrees(
    machine: &AppContext,
    site: &RunCheckout,
    dir: &RunDir,
    flags: &Flags,
) -> Result<(), Diagnostic> {
    let workers = linked_worktrees(machine, &format!("{}-", dir.id))
        .into_iter()
        .map(|it| it.0);
    workers
        .chain(flags.worktree().map(Into::into))
        .try_for_each(|directory| shelve_worktree(site, dir, &directory))
}

fn points(dir: &RunDir) -> Result<Vec<Point>, Diagnostic> {
    let (mut points, mut phase) = (Vec::new(), String::new());
    dir.read(|record| {
        let description = match &record.step {
            _ if record.worker.is_some() => return,
            Step::FannedOut { .. } => format!("before the work units, in {phase}"),
            Step::PhaseEntered { phase: name, .. } => return phase.clone_from(name),
            Step::RunStarted { .. } => "the start of the run".to_owned(),
            Step::RunResumed { .. } => "a resumption".to_owned(),
            Step::IterationStarted {
                number,
                story: Some(story),
                ..
            } => {
                format!("before iteration {number}, at {}", headline(&story.id, 60))
            }
            Step::IterationStarted { number, .. } => format!("before iteration {number}"),
            Step::AttemptStarted { attempt, .. } => format!("before attempt {attempt}, in {phase}"),
            Step::AttemptSettled => format!("after an attempt, in {phase}"),
            Step::Committed { commits } => format!(
                "after committing {}",
                list(commits.iter().map(|it| headline(&it.subject, 60)))
            ),
            Step::RunStopped { .. } => "a stop of the run".to_owned(),
            Step::UndoStarted => "before an undo".to_owned(),
            _ => return,
        };
        points.extend(record.snapshot.map(|snapshot| Point {
            step: record.seq,
            at: record.at,
            description,
            snapshot,
        }));
    })?;
    Ok(points)
}

fn list_points(points: &[Point], args: &UndoArgs) -> Result<Status, Diagnostic> {
    let row = |it: &Point| {
        [
            it.step.to_string(),
            it.at
                .to_zoned_datetime(TimeZone::system())
                .strftime("%d %b %H:%M:%S")
                .to_string(),
            it.description.clone(),
        ]
    };
    if args.subject.format.json {
        display::json(&points);
    } else {
        display::table(["Step", "Time", "The work tree at"], points.iter().map(row));
    }
    Ok(Status::Done)
}

fn confirm(dir: &RunDir, target: &Point, plan: &UndoPlan, whose: &str) -> Result<(), Diagnostic> {
    display::note(&format!(
        "This goes back to step {} of run {}: {}.",
        target.step, dir.id, target.description
    ));
    if plan.moves_head {
        let head = plan
            .head
            .as_deref()
            .map_or("no commit", |id| ralph_model::text::head(id, 7));
        display::note(&format!(
            "`{}` goes to {head}.",
            plan.branch.as_deref().unwrap_or("HEAD")
        ));
    }
    display::note(&format!(
        "It changes {}, {whose}: {}",
        count(plan.paths.len(), "file"),
        list(&plan.paths)
    ));
    match ask::agrees("Go on? Another `ralph undo` takes it back.") {
        true => Ok(()),
        false => Err(Diagnostic::new(
            "nothing was undone",
            "To undo without being asked, add `--yes`.",
        )),
    }
}

fn report(
    dir: &RunDir,
    target: &Point,
    Restored {
        reference,
        shelf,
        not_restored,
    }: &Restored,
    args: &UndoArgs,
) {
    if !not_restored.is_empty() {
        display::warning(&format!(
            "too large for a snapshot, or in a repository of its own, so not put back: {}. What an undo has taken away is under `{}`",
            list(not_restored),
            dir.path.join("shelves").display()
        ));
    }
    if args.subject.format.json {
        return display::json(
            &json!({ "run": dir.id, "step": target.step, "reference": reference, "shelf": shelf, "not_restored": not_restored }),
        );
    }
    display::line(&format!(
        "The run's work is as it was at step {} of run {}: {}.",
        target.step, dir.id, target.description
    ));
    reference
        .iter()
        .for_each(|it| display::line(&format!("The commits that were checked out are at `{it}`.")));
    shelf.iter().for_each(|it| {
        display::line(&format!(
            "The files that were replaced are in `{}`.",
            it.directory.display()
        ))
    });
    display::line(&format!("`ralph undo {}` takes this back.", dir.id));
}
