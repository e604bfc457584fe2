//! Keeps a loop's `state.json` and `logs/` up with its run.

use ralph_config::LoopFlags;
use ralph_model::ports::Observer;
use ralph_model::{Diagnostic, Event, Record, Step};

use super::iteration_log::IterationLog;
use super::warn_unless_written;
use crate::loops::{Extras, Loop, timestamp};

pub(super) struct LoopFiles {
    subject: Loop,
    done_before: u32,
    log: IterationLog,
}

impl LoopFiles {
    pub(super) fn open(
        flags: &LoopFlags,
        run: &str,
        iteration: Option<&Record>,
    ) -> Result<Self, Diagnostic> {
        let subject = Loop::find(&flags.id)?;
        subject.save_extras(&Extras {
            run: Some(run.to_owned()),
            ..subject.extras()?
        })?;
        // The sandbox can allow only a file that exists.
        fs_err::OpenOptions::new()
            .create(true)
            .append(true)
            .open(&flags.memory)?;
        let files = Self {
            subject,
            done_before: flags.done_before,
            log: IterationLog::default(),
        };
        iteration
            .map_or(Ok(()), |record| files.write(record))
            .map(|()| files)
    }

    fn write(&self, record: &Record) -> Result<(), Diagnostic> {
        match record.step {
            Step::IterationStarted { number, .. } => {
                let path = self.subject.log(self.done_before + number);
                path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
                self.log.switch_to(
                    fs_err::OpenOptions::new()
                        .create(true)
                        .append(true)
                        .open(path)?,
                );
                Ok(())
            }
            Step::IterationEnded { number, .. } => self.subject.update(|state| {
                (state.iteration, state.last_run_at) =
                    (self.done_before + number, Some(timestamp(record.at)));
            }),
            _ => Ok(()),
        }
    }
}

impl Observer for LoopFiles {
    fn record(&self, record: &Record) {
        warn_unless_written(self.write(record));
        self.log.record(record);
    }

    fn event(&self, event: &Event) {
        self.log.event(event);
    }
}
