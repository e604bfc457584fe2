//! `ralph serve`: takes labelled issues to pull requests, for one repository or many.

use std::sync::Arc;
use std::time::Duration;

use ralph_app::App;
use ralph_app::forge::Forges;
use ralph_config::{Configuration, Flags};
use ralph_model::Diagnostic;
use ralph_process::Interrupt;
use ralph_serve::{Endpoint, LocalExecutor, Options, Service, Summary, Watched};
use ralph_workspace::Repository;

use crate::args::ServeArgs;
use crate::exit::{CommandResult, Status};
use crate::{display, terminal};

const DEFAULT_JOBS: u32 = 2;
const DEFAULT_INTERVAL_MS: u64 = 30_000;
const DEFAULT_ADDRESS: &str = "127.0.0.1:9464";

pub(crate) fn run(args: &ServeArgs) -> CommandResult {
    let app = terminal::app()?;
    let format = args.run.format;
    let flags = super::issues::flags_of(args.run.clone())?;
    let mut configuration = app.configuration(&flags)?;
    app.warn_of_each(configuration.warnings.drain(..));
    let settings = args.over(configuration.serve());
    let options = Options {
        home: app.home.clone(),
        issues: args.policy.over(configuration.issues(), &flags),
        jobs: settings.jobs.map_or(DEFAULT_JOBS, |it| it.0) as usize,
        daily_budget: settings.daily_budget.map(|it| it.0),
        interval: Duration::from_millis(settings.interval.map_or(DEFAULT_INTERVAL_MS, |it| it.ms)),
        is_once: args.once,
    };
    let forges = Forges::new(&app, &configuration, args.forge.as_deref());
    let watched = match &settings.repositories[..] {
        [] => vec![this_repository(&app, &configuration, &forges, &options)?],
        addresses => Watched::at_addresses(&options, &app, &flags, &forges, addresses)?,
    };
    let endpoint = listen(settings.listen.as_deref(), args.once)?;
    let address = endpoint.as_ref().map(|endpoint| endpoint.address);
    display::serve::start(format, &options, &watched, address);

    let service = start(options, watched, flags, move |it| {
        display::serve::event(format, it)
    })?;
    if let Some(endpoint) = endpoint {
        endpoint.start(Arc::clone(&service))?;
    }
    let summary = service.run()?;
    Ok(if args.once {
        status_of(summary)
    } else {
        Status::Done
    })
}

fn this_repository(
    app: &App,
    configuration: &Configuration,
    forges: &Forges,
    options: &Options,
) -> Result<Watched, Diagnostic> {
    let sandbox = app.sandbox(&configuration.sandbox())?;
    let repository = Repository::discover(&app.project.root, &sandbox)?.ok_or(Diagnostic::new(
        "there is no repository to serve",
        "Start it in a clone, give it addresses, or list them as `repositories` under `[serve]` in \
         your own `ralph-workflow.toml`.",
    ))?;
    let branch = repository.branch()?;
    let route = forges.of_clone(&repository, branch.as_deref().unwrap_or("HEAD"))?;
    Watched::in_clone(options, route.base, route.head, repository)
}

/// Binds the endpoint. A second instance may find the default address taken, and goes on without.
fn listen(address: Option<&str>, is_once: bool) -> Result<Option<Endpoint>, Diagnostic> {
    Ok(match address {
        Some("off") => None,
        Some(address) => Some(Endpoint::bind(address)?),
        None if is_once => None,
        None => Endpoint::bind(DEFAULT_ADDRESS)
            .map_err(|error| display::incident(&error.into()))
            .ok(),
    })
}

/// Makes the service, and has a signal stop it. The application's own interrupt is left alone, so
/// that git can still release the claims.
fn start(
    options: Options,
    watched: Vec<Watched>,
    flags: Flags,
    report: impl Fn(&ralph_serve::Event) + Send + Sync + 'static,
) -> Result<Arc<Service>, Diagnostic> {
    let executor = Arc::new(LocalExecutor::new(&options.home, flags)?);
    let service = Service::new(options, watched, executor, report);
    let signal = Interrupt::new()?;
    signal.listen_urgently()?;
    let stopped = Arc::downgrade(&service);
    std::thread::Builder::new().spawn(move || {
        signal.wait();
        display::note("Stopping. The next `ralph serve` carries on from here.");
        stopped.upgrade().inspect(|service| service.stop());
    })?;
    Ok(service)
}

/// Returns the status of `--once`.
fn status_of(summary: Summary) -> Status {
    if summary.was_stopped {
        Status::Interrupted
    } else if summary.had_problems {
        Status::Failed
    } else if summary.has_work_left {
        Status::WorkLeft
    } else {
        Status::Done
    }
}
