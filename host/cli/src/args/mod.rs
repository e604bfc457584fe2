//! The command line, as it is typed. The doc comments of commands and flags are their help.

mod any_run;
mod branch;
mod format;
mod issues;
mod loops;
mod mcp;
mod pipeline;
mod plugins;
mod policy;
mod registries;
mod run;
mod serve;
mod stories;

use std::path::PathBuf;

pub(crate) use self::plugins::{
    AddArgs, Agreement, Kind, Language, NewPluginArgs, PackArgs, ParseArgs, PluginCommand,
    RemoveArgs, SyncArgs, TestArgs,
};
pub(crate) use self::registries::{ApproveArgs, RegistryCommand, Signing};

use clap::{Args, Parser, Subcommand};
use ralph_compat::spellings::SMOKE_ALIASES;

pub(crate) use self::any_run::{AnyRunCommand, LogsArgs, MessageArgs, Subject, UndoArgs};
pub(crate) use self::branch::BranchArgs;
pub(crate) use self::format::Format;
pub(crate) use self::issues::{FollowArgs, IssueArgs, IssueCommand, IssuePolicyArgs, PieceArgs};
pub(crate) use self::loops::{LoopCommand, NewLoopArgs, RunLoopArgs, ScheduleArgs};
pub(crate) use self::mcp::McpArgs;
pub(crate) use self::pipeline::PipelineArgs;
pub(crate) use self::policy::{
    ActionFlags, CleanupArgs, InitArgs, Picture, PolicyArgs, SimulateArgs,
};
pub(crate) use self::run::{AgentArgs, CycleArgs, ResumeArgs, RunArgs, SettingsArgs};
pub(crate) use self::serve::ServeArgs;
pub(crate) use self::stories::{
    BuildArgs, BuildOptions, ConfigArgs, InstallArgs, PrdArgs, ReportArgs, StoryCommand,
};

const HELP: &str = "\
{about}

{usage-heading} ralph [OPTIONS]            Carry out PROMPT.md, or else build the PRD
       ralph -Q \"TASK\" [OPTIONS]  Carry out a small task, in one cycle
       ralph COMMAND

Pipeline:
  simulate   Try a policy on scripted outcomes, with no agent
  cleanup    Remove what parallel workers have left
  Instead of a run: --check-policy, --explain-policy, --dry-run, --check-config,
  --generate-commit, --prompt-helper; `ralph help pipeline` has them all

Loops:
  run        Repeat a task, with a memory file, until it is done
  schedule   Have cron do an iteration at set times
  once       Do one iteration of a loop
  remove     Stop a loop, and delete its files

Stories:
  prd        Have an agent write a PRD
  build      Build the PRD's stories; so do `auto` and, for one, `run-next`
  status     Show progress, and what needs you; `review` gives a fuller brief
  overview   Write a summary beside the PRD
  log        Add a line to the activity log
  install    Copy the templates, or skills, into the project
  set-agent  Save this project's agent
  ping       Check that the agent answers

Issues:
  issue      Build an issue, and open a pull request that closes it
  follow     See a pull request through CI, reviews and conflicts
  serve      Do both for every labelled issue, in one repository or many

Any run:
  resume     Carry on with a run that stopped or was killed
  receipt    Show what a run came to
  undo       Put the work tree back as it was before a run
  steer      Tell a run something, without stopping it
  answer     Answer an agent's question
  list       List the loops and runs
  show       Show a loop's settings and memory, or a run's receipt
  logs       Show an agent's output
  stop       Stop a loop or a run; it can be resumed

Plugins:
  plugin     Install, write and test plugins
  registry   Use or keep a signed registry of vetted plugins

Other:
  dashboard  Watch and steer your runs in a browser
  demo       Watch a whole run on a sample project; needs no agent
  init       Write a configuration and a starter PROMPT.md
  config     Show each setting and its file; save your default agent
  doctor     Say what is wrong, and how to mend it
  agents     List the agents, each with its version or how to install it
  smoke      Give agents a small real task, and show what works
  sandbox    Run a command in the sandbox
  mcp        Serve ralph's tools to any MCP client
  trust      Allow what this project's configuration asks for
  usage      Add up tokens and cost by project, agent and day
  man        Write the manual pages; `completions SHELL` prints a shell's completions

Options:
{options}

Exit status: 0 done, 1 failed, 2 bad input, 3 stopped with work left, 130 interrupted.
";

/// Runs coding agents unattended: a spec goes in, checked commits come out.
#[derive(Debug, Parser)]
#[command(name = "ralph", version, help_template = HELP, args_conflicts_with_subcommands = true)]
#[command(mut_arg("config", |it| it.short('c')))]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub pipeline: PipelineArgs,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    #[command(flatten)]
    Loop(LoopCommand),
    #[command(flatten)]
    Story(StoryCommand),
    #[command(flatten)]
    Issues(IssueCommand),
    #[command(flatten)]
    AnyRun(AnyRunCommand),
    /// Install, write and test plugins
    #[command(subcommand)]
    Plugin(PluginCommand),
    /// Use or keep a signed registry of vetted plugins
    #[command(subcommand)]
    Registry(RegistryCommand),
    /// Watch and steer your runs in a browser
    Dashboard(DashboardArgs),
    /// Watch a whole run on a sample project; needs no agent, key or network
    Demo(DemoArgs),
    /// Write a configuration, a starter PROMPT.md, ignore rules and skills; keeps the files that
    /// you have
    Init(InitArgs),
    /// Try a policy on scripted outcomes, with the real engine and routers and no agent
    Simulate(SimulateArgs),
    /// Carry out PROMPT.md, as bare `ralph` does
    #[command(mut_args(|it| it.hide(false)), mut_arg("config", |it| it.short('c')))]
    Pipeline(Box<PipelineArgs>),
    /// Remove the checkouts and the workers' folders that runs have left
    Cleanup(CleanupArgs),
    /// Print a shell's completions
    Completions {
        /// The shell that they are for
        shell: clap_complete::Shell,
    },
    /// Write the manual pages
    Man {
        /// The folder to write them to, such as ~/.local/share/man/man1
        #[arg(value_name = "FOLDER")]
        directory: PathBuf,
    },
    /// Say what is wrong, and how to mend it
    Doctor(DoctorArgs),
    /// List the agents, each with its version or how to install it
    Agents(Format),
    /// Give agents a small real task in a scratch project, and show what works; it uses your account
    Smoke(SmokeArgs),
    /// `ralph smoke claude-interactive`
    #[command(hide = true, name = SMOKE_ALIASES[0].command)]
    FirstSmokeAlias(SmokeArgs),
    /// `ralph smoke "agy/Gemini 3.5 Flash (Medium)"`
    #[command(hide = true, name = SMOKE_ALIASES[1].command)]
    SecondSmokeAlias(SmokeArgs),
    /// Run a command in the sandbox, as a check would run; with none, say which guarantees hold
    Sandbox(SandboxArgs),
    /// Serve ralph's tools to any MCP client, in the sandbox; `ralph-mcp` does the same
    #[command(version)]
    Mcp(McpArgs),
    /// Show what this project's configuration asks for beyond the sandbox, and allow it
    Trust(TrustArgs),
    /// Add up tokens and cost by project, agent and day
    Usage(UsageArgs),
}

#[derive(Debug, Args)]
pub(crate) struct UsageArgs {
    /// Files that `ralph receipt --json` has written, or folders of them [default: this machine's runs]
    #[arg(value_name = "RECEIPTS")]
    pub receipts: Vec<PathBuf>,
    /// Only what was used in the last so long, such as 24h or 7d
    #[arg(long, value_name = "T")]
    pub since: Option<ralph_config::TimeLimit>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Debug, Args)]
pub(crate) struct DashboardArgs {
    /// The port to listen on; 0 finds a free one
    #[arg(long, default_value_t = 4242)]
    pub port: u16,
    /// Where to listen; beyond this machine, even looking needs the token
    #[arg(long, default_value = "localhost")]
    pub host: String,
    /// Open it with `$BROWSER`, or else the system's browser
    #[arg(long)]
    pub open: bool,
    /// Add these projects to its list
    #[arg(long, value_name = "PATH,...", value_delimiter = ',')]
    pub projects: Vec<String>,
}

#[derive(Debug, Args)]
pub(crate) struct DemoArgs {
    /// A new or empty folder for the sample project [default: a temporary one]
    #[arg(value_name = "FOLDER")]
    pub directory: Option<PathBuf>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Debug, Args)]
pub(crate) struct SandboxArgs {
    /// Add this adapter's state, keys and provider
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    #[command(flatten)]
    pub settings: SettingsArgs,
    #[command(flatten)]
    pub format: Format,
    /// The program and its arguments
    #[arg(trailing_var_arg = true, value_name = "CMD")]
    pub command: Vec<std::ffi::OsString>,
}

#[derive(Debug, Args)]
pub(crate) struct TrustArgs {
    /// Allow it without asking
    #[arg(short, long)]
    pub yes: bool,
    /// Take back what was allowed
    #[arg(long, conflicts_with = "yes")]
    pub revoke: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Debug, Args)]
pub(crate) struct SmokeArgs {
    /// Each NAME or NAME/MODEL [default: those that are installed]
    #[arg(value_name = "AGENT")]
    pub agents: Vec<String>,
    #[command(flatten)]
    pub choice: AgentArgs,
    #[command(flatten)]
    pub settings: SettingsArgs,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Debug, clap::Args)]
pub(crate) struct DoctorArgs {
    /// Also run the checks as a run would, and offer to run those that fail outside the sandbox
    #[arg(long)]
    pub checks: bool,
    /// Agree to that without being asked
    #[arg(long, short, requires = "checks")]
    pub yes: bool,
    #[command(flatten)]
    pub format: Format,
}
