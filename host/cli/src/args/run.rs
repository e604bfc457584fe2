//! The options of commands that run an agent.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum, value_parser};
use ralph_config::{Dollars, Flags, LimitFlags, TimeLimit};
use ralph_model::{Budget, SandboxMode, Verbosity};

use super::format::Format;

#[derive(Debug, Args)]
pub(crate) struct CycleArgs {
    /// One cycle
    #[arg(short = 'Q', long, conflicts_with = "thorough")]
    pub quick: bool,
    /// Up to ten cycles
    #[arg(short = 'T', long)]
    thorough: bool,
    /// Up to N cycles; -Q and -T beat it [default: 5, unless configured]
    #[arg(short = 'D', long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    developer_iters: Option<u32>,
    /// Cap a budget of the policy's; repeatable
    #[arg(long, value_name = "NAME=N", value_parser = cap)]
    counter: Vec<(String, u32)>,
}

impl CycleArgs {
    /// Lays these flags over `earlier`: the defaults, or those of a run that is resumed.
    pub(crate) fn over(&self, mut earlier: Flags) -> Flags {
        let cycles = self
            .quick
            .then_some(1)
            .or(self.thorough.then_some(10))
            .or(self.developer_iters);
        if cycles.is_some() {
            earlier.counters.remove(ralph_config::CYCLE_BUDGET);
        }
        earlier.counters.extend(self.counter.iter().cloned());
        Flags {
            cycles: cycles.or(earlier.cycles),
            ..earlier
        }
    }
}

fn cap(text: &str) -> Result<(String, u32), &'static str> {
    let parts = text
        .rsplit_once('=')
        .and_then(|(name, cap)| Some((name.trim().to_owned(), cap.trim().parse().ok()?)));
    parts.ok_or("give a budget's name and a whole number, such as iteration=2")
}

#[derive(Debug, Clone, Args)]
pub(crate) struct AgentArgs {
    /// The agents, in fallback order, each NAME or NAME/MODEL
    #[arg(long, aliases = ["provider", "tool"], value_name = "ID[,ID...]", value_delimiter = ',')]
    pub agent: Vec<String>,
    /// The model, for agents that name none
    #[arg(long, value_name = "M")]
    model: Option<String>,
    /// A script to use as the agent `custom`; it gets the prompt's file as $1
    #[arg(long, value_name = "PATH")]
    agent_cmd: Option<String>,
}

impl AgentArgs {
    /// Lays these flags over `earlier`: the defaults, or those of a run that is resumed.
    pub(crate) fn over(self, earlier: Flags) -> Flags {
        let agent_command = self.agent_cmd.map(|command| match Path::new(&command) {
            // Its links are kept, since a program may go by the name that it is started under.
            path if path.is_file() => {
                std::path::absolute(path).map_or(command.clone(), |it| it.display().to_string())
            }
            _ => command,
        });
        let names_agents = !self.agent.is_empty() || agent_command.is_some();
        Flags {
            agents: if names_agents {
                self.agent
            } else {
                earlier.agents
            },
            model: self.model.or(earlier.model),
            agent_command: agent_command.or(earlier.agent_command),
            ..earlier
        }
    }
}

/// What every command that starts a run takes.
#[derive(Debug, Clone, Args)]
pub(crate) struct RunArgs {
    /// A command that must pass; repeatable; adds to the configured ones
    #[arg(long, value_name = "CMD")]
    check: Vec<String>,
    #[command(flatten)]
    pub agents: AgentArgs,
    /// Who reviews each story, or a loop's completion; or `off` [default: a story's own agent]
    #[arg(long, value_name = "AGENT|off")]
    review: Option<String>,
    /// Stop once the run has cost so many US dollars
    #[arg(long, value_name = "USD")]
    max_cost: Option<Dollars>,
    /// Stop once it has used so many tokens, cached ones included
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    max_tokens: Option<u64>,
    /// Stop after so long: seconds, or such as 30m or 8h
    #[arg(long, value_name = "T")]
    max_time: Option<TimeLimit>,
    /// End an agent that shows no sign of work for so long [default: 5m]
    #[arg(long, value_name = "T")]
    idle_timeout: Option<TimeLimit>,
    /// A command or URL to tell when the run ends, waits or needs you; repeatable
    #[arg(long, value_name = "CMD|URL")]
    notify: Vec<String>,
    /// Do not show what agents say and do
    #[arg(short, long)]
    quiet: bool,
    /// How much to show of what agents say and do; `verbose` is the same as `normal`, and `debug`
    /// as `full`
    #[arg(short, long, value_name = "LEVEL")]
    #[arg(value_parser = ["quiet", "normal", "verbose", "full", "debug"], hide = true)]
    verbosity: Option<String>,
    /// Show every line of agents' messages
    #[arg(long, hide = true)]
    debug: bool,
    #[command(flatten)]
    pub settings: SettingsArgs,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Debug, Clone, Args)]
pub(crate) struct SettingsArgs {
    /// How to confine agents, checks and hooks [default: auto]
    #[arg(long, value_name = "MODE")]
    sandbox: Option<Sandbox>,
    /// Work in your checkout itself, and not in a copy; edits made meanwhile count as the run's
    #[arg(long)]
    in_place: bool,
    /// Read FILE in place of .agent/ralph-workflow.toml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Sandbox {
    Auto,
    Strict,
    Landlock,
    Off,
}

impl SettingsArgs {
    /// Lays these flags over `earlier`: the defaults, or those of a run that is resumed.
    pub(crate) fn over(self, earlier: Flags) -> Flags {
        let sandbox = self.sandbox.map(|sandbox| match sandbox {
            Sandbox::Auto => SandboxMode::Auto,
            Sandbox::Strict => SandboxMode::Strict,
            Sandbox::Landlock => SandboxMode::Landlock,
            Sandbox::Off => SandboxMode::Off,
        });
        Flags {
            config: self
                .config
                .as_deref()
                .map(ralph_process::real_path)
                .or(earlier.config),
            sandbox: sandbox.or(earlier.sandbox),
            in_place: self.in_place || earlier.in_place,
            ..earlier
        }
    }
}

impl RunArgs {
    /// Lays these flags over `earlier`: the defaults, or those of a run that is resumed.
    pub(crate) fn over(self, earlier: Flags) -> Flags {
        let earlier = self.settings.over(earlier);
        let budget = Budget {
            cost_usd: self.max_cost.map(|it| it.0),
            tokens: self.max_tokens,
            time_ms: self.max_time.map(|it| it.ms),
        };
        let verbosity = match self.verbosity.as_deref() {
            _ if self.quiet => Some(Verbosity::Quiet),
            _ if self.debug => Some(Verbosity::Full),
            Some("quiet") => Some(Verbosity::Quiet),
            Some("full" | "debug") => Some(Verbosity::Full),
            Some(_) => Some(Verbosity::Normal),
            None => None,
        };
        let limits = LimitFlags {
            verbosity,
            jobs: earlier.limits.jobs,
            budget: budget.or(earlier.limits.budget),
            idle_ms: self.idle_timeout.map(|it| it.ms).or(earlier.limits.idle_ms),
            notify: if self.notify.is_empty() {
                earlier.limits.notify
            } else {
                self.notify
            },
        };
        self.agents.over(Flags {
            limits,
            review: self.review.or(earlier.review),
            checks: if self.check.is_empty() {
                earlier.checks
            } else {
                self.check
            },
            ..earlier
        })
    }
}

#[derive(Debug, Args)]
#[command(mut_arg("config", |it| it.short('c')))]
pub(crate) struct ResumeArgs {
    /// A run's id, or a loop's [default: this project's latest run]
    #[arg(value_name = "RUN")]
    pub id: Option<String>,
    /// Read the task and the configuration anew, and start the current phase again. Any flag that
    /// changes the run implies this; limits, --notify, --jobs and the verbosity do not
    #[arg(long)]
    pub reload: bool,
    /// For a story build: how many stories to work on at once; or `auto`
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<ralph_config::Jobs>,
    /// For a loop, a new cap on its iterations; for a story build, how many more to do
    #[arg(short = 'n', long, alias = "max-iterations", value_name = "N")]
    pub max_iter: Option<u32>,
    #[command(flatten)]
    pub cycles: CycleArgs,
    #[command(flatten)]
    pub run: RunArgs,
}
