//! `ralph logs`: shows the output of a loop's iterations, or of a run's attempts.

use std::path::PathBuf;
use std::time::Duration;

use ralph_app::runner_of;
use ralph_compat::loop_dir::{LoopDir, LoopStatus};
use ralph_journal::RunDir;
use ralph_model::Diagnostic;
use ralph_util::dir;
use serde_json::json;

use crate::args::LogsArgs;
use crate::exit::{CommandResult, Status};
use crate::tail::Tail;
use crate::{display, terminal};

/// How often `--follow` looks for more output.
const POLL_PERIOD: Duration = Duration::from_millis(100);

/// Something that has numbered logs.
enum Source {
    Loop(LoopDir),
    Run(RunDir),
}

impl Source {
    /// The word for what each log is of.
    fn unit(&self) -> &'static str {
        match self {
            Self::Loop(_) => "iteration",
            Self::Run(_) => "attempt",
        }
    }

    fn log(&self, number: u32) -> PathBuf {
        match self {
            Self::Loop(dir) => dir.log(number),
            Self::Run(run) => run.attempt(number).join("stdout"),
        }
    }

    fn latest(&self) -> Option<u32> {
        match self {
            Self::Loop(dir) => dir.latest_log(),
            Self::Run(run) => {
                let attempts = dir::entries(&run.path.join("attempts"));
                attempts
                    .filter_map(|it| it.file_name()?.to_str()?.parse().ok())
                    .max()
            }
        }
    }

    /// Whether no more output will come.
    fn is_over(&self) -> Result<bool, Diagnostic> {
        Ok(match self {
            Self::Loop(dir) => {
                dir.current_state()?.status != LoopStatus::Running && dir.active_process().is_none()
            }
            Self::Run(run) => runner_of(run).is_none(),
        })
    }
}

pub(crate) fn run(args: &LogsArgs) -> CommandResult {
    let app = terminal::app()?;
    let id = args.subject.id.as_deref();
    let source = match app.find_loop(id)? {
        Some(dir) => Source::Loop(dir),
        None => Source::Run(app.find_run(id)?),
    };
    let latest = source.latest();
    let unit = source.unit();
    let mut number = args.iter.or(latest).unwrap_or(1);
    if !args.follow && !source.log(number).exists() {
        if let Some(latest) = latest.filter(|_| args.iter.is_some()) {
            let message = format!("there is no log of {unit} {number}");
            return Err(Diagnostic::new(message, format!("The latest is {latest}.")));
        }
        display::note(&format!("There is no log of any {unit}."));
        return Ok(Status::Done);
    }

    let mut last_lines = args.tail;
    let mut open = None;
    loop {
        // Both are asked before reading, so that the end of a log is never missed.
        let is_over = !args.follow || source.is_over()?;
        let has_next = args.follow && source.latest() > Some(number);
        open = open.or_else(|| Tail::open(&source.log(number), last_lines).ok());
        while let Some(mut text) = open.as_mut().map(Tail::read).transpose()?
            && !text.is_empty()
        {
            if args.subject.format.json {
                text = format!("{}\n", json!({ unit: number, "text": text }));
            }
            // The reader has gone, as `head` does.
            if display::text(&text).is_err() {
                return Ok(Status::Done);
            }
        }
        if has_next && args.iter.is_none() {
            number += 1;
            last_lines = 0;
            open = None;
            display::note(&format!("== {unit} {number}"));
        } else if is_over || has_next {
            return Ok(Status::Done);
        } else {
            std::thread::sleep(POLL_PERIOD);
        }
    }
}
