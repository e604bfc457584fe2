//! Finds a project's backlog, and chooses the plugin that reads it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ralph_config::{Configuration, Flags};
use ralph_engine::locate_error;
use ralph_model::text::{headline, list};
use ralph_model::{BacklogFileSpec, BacklogOrigin, Diagnostic, WorkSourceSpec};
use ralph_process::real_path;
use tracing::debug;

use super::formats::{Format, offer_order};
use super::{Prd, file};
use crate::app::App;

/// Finds and reads a project's backlogs, with the user's choice of tracker and its settings.
pub struct PrdFinder<'a> {
    app: &'a App,
    configuration: Configuration,
    /// The trackers and the work sources.
    formats: Vec<Format<'a>>,
    /// The one that the user has named.
    chosen: Option<Format<'a>>,
}

impl<'a> PrdFinder<'a> {
    /// Reads the settings that `flags` lead to. `tracker` overrides the one that they name.
    pub fn new(app: &'a App, flags: &Flags, tracker: Option<&str>) -> Result<Self, Diagnostic> {
        let mut configuration = Configuration::read_deferring_errors(&app.project, flags)?;
        let configured = configuration.chosen_tracker()?;
        let formats = app.runtime.catalog().plugins().map(Format::of);
        let mut finder = Self {
            app,
            formats: formats.filter(|it| it.is_tracker || it.is_source).collect(),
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
        let formats = self.chosen.map_or(self.formats.clone(), |it| vec![it]);
        for format in formats {
            let places = format.places_in(&self.app.project.root).into_iter();
            found.extend(places.filter(|path| match path.is_dir() {
                true => format.is_source && (self.chosen.is_some() || self.lists(format, path)),
                false => format.is_tracker && (self.chosen.is_some() || self.takes(format, path)),
            }));
        }
        debug!(?found, "looked for backlogs at the manifests' locations");
        if found.is_empty() && self.chosen.is_none_or(|it| it.is_tracker) {
            return Ok(usual);
        }
        Ok(Vec::from_iter(found))
    }

    /// Returns the path of the named PRD, or else of the project's. If the project has several, a
    /// person chooses; if none is there to ask, it is the only one that has work left. Returns
    /// `None` if the user has chosen a service, which has no path.
    pub fn locate(&self, named: Option<&Path>) -> Result<Option<PathBuf>, Diagnostic> {
        match named.map(real_path) {
            Some(path) => Ok(Some(self.folder_for(&path).unwrap_or(path))),
            None if self.service().is_some() => Ok(None),
            None => self.choose().and_then(|path| self.locate(Some(&path))),
        }
    }

    fn choose(&self) -> Result<PathBuf, Diagnostic> {
        let app = self.app;
        let found = self.find()?;
        let names: Vec<_> = found.iter().map(|path| app.relative(path)).collect();
        let mut found: Vec<_> = found.iter().map(|path| real_path(path)).collect();
        if let Some(format) = self.chosen.filter(|_| found.is_empty()) {
            let message = format!(
                "this project has no backlog where `{}` looks for one",
                format.name
            );
            return Err(Diagnostic::new(message, "Name it with `--prd PATH`."));
        } else if found.is_empty() {
            return Err(self.none_found());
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

    /// Makes the error for a project with no backlog. It names a file that may be meant as one.
    fn none_found(&self) -> Diagnostic {
        let root = &self.app.project.root;
        let mut hint = "Have one written with `ralph prd \"what to build\"`, or name yours with \
                        `--prd PATH`."
            .to_owned();
        let mut places = self.formats.iter().flat_map(|it| it.places_in(root));
        if let Some(file) = places.find(|place| place.is_file()) {
            let file = headline(&self.app.relative(&file), 200);
            hint += &format!(
                " `{file}` is not in the format that is usual there; name it to have every \
                 tracker try it."
            );
        }
        Diagnostic::new(format!("there is no PRD in `{}`", root.display()), hint)
    }

    /// Reads the first of the project's backlogs that has work left, or else the first of all.
    pub fn read_any(&self) -> Result<Option<Prd>, Diagnostic> {
        if self.service().is_some() {
            return self.read(None).map(Some);
        }
        let found = self.find()?;
        let mut unfinished = found
            .iter()
            .filter(|it| found.len() > 1 && !self.is_finished(it));
        let path = unfinished.next().or(found.first());
        let read = |path: &PathBuf| self.read(self.locate(Some(path))?.as_deref());
        path.map(read).transpose()
    }

    /// Reads the backlog that [`Self::locate`] has found, with the chosen plugin or else the first
    /// that takes it.
    pub fn read(&self, path: Option<&Path>) -> Result<Prd, Diagnostic> {
        if let Some(file) = path.filter(|path| !path.is_dir()) {
            return self.read_file(file);
        }
        let sources = self.formats.iter().copied().filter(|it| it.is_source);
        let mut sources =
            Vec::from_iter(sources.filter(|it| path.is_some_and(|path| it.is_usual_place(path))));
        if sources.len() > 1 {
            sources.sort_by_cached_key(|it| !path.is_some_and(|path| self.lists(*it, path)));
        }
        match self.chosen.or(sources.first().copied()) {
            Some(format) if format.is_source => self.read_source(format, path),
            _ => Err(self.unsupported(
                path.unwrap_or(&self.app.project.root),
                "it is a folder, and no work source has been chosen for it",
            )),
        }
    }

    /// Has a work source list its items. One that can make requests must have been named, since a
    /// folder may have come with a clone, and could say what is done with the user's key.
    fn read_source(&self, format: Format<'_>, folder: Option<&Path>) -> Result<Prd, Diagnostic> {
        let spec = self.source_spec(format, folder)?;
        if self.chosen.is_none() && (format.has_hosts || spec.source.base_url().is_some()) {
            let name = format.name;
            let folder = headline(&self.app.relative(folder.unwrap_or(Path::new(""))), 200);
            return Err(Diagnostic::new(
                format!("`{folder}` is a folder of `{name}`, which makes requests in your name"),
                format!(
                    "If you trust that folder, give `--tracker {name}`, or set `tracker` under \
                     `[general]`."
                ),
            ));
        }
        let origin = BacklogOrigin::Source(spec);
        Prd::read(self.app, origin, &self.configuration.sandbox())
    }

    fn read_file(&self, path: &Path) -> Result<Prd, Diagnostic> {
        let bytes = file::content(self.app, path)?;
        if let Some(format) = self.chosen {
            if !format.is_tracker {
                let message = format!("the work source `{}` reads no single file", format.name);
                let hint = "Leave out `--prd`, or give it the source's folder.";
                return Err(Diagnostic::new(message, hint));
            }
            return Prd::parse(self.app, &self.spec(format, path)?, &bytes);
        }
        for format in offer_order(&self.formats, path) {
            let spec = self.spec(format, path)?;
            if let Some(backlog) = file::offer(self.app, &spec, false, &bytes)? {
                debug!(tracker = format.name, "chose a tracker");
                let origin = BacklogOrigin::File(spec);
                return Ok(Prd { origin, backlog });
            }
        }
        Err(self.unsupported(path, "no tracker reads its format"))
    }

    fn unsupported(&self, path: &Path, why: &str) -> Diagnostic {
        let message = locate_error(path, why);
        let hint = format!(
            "Use one of these formats, or install a tracker with `ralph plugin add`. \
             `--tracker NAME` says which one it has.\n{}",
            self.supported()
        );
        Diagnostic::new(message, hint)
    }

    /// Whether the user has named another plugin than the one that reads this backlog.
    pub(crate) fn overrides(&self, origin: &BacklogOrigin) -> bool {
        self.chosen.is_some_and(|it| it.name != origin.plugin())
    }

    /// Whether a backlog's plugin would now get the settings and companions that it got earlier.
    pub(crate) fn agrees_with(&self, earlier: &BacklogOrigin) -> bool {
        let Ok(format) = self.named(earlier.plugin()) else {
            return false;
        };
        match earlier {
            BacklogOrigin::File(earlier) => self.spec(format, &earlier.path).is_ok_and(|now| {
                now.settings == earlier.settings && now.companions == earlier.companions
            }),
            BacklogOrigin::Source(earlier) => self
                .source_spec(format, None)
                .is_ok_and(|now| now.source == earlier.source),
        }
    }

    /// Returns the chosen plugin, if it is a work source that needs no folder.
    fn service(&self) -> Option<Format<'a>> {
        self.chosen
            .filter(|it| it.is_source && it.declared.locations.is_empty())
    }

    /// Returns the folder of the work source that `path` belongs to. A file that merely lies there,
    /// and that a tracker reads, is a backlog of its own.
    fn folder_for(&self, path: &Path) -> Option<PathBuf> {
        let is_own = |format: Format<'_>| {
            let is_item = match format.is_tracker {
                true => self.takes(format, path),
                false => !format.declared.files.is_empty() && format.may_read(path),
            };
            let mut trackers = offer_order(&self.formats, path).into_iter();
            // The user's own tracker keeps even an item's file, as it does against other trackers.
            let may_keep = |it: &Format<'_>| it.name != format.name && !(is_item && it.is_bundled);
            !trackers.any(|tracker| may_keep(&tracker) && self.takes(tracker, path))
        };
        let formats = self.chosen.map_or(self.formats.clone(), |it| vec![it]);
        formats.into_iter().find_map(|format| {
            let folder = format.folder_of(&self.app.project.root, path)?;
            let belongs = path.is_dir() || self.chosen.is_some() || is_own(format);
            (path.exists() && belongs).then(|| folder.to_owned())
        })
    }

    /// Whether a work source finds items in a folder, or else an error.
    fn lists(&self, format: Format<'_>, folder: &Path) -> bool {
        let read = self.read_source(format, Some(folder));
        !read.is_ok_and(|prd| prd.backlog.stories.is_empty())
    }

    fn source_spec(
        &self,
        format: Format<'_>,
        folder: Option<&Path>,
    ) -> Result<WorkSourceSpec, Diagnostic> {
        let root = &self.app.project.root;
        Ok(WorkSourceSpec {
            source: self.configuration.tracker(format.name, self.app)?,
            folder: folder.map(|it| it.strip_prefix(root).unwrap_or(it).to_owned()),
            documents: file::documents(root, folder.unwrap_or(root), format),
        })
    }

    fn is_finished(&self, path: &Path) -> bool {
        let read = self.read(Some(path));
        read.is_ok_and(|prd| prd.backlog.unfinished().next().is_none())
    }

    /// Whether a tracker recognises a file as its own, even if it then finds an error there.
    fn takes(&self, format: Format<'_>, path: &Path) -> bool {
        let offer = || {
            let bytes = file::content(self.app, path)?;
            file::offer(self.app, &self.spec(format, path)?, false, &bytes)
        };
        format.is_tracker && format.may_read(path) && !matches!(offer(), Ok(None))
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
        let found = self.formats.iter().find(|format| format.name == name);
        found.copied().ok_or_else(|| {
            let message = format!("there is no tracker named `{}`", headline(name, 60));
            Diagnostic::new(message, format!("Name one of these.\n{}", self.supported()))
        })
    }

    /// Lists the formats, with a line for each.
    fn supported(&self) -> String {
        let line = |it: &Format<'_>| format!("  {}: {}", it.name, headline(it.description, 200));
        Vec::from_iter(self.formats.iter().map(line)).join("\n")
    }
}
