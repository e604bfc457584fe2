//! The arguments of `ralph serve`.

use clap::Args;
use ralph_config::{Dollars, Jobs, ServeSettings, TimeLimit};

use super::{IssuePolicyArgs, RunArgs};

#[derive(Debug, Args)]
#[command(mut_arg("in_place", |it| it.hide(true)), mut_arg("quiet", |it| it.hide(true)))]
#[command(mut_arg("max_cost", super::issues::total_cost))]
#[command(mut_arg("json", |it| it.help("Print events as JSON, one a line")))]
pub(crate) struct ServeArgs {
    /// The repositories' git addresses [default: those in your settings, or else this one]
    #[arg(value_name = "ADDRESS")]
    repositories: Vec<String>,
    /// Make one pass, wait for the work that it finds but not for CI or reviewers, and exit
    #[arg(long)]
    pub once: bool,
    /// How many runs there may be at once; or `auto` [default: 2]
    #[arg(short, long, value_name = "N")]
    jobs: Option<Jobs>,
    /// The most US dollars for all runs in a day
    #[arg(long, value_name = "USD")]
    daily_budget: Option<Dollars>,
    /// How long to wait between passes over a repository [default: 30s]
    #[arg(long, value_name = "T")]
    interval: Option<TimeLimit>,
    /// Where to serve /healthz and /metrics; with --once, only this turns them on
    /// [default: 127.0.0.1:9464]
    #[arg(long, value_name = "[HOST:]PORT|off")]
    listen: Option<String>,
    #[command(flatten)]
    pub policy: IssuePolicyArgs,
    /// The forge of a self-hosted remote, such as gitea; the token for it then goes to that remote
    #[arg(long, value_name = "NAME")]
    pub forge: Option<String>,
    #[command(flatten)]
    pub run: RunArgs,
}

impl ServeArgs {
    /// Lays these flags over the settings.
    pub(crate) fn over(&self, mut settings: ServeSettings) -> ServeSettings {
        if !self.repositories.is_empty() {
            settings.repositories.clone_from(&self.repositories);
        }
        ServeSettings {
            jobs: self.jobs.or(settings.jobs),
            daily_budget: self.daily_budget.or(settings.daily_budget),
            interval: self.interval.or(settings.interval),
            listen: (self.listen.clone()).or(settings.listen.filter(|_| !self.once)),
            repositories: settings.repositories,
        }
    }
}
