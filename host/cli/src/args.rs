//! The command line, as it is typed.

use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};
use ralph_config::Flags;
use ralph_model::SandboxMode;

const HELP: &str = "\
{about}

{usage-heading} ralph [OPTIONS]            Carry out PROMPT.md
       ralph -Q \"TASK\" [OPTIONS]  Carry out a small task, in one cycle
       ralph COMMAND

Any run:
  resume   Carry on with a run that stopped or was killed
  receipt  Show what a run came to

Plugins:
  plugin   List plugins, or try a parser on recorded output

Other:
  demo     Watch a whole run on a sample project; needs no agent
  init     Write a configuration and a starter PROMPT.md
  doctor   Say what is wrong, and how to mend it

Options:
{options}

Exit status: 0 done, 1 failed, 2 bad input, 3 stopped with work left, 130 interrupted.
";

/// Runs coding agents unattended: a spec goes in, checked commits come out.
#[derive(Debug, Parser)]
#[command(name = "ralph", version, help_template = HELP, args_conflicts_with_subcommands = true)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub pipeline: PipelineArgs,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Carry on with a run that stopped or was killed
    Resume(ResumeArgs),
    /// Show what a run came to
    Receipt(ReceiptArgs),
    /// List plugins, or try a parser on recorded output
    #[command(subcommand)]
    Plugin(PluginCommand),
    /// Watch a whole run on a sample project; needs no agent, key or network
    Demo(DemoArgs),
    /// Write a configuration and a starter PROMPT.md; overwrites nothing
    Init,
    /// Say what is wrong, and how to mend it
    Doctor(Format),
}

#[derive(Debug, Subcommand)]
pub(crate) enum PluginCommand {
    /// Show the plugins that are loaded
    List(Format),
    /// Read an agent's recorded output with its parser
    Parse(ParseArgs),
}

#[derive(Debug, Clone, Copy, Args)]
pub(crate) struct Format {
    /// Print JSON; for a run, its journal's records, one a line
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct PipelineArgs {
    /// The task, in place of PROMPT.md; needs -Q
    pub task: Option<String>,
    /// The task, in place of PROMPT.md
    #[arg(
        short = 'P',
        long,
        value_name = "TEXT",
        conflicts_with = "task",
        allow_hyphen_values = true
    )]
    pub prompt: Option<String>,
    #[command(flatten)]
    pub run: RunArgs,
}

/// What every command that runs an agent takes.
#[derive(Debug, Args)]
pub(crate) struct RunArgs {
    /// One cycle
    #[arg(short = 'Q', long, conflicts_with = "thorough")]
    pub quick: bool,
    /// Up to ten cycles
    #[arg(short = 'T', long)]
    thorough: bool,
    /// Up to N cycles [default: 5]
    #[arg(short = 'D', long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    developer_iters: Option<u32>,
    /// A command that must pass; repeatable; adds to the configured ones
    #[arg(long, value_name = "CMD")]
    check: Vec<String>,
    /// The agents for every phase, in fallback order, each NAME or NAME/MODEL
    #[arg(long, value_name = "ID[,ID...]", value_delimiter = ',')]
    agent: Vec<String>,
    /// The model, for agents that name none
    #[arg(long, value_name = "M")]
    model: Option<String>,
    /// The script of `--agent custom`; it gets the prompt file as $1
    #[arg(long, value_name = "PATH")]
    agent_cmd: Option<String>,
    /// How to confine agents, checks and hooks [default: auto]
    #[arg(long, value_name = "MODE")]
    sandbox: Option<Sandbox>,
    /// Read FILE in place of .agent/ralph-workflow.toml
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Sandbox {
    Auto,
    Landlock,
    Off,
}

impl RunArgs {
    /// These arguments laid over `earlier`. Paths come to mean the same from any folder.
    pub(crate) fn over(self, earlier: Flags) -> Flags {
        let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let agent_command = self.agent_cmd.map(|command| match Path::new(&command) {
            path if path.is_file() => absolute(path).display().to_string(),
            _ => command,
        });
        let preset = self.quick.then_some(1).or(self.thorough.then_some(10));
        let sandbox = self.sandbox.map(|sandbox| match sandbox {
            Sandbox::Auto => SandboxMode::Auto,
            Sandbox::Landlock => SandboxMode::Landlock,
            Sandbox::Off => SandboxMode::Off,
        });
        let names_agents = !self.agent.is_empty() || agent_command.is_some();
        Flags {
            task: earlier.task,
            config: self.config.as_deref().map(absolute).or(earlier.config),
            agents: if names_agents { self.agent } else { earlier.agents },
            model: self.model.or(earlier.model),
            agent_command: agent_command.or(earlier.agent_command),
            checks: if self.check.is_empty() { earlier.checks } else { self.check },
            cycles: preset.or(self.developer_iters).or(earlier.cycles),
            sandbox: sandbox.or(earlier.sandbox),
        }
    }
}

#[derive(Debug, Args)]
pub(crate) struct ResumeArgs {
    /// The run's id [default: this project's latest]
    #[arg(value_name = "RUN")]
    pub id: Option<String>,
    /// Read the task and the configuration anew, and start the current phase again. Any option
    /// that changes the run implies this, and replaces what was given for it before
    #[arg(long)]
    pub reload: bool,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Args)]
pub(crate) struct ReceiptArgs {
    /// The run's id [default: this project's latest]
    #[arg(value_name = "RUN")]
    pub id: Option<String>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Debug, Args)]
pub(crate) struct ParseArgs {
    /// The plugin whose parser to use
    pub agent: String,
    /// What the agent wrote to standard output
    #[arg(long, value_name = "FILE")]
    pub stdout: PathBuf,
    /// What it wrote to standard error
    #[arg(long, value_name = "FILE")]
    pub stderr: Option<PathBuf>,
    /// Its exit status, or minus the signal that killed it [default: it was ended by ralph]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub exit: Option<i32>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Debug, Args)]
pub(crate) struct DemoArgs {
    /// A new or empty folder for the sample project [default: a temporary one]
    pub folder: Option<PathBuf>,
    #[command(flatten)]
    pub format: Format,
}
