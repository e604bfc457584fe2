//! The commands for loops.

use std::path::PathBuf;

use clap::{Args, Subcommand, value_parser};

use super::{Format, RunArgs};

#[derive(Debug, Subcommand)]
pub(crate) enum LoopCommand {
    /// Repeat a task, with a memory file, until it is done
    Run(RunLoopArgs),
    /// Have cron do an iteration of a task at set times
    Schedule(ScheduleArgs),
    /// Do one iteration of a loop, unless it is stopped or busy; cron calls this
    Once(LoopArgs),

    /// Stop a loop and its schedule, and delete its folder; its run's folder stays
    Remove {
        /// The loop's id, or its beginning
        id: String,
        /// Keep its memory and logs
        #[arg(long)]
        keep_files: bool,
    },
    /// The body of `run --daemon`
    #[command(name = "_run-loop", hide = true)]
    Daemon {
        id: String,
        #[arg(long)]
        delay: Option<u64>,
    },
}

#[derive(Debug, Args)]
#[command(mut_arg("agent", |it| it.short('p')), mut_arg("model", |it| it.short('m')))]
pub(crate) struct NewLoopArgs {
    /// The task; it needs no quotes
    #[arg(value_name = "TASK")]
    pub prompt: Vec<String>,
    /// Read the task from FILE, in place of TASK
    #[arg(short = 'f', long, value_name = "FILE")]
    pub prompt_file: Option<PathBuf>,
    /// Stop after N iterations [default: 50]
    #[arg(short = 'n', long, alias = "max-iterations", value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub max_iter: Option<u32>,
    /// The loop's name [default: the task's first six words]
    #[arg(long)]
    pub name: Option<String>,
    /// The project, where agents and checks run; no folder above it is searched
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    pub workdir: PathBuf,
    /// Commit each iteration's work once it passes the checks
    #[arg(long)]
    pub commit: bool,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Args)]
pub(crate) struct RunLoopArgs {
    #[command(flatten)]
    pub new: NewLoopArgs,
    /// Seconds between iterations
    #[arg(short, long, value_name = "SECONDS", default_value_t = 5)]
    pub delay: u64,
    /// Go on in the background
    #[arg(long)]
    pub daemon: bool,
    #[command(flatten)]
    pub branch: super::BranchArgs,
    /// Make no loop, and build this PRD's stories; -n is then the N of `ralph build N`
    #[arg(long, value_name = "PATH")]
    #[arg(conflicts_with_all = ["prompt", "prompt_file", "daemon", "name", "workdir"])]
    pub prd: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct ScheduleArgs {
    /// When: five fields, such as "0 */2 * * *", or a nickname such as @daily
    #[arg(short, long, value_name = "EXPR")]
    pub cron: String,
    #[command(flatten)]
    pub new: NewLoopArgs,
}

#[derive(Debug, Args)]
pub(crate) struct LoopArgs {
    /// The loop's id, or its beginning
    pub id: String,
    #[command(flatten)]
    pub format: Format,
}
