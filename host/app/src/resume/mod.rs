//! `ralph resume`: carries on a run or a loop from its journal.

mod select;

use ralph_compat::loop_dir::LoopDir;
use ralph_config::{Flags, Mode};
use ralph_model::{Diagnostic, RunResult};

use crate::app::App;
use crate::run::{PreparedRun, RunDisplay, RunSpec};
use crate::stored_run::StoredRun;

pub(crate) use select::{BuildPlace, Wanted, select};

/// What `ralph resume` carries on.
pub enum Stopped {
    /// A pipeline or a build.
    Run(Box<StoredRun>),
    /// A loop, for which see [`crate::loops::resume`].
    Loop(LoopDir),
}

/// Finds the run or loop with this id, or with none the project's latest.
pub fn find(app: &App, id: Option<&str>) -> Result<Stopped, Diagnostic> {
    crate::follow_move(app)?;
    if let Some(dir) = app.find_loop(id)? {
        return Ok(Stopped::Loop(dir));
    }
    let Some(run) = select(app, Wanted::Named(id))? else {
        unreachable!("a named run is found, or else that is an error")
    };
    Ok(match &run.flags.mode {
        Mode::Loop(flags) => Stopped::Loop(LoopDir::find(&app.home, &flags.id)?),
        _ => Stopped::Run(run.into()),
    })
}

/// What the user has changed for the rest of a run.
pub struct ResumeRequest<F> {
    /// Lays the command line's flags over those that the run had.
    pub change_flags: F,
    /// Whether to read the configuration anew, even if the flags do not need that.
    pub reload: bool,
    /// A loop's new cap on iterations, or how many more a build is to do.
    pub max_iterations: Option<u32>,
    /// How many workers a build is to have.
    pub jobs: Option<u32>,
}

impl<F: FnOnce(Flags) -> Flags> ResumeRequest<F> {
    /// Carries on a pipeline or a build, until it stops. For a loop's run, see [`crate::loops`].
    pub fn resume(
        self,
        app: &App,
        run: StoredRun,
        display: &dyn RunDisplay,
    ) -> Result<RunResult, Diagnostic> {
        let id = &run.dir.id;
        let result = run.state.result();
        if result == Some(RunResult::Success) && !run.state.has_undelivered_commits() {
            app.note(format!(
                "Run {id} has finished, so there is nothing to resume."
            ));
            return Ok(RunResult::Success);
        }
        if run.is_undone() {
            return Err(Diagnostic::new(
                format!("run {id} has been undone"),
                "Start a new run, or take the undo back with another `ralph undo`.",
            ));
        }
        let app = run.app(app)?;
        let mut flags = (self.change_flags)(run.flags.clone());
        if let Mode::Stories(stories) = &mut flags.mode
            && self.max_iterations.is_some()
        {
            stories.iterations = self.max_iterations;
            stories.done_before = run.state.history().ended();
        }
        flags.limits.jobs = self.jobs.or(flags.limits.jobs);
        let reload =
            self.reload || flags.needs_reload(&run.flags) || result == Some(RunResult::Unstartable);
        let spec = RunSpec::resume(&app, run, flags, reload)?;
        Ok(PreparedRun::new(&app, spec)?.run(display)?.result)
    }
}
