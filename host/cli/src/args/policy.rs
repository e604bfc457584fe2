//! Looking at a policy, setting a project up, and the flags that stand for a command.

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Args, ValueEnum};
use clap_complete::Shell;

use super::{CycleArgs, Format};

/// Each is done in place of a run.
#[derive(Debug, Default, Args)]
#[group(multiple = false)]
#[command(next_help_heading = "Instead of a new run")]
pub(crate) struct ActionFlags {
    /// Validate the policy, and print its counts and caps
    #[arg(long, hide = true)]
    pub check_policy: bool,
    /// Draw and describe the policy
    #[arg(long, hide = true)]
    pub explain_policy: bool,
    /// Validate the settings and the policy; no agent has to be installed
    #[arg(short = 'C', long, hide = true)]
    pub check_config: bool,
    /// Validate mcp.toml, and try each of its servers
    #[arg(long, hide = true, conflicts_with = "policy_dir")]
    pub check_mcp: bool,
    /// Do all that comes before the first check, and say how the run would begin
    #[arg(long, hide = true)]
    pub dry_run: bool,
    /// Carry on with the unfinished pipeline run or story build, or a checkpoint of Ralph
    /// Workflow's; with none, start a run
    #[arg(short, long, hide = true)]
    pub resume: bool,
    /// Say where `--resume` would carry on
    #[arg(long, hide = true)]
    pub inspect_checkpoint: bool,
    /// Have an agent write a message for your uncommitted changes, and commit them; guards and
    /// hooks run, but no check
    #[arg(long, hide = true)]
    pub generate_commit: bool,
    /// Only have that message written, to .agent/tmp/commit-message.txt
    #[arg(long, hide = true)]
    pub generate_commit_msg: bool,
    /// Print the message that --generate-commit-msg has written
    #[arg(long, hide = true)]
    pub show_commit_msg: bool,
    /// Have an agent turn an idea, given as TASK, into PROMPT.md, keeping a backup of yours;
    /// `ralph-prompt` does the same
    #[arg(long, hide = true)]
    pub prompt_helper: bool,
    /// `ralph init`, without .agent/ralph-workflow.toml; LABEL is ignored
    #[arg(long, hide = true, value_name = "LABEL")]
    pub init: Option<Option<String>>,
    /// `ralph init`
    #[arg(long, alias = "init-local-config", hide = true)]
    pub generate_local_config: bool,
    /// Write the configuration files of `ralph init` anew, your own in `~/.config` too, keeping
    /// each old one as NAME.bak
    #[arg(long, hide = true)]
    pub regenerate_config: bool,
    /// Write the skills anew, with backups
    #[arg(long, hide = true)]
    pub force_init_skills: bool,
    /// `ralph doctor`
    #[arg(short, long, hide = true)]
    pub diagnose: bool,
    /// `ralph agents`
    #[arg(long, hide = true)]
    pub list_agents: bool,
    /// List the model providers at `https://models.dev/api.json`, or at RALPH_MODELS_URL
    #[arg(long, hide = true)]
    pub list_providers: bool,
    /// `ralph completions`, by default for your shell
    #[arg(long, hide = true, value_name = "SHELL")]
    pub show_completion: Option<Option<Shell>>,
    /// Put the completions where bash or fish looks for them, or for zsh in `~/.zfunc`; edits no
    /// start-up file
    #[arg(long, hide = true, value_name = "SHELL")]
    pub install_completion: Option<Option<Shell>>,
}

#[derive(Debug, Args)]
pub(crate) struct PolicyArgs {
    /// Explain or check the policy in this folder, in place of the project's
    #[arg(long, alias = "explain-policy-dir", value_name = "DIR", hide = true)]
    pub policy_dir: Option<PathBuf>,
    /// How --explain-policy draws; `mermaid` gives the diagram alone [default: text]
    #[arg(
        long = "format",
        value_name = "FORMAT",
        requires = "explain_policy",
        hide = true
    )]
    pub picture: Option<Picture>,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Picture {
    #[value(alias = "ascii")]
    Text,
    Mermaid,
}

#[derive(Debug, Args)]
pub(crate) struct SimulateArgs {
    /// The folder with pipeline.toml [default: the project's policy]
    #[arg(long, value_name = "DIR")]
    pub policy_dir: Option<PathBuf>,
    /// JSON or TOML that gives each phase a word for each entry: success, failure, has_issues or a
    /// decision. A phase with no words left succeeds
    #[arg(long, value_name = "FILE")]
    pub outcomes: Option<PathBuf>,
    #[command(flatten)]
    pub cycles: CycleArgs,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Debug, Default, Args)]
pub(crate) struct InitArgs {
    /// Write this whole workflow to .agent/pipeline.toml, keeping a backup of yours
    #[arg(long, value_name = "NAME")]
    #[arg(value_parser = PossibleValuesParser::new(ralph_config::WORKFLOWS.map(|it| it.0)))]
    pub template: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct CleanupArgs {
    /// List what would be removed, and remove nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask
    #[arg(long, short = 'y', alias = "yes")]
    pub force: bool,
}
