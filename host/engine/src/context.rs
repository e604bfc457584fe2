//! The ports that all of a run's threads share.

use std::sync::Arc;

use ralph_model::checkout::WorkerFactory;
use ralph_model::ports::{Clock, Inbox, Journal, Observer, Plugins, ProjectFiles, Turns};
use ralph_model::{Diagnostic, Halt, RunId};

use crate::merge_queue::MergeQueue;

/// What stays the same while a run is going. [`crate::Ports`] describes the fields that it has too.
pub(crate) struct Context {
    /// The run's id.
    pub run: RunId,
    pub plugins: Arc<dyn Plugins>,
    pub clock: Arc<dyn Clock>,
    pub journal: Arc<dyn Journal>,
    pub observer: Arc<dyn Observer>,
    pub inbox: Arc<dyn Inbox>,
    pub mask: fn(&str) -> String,
    pub turns: Option<Arc<dyn Turns>>,
    pub project_files: Arc<dyn ProjectFiles>,
    pub commits_backlog: bool,
    /// The line in which workers wait to land their stories.
    pub queue: MergeQueue,
    pub factory: Option<Arc<dyn WorkerFactory>>,
}

impl Context {
    /// Returns the factory of numbered workers' checkouts, or fails if the run has none.
    pub(crate) fn factory(&self) -> Result<&dyn WorkerFactory, Halt> {
        let lack = || Diagnostic::new("this run can have no workers", "Leave out `--jobs`.").into();
        self.factory.as_deref().ok_or_else(lack)
    }
}
