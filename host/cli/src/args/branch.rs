//! Where a run's commits go.

use clap::Args;

#[derive(Debug, Clone, Default, Args)]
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

impl From<BranchArgs> for ralph_app::branch::BranchRequest {
    fn from(
        BranchArgs {
            branch,
            worktree,
            pr,
        }: BranchArgs,
    ) -> Self {
        Self {
            branch,
            worktree,
            pr,
        }
    }
}
