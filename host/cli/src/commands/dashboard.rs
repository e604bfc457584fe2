//! `ralph dashboard`: serves the web page, and carries out its actions through the application.

use std::path::Path;

use ralph_app::prd::{Prd, PrdFinder};
use ralph_app::{App, StoredRun, loops, messages, runner_of, stop};
use ralph_compat::loop_dir::LoopDir;
use ralph_config::{Configuration, Flags, Mode};
use ralph_dashboard::{Backend, Dashboard, Server};
use ralph_journal::RunDir;
use ralph_model::text::headline;
use ralph_model::{Backlog, BacklogOrigin, Diagnostic, Message, SandboxSettings};
use ralph_workspace::Repository;

use crate::args::DashboardArgs;
use crate::exit::{CommandResult, Status};
use crate::{display, terminal};

pub(crate) fn run(args: &DashboardArgs) -> CommandResult {
    let app = terminal::app_without_plugins()?;
    let dashboard = Dashboard::open(&app.home, AppBackend(app.clone()))?;
    for project in args.projects.iter().filter(|it| !it.trim().is_empty()) {
        // A shell expands only the first `~` in a list.
        let expanded = ralph_process::expand(project.trim().as_ref());
        dashboard.add_project(&expanded.unwrap_or(project.into()))?;
    }
    if dashboard.is_project(&app.project.root) {
        dashboard.add_project(&app.project.root)?;
    }
    let server = Server::bind(dashboard, &args.host, args.port)?;
    display::line(&format!("The dashboard is at {}", server.url()));
    display::note(
        "Whoever has that whole address can stop and steer your runs. Ctrl-C ends the dashboard, \
         and no run.",
    );
    if !server.is_local() {
        display::warning(
            "other machines can reach it, and nothing is encrypted; prefer a tunnel, such as \
             `ssh -L`",
        );
    }
    if args.open
        && let Err(error) = ralph_process::open_in_browser(&server.url_for_one_use()?)
    {
        display::warning(&format!(
            "no browser could be started ({error}), so open the address yourself"
        ));
    }
    server.serve()?;
    Ok(Status::Done)
}

/// Does for the dashboard what needs plugins, git or another process.
struct AppBackend(App);

impl Backend for AppBackend {
    fn is_running(&self, run: &RunDir) -> bool {
        runner_of(run).is_some()
    }

    fn open_questions(&self, run: &RunDir) -> Result<Vec<(Option<String>, String)>, Diagnostic> {
        let run = StoredRun::read(run.clone())?;
        let open = run.open_questions().into_iter();
        Ok(open
            .map(|it| (it.story_id().map(String::from), it.text.clone()))
            .collect())
    }

    fn read_backlog(
        &self,
        project: &Path,
        last_build: Option<&BacklogOrigin>,
    ) -> Result<Option<(BacklogOrigin, Backlog)>, Diagnostic> {
        let app = self.0.for_project(project)?;
        let prd = match last_build {
            Some(origin) => Some(Prd::read(&app, origin.clone(), &sandbox_settings(&app)?)?),
            None => PrdFinder::by_default(&app)?.read_any()?,
        };
        Ok(prd.map(|prd| (prd.origin, prd.backlog)))
    }

    fn diff(
        &self,
        project: &Path,
        commit: &str,
        limit: usize,
    ) -> Result<Option<Vec<u8>>, Diagnostic> {
        if !project.is_dir() {
            return Ok(None);
        }
        let app = self.0.for_project(project)?;
        let sandbox = app.sandbox(&app.configuration(&Flags::default())?.sandbox())?;
        match Repository::discover(project, &sandbox)? {
            Some(repository) => Ok(repository.diff_of(commit, limit)?),
            None => Ok(None),
        }
    }

    fn stop(&self, run: &RunDir) -> Result<String, Diagnostic> {
        let id = if let Mode::Loop(flags) = StoredRun::read(run.clone())?.flags.mode {
            loops::stop(&self.0, &LoopDir::find(&self.0.home, &flags.id)?)?;
            flags.id
        } else {
            stop::run(run);
            run.id.to_string()
        };
        Ok(format!("Stopped. `ralph resume {id}` carries on."))
    }

    fn send(&self, run: &RunDir, message: Message) -> Result<String, Diagnostic> {
        messages::send(&self.0, &StoredRun::read(run.clone())?, message)
    }

    fn reopen(
        &self,
        project: &Path,
        origin: &BacklogOrigin,
        story: &str,
    ) -> Result<String, Diagnostic> {
        let app = self.0.for_project(project)?;
        let sandbox = sandbox_settings(&app)?;
        Prd::read(&app, origin.clone(), &sandbox)?.reopen(&app, &sandbox, story)?;
        let id = headline(story, 100);
        Ok(format!(
            "`{id}` is open again. The next `ralph build` takes it."
        ))
    }
}

/// The sandbox for a work source's programs. An error elsewhere in the settings is no obstacle.
fn sandbox_settings(app: &App) -> Result<SandboxSettings, Diagnostic> {
    Ok(Configuration::read_deferring_errors(&app.project, &Flags::default())?.sandbox())
}
