//! The choice between text for people and JSON, which most commands have.

use clap::Args;

#[derive(Debug, Clone, Copy, Args)]
pub(crate) struct Format {
    /// Print JSON; a run prints its records, one a line
    #[arg(long)]
    pub json: bool,
}
