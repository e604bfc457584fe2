//! `ralph plugin`: the commands for those who use plugins, and for those who write them.

mod author;
mod develop;
pub(super) mod install;
mod parse;
pub(super) mod show;
mod turn_on;

use ralph_model::Diagnostic;

use crate::args::PluginCommand;
use crate::exit::Status;

/// Runs a subcommand.
pub(super) fn run(command: PluginCommand) -> Result<Status, Diagnostic> {
    match command {
        PluginCommand::Parse(args) => return parse::run(&args),
        PluginCommand::Test(args) => return author::test(&args),
        PluginCommand::List(format) => show::list(format),
        PluginCommand::Info {
            plugin,
            registry,
            format,
        } => show::info(&plugin, registry.as_deref(), format),
        PluginCommand::Search { words, format } => install::search(&words, format),
        PluginCommand::Add(args) => install::add(&args),
        PluginCommand::Remove(args) => install::remove(&args),
        PluginCommand::Update { names, agreement } => install::update(&names, agreement),
        PluginCommand::Sync(args) => install::sync(args),
        PluginCommand::New(args) => author::new(&args),
        PluginCommand::Build { directory } => author::build(&directory),
        PluginCommand::Pack(args) => author::pack(&args),
        PluginCommand::Publish { file, reference } => author::publish(&file, &reference),
    }
    .map(|()| Status::Done)
}
