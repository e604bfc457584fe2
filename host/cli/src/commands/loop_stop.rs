//! `ralph stop` and `ralph remove`.

use std::time::{Duration, Instant};

use ralph_model::Problem;
use ralph_process::itself;

use crate::display;
use crate::exit::Status;
use crate::loops::{Loop, LoopStatus, crontab};
use crate::machine::Machine;

/// How long a runner has between TERM and KILL.
const GRACE: Duration = Duration::from_secs(30);

pub(crate) fn stop(id: &str) -> Result<Status, Problem> {
    let subject = Loop::find(id)?;
    halt(&subject)?;
    display::line(&format!(
        "Loop `{}` is {}. Its files are in `{}`.",
        subject.id,
        subject.state()?.status,
        subject.folder.display()
    ));
    Ok(Status::Done)
}

pub(crate) fn remove(id: &str) -> Result<Status, Problem> {
    let subject = Loop::find(id)?;
    halt(&subject)?;
    fs_err::remove_dir_all(&subject.folder)?;
    display::line(&format!("Removed loop `{}`.", subject.id));
    Ok(Status::Done)
}

/// Works on a loop whose state is damaged too.
fn halt(subject: &Loop) -> Result<(), Problem> {
    let (machine, state) = (Machine::here()?, subject.state().ok());
    // First, so that no new tick begins.
    if state.as_ref().is_some_and(|it| it.status == LoopStatus::Running) {
        subject.update(|state| state.status = LoopStatus::Stopped)?;
    }
    if let Some(pid) = subject.worker() {
        let deadline = Instant::now() + GRACE;
        itself::terminate(pid);
        while subject.worker() == Some(pid) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(20));
        }
        subject.worker().into_iter().for_each(itself::kill);
    }
    let may_be_scheduled = state.is_none_or(|it| it.cron_expression.is_some());
    if may_be_scheduled && crontab::require(&machine).is_ok() {
        crontab::remove(&machine, subject)
    } else {
        Ok(())
    }
}
