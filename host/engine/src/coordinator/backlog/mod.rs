//! The run's backlog, which is either a file or a work source. [`BacklogStore`] hides which.

mod file;
mod source;
mod vetting;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use ralph_model::{Backlog, CommitId, Halt, Status, Story, StoryUpdate, WorkerId};
use serde_json::Value;

pub(crate) use self::file::{FileCache, FileStore};
pub(crate) use self::source::{SourceCache, SourceStore};

/// What the coordinator knows of the backlog between requests.
pub(crate) enum BacklogCache {
    File(Box<FileCache>),
    Source(Box<SourceCache>),
}

/// Reads and updates the backlog, for one request. The defaults suit a backlog that has nothing to
/// do at that point.
pub(crate) trait BacklogStore {
    /// Returns the stories, with any changes that others have made.
    fn read(&mut self) -> Result<Arc<Backlog>, Halt>;
    /// Returns what the backlog's plugin has for a story's prompt, or `None` if the story is gone.
    fn describe(&mut self, story: &Story) -> Result<Option<Value>, Halt>;
    /// Returns the backlog's text, for searching.
    fn text(&mut self) -> Result<String, Halt>;
    /// Whether the backlog can say that a story is blocked.
    fn can_block(&mut self, story: &Story) -> Result<bool, Halt>;

    /// Gets the right to a story before any work on it begins. Returns false if another has that.
    fn claim(&mut self, _story: &Story) -> Result<bool, Halt> {
        Ok(true)
    }
    /// Shows that work has begun on a story that has been claimed.
    fn mark_begun(&mut self, _story: &Story) -> Result<(), Halt> {
        Ok(())
    }
    /// Leaves a story to a person.
    fn block(&mut self, story: &Story, reason: &str) -> Result<(), Halt>;
    /// Puts back the status that a story had before it was taken.
    fn reopen(&mut self, story: &Story) -> Result<(), Halt>;
    /// Marks the worker's story done.
    fn mark_done(&mut self, story: &Story, worker: WorkerId) -> Result<(), Halt>;
    /// Returns the backlog's content for the commit, on `parent`, that finishes the worker's story.
    /// Returns `None` if that commit leaves the backlog out.
    fn content_for_commit(
        &mut self,
        _story: &Story,
        _worker: WorkerId,
        _parent: Option<&CommitId>,
    ) -> Result<Option<Vec<u8>>, Halt> {
        Ok(None)
    }
    /// Puts back the statuses that an agent has changed in the backlog itself, and not in a file
    /// that is vetted. Returns whether the agent had marked its own story done.
    fn undo_agents_statuses(&mut self) -> Result<bool, Halt> {
        Ok(false)
    }

    /// Reads the backlog as the user has left it, when a run starts or is resumed after a stop.
    fn take_on_trust(&mut self) -> Result<(), Halt> {
        Ok(())
    }
    /// Marks the stories that workers have in hand: as done if they have landed, else in progress.
    fn hold_open_stories(&mut self) -> Result<(), Halt>;
    /// Reopens the stories that workers have in hand, since nobody works on a halted run's.
    fn release_open_stories(&mut self) -> Result<(), Halt>;
    /// Sees to it that the backlog has had every update, before the run ends.
    fn close(&mut self) -> Result<(), Halt> {
        Ok(())
    }
    /// Returns how long to wait before making this request again, if it has failed in a way that
    /// may pass. `waited` is the time that has been spent on it so far.
    fn pause_before_retry(&mut self, _waited: Duration) -> Option<Duration> {
        None
    }
}

/// Makes an update that blocks a story.
fn blocking(reason: &str, at: Timestamp) -> StoryUpdate {
    StoryUpdate {
        reason: Some(reason.to_owned()),
        ..StoryUpdate::new(Status::Blocked, at)
    }
}
