//! Runs a loop: to its end, or for one tick. Either takes up the loop's run where it stood.

use ralph_config::{Inventory, Mode};
use ralph_model::{Diagnostic, RunResult};

use super::{Loop, LoopStatus, crontab};
use crate::args::Format;
use crate::display;
use crate::earlier::StoredRun;
use crate::exit::Status;
use crate::machine::AppContext;
use crate::session::Session;
use crate::workflow;

pub(crate) fn daemon(id: &str, delay: Option<u64>) -> Result<Status, Diagnostic> {
    let subject = Loop::find(id)?;
    subject.update(|state| state.delay_seconds = delay.unwrap_or(state.delay_seconds))?;
    to_end(AppContext::here()?, &subject, false, Format { json: false })
}

pub(crate) fn to_end(
    mut machine: AppContext,
    subject: &Loop,
    reload: bool,
    format: Format,
) -> Result<Status, Diagnostic> {
    let _locks = subject.lock_as_runner()?;
    subject.update(|state| state.status = LoopStatus::Running)?;
    let result = work(&mut machine, subject, None, reload, format);
    let status = match result {
        Ok(RunResult::Success) => LoopStatus::Completed,
        Ok(RunResult::Failure | RunResult::Unstartable) | Err(_) => LoopStatus::Failed,
        Ok(_) => LoopStatus::Stopped,
    };
    warn_unless_ended(&machine, subject, status);
    result.map(Status::from)
}

pub(crate) fn tick(id: &str, format: Format) -> Result<Status, Diagnostic> {
    let subject = Loop::find(id)?;
    ralph_process::itself::restart_with(&subject.extras()?.env)?;
    let lock = subject.lock_iteration()?;
    let state = subject.state()?;
    if lock.is_none() || state.status != LoopStatus::Running {
        let why = if lock.is_none() {
            "still in an iteration".to_owned()
        } else {
            state.status.to_string()
        };
        display::note(&format!(
            "Loop `{}` is {why}, so nothing was done.",
            subject.id
        ));
        return Ok(Status::Done);
    }
    let mut machine = AppContext::here()?;
    if state.iteration >= state.max_iterations {
        display::note(&format!("Loop `{}` has reached its cap.", subject.id));
        return end(&machine, &subject, LoopStatus::Stopped).map(|()| Status::WorkLeft);
    }
    let result = work(&mut machine, &subject, Some(1), false, format);
    let lacks_agent = machine
        .programs(&state.provider)
        .iter()
        .any(|it| !machine.has_program(it));
    // Anything else may have passed by the next tick.
    match result {
        Ok(RunResult::Success) => warn_unless_ended(&machine, &subject, LoopStatus::Completed),
        Ok(result)
            if result == RunResult::Stopped
                || subject.state()?.iteration >= state.max_iterations =>
        {
            warn_unless_ended(&machine, &subject, LoopStatus::Stopped)
        }
        Err(_) if lacks_agent || !state.workdir.is_dir() => {
            warn_unless_ended(&machine, &subject, LoopStatus::Failed)
        }
        _ => {}
    }
    result.map(Status::from)
}

/// Gives the loop its last status, and takes it off its schedule.
pub(crate) fn end(
    machine: &AppContext,
    subject: &Loop,
    status: LoopStatus,
) -> Result<(), Diagnostic> {
    subject.update(|state| state.status = status)?;
    subject
        .state()?
        .cron_expression
        .map_or(Ok(()), |_| crontab::remove(machine, subject))
}

/// The work's own result matters more, and a line that stays in the crontab does nothing.
fn warn_unless_ended(machine: &AppContext, subject: &Loop, status: LoopStatus) {
    if let Err(problem) = end(machine, subject, status) {
        display::warning(&problem.message);
    }
}

fn work(
    machine: &mut AppContext,
    subject: &Loop,
    iterations: Option<u32>,
    reload: bool,
    format: Format,
) -> Result<RunResult, Diagnostic> {
    let state = subject.state()?;
    if !state.workdir.is_dir() {
        let message = format!("the loop's folder `{}` is gone", state.workdir.display());
        return Err(Diagnostic::new(
            message,
            format!("Put it back, and use `ralph resume {}`.", subject.id),
        ));
    }
    machine.enter(fs_err::canonicalize(&state.workdir)?)?;
    let done_before = |earlier: &StoredRun| match &earlier.flags.mode {
        Mode::Loop(flags) => flags.done_before,
        _ => 0,
    };
    // Another tool may have done iterations since, or the directory may have been changed.
    let is_current = |it: &StoredRun| {
        state.iteration <= done_before(it) + it.state.history().ended()
            && it.state.project() == machine.project.root
            && it.is_unfinished()
    };
    let dir = subject
        .extras()?
        .run
        .and_then(|id| machine.runs().find(&id));
    let earlier = dir
        .and_then(|dir| StoredRun::read(dir).ok())
        .filter(is_current);

    let flags = subject.flags(earlier.as_ref().map_or(state.iteration, done_before))?;
    let reloaded = reload || earlier.as_ref().is_some_and(|it| flags.reshapes(&it.flags));
    let workflow = match &earlier {
        Some(earlier) => earlier.workflow(machine, &flags, reloaded)?,
        None => workflow::load(machine, &flags, None)?,
    };
    let mut session = Session::prepare(machine, workflow, flags)?;
    session.iterations = iterations;
    match earlier {
        Some(earlier) => session.resume(earlier.dir, reloaded, format),
        None => session.start(format),
    }
}
