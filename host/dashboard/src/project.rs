//! One project, opened for one request: its runs, its backlog and its files.

use std::cmp::Reverse;
use std::fs::File;
use std::path::{Path, PathBuf};

use ralph_compat::imported_runs::{self, ImportedRun};
use ralph_compat::story_settings::{StoryPaths, StorySettings};
use ralph_config::StoryFlags;
use ralph_model::ports::ProjectFiles;
use ralph_model::{Backlog, BacklogOrigin, Diagnostic};
use ralph_workspace::ConfinedFiles;

use crate::dashboard::Dashboard;
use crate::project_list::ListedProject;
use crate::run::Run;
use crate::run_index::ListedRun;

/// The number of runs that count as recent. Only those are searched for a process or a question.
const RECENT_RUNS: usize = 10;
/// The most bytes of `activity.log` that are searched for imported runs.
const ACTIVITY_LIMIT: u64 = 4 << 20;
/// The files of an attempt that may be shown as logs, each with its label.
pub(crate) const ATTEMPT_FILES: [(&str, &str); 3] = [
    ("stdout", "output"),
    ("stderr", "errors"),
    ("prompt.md", "prompt"),
];

/// A project on the dashboard's list.
pub(crate) struct Project<'a> {
    pub dashboard: &'a Dashboard,
    pub listed: ListedProject,
    /// The project's directory, with its links resolved.
    pub root: PathBuf,
    /// The runs that have journals, newest first.
    pub runs: Vec<ListedRun>,
    /// The paths of the project's notes and logs, unless its settings cannot be read.
    pub paths: Option<StoryPaths>,
    settings: Result<StorySettings, Diagnostic>,
}

impl<'a> Project<'a> {
    /// Opens a project. One that is missing or has broken settings still opens, to be shown so.
    pub(crate) fn open(dashboard: &'a Dashboard, listed: ListedProject) -> Self {
        let root = listed.path.canonicalize().unwrap_or(listed.path.clone());
        let settings = StorySettings::read(&root, &dashboard.home);
        let paths = |settings: &StorySettings| settings.paths(&StoryFlags::default()).ok();
        Self {
            runs: dashboard.runs.of(&root),
            paths: settings.as_ref().ok().and_then(paths),
            dashboard,
            listed,
            root,
            settings,
        }
    }

    pub(crate) fn find_run(&self, id: &str) -> Option<&ListedRun> {
        self.runs.iter().find(|it| it.dir.id == id)
    }

    /// Reads a run as it is now.
    pub(crate) fn run(&self, listed: &ListedRun) -> Result<Run, Diagnostic> {
        // Asking before reading the journal keeps a run that ends meanwhile from seeming killed.
        let is_running = self.dashboard.backend.is_running(&listed.dir);
        let listed = ListedRun::of(listed.dir.clone())?;
        Ok(Run {
            summary: self.dashboard.runs.summary(&listed)?,
            dir: listed.dir,
            is_running,
        })
    }

    /// Reads the runs whose journals changed last. Those that are running come first.
    pub(crate) fn recent_runs(&self) -> Vec<Run> {
        let mut listed = Vec::from_iter(&self.runs);
        listed.sort_by_key(|it| Reverse(it.modified));
        listed.truncate(RECENT_RUNS);
        let mut runs = Vec::from_iter(listed.into_iter().flat_map(|it| self.run(it)));
        runs.sort_by_key(|it| !it.is_running);
        runs
    }

    /// Reads the runs that another tool has left in the project, in the order of their ids.
    pub(crate) fn imported_runs(&self) -> Vec<ImportedRun> {
        let Some(StoryPaths { activity, runs, .. }) = &self.paths else {
            return Vec::new();
        };
        let read = |files: ConfinedFiles| files.excerpt(activity, ACTIVITY_LIMIT).ok();
        let log = self.files_for(activity).and_then(read).unwrap_or_default();
        let names = self.files_for(runs).map(|files| files.list(runs));
        let modified = |name: &str| {
            let file = self.open_log(&format!("iteration/{name}"))?;
            file.metadata().ok()?.modified().ok()?.try_into().ok()
        };
        let is_own = |id: &str| self.runs.binary_search_by(|it| id.cmp(&it.dir.id)).is_ok();
        imported_runs::read(&log, names.unwrap_or_default(), modified, is_own)
    }

    /// Returns the paths whose change may be a change of the backlog. It loads no plugin.
    pub(crate) fn backlog_paths(&self, recent: &[Run]) -> Vec<PathBuf> {
        let usual = self.settings.iter().flat_map(StorySettings::find_prds);
        let mut paths = Vec::from_iter(usual.flatten());
        let found = self.dashboard.backlogs.origin(&self.root);
        for origin in last_backlog(&self.root, recent).into_iter().chain(&found) {
            paths.extend(origin.path().map(|path| self.root.join(path)));
        }
        paths.sort();
        paths.dedup();
        paths
    }

    /// Reads the backlog of the latest build, or else the project's.
    pub(crate) fn backlog(
        &self,
        recent: &[Run],
    ) -> Result<Option<(BacklogOrigin, Backlog)>, Diagnostic> {
        if !self.root.exists() {
            return Ok(None);
        }
        let Dashboard {
            backend, backlogs, ..
        } = self.dashboard;
        backlogs.read(&**backend, &self.root, last_backlog(&self.root, recent))
    }

    /// Returns a path as it is shown: relative to the project, if it lies there.
    pub(crate) fn display(&self, path: &Path) -> String {
        let relative = path.strip_prefix(&self.root).unwrap_or(path);
        relative.display().to_string()
    }

    /// Opens a log by the name that the page has for it: `activity`, `errors`, `iteration/FILE` or
    /// `run/ID/ATTEMPT/FILE`.
    pub(crate) fn open_log(&self, name: &str) -> Option<File> {
        let path = match Vec::from_iter(name.split('/'))[..] {
            ["activity"] => self.paths.as_ref()?.activity.clone(),
            ["errors"] => self.paths.as_ref()?.errors.clone(),
            ["iteration", file] if file.starts_with("run-") && file.ends_with(".log") => {
                self.paths.as_ref()?.runs.join(file)
            }
            ["run", id, number, file] if ATTEMPT_FILES.iter().any(|(known, _)| *known == file) => {
                let attempt = self.find_run(id)?.dir.attempt(number.parse().ok()?);
                return File::open(attempt.join(file)).ok();
            }
            _ => return None,
        };
        let relative = path.strip_prefix(&self.root).unwrap_or(&path);
        Some(self.files_for(&path)?.open_file(relative).ok()?.into_std())
    }

    /// Opens the project's directory to read `path`, if that lies inside it. A project's settings
    /// could name any file of the user's.
    pub(crate) fn files_for(&self, path: &Path) -> Option<ConfinedFiles> {
        let is_inside =
            self.root.join(path).starts_with(&self.root) && path.iter().all(|it| it != "..");
        ConfinedFiles::open(&self.root).ok().filter(|_| is_inside)
    }
}

/// Returns the backlog of the latest build whose backlog is still there.
fn last_backlog<'a>(root: &Path, recent: &'a [Run]) -> Option<&'a BacklogOrigin> {
    let specs = recent
        .iter()
        .filter_map(|run| run.summary.details.workflow.backlog());
    let exists = |origin: &&BacklogOrigin| origin.path().is_none_or(|it| root.join(it).exists());
    specs.map(|spec| &spec.origin).find(exists)
}
