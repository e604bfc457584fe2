//! All that follows a run as it happens: the display, notifications, and the files that other
//! tools' formats ask for. None of it is read back, so a file that cannot be written stops nothing.

mod iteration_log;
mod loop_files;
mod notify;
pub(crate) mod story_files;

use std::path::Path;

use ralph_config::{Flags, Mode, StoryPaths};
use ralph_model::ports::Observer;
use ralph_model::{Event, Problem, Record, Workflow};

use ralph_process::Sandbox;

use crate::args::Format;
use crate::display::{JsonLines, Transcript};

pub(crate) struct Views(Vec<Box<dyn Observer>>);

impl Views {
    /// `iteration` is the start of the one that a resumed run is in.
    pub(crate) fn open(
        unconfined: Sandbox,
        project: &Path,
        run: &str,
        workflow: &Workflow,
        flags: &Flags,
        iteration: Option<&Record>,
        format: Format,
    ) -> Result<Self, Problem> {
        let (mut views, mut done_before): (Vec<Box<dyn Observer>>, _) = (Vec::new(), 0);
        if let Mode::Loop(flags) = &flags.mode {
            views.push(Box::new(loop_files::LoopFiles::open(flags, run, iteration)?));
            done_before = flags.done_before;
        }
        if let Some(paths) = StoryPaths::from_env(&workflow.env) {
            views.push(Box::new(story_files::StoryFiles::open(project, paths, run, iteration)?));
        }
        views.push(if format.json {
            Box::new(JsonLines)
        } else {
            Box::new(Transcript::new(project, workflow, done_before))
        });
        if !workflow.notify.is_empty() {
            views.push(Box::new(notify::Notifier::new(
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
}

fn warn_unless_written(written: Result<(), impl Into<Problem>>) {
    if let Err(error) = written {
        crate::display::warning(&error.into().message);
    }
}
