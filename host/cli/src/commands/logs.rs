//! `ralph logs`: the output of a loop's iterations, or of a run's attempts.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fs_err as fs;
use ralph_journal::RunDir;
use ralph_model::Diagnostic;
use serde_json::json;

use crate::args::LogsArgs;
use crate::display;
use crate::exit::Status;
use crate::loops::{Loop, LoopStatus};
use crate::machine::{AppContext, runner_of};

const CHUNK: u64 = 64 << 10;
const FOLLOW_POLL: Duration = Duration::from_millis(100);

enum Source {
    Loop(Loop),
    Run(RunDir),
}

impl Source {
    fn unit(&self) -> &'static str {
        if matches!(self, Self::Loop(_)) {
            "iteration"
        } else {
            "attempt"
        }
    }

    fn log(&self, number: u32) -> PathBuf {
        match self {
            Self::Loop(it) => it.log(number),
            Self::Run(it) => it.attempt(number).join("stdout"),
        }
    }

    fn latest(&self) -> Option<u32> {
        match self {
            Self::Loop(it) => it.latest_log(),
            Self::Run(it) => fs::read_dir(it.path.join("attempts"))
                .ok()?
                .flatten()
                .filter_map(|it| it.file_name().to_str()?.parse().ok())
                .max(),
        }
    }

    fn is_over(&self) -> Result<bool, Diagnostic> {
        Ok(match self {
            Self::Loop(it) => {
                it.current_state()?.status != LoopStatus::Running && it.worker().is_none()
            }
            Self::Run(it) => runner_of(it).is_none(),
        })
    }
}

pub(crate) fn run(args: &LogsArgs) -> Result<Status, Diagnostic> {
    let (machine, id) = (AppContext::here()?, args.subject.id.as_deref());
    let source = match machine.find_loop(id)? {
        Some(subject) => Source::Loop(subject),
        None => Source::Run(machine.find_run(id)?),
    };
    let (latest, unit) = (source.latest(), source.unit());
    let mut number = args.iter.or(latest).unwrap_or(1);
    if !args.follow && !source.log(number).exists() {
        let Some(latest) = latest.filter(|_| args.iter.is_some()) else {
            display::note(&format!("There is no log of any {unit}."));
            return Ok(Status::Done);
        };
        return Err(Diagnostic::new(
            format!("there is no log of {unit} {number}"),
            format!("The latest is {latest}."),
        ));
    }
    let show = |number: u32, text: &str| match args.subject.format.json {
        true => display::text(&format!("{}\n", json!({ unit: number, "text": text }))),
        false => display::text(text),
    };
    let (mut open, mut lines) = (None, args.tail);
    loop {
        // Asked before reading, so that the last of a log is never missed.
        let is_over = !args.follow || source.is_over()?;
        let has_next = args.follow && source.latest() > Some(number);
        open = open.or_else(|| Tail::open(&source.log(number), lines).ok());
        while let Some(text) = open
            .as_mut()
            .map(Tail::next)
            .transpose()?
            .filter(|it| !it.is_empty())
        {
            if show(number, &text).is_err() {
                return Ok(Status::Done);
            }
        }
        if has_next && args.iter.is_none() {
            (number, open, lines) = (number + 1, None, 0);
            display::note(&format!("== {unit} {number}"));
        } else if is_over || has_next {
            return Ok(Status::Done);
        } else {
            std::thread::sleep(FOLLOW_POLL);
        }
    }
}

/// Reads a file of any size from its last few lines on.
pub(super) struct Tail {
    file: fs::File,
    /// The start of a character that the last chunk cut through.
    carried: Vec<u8>,
}

impl Tail {
    /// With `lines` zero, from its start.
    pub(super) fn open(path: &Path, mut lines: usize) -> io::Result<Self> {
        let (mut file, mut start) = (fs::File::open(path)?, 0);
        // The last byte is passed over, as it may be the last line's own end.
        let mut end = file.metadata()?.len().saturating_sub(1);
        while lines > 0 && end > 0 {
            let (from, mut chunk) = (end.saturating_sub(CHUNK), Vec::new());
            file.seek(SeekFrom::Start(from))?;
            (&mut file).take(end - from).read_to_end(&mut chunk)?;
            for (at, _) in chunk
                .iter()
                .enumerate()
                .rev()
                .filter(|(_, byte)| **byte == b'\n')
                .take(lines)
            {
                lines -= 1;
                start = if lines == 0 { from + at as u64 + 1 } else { 0 };
            }
            end = from;
        }
        file.seek(SeekFrom::Start(start))?;
        Ok(Self {
            file,
            carried: Vec::new(),
        })
    }

    /// Empty at the present end of the file.
    pub(super) fn next(&mut self) -> io::Result<String> {
        let mut bytes = std::mem::take(&mut self.carried);
        (&mut self.file).take(CHUNK).read_to_end(&mut bytes)?;
        let cut = bytes
            .utf8_chunks()
            .last()
            .map_or(0, |it| it.invalid().len());
        self.carried = bytes.split_off(bytes.len() - cut);
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
