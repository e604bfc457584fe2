//! One project: its runs and its backlog, and what the overview says of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use ralph_config::{Mode, StoryFlags, StoryPaths, StorySettings};
use ralph_model::ports::ProjectFiles;
use ralph_model::{Backlog, Diagnostic};
use serde_json::{Value, json};

use crate::Dashboard;
use crate::imported::{self, ImportedRun};
use crate::project_list::Entry;
use crate::routes::Window;
use crate::run::{Run, damaged_row};
use crate::run_index::Listed;

/// Of the runs that did something last, so many are asked whether they are going on, or have questions.
const RECENT: usize = 10;
const SUMMARY_LIMIT: u64 = 4 << 20;

pub(crate) struct Project<'a> {
    pub dashboard: &'a Dashboard,
    pub entry: Entry,
    /// With its links followed.
    pub root: PathBuf,
    /// Newest first.
    pub runs: Vec<Listed>,
    pub paths: Option<StoryPaths>,
    settings: Result<StorySettings, Diagnostic>,
}

impl<'a> Project<'a> {
    pub(crate) fn open(dashboard: &'a Dashboard, entry: Entry) -> Self {
        let root = entry.path.canonicalize().unwrap_or(entry.path.clone());
        let settings = StorySettings::read(&root, &dashboard.home);
        let paths = settings
            .as_ref()
            .ok()
            .and_then(|it| it.paths(&StoryFlags::default()).ok());
        Self {
            runs: dashboard.runs.of(&root),
            dashboard,
            entry,
            root,
            paths,
            settings,
        }
    }

    pub(crate) fn run(&self, listed: &Listed) -> Result<Run, Diagnostic> {
        // In this order, a run that ends meanwhile is never taken for killed.
        let is_running = self.dashboard.backend.is_running(&listed.dir);
        let length = listed.dir.journal_path().metadata()?.len();
        Ok(Run {
            dir: listed.dir.clone(),
            summary: self.dashboard.runs.summary(&Listed {
                length,
                ..listed.clone()
            })?,
            is_running,
        })
    }

    /// Those that are going on come first.
    pub(crate) fn recent_runs(&self) -> Vec<Run> {
        let mut listed = Vec::from_iter(&self.runs);
        listed.sort_by_key(|it| std::cmp::Reverse(it.changed));
        let mut runs = Vec::from_iter(
            listed
                .iter()
                .take(RECENT)
                .filter_map(|it| self.run(it).ok()),
        );
        runs.sort_by_key(|it| !it.is_running);
        runs
    }

    pub(crate) fn imported_runs(&self) -> Vec<ImportedRun> {
        let log = self.paths.as_ref().and_then(|it| {
            self.files_for(&it.activity)?
                .excerpt(&it.activity, SUMMARY_LIMIT)
                .ok()
        });
        let names = self
            .paths
            .iter()
            .flat_map(|it| self.files_for(&it.runs).map(|files| files.list(&it.runs)))
            .flatten();
        let changed = |name: &str| {
            self.open_log(&format!("iteration/{name}"))?
                .metadata()
                .ok()?
                .modified()
                .ok()?
                .try_into()
                .ok()
        };
        imported::read(&log.unwrap_or_default(), names, changed, |id| {
            self.runs.binary_search_by(|it| id.cmp(&it.dir.id)).is_ok()
        })
    }

    /// That of its latest story run, or else its first.
    pub(crate) fn backlog_file(&self, recent: &[Run]) -> Result<Option<PathBuf>, Diagnostic> {
        let of_run = recent
            .iter()
            .find_map(|it| match &it.summary.facts.flags.mode {
                Mode::Stories(flags) => flags.prd.clone().filter(|it| it.exists()),
                _ => None,
            });
        match of_run {
            Some(file) => Ok(Some(file)),
            None if !self.root.exists() => Ok(None),
            None => Ok(self
                .settings
                .as_ref()
                .map_err(Clone::clone)?
                .find_prds()?
                .into_iter()
                .next()),
        }
    }

    pub(crate) fn backlog(&self, recent: &[Run]) -> Result<Option<(PathBuf, Backlog)>, Diagnostic> {
        self.backlog_file(recent)?
            .map(|file| {
                self.dashboard
                    .backend
                    .read_backlog(&self.root, &file)
                    .map(|it| (file, it))
            })
            .transpose()
    }

    pub(crate) fn shown(&self, path: &Path) -> String {
        path.strip_prefix(&self.root)
            .unwrap_or(path)
            .display()
            .to_string()
    }

    pub(crate) fn view(&self) -> Value {
        let (recent, imported) = (self.recent_runs(), self.imported_runs());
        let backlog = self.backlog(&recent);
        let found = backlog.as_ref().ok().and_then(Option::as_ref);
        let summary = found.map(|(file, backlog)| {
let mut counts = BTreeMap::<_, u32>::new();
backlog.buckets().for_each(|(_, it)| *counts.entry(it.to_string()).or_default() += 1);
json!({"title": backlog.title, "path": self.shown(file), "gates": backlog.quality_gates, "total": backlog.stories.len(), "counts": counts})
});
        let latest = recent.first().map(Run::row).or_else(|| {
            imported
                .iter()
                .max_by_key(|it| it.last_at())
                .map(ImportedRun::row)
        });
        json!({
        "id": self.entry.id, "name": self.entry.name, "path": self.root.to_string_lossy(), "is_missing": !self.root.is_dir(),
        "run_count": self.runs.len() + imported.len(), "last_activity": latest.as_ref().map(|it| &it["last_at"]), "latest": latest,
        "backlog": summary, "backlog_problem": backlog.as_ref().err(), "questions": self.questions(&recent, found.map(|it| &it.1)),
        })
    }

    /// One about a story that has been done since needs no answer.
    fn questions(&self, recent: &[Run], backlog: Option<&Backlog>) -> Vec<Value> {
        let is_moot =
            |id: &String| backlog.is_some_and(|it| it.unfinished().all(|it| it.id != *id));
        let of_run = |run: &Run| {
            let asked = self
                .dashboard
                .backend
                .open_questions(&run.dir)
                .unwrap_or_default()
                .into_iter();
            Vec::from_iter(
                asked
                    .filter(|it| !it.0.as_ref().is_some_and(is_moot))
                    .map(|(story, text)| json!({"run": run.dir.id, "story": story, "text": text})),
            )
        };
        recent
            .iter()
            .filter(|it| it.summary.facts.has_asked && !it.is_over())
            .flat_map(of_run)
            .collect()
    }

    /// Its own come before those of another tool.
    pub(crate) fn run_rows(&self, window: Window) -> Value {
        let mut imported = self.imported_runs();
        imported.sort_by_key(|it| std::cmp::Reverse(it.started_at()));
        let row = |at: usize| match self.runs.get(at) {
            Some(listed) => self.run(listed).map_or_else(
                |problem| {
                    damaged_row(
                        &listed.dir,
                        Timestamp::try_from(listed.changed).unwrap_or_default(),
                        &problem,
                    )
                },
                |it| it.row(),
            ),
            None => imported[at - self.runs.len()].row(),
        };
        window.of(0..self.runs.len() + imported.len(), row)
    }
}
