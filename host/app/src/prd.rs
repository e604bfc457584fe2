//! Finds a project's PRD, has a tracker read it, and reopens its stories.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use ralph_config::Inventory;
use ralph_model::ports::{BacklogReading, Plugins, ProjectFiles};
use ralph_model::text::{FileEncoding, headline, list};
use ralph_model::{BACKLOG_LIMIT, Backlog, Diagnostic, Interface, StoryUpdate};
use ralph_process::real_path;
use ralph_workspace::ConfinedFiles;

use crate::app::App;

/// A backlog's file, as a tracker has read it.
pub struct Prd {
    /// The file's absolute path.
    pub path: PathBuf,
    /// The name of the tracker plugin that knows its format.
    pub tracker: String,
    /// Its stories.
    pub backlog: Backlog,
}

impl Prd {
    /// The path of the named PRD, or else of the project's. If the project has several, a person
    /// chooses; if none is there to ask, it is the only one that has work left.
    pub fn locate(app: &App, named: Option<&Path>) -> Result<PathBuf, Diagnostic> {
        if let Some(path) = named {
            return Ok(real_path(path));
        }
        let found = app.story_settings()?.find_prds()?;
        let names: Vec<_> = found.iter().map(|path| app.relative(path)).collect();
        let mut found: Vec<_> = found.iter().map(|path| real_path(path)).collect();
        if found.is_empty() {
            return Err(Diagnostic::new(
                format!("there is no PRD in `{}`", app.project.root.display()),
                "Have one written with `ralph prd \"what to build\"`, or name yours with \
                 `--prd PATH`.",
            ));
        } else if found.len() > 1 && !app.frontend.is_interactive() {
            let is_done = |prd: Self| prd.backlog.unfinished().next().is_none();
            found.retain(|path| !Self::read(app, path.clone()).is_ok_and(is_done));
        } else if found.len() > 1
            && let Some(index) = app.frontend.choose("Which PRD?", &names)
        {
            return Ok(found.swap_remove(index));
        }
        let message = format!("there are several PRDs: {}", list(&names));
        let only = found.pop().filter(|_| found.is_empty());
        only.ok_or(Diagnostic::new(message, "Name one with `--prd PATH`."))
    }

    /// Reads the PRD at `path`.
    pub fn read(app: &App, path: PathBuf) -> Result<Self, Diagnostic> {
        let hint = "Name a PRD of up to 64 MiB with `--prd PATH`.";
        match ConfinedFiles::open(&app.project.root)?.read(&path, BACKLOG_LIMIT) {
            Ok(Some(bytes)) => Self::parse(app, path, &bytes),
            Ok(None) => Err(Diagnostic::new(
                format!("there is no file `{}`", path.display()),
                "Correct the path, or have a PRD written with `ralph prd`.",
            )),
            Err(error) => Err(Diagnostic::new(error.to_string(), hint)),
        }
    }

    /// Reads the PRD at `path`, from `content` if that is given in place of the file.
    pub(crate) fn load(
        app: &App,
        path: PathBuf,
        content: Option<Vec<u8>>,
    ) -> Result<Self, Diagnostic> {
        match content {
            Some(bytes) => Self::parse(app, path, &bytes),
            None => Self::read(app, path),
        }
    }

    /// Offers the content to each tracker in turn.
    fn parse(app: &App, path: PathBuf, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let content = FileEncoding::of(bytes).decode(bytes);
        let unusable = |why: &str, hint: &str| {
            Err(Diagnostic::new(
                ralph_engine::locate_error(&path, why),
                hint,
            ))
        };
        for tracker in app.plugins(Interface::Tracker) {
            let backlog = match app.runtime.read_backlog(&tracker, &name, &content)? {
                BacklogReading::Backlog(backlog) => backlog,
                BacklogReading::OtherFormat => continue,
                BacklogReading::Invalid(why) => return unusable(&why, "Correct the file."),
            };
            if let Some(defect) = backlog.defect() {
                let hint = "A PRD needs from 1 to 100,000 stories, each with an id of its own.";
                return unusable(&defect, hint);
            }
            return Ok(Self {
                path,
                tracker,
                backlog,
            });
        }
        let hint = "Use a `.json` PRD or a `.md` checklist.";
        unusable("no tracker reads its format", hint)
    }
}

/// Sets a story's status back to open, in the PRD at `path`. No other byte of the file changes.
pub fn reopen_story(app: &App, path: &Path, story: &str) -> Result<(), Diagnostic> {
    let files = ConfinedFiles::open(&app.project.root)?;
    let bytes = files.read(path, BACKLOG_LIMIT)?.unwrap_or_default();
    let prd = Prd::parse(app, path.to_owned(), &bytes)?;
    if prd.backlog.stories.iter().all(|it| it.id != story) {
        let message = format!("the backlog has no story `{}`", headline(story, 100));
        return Err(Diagnostic::new(message, "Reload the page."));
    }
    let update = StoryUpdate {
        status: ralph_model::Status::Open,
        raw_status: None,
        reason: None,
        at: format!("{:.3}", Timestamp::now()),
    };
    let encoding = FileEncoding::of(&bytes);
    let changed =
        app.runtime
            .update_story(&prd.tracker, &encoding.decode(&bytes), story, update)?;
    let changed = encoding.encode(&changed);
    Prd::parse(app, path.to_owned(), &changed)?;
    if files.read(path, BACKLOG_LIMIT)? != Some(bytes) {
        return Err(Diagnostic::new(
            "the backlog was changed just now",
            "Try again.",
        ));
    }
    Ok(files.write(path, &changed)?)
}
