//! The commands, in a module each or with a few that belong together. Each turns its arguments
//! into a call of `ralph_app`, and displays what that returns.

mod agents;
mod build;
mod cleanup;
mod completions;
mod dashboard;
mod doctor;
mod issues;
mod list;
mod logs;
mod loops;
mod mcp;
mod message;
mod pipeline;
mod plugin;
mod policy;
mod receipt;
mod registry;
mod resume;
mod sandbox;
mod serve;
mod settings;
mod setup;
mod simulate;
mod status;
mod stop;
mod trust;
mod undo;
mod usage;
mod writing;

use ralph_app::setup::InitScope;
use ralph_compat::spellings::SMOKE_ALIASES;

use crate::args::{AnyRunCommand, Cli, Command, IssueCommand, LoopCommand, StoryCommand};
use crate::exit::CommandResult;

/// Runs the command that the command line names.
pub(crate) fn run(cli: Cli) -> CommandResult {
    let Some(command) = cli.command else {
        return pipeline::run(cli.pipeline);
    };
    match command {
        Command::Loop(command) => for_loops(command),
        Command::Story(command) => for_stories(command),
        Command::Issues(IssueCommand::Issue(args)) => issues::issue(*args),
        Command::Issues(IssueCommand::Follow(args)) => issues::follow(*args),
        Command::Issues(IssueCommand::Serve(args)) => serve::run(&args),
        Command::Issues(IssueCommand::Piece(args)) => issues::piece(*args),
        Command::AnyRun(command) => for_any_run(command),
        Command::Usage(args) => usage::run(&args),
        Command::Plugin(command) => plugin::run(command),
        Command::Registry(command) => registry::run(command),
        Command::Dashboard(args) => dashboard::run(&args),
        Command::Demo(args) => setup::demo(args),
        Command::Init(args) => setup::init(InitScope::WithSettings, args.template.as_deref()),
        Command::Pipeline(args) => pipeline::run(*args),
        Command::Simulate(args) => simulate::run(&args),
        Command::Cleanup(args) => cleanup::run(&args),
        Command::Completions { shell } => completions::show(Some(shell)),
        Command::Man { directory } => completions::manual(&directory),
        Command::Doctor(args) => doctor::run(&pipeline::base_flags(), &args),
        Command::Agents(format) => agents::list(format),
        Command::Smoke(args) => agents::smoke(args, None),
        Command::FirstSmokeAlias(args) => agents::smoke(args, Some(SMOKE_ALIASES[0].agent)),
        Command::SecondSmokeAlias(args) => agents::smoke(args, Some(SMOKE_ALIASES[1].agent)),
        Command::Sandbox(args) => sandbox::run(args),
        Command::Mcp(args) => mcp::serve(&args),
        Command::Trust(args) => trust::run(&args),
    }
}

fn for_loops(command: LoopCommand) -> CommandResult {
    match command {
        LoopCommand::Run(args) => loops::run(args),
        LoopCommand::Schedule(args) => loops::schedule(args),
        LoopCommand::Once(args) => loops::once(&args.id, args.format),
        LoopCommand::Daemon { id, delay } => loops::daemon(&id, delay),
        LoopCommand::Remove { id, keep_files } => stop::remove(&id, keep_files),
    }
}

fn for_any_run(command: AnyRunCommand) -> CommandResult {
    match command {
        AnyRunCommand::Resume(args) => resume::run(*args),
        AnyRunCommand::Receipt(args) if args.markdown => receipt::markdown(&args.subject),
        AnyRunCommand::Receipt(args) => receipt::show(&args.subject),
        AnyRunCommand::Undo(args) => undo::run(&args),
        AnyRunCommand::Steer(args) => message::steer(&args),
        AnyRunCommand::Answer(args) => message::answer(&args),
        AnyRunCommand::List(format) => list::all(format),
        AnyRunCommand::Show(args) => list::show(&args),
        AnyRunCommand::Logs(args) => logs::run(&args),
        AnyRunCommand::Stop { id } => stop::stop(id.as_deref()),
    }
}

fn for_stories(command: StoryCommand) -> CommandResult {
    match command {
        StoryCommand::Prd(args) => writing::prd(args),
        StoryCommand::Build(args) => build::run(args.build, args.iterations.or(args.max_iter)),
        StoryCommand::Auto(args) => {
            build::run_and_save_agent(args.build, args.iterations.or(args.max_iter))
        }
        StoryCommand::RunNext(args) => build::run_and_save_agent(args, Some(1)),
        StoryCommand::Status(args) => status::status(&args),
        StoryCommand::Review(args) => status::review(&args),
        StoryCommand::Overview(args) => status::overview(&args),
        StoryCommand::Log { message } => message::log(&message.join(" ")),
        StoryCommand::Install(args) => setup::install(&args),
        StoryCommand::SetAgent(args) => settings::set_agent(args),
        StoryCommand::Config(args) => settings::config(args),
        StoryCommand::Ping(args) => agents::ping(args),
    }
}
