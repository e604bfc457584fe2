//! `ralph resume`: carries on a run or a loop from its journal.

use ralph_app::resume::ResumeRequest;
use ralph_app::{StoredRun, loops};
use ralph_compat::loop_dir::LoopDir;
use ralph_config::Mode;

use crate::args::{CycleArgs, ResumeArgs};
use crate::exit::CommandResult;
use crate::terminal;

pub(crate) fn run(args: ResumeArgs) -> CommandResult {
    let app = terminal::app()?;
    ralph_app::follow_move(&app)?;
    let format = args.run.format;
    let id = args.id.as_deref();
    let request = |cycles: Option<CycleArgs>| ResumeRequest {
        change_flags: |flags| match cycles {
            Some(cycles) => args.run.over(cycles.over(flags)),
            None => args.run.over(flags),
        },
        reload: args.reload,
        max_iterations: args.max_iter,
        jobs: args.jobs.map(|it| it.0),
    };
    let dir = match app.find_loop(id)? {
        Some(dir) => dir,
        None => {
            let run = StoredRun::read(app.find_run(id)?)?;
            let Mode::Loop(flags) = &run.flags.mode else {
                return Ok(request(Some(args.cycles))
                    .resume(&app, run, &format)?
                    .into());
            };
            LoopDir::find(&app.home, &flags.id)?
        }
    };
    // A loop has no cycles, so it takes none of the flags for those.
    Ok(loops::resume(&app, &dir, request(None), &format)?.into())
}
