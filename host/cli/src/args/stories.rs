//! The commands for stories.

use std::path::PathBuf;

use clap::{Args, Subcommand, value_parser};

use super::{AgentArgs, Format, RunArgs};

#[derive(Debug, Subcommand)]
pub(crate) enum StoryCommand {
    /// Have an agent write a PRD
    Prd(PrdArgs),
    /// Build the PRD's stories, an iteration at a time
    Build(CountedBuildArgs),
    /// Like `build`, and saves the agent that you name for next time
    Auto(CountedBuildArgs),
    /// Like `auto`, for one iteration
    RunNext(BuildArgs),
    /// Show progress, what needs you, and the next story
    Status(ReportArgs),
    /// Print a brief for whoever reviews the backlog, in Markdown
    Review(ReportArgs),
    /// Write a summary of the PRD beside it: prd.overview.md for prd.json
    Overview(ReportArgs),
    /// Add a line to the activity log; agents can call it
    Log {
        /// What to add
        #[arg(required = true, allow_hyphen_values = true)]
        message: Vec<String>,
    },
    /// Copy the templates to .agents/ralph, where you can change them
    Install(InstallArgs),
    /// Save the agent for this project's stories
    SetAgent(AgentArgs),
    /// Show or save your default agent for stories; or show each setting, or a file's schema
    Config(ConfigArgs),
    /// Check that each agent of the chain answers
    Ping(RunArgs),
}

#[derive(Debug, Args)]
pub(crate) struct PrdArgs {
    /// What to build; it needs no quotes [default: ask, at a terminal]
    pub request: Vec<String>,
    /// A new .json file, or a folder for one [default: .agents/tasks]
    #[arg(long, alias = "prd", value_name = "PATH")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Args)]
pub(crate) struct CountedBuildArgs {
    /// How many iterations [default: until no story is ready]
    #[arg(value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub iterations: Option<u32>,
    /// The same as N
    #[arg(short = 'n', long, alias = "max-iterations", hide = true)]
    #[arg(conflicts_with = "iterations", value_parser = value_parser!(u32).range(1..))]
    pub max_iter: Option<u32>,
    #[command(flatten)]
    pub build: BuildArgs,
}

#[derive(Debug, Args)]
pub(crate) struct BuildArgs {
    #[command(flatten)]
    pub options: BuildOptions,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Default, Args)]
pub(crate) struct BuildOptions {
    /// The PRD, or another tool's task file or folder [default: the project's]
    #[arg(long, value_name = "PATH")]
    pub prd: Option<PathBuf>,
    /// The tracker or work source that reads it [default: the first that recognises it]
    #[arg(long, value_name = "NAME")]
    pub tracker: Option<String>,
    #[command(flatten)]
    pub branch: super::BranchArgs,
    /// Work on N stories at once, each in a checkout of its own; or `auto`
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<ralph_config::Jobs>,
    /// Make N tries at each story side by side, and land the best
    #[arg(long, value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(ralph_config::ATTEMPTS_LIMIT)))]
    pub attempts: Option<u32>,
    /// Make several tries only at a story that has failed once
    #[arg(long)]
    pub after_failure: bool,
    /// The progress log [default: .ralph/progress.md]
    #[arg(long, value_name = "PATH")]
    pub progress: Option<PathBuf>,
    /// Do the work, and commit nothing; an agent's own commits are undone, and the files kept
    #[arg(long)]
    pub no_commit: bool,
    /// Also take stories marked to-revise or needs-review
    #[arg(long)]
    pub include_revise: bool,
    /// Show the next story, the agents and the checks, and run nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Debug, Args)]
pub(crate) struct ReportArgs {
    /// The PRD, or another tool's task file or folder [default: the project's]
    #[arg(long, value_name = "PATH")]
    pub prd: Option<PathBuf>,
    /// The tracker or work source that reads it [default: the first that recognises it]
    #[arg(long, value_name = "NAME")]
    pub tracker: Option<String>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Debug, Args)]
pub(crate) struct InstallArgs {
    /// Also install the skills commit, dev-browser, prd and ralph-task
    #[arg(long)]
    pub skills: bool,
    /// The agents whose skills folders get them [default: the project's agents, else claude]
    #[arg(long, value_name = "NAME[,NAME...]", value_delimiter = ',')]
    pub agent: Vec<String>,
    /// Put the skills in your home folder, not in the project
    #[arg(long, requires = "skills")]
    pub global: bool,
    /// Replace files that differ; each old one is kept as NAME.bak
    #[arg(long)]
    pub force: bool,
}

#[derive(Debug, Args)]
pub(crate) struct ConfigArgs {
    /// `show` lists each key that is set, with its file and line; `schema` prints a file's JSON
    /// Schema
    #[arg(value_parser = ["show", "schema"], hide_possible_values = true)]
    #[arg(value_name = "show|schema", conflicts_with = "agent")]
    pub action: Option<String>,
    /// The file that is meant; `show` never shows mcp.toml, which can hold keys
    #[arg(value_parser = ["ralph-workflow", "pipeline", "artifacts", "agents", "mcp"])]
    #[arg(required_if_eq("action", "schema"))]
    pub file: Option<String>,
    #[command(flatten)]
    pub settings: super::SettingsArgs,
    #[command(flatten)]
    pub cycles: super::CycleArgs,
    /// The agent to save as your default
    #[arg(long, value_name = "ID")]
    pub agent: Option<String>,
    #[command(flatten)]
    pub format: Format,
}
