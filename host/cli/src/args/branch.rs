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
    /// When the run ends, push its branch and open a pull request
    #[arg(long)]
    pub pr: bool,
    /// The forge of a self-hosted remote, such as gitea; the token for it then goes to that remote
    #[arg(long, value_name = "NAME", requires = "pr")]
    pub forge: Option<String>,
}

impl From<BranchArgs> for ralph_app::branch::BranchRequest {
    fn from(
        BranchArgs {
            branch,
            worktree,
            pr,
            forge,
        }: BranchArgs,
    ) -> Self {
        Self {
            branch,
            worktree,
            pr,
            forge,
        }
    }
}
