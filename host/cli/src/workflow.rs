//! Reads the files that a run of any kind needs.

use ralph_config::{Configuration, Flags, Mode, StoryFlags, read_task};
use ralph_model::{Committer, Diagnostic, SandboxSettings, Workflow};
use ralph_workspace::Repository;

use crate::display;
use crate::machine::{AppContext, shell_word};
use crate::prd::Prd;

/// Shows any warnings. What is missing is reported in the order in which a person would mend it.
/// `trusted_prd` stands in for a file that an agent may have changed.
pub(crate) fn load(
    machine: &AppContext,
    flags: &Flags,
    trusted_prd: Option<Vec<u8>>,
) -> Result<Workflow, Diagnostic> {
    let (workflow, warnings) = load_quietly(machine, flags, trusted_prd)?;
    warnings
        .iter()
        .for_each(|warning| display::warning(warning));
    Ok(workflow)
}

/// Gives the warnings. They are shown only with an error, which they may explain.
pub(crate) fn load_quietly(
    machine: &AppContext,
    flags: &Flags,
    trusted_prd: Option<Vec<u8>>,
) -> Result<(Workflow, Vec<String>), Diagnostic> {
    let task = match flags.mode {
        Mode::Stories(_) | Mode::Message { .. } => String::new(),
        _ => read_task(&machine.project, flags)?,
    };
    let mut configuration = match flags.mode {
        Mode::Pipeline => Configuration::read_for_policy(&machine.project, flags)?,
        _ => Configuration::read(&machine.project, flags)?,
    };
    let workflow = match &flags.mode {
        Mode::Pipeline => configuration
            .pipeline_workflow(task, machine)
            .or_else(|problem| {
                machine.repository(&SandboxSettings::default())?;
                Err(problem)
            }),
        Mode::Loop(flags) => configuration.loop_workflow(task, flags, machine),
        Mode::Stories(flags) => stories(machine, &mut configuration, flags, trusted_prd),
        Mode::Message { commits } => configuration.message_workflow(*commits, machine),
        Mode::Spec => configuration.spec_workflow(task, machine),
        Mode::Prd(out) => {
            configuration.prd_workflow(task, &machine.story_settings()?, out, machine)
        }
    };
    let warnings = configuration.warnings;
    let workflow = workflow.inspect_err(|_| warnings.iter().for_each(|it| display::warning(it)))?;
    let warnings = [warnings, ralph_engine::template_faults(&workflow)].concat();
    Ok((workflow, warnings))
}

fn stories(
    machine: &AppContext,
    configuration: &mut Configuration,
    flags: &StoryFlags,
    trusted_prd: Option<Vec<u8>>,
) -> Result<Workflow, Diagnostic> {
    let mut settings = machine.story_settings()?;
    configuration.warnings.append(&mut settings.warnings);
    let path = Prd::locate(machine, flags.prd.as_deref())?;
    let prd = match trusted_prd {
        Some(bytes) => Prd::parse(machine, path, &bytes)?,
        None => Prd::read(machine, path)?,
    };
    let program = machine.own_program()?;
    let is_on_path =
        ralph_process::find_program("ralph", &machine.project.root) == Some(program.clone());
    let ralph = if is_on_path {
        "ralph".to_owned()
    } else {
        shell_word(&program.to_string_lossy())
    };
    let mut workflow = configuration.story_workflow(
        &settings,
        flags,
        (&prd.path, &prd.tracker, &prd.backlog),
        &ralph,
        machine,
    )?;
    if workflow.committer == Committer::Ralph
        && Repository::discover(&machine.project.root, &machine.sandbox(&workflow.sandbox)?)?
            .is_none()
    {
        configuration
            .warnings
            .push("this is not a git repository, so nothing will be committed".to_owned());
        workflow.committer = Committer::Nobody;
    }
    Ok(workflow)
}
