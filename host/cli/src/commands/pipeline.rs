//! Bare `ralph`: takes a task through the pipeline, or else builds the PRD.

use clap::CommandFactory;
use ralph_config::{Flags, Mode, TASK_FILE};
use ralph_model::text::{headline, list};
use ralph_model::{Problem, RunResult};

use crate::args::{BuildArgs, BuildOptions, Cli, PipelineArgs};
use crate::commands::build;
use crate::earlier::Earlier;
use crate::exit::Status;
use crate::machine::Machine;
use crate::session::Session;
use crate::{display, workflow};

pub(crate) fn run(args: PipelineArgs) -> Result<Status, Problem> {
    // Or a mistyped command would set an agent to work.
    if let Some(word) = args.task.as_ref().filter(|_| !args.cycles.quick) {
        let cli = Cli::command();
        let near = ralph_config::nearest(word, cli.get_subcommands().map(clap::Command::get_name));
        let near = near.map_or("`ralph --help` lists them.".to_owned(), |it| {
            format!("Did you mean {}?", list([it]))
        });
        return Err(Problem::new(
            format!("`{}` is not a command", headline(word, 60)),
            format!("{near} To run it as a task, put `-Q` before it."),
        ));
    }
    let (machine, format) = (Machine::here()?, args.run.format);
    let (task, cycles) = (args.task.or(args.prompt), args.cycles.count());
    let has_task =
        task.is_some() || cycles.is_some() || machine.project.root.join(TASK_FILE).exists();
    if !has_task && !machine.story_settings()?.find_prds()?.is_empty() {
        display::note(&format!("There is no `{TASK_FILE}`, so this builds the project's PRD."));
        return build::run(BuildArgs { options: BuildOptions::default(), run: args.run }, None);
    }

    let flags = args.run.over(Flags { task, cycles, ..Flags::default() });
    let workflow = workflow::load(&machine, &flags, None)?;
    let earlier = machine.find_run(None).and_then(Earlier::read).ok();
    let session = Session::prepare(&machine, workflow, flags)?;
    if let Some(earlier) = earlier.filter(|it| {
        it.flags.mode == Mode::Pipeline
            && it.state.undone_from.is_none()
            && !matches!(it.state.result, Some(RunResult::Success | RunResult::Unstartable))
    }) {
        display::warning(&format!(
            "run {0} did not finish; whatever it left uncommitted now counts as yours. To carry on with it instead, stop this one and use `ralph resume {0}`",
            earlier.dir.id
        ));
    }
    session.start(format).map(Status::from)
}
