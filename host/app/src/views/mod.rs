//! Everything that follows a run as it happens: the display, notifications, observer plugins,
//! traces, and *views*, the files that are written from its records. No run reads those back, so an
//! error stops nothing.

mod news;
mod notify;
mod observers;
mod reporter;
mod traces;
mod transcripts;

use std::sync::{Arc, Mutex};

use news::NewsReader;
use notify::Notifier;
pub(crate) use observers::ObserverPlugins;
use ralph_compat::heartbeat::Heartbeat;
use ralph_compat::loop_view::LoopView;
use ralph_compat::story_settings::StoryPaths;
use ralph_compat::story_view::StoryView;
use ralph_config::Mode;
use ralph_journal::RunDir;
use ralph_model::ports::Observer;
use ralph_model::{Diagnostic, Event, Record};
use reporter::Reporter;
use traces::Traces;
use transcripts::Transcripts;

use crate::app::App;
use crate::checkout::UserCheckout;
use crate::run::RunSpec;
use crate::stored_run::StoredRun;

/// Passes each record and event on to all of a run's observers.
pub(crate) struct Observers {
    /// The observers in order: files first, then the display, then those that use the network.
    all: Vec<Arc<dyn Observer>>,
    /// The display's index in `all`.
    display_index: usize,
    _heartbeat: Option<Heartbeat>,
}

/// Opens the observers of a run, but for its display. A resumed run gives `stored`.
pub(crate) fn open(
    app: &App,
    spec: &RunSpec,
    user: &UserCheckout,
    dir: &RunDir,
    stored: Option<&StoredRun>,
    plugins: &ObserverPlugins,
) -> Result<Observers, Diagnostic> {
    let mut all: Vec<Arc<dyn Observer>> = vec![Arc::new(Transcripts::new(dir, app.warner()))];
    if let Mode::Loop(flags) = &spec.flags.mode {
        let iteration = stored.and_then(|it| it.open_iterations.get(&None));
        let view = LoopView::open(&app.home, flags, &dir.id, iteration, app.warner())?;
        all.push(Arc::new(view));
    }
    if let Some(paths) = StoryPaths::from_env(&spec.workflow.env)
        && !spec.flags.is_assigned()
    {
        let iterations = stored.iter().flat_map(|it| it.open_iterations.values());
        let view = StoryView::open(&user.project, paths, &dir.id, iterations, app.warner())?;
        all.push(Arc::new(view));
    }
    let display_index = all.len();
    if let Some(traces) = Traces::open(&dir.id, app.warner()) {
        all.push(Arc::new(traces));
    }
    let notifier = Notifier::new(&spec.workflow.notify, user, &dir.id, app.warner());
    let project = user.project.file_name().unwrap_or_default();
    let feed = plugins.feed(&dir.id, &project.to_string_lossy());
    if notifier.is_some() || feed.is_some() {
        let mut reader = NewsReader::new(&spec.flags.mode, &spec.workflow.task);
        if stored.is_some() {
            dir.read(|record| drop(reader.read(&record)))?;
        }
        let reader = Mutex::new(reader);
        all.push(Arc::new(Reporter {
            reader,
            notifier,
            feed,
        }));
    }
    Ok(Observers {
        all,
        display_index,
        _heartbeat: Heartbeat::start(&user.project),
    })
}

impl Observers {
    /// Adds the run's display.
    pub(crate) fn show_on(&mut self, display: Arc<dyn Observer>) {
        self.all.insert(self.display_index, display);
    }
}

impl Observer for Observers {
    fn record(&self, record: &Record) {
        self.all.iter().for_each(|it| it.record(record));
    }

    fn event(&self, event: &Event) {
        self.all.iter().for_each(|it| it.event(event));
    }

    fn worker_event(&self, worker: u32, event: &Event) {
        self.all
            .iter()
            .for_each(|it| it.worker_event(worker, event));
    }

    fn take_summaries(&self, is_last: bool) -> Vec<ralph_model::Summary> {
        self.all
            .iter()
            .flat_map(|it| it.take_summaries(is_last))
            .collect()
    }

    fn flush(&self) {
        self.all.iter().for_each(|it| it.flush());
    }
}
