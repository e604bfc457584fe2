//! `ralph dashboard`.

use std::path::Path;

use jiff::Timestamp;
use ralph_config::{Configuration, Flags, Mode};
use ralph_dashboard::{Backend, Dashboard, Server};
use ralph_journal::RunDir;
use ralph_model::ports::{Plugins, ProjectFiles};
use ralph_model::text::{FileEncoding, headline};
use ralph_model::{BACKLOG_LIMIT, Backlog, Diagnostic, Message, StoryUpdate};
use ralph_workspace::{ConfinedFiles, Repository};

use super::{message, stop};
use crate::args::DashboardArgs;
use crate::display;
use crate::earlier::StoredRun;
use crate::exit::Status;
use crate::machine::{AppContext, runner_of};
use crate::prd::Prd;

pub(crate) fn run(args: &DashboardArgs) -> Result<Status, Diagnostic> {
    let machine = AppContext::bare()?;
    let dashboard = Dashboard::open(&machine.home, Actions(machine.clone()))?;
    // A shell expands only the first `~` in a list.
    let named = args
        .projects
        .iter()
        .filter(|it| !it.trim().is_empty())
        .map(|it| ralph_process::expand(it.trim().as_ref()).unwrap_or(it.into()));
    let here = Some(machine.project.root).filter(|it| dashboard.is_project(it));
    named
        .chain(here)
        .try_for_each(|it| dashboard.add_project(&it).map(drop))?;
    let server = Server::bind(dashboard, &args.host, args.port)?;
    display::line(&format!("The dashboard is at {}", server.url()));
    display::note(
        "Whoever has that whole address can stop and steer your runs. Ctrl-C ends the dashboard, and no run.",
    );
    if !server.is_local() {
        display::warning(
            "other machines can reach it, and nothing is encrypted; prefer a tunnel, such as `ssh -L`",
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

struct Actions(AppContext);

impl Actions {
    fn machine_for(&self, project: &Path) -> Result<AppContext, Diagnostic> {
        let mut machine = self.0.clone();
        machine.enter(project.to_owned()).map(|()| machine)
    }
}

impl Backend for Actions {
    fn is_running(&self, run: &RunDir) -> bool {
        runner_of(run).is_some()
    }

    fn open_questions(&self, run: &RunDir) -> Result<Vec<(Option<String>, String)>, Diagnostic> {
        Ok(StoredRun::read(run.clone())?
            .open_questions()
            .iter()
            .map(|it| (it.story_id().map(String::from), it.text.clone()))
            .collect())
    }

    fn read_backlog(&self, project: &Path, file: &Path) -> Result<Backlog, Diagnostic> {
        Ok(Prd::read(&self.machine_for(project)?, file.to_owned())?.backlog)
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
        let machine = self.machine_for(project)?;
        let sandbox = machine
            .sandbox(&Configuration::read(&machine.project, &Flags::default())?.sandbox())?;
        Ok(Repository::discover(project, &sandbox)?
            .map(|it| it.diff_of(commit, limit))
            .transpose()?
            .flatten())
    }

    fn stop(&self, run: &RunDir) -> Result<String, Diagnostic> {
        let id = match StoredRun::read(run.clone())?.flags.mode {
            Mode::Loop(flags) => flags.id,
            _ => run.id.clone(),
        };
        stop::stop(Some(&id)).map(|_| format!("Stopped. `ralph resume {id}` carries on."))
    }

    fn send(&self, run: &RunDir, message: Message) -> Result<String, Diagnostic> {
        message::send(&self.0, &StoredRun::read(run.clone())?, message)
    }

    fn reopen(&self, project: &Path, file: &Path, story: &str) -> Result<String, Diagnostic> {
        let (machine, files) = (self.machine_for(project)?, ConfinedFiles::open(project)?);
        let bytes = files.read(file, BACKLOG_LIMIT)?.unwrap_or_default();
        let Prd {
            tracker, backlog, ..
        } = Prd::parse(&machine, file.to_owned(), &bytes)?;
        let id = headline(story, 100);
        if backlog.stories.iter().all(|it| it.id != story) {
            return Err(Diagnostic::new(
                format!("the backlog has no story `{id}`"),
                "Reload the page.",
            ));
        }
        let (saved, update) = (
            FileEncoding::of(&bytes),
            StoryUpdate {
                status: ralph_model::Status::Open,
                word: None,
                reason: None,
                at: format!("{:.3}", Timestamp::now()),
            },
        );
        let changed = saved.encode(&machine.runtime.update_story(
            &tracker,
            &saved.decode(&bytes),
            story,
            update,
        )?);
        Prd::parse(&machine, file.to_owned(), &changed)?;
        if files.read(file, BACKLOG_LIMIT)? != Some(bytes) {
            return Err(Diagnostic::new(
                "the backlog was changed just now",
                "Try again.",
            ));
        }
        files.write(file, &changed)?;
        Ok(format!(
            "`{id}` is open again. The next `ralph build` takes it."
        ))
    }
}
