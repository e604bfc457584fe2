//! The commands for a run of any kind.

use clap::{Args, Subcommand};

use super::{Format, ResumeArgs};

#[derive(Debug, Subcommand)]
pub(crate) enum AnyRunCommand {
    /// Carry on with a run that stopped or was killed
    Resume(Box<ResumeArgs>),
    /// Show what a run came to
    Receipt(ReceiptArgs),
    /// Take a run's commits and changes out of your checkout; again, to undo that
    Undo(UndoArgs),
    /// Add something to the next prompt of a run, without stopping it
    Steer(MessageArgs),
    /// Answer an agent's question; if several stories ask, put the story's id before the text
    Answer(MessageArgs),
    /// List the loops, and then the ten latest other runs of any project and older ones still going
    List(Format),
    /// Show a loop's settings, memory and latest output, or a run's receipt
    Show(Subject),
    /// Show the output of a loop's iteration, or of a run's attempt
    Logs(LogsArgs),
    /// Stop a run, or a loop and its schedule; either can be resumed
    Stop {
        /// A run's id, or a loop's or its beginning [default: all that is going on in this project]
        id: Option<String>,
    },
}

#[derive(Debug, Args)]
pub(crate) struct Subject {
    /// A run's id, or a loop's or its beginning [default: this project's latest run]
    pub id: Option<String>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Debug, Args)]
pub(crate) struct ReceiptArgs {
    #[command(flatten)]
    pub subject: Subject,
    /// Print Markdown, such as for a CI job's summary
    #[arg(long, conflicts_with = "json")]
    pub markdown: bool,
}

#[derive(Debug, Args)]
pub(crate) struct UndoArgs {
    #[command(flatten)]
    pub subject: Subject,
    /// Go back to this step of the run, or the nearest listed one before it, not to its start
    #[arg(long, value_name = "STEP")]
    pub to: Option<u64>,
    /// List the steps, and change nothing
    #[arg(long, conflicts_with = "to")]
    pub list: bool,
    /// Do not ask first
    #[arg(short, long)]
    pub yes: bool,
}

#[derive(Debug, Args)]
pub(crate) struct MessageArgs {
    /// What to tell it
    #[arg(required = true)]
    pub text: Vec<String>,
    /// A run's id, or a loop's [default: the one in this project]
    #[arg(long, value_name = "ID")]
    pub run: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct LogsArgs {
    #[command(flatten)]
    pub subject: Subject,
    /// Which iteration, or attempt [default: the latest]
    #[arg(short, long, value_name = "N")]
    pub iter: Option<u32>,
    /// Only the last N lines; 0 for all
    #[arg(short, long, value_name = "N", default_value_t = 0)]
    pub tail: usize,
    /// Keep showing output, until the loop or run ends
    #[arg(short, long)]
    pub follow: bool,
}
