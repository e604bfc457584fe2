//! Bare `ralph`: takes a task through the pipeline, builds the PRD, or does what a flag asks
//! instead.

use std::path::Path;

use clap::CommandFactory;
use ralph_app::branch::BranchRequest;
use ralph_app::pipeline::Resumable;
use ralph_app::resume::ResumeRequest;
use ralph_app::setup::InitScope;
use ralph_app::{App, StoredRun, pipeline};
use ralph_config::Flags;
use ralph_model::text::headline;
use ralph_model::{Diagnostic, Identity};
use ralph_util::env::path_variable;
use serde_json::{Value, json};

use super::{agents, build, completions, doctor, mcp, policy, setup, writing};
use crate::args::{ActionFlags, BuildArgs, BuildOptions, Cli, DoctorArgs, Format, PipelineArgs};
use crate::exit::{CommandResult, Status};
use crate::{display, terminal};

/// The flags that the environment sets for a pipeline.
pub(crate) fn base_flags() -> Flags {
    Flags {
        task_file: path_variable("PROMPT_PATH"),
        ..Flags::default()
    }
}

pub(crate) fn run(args: PipelineArgs) -> CommandResult {
    let PipelineArgs {
        task,
        cycles,
        run,
        actions,
        branch,
        ..
    } = args;
    let format = run.format;
    // Otherwise a mistyped command would set an agent to work.
    if let Some(word) = task.first()
        && !cycles.quick
        && !actions.prompt_helper
    {
        return Err(unknown_command(word));
    }
    if args.unsafe_mode {
        display::warning(
            "`--unsafe-mode` has no effect: agents always keep their own MCP servers, inside the \
             sandbox",
        );
    }
    let pipeline_flags = cycles.over(Flags {
        task: (!task.is_empty()).then(|| task.join(" ")).or(args.prompt),
        developers: args.developer_agent,
        developer_model: args.developer_model,
        identity: Identity {
            name: args.git_user_name,
            email: args.git_user_email,
        },
        ..base_flags()
    });
    let has_pipeline_flags = pipeline_flags != Flags::default();
    let mut flags = run.clone().over(pipeline_flags);
    let branch_request = BranchRequest::from(branch.clone());

    if actions.check_policy {
        return policy::check(args.policy.policy_dir.as_deref(), &flags, format);
    } else if actions.explain_policy || args.policy.policy_dir.is_some() {
        return policy::explain(&args.policy, &flags, format);
    } else if branch_request.is_given() && actions.generate_commit {
        return Err(Diagnostic::new(
            "`--branch`, `--worktree` and `--pr` are for a run, not for `--generate-commit`",
            "Leave them out.",
        ));
    } else if let Some(result) = other_action(&actions, &flags, format) {
        return result;
    }

    let app = terminal::app()?;
    ralph_app::follow_move(&app)?;
    if actions.resume {
        match pipeline::find_resumable(&app)? {
            Some(Resumable::Run(stored)) => {
                let change_flags = |stored| run.over(cycles.over(stored));
                return resume(&app, *stored, flags, change_flags, format);
            }
            Some(Resumable::Checkpoint(it)) => {
                pipeline::start_from_checkpoint(&app, &it, &mut flags)?
            }
            None => display::note("There is nothing to resume, so this is a new run."),
        }
    }
    let task_file = flags.task_file();
    let has_task = has_pipeline_flags
        || flags.checkpoint.is_some()
        || app.project.root.join(task_file).exists();
    // Another tool's plan or issues are built only when the user asks for a build.
    if !has_task && !app.story_settings()?.find_prds()?.is_empty() {
        let task_file = task_file.display();
        display::note(&format!(
            "There is no `{task_file}`, so this builds the project's PRD."
        ));
        let options = BuildOptions {
            dry_run: actions.dry_run,
            branch,
            ..BuildOptions::default()
        };
        return build::run(BuildArgs { options, run }, None);
    }
    if actions.dry_run {
        return policy::dry_run(&app, flags, format);
    }
    Ok(pipeline::run(&app, flags, &branch_request, &format)?.into())
}

/// `--resume`. `change_flags` lays the flags that `ralph resume` has too over the run's own, and
/// `given` holds those that only bare `ralph` has.
fn resume(
    app: &App,
    run: StoredRun,
    given: Flags,
    change_flags: impl FnOnce(Flags) -> Flags,
    format: Format,
) -> CommandResult {
    if given.task.is_some() && given.task != run.flags.task {
        let id = run.dir.id;
        let message = format!("run {id} has a task of its own, which `--resume` keeps");
        return Err(Diagnostic::new(
            message,
            "Leave out the task, or `--resume`.",
        ));
    }
    let change_flags = |mut flags: Flags| {
        if !given.developers.is_empty() {
            flags.developers = given.developers;
        }
        flags.developer_model = given.developer_model.or(flags.developer_model);
        flags.identity.name = given.identity.name.or(flags.identity.name);
        flags.identity.email = given.identity.email.or(flags.identity.email);
        change_flags(flags)
    };
    let request = ResumeRequest {
        change_flags,
        reload: false,
        max_iterations: None,
        jobs: None,
    };
    Ok(request.resume(app, run, &format)?.into())
}

/// Does what a flag asks for in place of a run, if one does.
fn other_action(actions: &ActionFlags, flags: &Flags, format: Format) -> Option<CommandResult> {
    Some(match actions {
        _ if actions.check_config => policy::check_config(flags, format),
        _ if actions.check_mcp => mcp::check(flags, format),
        _ if actions.inspect_checkpoint => inspect_checkpoint(format),
        _ if actions.generate_commit || actions.generate_commit_msg => {
            writing::commit_message(flags.clone(), format, actions.generate_commit)
        }
        _ if actions.show_commit_msg => writing::show_commit_message(),
        _ if actions.prompt_helper => writing::task(flags.clone(), format),
        _ if actions.init.is_some() => setup::init(InitScope::WithoutSettings, None),
        _ if actions.generate_local_config => setup::init(InitScope::WithSettings, None),
        _ if actions.regenerate_config => setup::init(InitScope::Regenerate, None),
        _ if actions.force_init_skills => setup::renew_skills(),
        _ if actions.diagnose => doctor::run(
            flags,
            &DoctorArgs {
                checks: false,
                yes: false,
                format,
            },
        ),
        _ if actions.list_agents => agents::list(format),
        _ if actions.list_providers => agents::providers(format),
        _ => match actions.show_completion {
            Some(shell) => completions::show(shell),
            None => completions::install(actions.install_completion?),
        },
    })
}

/// Shows what `--resume` would carry on.
fn inspect_checkpoint(format: Format) -> CommandResult {
    let (source, phase, counters) = match pipeline::find_resumable(&terminal::app()?)? {
        Some(Resumable::Run(run)) => {
            let phase = run.state.phase().unwrap_or_default().to_owned();
            (
                format!("run {}", run.dir.id),
                phase,
                run.state.counters().clone(),
            )
        }
        Some(Resumable::Checkpoint(it)) => (it.file.to_owned(), it.phase.clone(), it.counters()),
        None => {
            let text = "There is no checkpoint, and no run to resume.";
            format.json_or_else(&Value::Null, || display::line(text));
            return Ok(Status::Done);
        }
    };
    let json = json!({"source": source, "phase": phase, "counters": counters});
    format.json_or_else(&json, || {
        display::field("From", &source);
        display::field("Phase", &phase);
        for (name, value) in &counters.0 {
            display::field("Counter", &format!("{name} {value}"));
        }
    });
    Ok(Status::Done)
}

/// The error for a first word that is no command, with a guess at what was meant.
fn unknown_command(word: &str) -> Diagnostic {
    let cli = Cli::command();
    let commands = cli.get_subcommands().map(clap::Command::get_name);
    let as_task = "To run it as a task, put `-Q` before it.";
    let hint = match ralph_config::nearest(word, commands) {
        _ if word == "version" => "Use `ralph --version`.".to_owned(),
        _ if Path::new(word).is_file() => "Bare `ralph` carries out `PROMPT.md`, or the file that \
            `PROMPT_PATH` names. For a PRD, use `ralph build --prd FILE`."
            .to_owned(),
        Some(near) => format!("Did you mean `{near}`? {as_task}"),
        None => format!("`ralph --help` lists them. {as_task}"),
    };
    Diagnostic::new(format!("`{}` is not a command", headline(word, 60)), hint)
}
