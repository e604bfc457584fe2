//! Runs a loop, to its end or for one tick, and resumes or stops it.

use fs_err as fs;
use ralph_compat::loop_dir::{LoopDir, LoopStatus, provider_of};
use ralph_config::{Flags, Inventory, Mode, SCRIPT_ADAPTER};
use ralph_model::{Diagnostic, RunResult};

use super::crontab;
use crate::app::App;
use crate::resume::{ResumeRequest, Wanted, select};
use crate::run::{PreparedRun, RunDisplay, RunSpec};

/// Runs a loop in this process until it stops. With `reload` it reads its configuration anew.
pub fn run_to_end(
    app: &App,
    dir: &LoopDir,
    reload: bool,
    display: &dyn RunDisplay,
) -> Result<RunResult, Diagnostic> {
    let _locks = dir.lock_as_runner()?;
    dir.set_status(LoopStatus::Running)?;
    let result =
        app_for(app, dir).and_then(|app| Ok(prepare(&app, dir, reload)?.run(display)?.result));
    let status = match result {
        Ok(RunResult::Success) => LoopStatus::Completed,
        Ok(RunResult::Failure | RunResult::Unstartable) | Err(_) => LoopStatus::Failed,
        Ok(_) => LoopStatus::Stopped,
    };
    end_or_warn(app, dir, status);
    result
}

/// Does one iteration of a loop, as cron does, unless the loop has ended or is in an iteration.
pub fn tick(app: &App, dir: &LoopDir, display: &dyn RunDisplay) -> Result<RunResult, Diagnostic> {
    let lock = dir.lock_iteration()?;
    let state = dir.state()?;
    if lock.is_none() || state.status != LoopStatus::Running {
        let why = lock.map_or("still in an iteration".to_owned(), |_| {
            state.status.to_string()
        });
        app.note(format!("Loop `{}` is {why}, so nothing was done.", dir.id));
        return Ok(RunResult::Paused);
    }
    if state.iteration >= state.max_iterations {
        app.note(format!("Loop `{}` has reached its cap.", dir.id));
        end(app, dir, LoopStatus::Stopped)?;
        return Ok(RunResult::Stopped);
    }
    let in_project = app_for(app, dir);
    let result = in_project.clone().and_then(|app| {
        let mut prepared = prepare(&app, dir, /* reload */ false)?;
        prepared.is_tick = true;
        Ok(prepared.run(display)?.result)
    });
    let app = in_project.as_ref().unwrap_or(app);
    let has_agent = app
        .programs(&state.provider)
        .iter()
        .all(|it| app.has_program(it));
    let last_status = match result {
        Ok(RunResult::Success) => LoopStatus::Completed,
        Ok(RunResult::Stopped) => LoopStatus::Stopped,
        Ok(_) if dir.state()?.iteration >= state.max_iterations => LoopStatus::Stopped,
        Err(_) if !has_agent || !state.workdir.is_dir() => LoopStatus::Failed,
        // Any other trouble may have passed by the next tick.
        _ => return result,
    };
    end_or_warn(app, dir, last_status);
    result
}

/// Puts a scheduled loop back on its schedule, and runs any other to its end.
pub fn resume(
    app: &App,
    dir: &LoopDir,
    request: ResumeRequest<impl FnOnce(Flags) -> Flags>,
    display: &dyn RunDisplay,
) -> Result<RunResult, Diagnostic> {
    let state = dir.current_state()?;
    let mut extras = dir.extras()?;
    if state.status == LoopStatus::Completed {
        app.note(format!(
            "Loop `{}` has completed, so there is nothing to resume.",
            dir.id
        ));
        return Ok(RunResult::Success);
    }
    // Change nothing of a loop that is running.
    drop(dir.lock_as_runner()?);
    let saved = Flags {
        mode: Mode::default(),
        task: None,
        ..dir.flags(0)?
    };
    extras.flags = (request.change_flags)(saved);
    dir.update(|state| {
        let provider = provider_of(&extras.flags).unwrap_or(SCRIPT_ADAPTER);
        state.provider = provider.to_owned();
        state.model = extras.flags.model.take().unwrap_or_default();
        state.max_iterations = request.max_iterations.unwrap_or(state.max_iterations);
    })?;
    if request.reload && state.cron_expression.is_some() {
        // With no run to carry on, the next tick reads the configuration anew.
        extras.run = None;
    }
    dir.save_extras(&extras)?;
    let Some(expression) = state.cron_expression else {
        return run_to_end(app, dir, request.reload, display);
    };
    crontab::add(app, dir, &expression)?;
    dir.set_status(LoopStatus::Running)?;
    app.say(format!(
        "Loop `{}` is on its schedule, `{expression}`.",
        dir.id
    ));
    Ok(RunResult::Paused)
}

/// Stops a loop's runner or tick, and takes it off its schedule. It works on a damaged loop too.
pub fn stop(app: &App, dir: &LoopDir) -> Result<(), Diagnostic> {
    let state = dir.state().ok();
    // First, so that no new tick begins.
    if state
        .as_ref()
        .is_some_and(|it| it.status == LoopStatus::Running)
    {
        dir.set_status(LoopStatus::Stopped)?;
    }
    crate::stop::end_process(|| dir.active_process());
    let may_be_scheduled = state.is_none_or(|it| it.cron_expression.is_some());
    if may_be_scheduled && crontab::require(app).is_ok() {
        crontab::remove(app, dir)?;
    }
    Ok(())
}

/// Gives a loop its last status, and takes it off its schedule.
fn end(app: &App, dir: &LoopDir, status: LoopStatus) -> Result<(), Diagnostic> {
    dir.set_status(status)?;
    if dir.state()?.cron_expression.is_some() {
        crontab::remove(app, dir)?;
    }
    Ok(())
}

/// Ends a loop, and only warns of an error: the work's own result matters more, and a line that
/// stays in the crontab does nothing.
fn end_or_warn(app: &App, dir: &LoopDir, status: LoopStatus) {
    if let Err(error) = end(app, dir, status) {
        app.warn(error.message);
    }
}

/// The application, turned to a loop's project.
fn app_for(app: &App, dir: &LoopDir) -> Result<App, Diagnostic> {
    let workdir = dir.state()?.workdir;
    if !workdir.is_dir() {
        return Err(Diagnostic::new(
            format!("the loop's folder `{}` is gone", workdir.display()),
            format!("Put it back, and use `ralph resume {}`.", dir.id),
        ));
    }
    app.for_project(&fs::canonicalize(workdir)?)
}

/// Prepares to carry on the loop's run, or to begin a new one if it has none that fits.
fn prepare<'a>(app: &'a App, dir: &LoopDir, reload: bool) -> Result<PreparedRun<'a>, Diagnostic> {
    let spec = match select(app, Wanted::Loop(dir))? {
        Some(run) => {
            let flags = dir.flags(run.flags.mode.iterations_before())?;
            let reload = reload || flags.needs_reload(&run.flags);
            RunSpec::resume(app, run, flags, reload)?
        }
        None => RunSpec::load(app, dir.flags(dir.state()?.iteration)?)?,
    };
    PreparedRun::new(app, spec)
}
