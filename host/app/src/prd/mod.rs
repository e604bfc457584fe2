//! Finds a project's PRD, has a tracker or a work source read it, and reopens its stories.

mod file;
mod finder;
mod formats;
pub(crate) mod source;

use std::path::PathBuf;

use jiff::Timestamp;
use ralph_model::text::headline;
use ralph_model::{
    Backlog, BacklogFileSpec, BacklogOrigin, Diagnostic, SandboxSettings, Status, StoryUpdate,
};

pub use self::finder::PrdFinder;
pub use self::formats::is_offered;
pub use self::source::open_source;
use crate::app::App;

/// A backlog, as a plugin has read it.
pub struct Prd {
    /// Where it is, and which plugin reads it.
    pub origin: BacklogOrigin,
    /// Its stories.
    pub backlog: Backlog,
}

impl Prd {
    /// Reads a backlog whose plugin has been chosen. `sandbox` is for a work source's programs.
    pub fn read(
        app: &App,
        origin: BacklogOrigin,
        sandbox: &SandboxSettings,
    ) -> Result<Self, Diagnostic> {
        let backlog = match &origin {
            BacklogOrigin::File(spec) => file::parse(app, spec, &file::content(app, &spec.path)?)?,
            BacklogOrigin::Source(spec) => source::read(app, spec, sandbox)?,
        };
        Ok(Self { origin, backlog })
    }

    /// Reads a backlog's file from `content`, in place of what the file has now.
    pub(crate) fn parse(
        app: &App,
        spec: &BacklogFileSpec,
        content: &[u8],
    ) -> Result<Self, Diagnostic> {
        Ok(Self {
            backlog: file::parse(app, spec, content)?,
            origin: BacklogOrigin::File(spec.clone()),
        })
    }

    /// Sets a story's status back to open.
    pub fn reopen(
        &self,
        app: &App,
        sandbox: &SandboxSettings,
        story: &str,
    ) -> Result<(), Diagnostic> {
        if self.backlog.stories.iter().all(|it| it.id != story) {
            let message = format!("the backlog has no story `{}`", headline(story, 100));
            return Err(Diagnostic::new(message, "Reload the page."));
        }
        let update = StoryUpdate::new(Status::Open, Timestamp::now());
        match &self.origin {
            BacklogOrigin::File(spec) => file::update(app, spec, story, update),
            BacklogOrigin::Source(spec) => source::update(app, spec, sandbox, story, update),
        }
    }

    /// Returns the absolute path of the backlog's file or folder. A service has none.
    pub fn path(&self, app: &App) -> Option<PathBuf> {
        self.origin.path().map(|path| app.project.root.join(path))
    }
}
