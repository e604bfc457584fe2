//! One module for each command, or for a few that belong together.

mod agents;
mod build;
mod checkpoint;
mod choose_agent;
mod cleanup;
mod completions;
mod dashboard;
mod demo;
mod doctor;
mod doctor_checks;
mod generate_commit;
mod init;
mod install;
mod list;
mod log;
mod logs;
mod loop_new;
mod mcp;
mod message;
mod ping;
mod pipeline;
mod plugin;
mod policy;
mod prd;
mod prompt_helper;
pub(crate) mod receipt;
mod registry;
mod resume;
mod sandbox;
mod settings;
mod simulate;
mod skills;
mod smoke;
mod status;
mod stop;
mod trust;
mod undo;
mod usage;

use ralph_config::Flags;
use ralph_model::Diagnostic;

use crate::args::{AnyRunCommand, Cli, Command, LoopCommand, StoryCommand};
use crate::exit::Status;
use crate::loops::runner;

pub(crate) fn run(cli: Cli) -> Result<Status, Diagnostic> {
    match cli.command {
        None => pipeline::run(cli.pipeline),
        Some(Command::Loop(command)) => for_loops(command),
        Some(Command::Story(command)) => for_stories(command),
        Some(Command::AnyRun(command)) => for_any_run(command),
        Some(Command::Usage(args)) => usage::run(&args),
        Some(Command::Plugin(command)) => plugin::run(command),
        Some(Command::Registry(command)) => registry::run(command),
        Some(Command::Dashboard(args)) => dashboard::run(&args),
        Some(Command::Demo(args)) => demo::run(args),
        Some(Command::Init(args)) => init::run(args, init::Scope::WithSettings),
        Some(Command::Pipeline(args)) => pipeline::run(*args),
        Some(Command::Simulate(args)) => simulate::run(&args),
        Some(Command::Cleanup(args)) => cleanup::run(&args),
        Some(Command::Completions { shell }) => completions::show(Some(shell)),
        Some(Command::Man { directory }) => completions::manual(&directory),
        Some(Command::Doctor(args)) => doctor::run(
            &Flags {
                task_file: crate::machine::variable("PROMPT_PATH"),
                ..Flags::default()
            },
            &args,
        ),
        Some(Command::Agents(format)) => agents::run(format),
        Some(Command::Smoke(args)) => smoke::run(args, None),
        Some(Command::SmokeInteractiveClaude(args)) => smoke::run(args, Some("claude-interactive")),
        Some(Command::SmokeInteractiveAgy(args)) => {
            smoke::run(args, Some("agy/Gemini 3.5 Flash (Medium)"))
        }
        Some(Command::Sandbox(args)) => sandbox::run(args),
        Some(Command::Mcp(args)) => mcp::serve(&args),
        Some(Command::Trust(args)) => trust::run(&args),
    }
}

fn for_loops(command: LoopCommand) -> Result<Status, Diagnostic> {
    match command {
        LoopCommand::Run(args) => loop_new::run(args),
        LoopCommand::Schedule(args) => loop_new::schedule(args),
        LoopCommand::Once(args) => runner::tick(&args.id, args.format),
        LoopCommand::Daemon { id, delay } => runner::daemon(&id, delay),
        LoopCommand::Remove { id, keep_files } => stop::remove(&id, keep_files),
    }
}

fn for_any_run(command: AnyRunCommand) -> Result<Status, Diagnostic> {
    match command {
        AnyRunCommand::Resume(args) => resume::run(*args),
        AnyRunCommand::Receipt(args) if args.markdown => receipt::markdown(&args.subject),
        AnyRunCommand::Receipt(args) => receipt::run(&args.subject),
        AnyRunCommand::Undo(args) => undo::run(&args),
        AnyRunCommand::Steer(args) => message::steer(&args),
        AnyRunCommand::Answer(args) => message::answer(&args),
        AnyRunCommand::List(format) => list::list(format),
        AnyRunCommand::Show(args) => list::show(&args),
        AnyRunCommand::Logs(args) => logs::run(&args),
        AnyRunCommand::Stop { id } => stop::stop(id.as_deref()),
    }
}

fn for_stories(command: StoryCommand) -> Result<Status, Diagnostic> {
    match command {
        StoryCommand::Prd(args) => prd::run(args),
        StoryCommand::Build(args) => build::run(args.build, args.iterations.or(args.max_iter)),
        StoryCommand::Auto(args) => {
            build::run_and_save_agent(args.build, args.iterations.or(args.max_iter))
        }
        StoryCommand::RunNext(args) => build::run_and_save_agent(args, Some(1)),
        StoryCommand::Status(args) => status::status(&args),
        StoryCommand::Review(args) => status::review(&args),
        StoryCommand::Overview(args) => status::overview(&args),
        StoryCommand::Log { message } => log::run(&message.join(" ")),
        StoryCommand::Install(args) => install::run(&args),
        StoryCommand::SetAgent(args) => choose_agent::set_agent(args),
        StoryCommand::Config(args) if args.action.is_some() => settings::run(args),
        StoryCommand::Config(args) => choose_agent::config(args),
        StoryCommand::Ping(args) => ping::run(args),
    }
}
