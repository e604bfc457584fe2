//! The view that keeps a loop's `state.json` and `logs/` up to date with its run.

use std::io;
use std::path::Path;
use std::sync::Mutex;

use fs_err as fs;
use ralph_config::LoopFlags;
use ralph_model::ports::Observer;
use ralph_model::{Diagnostic, Event, Record, Step};
use ralph_util::lock;

use crate::Warn;
use crate::iteration_log::IterationLog;
use crate::loop_dir::{LoopDir, timestamp};

/// Follows a loop's run, and writes the files that ralph-py would.
pub struct LoopView {
    dir: LoopDir,
    /// How many iterations the loop had done before this run, whose own are numbered from 1.
    done_before: u32,
    log: Mutex<IterationLog>,
    warn: Warn,
}

impl LoopView {
    /// Ties the loop to the run with the id `run`. `open_iteration` is the record that began the
    /// iteration that a resumed run is in.
    pub fn open(
        home: &Path,
        flags: &LoopFlags,
        run: &str,
        open_iteration: Option<&Record>,
        warn: Warn,
    ) -> Result<Self, Diagnostic> {
        let dir = LoopDir::find(home, &flags.id)?;
        let mut extras = dir.extras()?;
        extras.run = Some(run.to_owned());
        dir.save_extras(&extras)?;
        // The sandbox can allow only a file that exists.
        open_to_append(&flags.memory)?;
        let view = Self {
            dir,
            done_before: flags.done_before,
            log: Mutex::default(),
            warn,
        };
        if let Some(record) = open_iteration {
            view.write(record)?;
        }
        Ok(view)
    }

    fn write(&self, record: &Record) -> Result<(), Diagnostic> {
        match record.step {
            Step::IterationStarted { number, .. } => {
                fs::create_dir_all(self.dir.path.join("logs"))?;
                let file = open_to_append(&self.dir.log(self.done_before + number))?;
                *lock(&self.log) = IterationLog::new(file);
                Ok(())
            }
            Step::IterationEnded { number, .. } => self.dir.update(|state| {
                state.iteration = self.done_before + number;
                state.last_run_at = Some(timestamp(record.at));
            }),
            _ => Ok(()),
        }
    }
}

fn open_to_append(path: &Path) -> io::Result<fs::File> {
    fs::OpenOptions::new().create(true).append(true).open(path)
}

impl Observer for LoopView {
    fn record(&self, record: &Record) {
        if let Err(error) = self.write(record) {
            (self.warn)(error.message);
        }
        lock(&self.log).record(&record.step);
    }

    fn event(&self, event: &Event) {
        lock(&self.log).event(event);
    }
}
