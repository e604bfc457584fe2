//! All that follows a run as it happens: the display, notifications, and the files that other
//! tools' formats ask for. None of it is read back, so a file that cannot be written stops nothing.

mod heartbeat;
mod iteration_log;
mod loop_files;
mod notify;
pub(crate) mod story_files;
mod traces;
mod transcripts;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use ralph_config::{Flags, Mode, StoryPaths};
use ralph_model::ports::Observer;
use ralph_model::{Diagnostic, Event, Record, Workflow};

use ralph_process::Sandbox;

pub(crate) struct Views(Vec<Arc<dyn Observer>>);

impl Views {
    /// `iterations` are the starts of those that a resumed run is in, by worker.
    pub(crate) fn open(
        unconfined: Sandbox,
        project: &Path,
        dir: &ralph_journal::RunDir,
        workflow: &Workflow,
        flags: &Flags,
        iterations: &BTreeMap<Option<u32>, Record>,
        display: Arc<dyn Observer>,
    ) -> Result<Self, Diagnostic> {
        let (run, mut views): (_, Vec<Arc<dyn Observer>>) = (
            dir.id.as_str(),
            vec![Arc::new(transcripts::Transcripts::of(dir))],
        );
        if let Mode::Loop(flags) = &flags.mode {
            views.push(Arc::new(loop_files::LoopFiles::open(
                flags,
                run,
                iterations.get(&None),
            )?));
        }
        if let Some(paths) = StoryPaths::from_env(&workflow.env) {
            views.push(Arc::new(story_files::StoryFiles::open(
                project,
                paths,
                run,
                iterations.values(),
            )?));
        }
        views.push(display);
        views.extend(heartbeat::Heartbeat::start(project).map(|it| Arc::new(it) as _));
        views.extend(traces::Traces::open(run).map(|it| Arc::new(it) as _));
        if !workflow.notify.is_empty() {
            views.push(Arc::new(notify::Notifier::new(
                unconfined,
                project,
                run,
                &workflow.notify,
                matches!(flags.mode, Mode::Loop(_)),
            )));
        }
        Ok(Self(views))
    }
}

impl Observer for Views {
    fn record(&self, record: &Record) {
        self.0.iter().for_each(|view| view.record(record));
    }

    fn event(&self, event: &Event) {
        self.0.iter().for_each(|view| view.event(event));
    }

    fn worker_event(&self, worker: u32, event: &Event) {
        self.0
            .iter()
            .for_each(|view| view.worker_event(worker, event));
    }

    fn take_summaries(&self, is_last: bool) -> Vec<ralph_model::Summary> {
        self.0
            .iter()
            .flat_map(|view| view.take_summaries(is_last))
            .collect()
    }

    fn flush(&self) {
        self.0.iter().for_each(|view| view.flush());
    }
}

fn warn_unless_written(written: Result<(), impl Into<Diagnostic>>) {
    if let Err(error) = written {
        crate::display::warning(&error.into().message);
    }
}
