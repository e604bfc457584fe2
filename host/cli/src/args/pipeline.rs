//! The arguments of bare `ralph`.

use clap::Args;

use super::policy::{ActionFlags, PolicyArgs};
use super::run::{CycleArgs, RunArgs};

#[derive(Debug, Args)]
pub(crate) struct PipelineArgs {
    /// The task, in place of PROMPT.md; it needs -Q, and no quotes
    pub task: Vec<String>,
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
    pub cycles: CycleArgs,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    pub branch: super::BranchArgs,
    /// The agents for development alone
    #[arg(
        short = 'a',
        long,
        value_name = "ID[,ID...]",
        value_delimiter = ',',
        hide = true
    )]
    pub developer_agent: Vec<String>,
    /// The model for development alone
    #[arg(long, value_name = "M", hide = true)]
    pub developer_model: Option<String>,
    /// The author and committer of ralph's commits, in place of git's `user.name`
    #[arg(long, value_name = "NAME", hide = true)]
    pub git_user_name: Option<String>,
    /// Their address, in place of git's `user.email`
    #[arg(long, value_name = "ADDRESS", hide = true)]
    pub git_user_email: Option<String>,
    /// It has no effect: a run is new unless you give --resume
    #[arg(long, conflicts_with = "resume", hide = true)]
    no_resume: bool,
    /// It has no effect: agents always keep their own MCP servers
    #[arg(long, hide = true)]
    pub unsafe_mode: bool,
    #[command(flatten)]
    pub policy: PolicyArgs,
    #[command(flatten)]
    pub actions: ActionFlags,
}
