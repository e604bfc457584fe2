//! Bare `ralph`: takes a task through the pipeline.

use clap::CommandFactory;
use ralph_config::{Configuration, Flags, read_task};
use ralph_model::text::{headline, list};
use ralph_model::{Problem, RunResult, SandboxSettings, Workflow};

use crate::args::{Cli, PipelineArgs};
use crate::commands::receipt;
use crate::display;
use crate::exit::Status;
use crate::machine::Machine;
use crate::session::Session;

pub(crate) fn run(args: PipelineArgs) -> Result<Status, Problem> {
    // Or a mistyped command would set an agent to work.
    if let Some(word) = args.task.as_ref().filter(|_| !args.run.quick) {
        let commands = list(Cli::command().get_subcommands().map(clap::Command::get_name));
        return Err(Problem::new(
            format!("`{}` is not a command", headline(word, 60)),
            format!("The commands are {commands}. To run it as a task, put `-Q` before it."),
        ));
    }
    let format = args.run.format;
    let flags = args.run.over(Flags { task: args.task.or(args.prompt), ..Flags::default() });
    let machine = Machine::here()?;
    let workflow = load_workflow(&machine, &flags)?;
    let earlier = machine.find_run(None).and_then(|run| receipt::read(&run)).ok();
    let session = Session::prepare(machine, workflow, flags)?;
    if let Some(earlier) = earlier.filter(|it| it.result != RunResult::Success) {
        let id = earlier.run;
        display::warning(&format!(
            "run {id} did not finish; whatever it left uncommitted now counts as yours"
        ));
    }
    session.start(format)
}

/// Reads the task and the files, and shows any warnings. What is missing is reported in the
/// order in which a person would mend it.
pub(crate) fn load_workflow(machine: &Machine, flags: &Flags) -> Result<Workflow, Problem> {
    let task = read_task(&machine.project, flags)?;
    let mut configuration = Configuration::read(&machine.project, flags)?;
    let workflow = configuration.workflow(task, machine).or_else(|problem| {
        machine.repository(&SandboxSettings::default())?;
        Err(problem)
    });
    configuration.warnings.iter().for_each(|warning| display::warning(warning));
    workflow
}
