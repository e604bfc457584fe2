//! The commands for a forge's issues and pull requests.

use std::path::PathBuf;

use clap::{Arg, Args, Subcommand};
use ralph_config::{Flags, IssueSettings, TimeLimit};

use super::{RunArgs, ServeArgs};

#[derive(Debug, Subcommand)]
pub(crate) enum IssueCommand {
    /// Build an issue, and open a pull request that closes it
    #[command(mut_arg("max_cost", total_cost), mut_arg("in_place", |it| it.hide(true)))]
    Issue(Box<IssueArgs>),
    /// See a pull request through CI, reviews and conflicts
    #[command(mut_arg("max_cost", total_cost), mut_arg("in_place", |it| it.hide(true)))]
    Follow(Box<FollowArgs>),
    /// Build every labelled issue and see its pull request through, in one repository or many
    Serve(Box<ServeArgs>),
    /// Run one piece of work from a file, with no access to a forge
    #[command(hide = true)]
    Piece(Box<PieceArgs>),
}

pub(super) fn total_cost(flag: Arg) -> Arg {
    flag.help("The most US dollars for the issue and its pull request, over all their runs")
}

#[derive(Debug, Args)]
pub(crate) struct IssueArgs {
    /// The issue's number
    #[arg(value_name = "N", value_parser = number)]
    pub number: u64,
    /// The forge of a self-hosted remote, such as gitea; the token for it then goes to that remote
    #[arg(long, value_name = "NAME")]
    pub forge: Option<String>,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Args)]
pub(crate) struct FollowArgs {
    /// The pull request's number [default: your branch's, or else the only one from `ralph issue`]
    #[arg(value_name = "PR", value_parser = number)]
    pub number: Option<u64>,
    /// Do what is due now, and wait for neither CI nor reviewers
    #[arg(long)]
    pub once: bool,
    /// How long to wait between looks at the forge
    #[arg(long, value_name = "T", default_value = "30s", conflicts_with = "once")]
    pub interval: TimeLimit,
    #[command(flatten)]
    pub policy: IssuePolicyArgs,
    /// The forge of a self-hosted remote, such as gitea; the token for it then goes to that remote
    #[arg(long, value_name = "NAME")]
    pub forge: Option<String>,
    #[command(flatten)]
    pub run: RunArgs,
}

/// The flags that override `[issues]`.
#[derive(Debug, Clone, Default, Args)]
pub(crate) struct IssuePolicyArgs {
    /// Merge a pull request once it is verified and approved, and CI has passed
    #[arg(long)]
    merge: bool,
    /// Ask for a person after so many rounds of work on a pull request [default: 5]
    #[arg(long, value_name = "N")]
    max_rounds: Option<u32>,
}

impl IssuePolicyArgs {
    /// Lays these flags, and the `--max-cost` of `flags`, over the settings.
    pub(crate) fn over(&self, settings: IssueSettings, flags: &Flags) -> IssueSettings {
        IssueSettings {
            merge: self.merge || settings.merge,
            max_rounds: self.max_rounds.unwrap_or(settings.max_rounds),
            max_cost: flags.limits.budget.cost_usd.or(settings.max_cost),
            ..settings
        }
    }
}

#[derive(Debug, Args)]
pub(crate) struct PieceArgs {
    /// The piece, as JSON
    #[arg(value_name = "FILE")]
    pub piece: PathBuf,
    /// Where to write its outcome, as JSON
    #[arg(long, value_name = "FILE")]
    pub outcome: PathBuf,
    /// A git bundle with its commits; the current directory becomes a repository if it is none
    #[arg(long, value_name = "FILE")]
    pub bundle_in: Option<PathBuf>,
    /// Where to write a git bundle of the commits that it makes, if it makes any
    #[arg(long, value_name = "FILE")]
    pub bundle_out: Option<PathBuf>,
    /// The flags of the service that has started it, as JSON
    #[arg(long, value_name = "FILE")]
    pub flags: Option<PathBuf>,
    #[command(flatten)]
    pub run: RunArgs,
}

fn number(text: &str) -> Result<u64, &'static str> {
    let number = text.trim_start_matches(['#', '!']).parse().ok();
    number
        .filter(|it| *it > 0)
        .ok_or("give its number, such as 12")
}
