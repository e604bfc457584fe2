//! `ralph resume`: carries on from the journal.

use ralph_config::{Flags, Mode};
use ralph_model::{Diagnostic, RunResult};

use crate::args::ResumeArgs;
use crate::earlier::StoredRun;
use crate::exit::Status;
use crate::loops::{Extras, Loop, LoopStatus, crontab, runner};
use crate::machine::AppContext;
use crate::session::Session;
use crate::{display, moved};

pub(crate) fn run(args: ResumeArgs) -> Result<Status, Diagnostic> {
    run_with(args, |flags| flags)
}

/// `over` is for flags that only `ralph --resume` has.
pub(crate) fn run_with(
    args: ResumeArgs,
    over: impl FnOnce(Flags) -> Flags,
) -> Result<Status, Diagnostic> {
    let mut machine = AppContext::here()?;
    moved::follow(&machine)?;
    if let Some(subject) = machine.find_loop(args.id.as_deref())? {
        return resume_loop(machine, &subject, args);
    }
    let earlier = StoredRun::read(machine.find_run(args.id.as_deref())?)?;
    if let Mode::Loop(flags) = &earlier.flags.mode {
        return resume_loop(machine, &Loop::find(&flags.id)?, args);
    }
    if earlier.state.result() == Some(RunResult::Success)
        && !earlier.state.has_undelivered_commits()
    {
        display::note(&format!(
            "Run {} has finished, so there is nothing to resume.",
            earlier.dir.id
        ));
        return Ok(Status::Done);
    }
    if earlier.state.undone_from().is_some() {
        return Err(Diagnostic::new(
            format!("run {} has been undone", earlier.dir.id),
            "Start a new run, or take the undo back with another `ralph undo`.",
        ));
    }
    earlier.enter(&mut machine)?;
    let format = args.run.format;
    let mut flags = args.run.over(args.cycles.over(over(earlier.flags.clone())));
    if let (Mode::Stories(flags), Some(_)) = (&mut flags.mode, args.max_iter) {
        (flags.iterations, flags.done_before) = (args.max_iter, earlier.state.history().ended());
    }
    flags.limits.jobs = args.jobs.map(|it| it.0).or(flags.limits.jobs);
    let reloaded = args.reload
        || flags.reshapes(&earlier.flags)
        || earlier.state.result() == Some(RunResult::Unstartable);
    let workflow = earlier.workflow(&machine, &flags, reloaded)?;
    Session::prepare(&machine, workflow, flags)?
        .resume(earlier.dir, reloaded, format)
        .map(Status::from)
}

/// A scheduled loop goes back on its schedule; any other goes on here.
fn resume_loop(
    machine: AppContext,
    subject: &Loop,
    args: ResumeArgs,
) -> Result<Status, Diagnostic> {
    let (state, extras, format) = (subject.current_state()?, subject.extras()?, args.run.format);
    if state.status == LoopStatus::Completed {
        display::note(&format!(
            "Loop `{}` has completed, so there is nothing to resume.",
            subject.id
        ));
        return Ok(Status::Done);
    }
    drop(subject.lock_as_runner()?);
    let mut flags = args.run.over(Flags {
        mode: Mode::default(),
        task: None,
        ..subject.flags(0)?
    });
    subject.update(|state| {
        state.max_iterations = args.max_iter.unwrap_or(state.max_iterations);
        state.provider = flags
            .agents
            .first()
            .and_then(|it| it.split('/').next())
            .unwrap_or(ralph_config::SCRIPT_ADAPTER)
            .to_owned();
        state.model = flags.model.take().unwrap_or_default();
    })?;
    // Without a run to take up, the next tick reads the configuration anew.
    let run = extras
        .run
        .clone()
        .filter(|_| !args.reload || state.cron_expression.is_none());
    subject.save_extras(&Extras {
        flags,
        run,
        ..extras
    })?;
    let Some(expression) = state.cron_expression else {
        return runner::to_end(machine, subject, args.reload, format);
    };
    crontab::add(&machine, subject, &expression)?;
    subject.update(|state| state.status = LoopStatus::Running)?;
    display::line(&format!(
        "Loop `{}` is on its schedule, `{expression}`.",
        subject.id
    ));
    Ok(Status::Done)
}
