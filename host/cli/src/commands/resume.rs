//! `ralph resume`: carries on from the journal.

use ralph_config::Flags;
use ralph_engine::{RunDir, Start, State};
use ralph_model::{Problem, RunResult, Workflow};

use crate::args::ResumeArgs;
use crate::commands::{pipeline, receipt};
use crate::display;
use crate::exit::Status;
use crate::machine::Machine;
use crate::session::Session;

pub(crate) fn run(args: ResumeArgs) -> Result<Status, Problem> {
    let mut machine = Machine::here()?;
    let dir = machine.find_run(args.id.as_deref())?;
    let (state, _) = replay(&dir)?;
    if state.result == Some(RunResult::Success) {
        display::note(&format!("Run {} has finished, so there is nothing to resume.", dir.id));
        return Ok(Status::Done);
    }
    let setup = state.setup.as_ref().ok_or_else(|| receipt::never_began(&dir))?;
    machine.project.root.clone_from(&state.project);
    if !state.project.is_dir() {
        let message = format!("the run's project `{}` is gone", state.project.display());
        return Err(Problem::new(message, "Move it back, or start a new run where it is now."));
    }

    let (format, earlier): (_, Flags) = (args.run.format, dir.load(&setup.flags)?);
    let flags = args.run.over(earlier.clone());
    let reloaded = args.reload || flags != earlier;
    let workflow: Workflow = if reloaded {
        pipeline::load_workflow(&machine, &flags)?
    } else {
        dir.load(&setup.workflow)?
    };
    if let Some(phase) = state.phase.as_ref().filter(|phase| !workflow.phases.contains_key(*phase))
    {
        let message = format!("the run is at phase `{phase}`, which the pipeline no longer has");
        return Err(Problem::new(message, "Resume without `--reload`, or start a new run."));
    }

    let session = Session::prepare(machine, workflow, flags)?;
    // Only now, under the lock, is it certain that nobody is adding to the journal.
    let (state, length) = replay(&dir)?;
    session.run(
        &dir,
        dir.open_journal(length)?,
        Start::Resume { state: Box::new(state), reloaded },
        format,
    )
}

fn replay(dir: &RunDir) -> Result<(State, u64), Problem> {
    let mut state = State::default();
    let length = dir.read(|record| state.apply(&record))?;
    Ok((state, length))
}
