//! Finds a project's PRD, has a tracker read it, and reopens its stories.

mod file;
mod finder;
mod formats;

use jiff::Timestamp;
use ralph_model::text::headline;
use ralph_model::{Backlog, BacklogFileSpec, Diagnostic, Status, StoryUpdate};

pub use self::finder::PrdFinder;
use crate::app::App;

/// A backlog, as a plugin has read it.
pub struct Prd {
    /// Where it is, and which plugin reads it.
    pub origin: BacklogFileSpec,
    /// Its stories.
    pub backlog: Backlog,
}

impl Prd {
    /// Reads a backlog whose plugin has been chosen.
    pub fn read(app: &App, origin: BacklogFileSpec) -> Result<Self, Diagnostic> {
        Self::load(app, origin, None)
    }

    /// Reads such a backlog, from `content` if that is given in place of its file.
    pub(crate) fn load(
        app: &App,
        origin: BacklogFileSpec,
        content: Option<Vec<u8>>,
    ) -> Result<Self, Diagnostic> {
        let bytes = content.map_or_else(|| file::content(app, &origin.path), Ok)?;
        let backlog = file::parse(app, &origin, &bytes)?;
        Ok(Self { origin, backlog })
    }

    /// Sets a story's status back to open.
    pub fn reopen(&self, app: &App, story: &str) -> Result<(), Diagnostic> {
        if self.backlog.stories.iter().all(|it| it.id != story) {
            let message = format!("the backlog has no story `{}`", headline(story, 100));
            return Err(Diagnostic::new(message, "Reload the page."));
        }
        let update = StoryUpdate {
            status: Status::Open,
            raw_status: None,
            reason: None,
            at: format!("{:.3}", Timestamp::now()),
        };
        file::update(app, &self.origin, story, update)
    }
}
