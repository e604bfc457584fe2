//! `ralph stop` and `ralph remove`.

use std::time::{Duration, Instant};

use ralph_model::Diagnostic;
use ralph_process::itself;

use crate::display;
use crate::exit::Status;
use crate::loops::{Loop, LoopStatus, crontab};
use crate::machine::{AppContext, runner_of};

/// How long a runner has between TERM and KILL.
const GRACE: Duration = Duration::from_secs(30);

pub(crate) fn stop(id: Option<&str>) -> Result<Status, Diagnostic> {
    let machine = AppContext::bare()?;
    if let Some(subject) = machine.find_loop(id)? {
        return remove(&subject.id, true);
    }
    let mut runs = if id.is_some() {
        vec![machine.find_run(id)?]
    } else {
        machine.project_runs().collect()
    };
    runs.retain(|run| runner_of(run).is_some());
    for run in &runs {
        end(|| runner_of(run));
        display::line(&format!(
            "Run {0} is stopped. `ralph resume {0}` carries on.",
            run.id
        ));
    }
    if runs.is_empty() {
        display::note("No run is going on.");
    }
    if id.is_none() {
        display::note("A schedule goes on until you give its loop's id.");
    }
    Ok(Status::Done)
}

/// Works on a loop whose state is damaged too.
pub(crate) fn remove(id: &str, keep_files: bool) -> Result<Status, Diagnostic> {
    let (machine, subject) = (AppContext::bare()?, Loop::find(id)?);
    let state = subject.state().ok();
    // First, so that no new tick begins.
    if state
        .as_ref()
        .is_some_and(|it| it.status == LoopStatus::Running)
    {
        subject.update(|state| state.status = LoopStatus::Stopped)?;
    }
    end(|| subject.worker());
    if state.is_none_or(|it| it.cron_expression.is_some()) && crontab::require(&machine).is_ok() {
        crontab::remove(&machine, &subject)?;
    }
    if keep_files {
        display::line(&format!(
            "Loop `{}` is {}. Its files are in `{}`.",
            subject.id,
            subject.state()?.status,
            subject.directory.display()
        ));
    } else {
        fs_err::remove_dir_all(&subject.directory)?;
        display::line(&format!("Removed loop `{}`.", subject.id));
    }
    Ok(Status::Done)
}

fn end(holder: impl Fn() -> Option<i32>) {
    let Some(pid) = holder() else { return };
    let deadline = Instant::now() + GRACE;
    itself::terminate(pid);
    while holder() == Some(pid) {
        if Instant::now() > deadline {
            return itself::kill(pid);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}
