//! Bare `ralph`: takes a task through the pipeline, builds the PRD, or does what a flag stands for.

use clap::CommandFactory;
use ralph_config::{Flags, Mode};
use ralph_model::text::{headline, list};
use ralph_model::{Diagnostic, Identity};

use super::checkpoint::{self, Resumable};
use super::init::{self, Scope};
use super::{
    agents, build, completions, doctor, generate_commit, policy, prompt_helper, resume, skills,
};
use crate::args::{
    BuildArgs, BuildOptions, Cli, DoctorArgs, Format, InitArgs, Instead, PipelineArgs, ResumeArgs,
};
use crate::earlier::StoredRun;
use crate::exit::Status;
use crate::machine::{AppContext, variable};
use crate::session::Session;
use crate::target::Target;
use crate::{display, moved, workflow};

pub(crate) fn run(args: PipelineArgs) -> Result<Status, Diagnostic> {
    let PipelineArgs {
        task,
        prompt,
        cycles,
        run,
        policy: looking,
        instead,
        branch,
        ..
    } = args;
    // Or a mistyped command would set an agent to work.
    task.first()
        .into_iter()
        .filter(|_| !cycles.quick && !instead.prompt_helper)
        .try_for_each(|it| Err(no_command(it)))?;
    if args.unsafe_mode {
        display::warning(
            "`--unsafe-mode` has no effect: agents always keep their own MCP servers, inside the sandbox",
        );
    }
    let mut flags = cycles.over(Flags {
        task: (!task.is_empty()).then(|| task.join(" ")).or(prompt),
        task_file: variable("PROMPT_PATH"),
        developers: args.developer_agent,
        developer_model: args.developer_model,
        identity: Identity {
            name: args.git_user_name,
            email: args.git_user_email,
        },
        ..Flags::default()
    });
    let (format, is_bare) = (run.format, flags == Flags::default());
    if instead.check_policy || instead.explain_policy || looking.policy_dir.is_some() {
        let policy = policy::read(looking.policy_dir.as_deref(), &run.over(flags))?.1;
        return Ok(if instead.check_policy {
            policy::check(&policy, format)
        } else {
            policy::explain(&policy, looking.picture, format)
        });
    }
    if branch.is_given() && instead.generate_commit {
        return Err(Diagnostic::new(
            "`--branch`, `--worktree` and `--pr` are for a run, not for `--generate-commit`",
            "Leave them out.",
        ));
    }
    if let Some(done) = without_a_run(&instead, || run.clone().over(flags.clone()), format) {
        return done;
    }

    let machine = AppContext::here()?;
    moved::follow(&machine)?;
    if instead.resume {
        match checkpoint::find(&machine)? {
            Some(Resumable::Run(earlier))
                if flags
                    .task
                    .as_ref()
                    .is_some_and(|it| Some(it) != earlier.flags.task.as_ref()) =>
            {
                let message = format!(
                    "run {} has a task of its own, which `--resume` keeps",
                    earlier.dir.id
                );
                return Err(Diagnostic::new(
                    message,
                    "Leave out the task, or `--resume`.",
                ));
            }
            Some(Resumable::Run(earlier)) => {
                let id = Some(earlier.dir.id);
                let args = ResumeArgs {
                    id,
                    reload: false,
                    jobs: None,
                    max_iter: None,
                    cycles,
                    run,
                };
                return resume::run_with(args, |earlier| over_earlier(flags, earlier));
            }
            Some(Resumable::Checkpoint(checkpoint)) => {
                flags = checkpoint.hand_over(&machine, run.clone().over(flags))?
            }
            None => display::note("There is nothing to resume, so this is a new run."),
        }
    }
    if is_bare
        && flags.handover.is_none()
        && !machine.project.root.join(flags.task_file()).exists()
        && !machine.story_settings()?.find_prds()?.is_empty()
    {
        display::note(&format!(
            "There is no `{}`, so this builds the project's PRD.",
            flags.task_file().display()
        ));
        return build::run(
            BuildArgs {
                options: BuildOptions {
                    dry_run: instead.dry_run,
                    branch,
                    ..BuildOptions::default()
                },
                run,
            },
            None,
        );
    }
    let mut flags = run.over(flags);
    if !instead.dry_run {
        flags.delivery = crate::branch::enter(&machine, &branch, &flags, || Ok(None))?;
    }
    let workflow = workflow::load(&machine, &flags, None)?;
    if instead.dry_run {
        return policy::dry_run(&machine, &workflow, &flags, format);
    }
    let earlier = machine
        .find_run(None)
        .and_then(StoredRun::read)
        .ok()
        .filter(|it| it.flags.worktree() == flags.worktree());
    let session = Session::prepare(&machine, workflow, flags)?;
    if let Some(earlier) =
        earlier.filter(|it| it.flags.mode == Mode::Pipeline && it.is_unfinished())
    {
        let effect = if Target::is_saved_in(&earlier.dir) {
            "this one starts without its uncommitted work"
        } else {
            "whatever it left uncommitted now counts as yours"
        };
        display::warning(&format!(
            "run {0} did not finish; {effect}. To carry on with it instead, stop this one and use `ralph resume {0}`",
            earlier.dir.id
        ));
    }
    session.start(format).map(Status::from)
}

fn over_earlier(given: Flags, earlier: Flags) -> Flags {
    Flags {
        developers: if given.developers.is_empty() {
            earlier.developers
        } else {
            given.developers
        },
        developer_model: given.developer_model.or(earlier.developer_model),
        identity: Identity {
            name: given.identity.name.or(earlier.identity.name),
            email: given.identity.email.or(earlier.identity.email),
        },
        ..earlier
    }
}

fn without_a_run(
    instead: &Instead,
    flags: impl Fn() -> Flags,
    format: Format,
) -> Option<Result<Status, Diagnostic>> {
    Some(match instead {
        Instead {
            check_config: true, ..
        } => policy::check_config(&flags(), format),
        Instead {
            check_mcp: true, ..
        } => super::mcp::check(&flags(), format),
        Instead {
            inspect_checkpoint: true,
            ..
        } => checkpoint::inspect(format),
        Instead {
            generate_commit: true,
            ..
        } => generate_commit::run(
            Flags {
                mode: Mode::Message { commits: true },
                ..flags()
            },
            format,
        ),
        Instead {
            generate_commit_msg: true,
            ..
        } => generate_commit::run(
            Flags {
                mode: Mode::Message { commits: false },
                ..flags()
            },
            format,
        ),
        Instead {
            show_commit_msg: true,
            ..
        } => generate_commit::show(),
        Instead {
            prompt_helper: true,
            ..
        } => prompt_helper::run(flags(), format),
        Instead { init: Some(_), .. } => init::run(InitArgs::default(), Scope::WithoutSettings),
        Instead {
            generate_local_config: true,
            ..
        } => init::run(InitArgs::default(), Scope::WithSettings),
        Instead {
            regenerate_config: true,
            ..
        } => init::run(InitArgs::default(), Scope::Anew),
        Instead {
            force_init_skills: true,
            ..
        } => AppContext::here()
            .and_then(|it| skills::link(&it, true))
            .map(|()| Status::Done),
        Instead { diagnose: true, .. } => doctor::run(
            &flags(),
            &DoctorArgs {
                checks: false,
                yes: false,
                format,
            },
        ),
        Instead {
            list_agents: true, ..
        } => agents::run(format),
        Instead {
            list_providers: true,
            ..
        } => agents::providers(format),
        Instead {
            show_completion: Some(shell),
            ..
        } => completions::show(*shell),
        Instead {
            install_completion: Some(shell),
            ..
        } => completions::install(*shell),
        _ => return None,
    })
}

fn no_command(word: &str) -> Diagnostic {
    let message = format!("`{}` is not a command", headline(word, 60));
    if word == "version" {
        return Diagnostic::new(message, "Use `ralph --version`.");
    }
    if std::path::Path::new(word).is_file() {
        return Diagnostic::new(
            message,
            "Bare `ralph` carries out `PROMPT.md`, or the file that `PROMPT_PATH` names. For a PRD, use `ralph build --prd FILE`.",
        );
    }
    let cli = Cli::command();
    let near = ralph_config::nearest(word, cli.get_subcommands().map(clap::Command::get_name));
    let near = near.map_or("`ralph --help` lists them.".to_owned(), |it| {
        format!("Did you mean {}?", list([it]))
    });
    Diagnostic::new(
        message,
        format!("{near} To run it as a task, put `-Q` before it."),
    )
}
