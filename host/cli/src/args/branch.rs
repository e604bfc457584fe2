//! Where a run's commits go.

use clap::Args;

#[derive(Debug, Default, Args)]
pub(crate) struct BranchArgs {
    /// Work on this branch, making it if need be; with no NAME, on the PRD's or a `ralph/` branch
    #[arg(long, value_name = "NAME")]
    pub branch: Option<Option<String>>,
    /// Work on a branch of its own, and leave your branch and your files alone
    #[arg(long)]
    pub worktree: bool,
    /// When the run ends, push its branch and open a pull request through gh or glab
    #[arg(long)]
    pub pr: bool,
}

impl BranchArgs {
    pub(crate) fn is_given(&self) -> bool {
        self.branch.is_some() || self.worktree || self.pr
    }
}
