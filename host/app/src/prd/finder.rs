//! Finds a project's backlog, and chooses the plugin that reads it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ralph_config::{Configuration, Flags};
use ralph_engine::locate_error;
use ralph_model::text::{headline, list};
use ralph_model::{BacklogFileSpec, Diagnostic, Interface};
use ralph_process::real_path;
use tracing::debug;

use super::formats::{Format, offer_order};
use super::{Prd, file};
use crate::app::App;

/// Finds and reads a project's backlogs, with the user's choice of tracker and its settings.
pub struct PrdFinder<'a> {
    app: &'a App,
    configuration: Configuration,
    trackers: Vec<Format<'a>>,
    /// The tracker that the user has named.
    chosen: Option<Format<'a>>,
}

impl<'a> PrdFinder<'a> {
    /// Reads the settings that `flags` lead to. `tracker` overrides the one that they name.
    pub fn new(app: &'a App, flags: &Flags, tracker: Option<&str>) -> Result<Self, Diagnostic> {
        let mut configuration = Configuration::read_deferring_errors(&app.project, flags)?;
        let configured = configuration.chosen_tracker()?;
        let plugins = app.runtime.catalog().plugins();
        let trackers = plugins.filter(|it| it.interfaces.contains(&Interface::Tracker));
        let mut finder = Self {
            app,
            trackers: trackers.map(Format::of).collect(),
            configuration,
            chosen: None,
        };
        if let Some(name) = tracker.or(configured.as_deref()) {
            finder.chosen = Some(finder.named(name)?);
        }
        Ok(finder)
    }

    /// Makes a finder for a command that has no flags of a run.
    pub fn by_default(app: &'a App) -> Result<Self, Diagnostic> {
        Self::new(app, &Flags::default(), None)
    }

    /// Returns the backlogs in the first place that has any: the one that `PRD_PATH` names, the
    /// usual places of a PRD, and then all the locations in manifests.
    pub fn find(&self) -> Result<Vec<PathBuf>, Diagnostic> {
        let settings = self.app.story_settings()?;
        let usual = settings.find_prds()?;
        let fits = |path: &PathBuf| self.chosen.is_none_or(|format| self.takes(format, path));
        if settings.named_prd()?.is_some() || usual.iter().any(fits) {
            return Ok(usual);
        }
        let mut found = BTreeSet::new();
        let formats = self.chosen.map_or(self.trackers.clone(), |it| vec![it]);
        for format in formats {
            let places = format.places_in(&self.app.project.root).into_iter();
            let is_backlog = |path: &PathBuf| self.chosen.is_some() || self.takes(format, path);
            found.extend(places.filter(|path| path.is_file() && is_backlog(path)));
        }
        debug!(?found, "looked for backlogs at the manifests' locations");
        Ok(if found.is_empty() {
            usual
        } else {
            Vec::from_iter(found)
        })
    }

    /// Returns the path of the named PRD, or else of the project's. If the project has several, a
    /// person chooses; if none is there to ask, it is the only one that has work left.
    pub fn locate(&self, named: Option<&Path>) -> Result<PathBuf, Diagnostic> {
        if let Some(path) = named {
            return Ok(real_path(path));
        }
        let app = self.app;
        let found = self.find()?;
        let names: Vec<_> = found.iter().map(|path| app.relative(path)).collect();
        let mut found: Vec<_> = found.iter().map(|path| real_path(path)).collect();
        if found.is_empty() {
            return Err(Diagnostic::new(
                format!("there is no PRD in `{}`", app.project.root.display()),
                "Have one written with `ralph prd \"what to build\"`, or name yours with \
                 `--prd PATH`.",
            ));
        } else if found.len() > 1 && !app.frontend.is_interactive() {
            found.retain(|path| !self.is_finished(path));
        } else if found.len() > 1
            && let Some(index) = app.frontend.choose("Which PRD?", &names)
        {
            return Ok(found.swap_remove(index));
        }
        let message = format!("there are several PRDs: {}", list(&names));
        let only = found.pop().filter(|_| found.is_empty());
        only.ok_or(Diagnostic::new(message, "Name one with `--prd PATH`."))
    }

    /// Reads the first of the project's backlogs that has work left, or else the first of all.
    pub fn read_any(&self) -> Result<Option<Prd>, Diagnostic> {
        let found = self.find()?;
        let mut unfinished = found
            .iter()
            .filter(|it| found.len() > 1 && !self.is_finished(it));
        let path = unfinished.next().or(found.first());
        path.map(|path| self.read(path)).transpose()
    }

    /// Reads the PRD at `path`, with the chosen tracker or else the first that takes it.
    pub fn read(&self, path: &Path) -> Result<Prd, Diagnostic> {
        let bytes = file::content(self.app, path)?;
        if let Some(format) = self.chosen {
            let origin = self.spec(format, path)?;
            let backlog = file::parse(self.app, &origin, &bytes)?;
            return Ok(Prd { origin, backlog });
        }
        for format in offer_order(&self.trackers, path) {
            let origin = self.spec(format, path)?;
            if let Some(backlog) = file::offer(self.app, &origin, false, &bytes)? {
                debug!(tracker = format.name, "chose a tracker");
                return Ok(Prd { origin, backlog });
            }
        }
        let message = locate_error(path, "no tracker reads its format");
        let hint = format!(
            "Use one of these formats, or install a tracker with `ralph plugin add`. \
             `--tracker NAME` says which one the file has.\n{}",
            self.supported()
        );
        Err(Diagnostic::new(message, hint))
    }

    /// Whether a new run would read the file of an earlier one just as that did, given its tracker.
    pub(crate) fn agrees_with(&self, earlier: &BacklogFileSpec) -> bool {
        let format = self.chosen.or_else(|| self.named(&earlier.tracker).ok());
        let now = format.and_then(|format| self.spec(format, &earlier.path).ok());
        now.is_some_and(|now| {
            now.tracker == earlier.tracker
                && now.settings == earlier.settings
                && now.companions == earlier.companions
        })
    }

    fn is_finished(&self, path: &Path) -> bool {
        let read = self.read(path);
        read.is_ok_and(|prd| prd.backlog.unfinished().next().is_none())
    }

    /// Whether a tracker recognises a file as its own, even if it then finds an error there.
    fn takes(&self, format: Format<'_>, path: &Path) -> bool {
        let offer = || {
            let bytes = file::content(self.app, path)?;
            file::offer(self.app, &self.spec(format, path)?, false, &bytes)
        };
        format.may_read(path) && !matches!(offer(), Ok(None))
    }

    fn spec(&self, format: Format<'_>, path: &Path) -> Result<BacklogFileSpec, Diagnostic> {
        let plugin = self.configuration.tracker(format.name, self.app)?;
        let settings = plugin.settings.as_object().cloned().unwrap_or_default();
        file::spec(self.app, format, settings, path)
    }

    fn named(&self, name: &str) -> Result<Format<'a>, Diagnostic> {
        if let Some(refusal) = self.app.runtime.catalog().refusals().get(name) {
            return Err(refusal.clone());
        }
        let found = self.trackers.iter().find(|format| format.name == name);
        found.copied().ok_or_else(|| {
            let message = format!("there is no tracker named `{}`", headline(name, 60));
            Diagnostic::new(message, format!("Name one of these.\n{}", self.supported()))
        })
    }

    /// Lists the formats, with a line for each.
    fn supported(&self) -> String {
        let line = |it: &Format<'_>| format!("  {}: {}", it.name, headline(it.description, 200));
        Vec::from_iter(self.trackers.iter().map(line)).join("\n")
    }
}
