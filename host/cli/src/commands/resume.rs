//! `ralph resume`: carries on a run or a loop from its journal.

use ralph_app::loops;
use ralph_app::resume::{self, ResumeRequest, Stopped};

use crate::args::ResumeArgs;
use crate::exit::CommandResult;
use crate::terminal;

pub(crate) fn run(args: ResumeArgs) -> CommandResult {
    let app = terminal::app()?;
    let format = args.run.format;
    let stopped = resume::find(&app, args.id.as_deref())?;
    let has_cycles = matches!(stopped, Stopped::Run(_));
    let request = ResumeRequest {
        change_flags: |mut flags| {
            if has_cycles {
                flags = args.cycles.over(flags);
            }
            args.run.over(flags)
        },
        reload: args.reload,
        max_iterations: args.max_iter,
        jobs: args.jobs.map(|it| it.0),
    };
    let result = match stopped {
        Stopped::Run(run) => request.resume(&app, *run, &format)?,
        Stopped::Loop(dir) => loops::resume(&app, &dir, request, &format)?,
    };
    Ok(result.into())
}
