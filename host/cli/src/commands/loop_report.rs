//! `ralph list`, `show` and `logs`.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use fs_err as fs;
use jiff::Timestamp;
use ralph_model::Problem;
use ralph_model::text::headline;
use serde_json::{Value, json};

use crate::args::{Format, LogsArgs, LoopArgs};
use crate::display;
use crate::exit::Status;
use crate::loops::{Loop, LoopState, LoopStatus};

const CHUNK: u64 = 64 << 10;
const FOLLOW_POLL: Duration = Duration::from_millis(100);

pub(crate) fn list(format: Format) -> Result<Status, Problem> {
    let mut loops = Vec::new();
    for subject in Loop::all()? {
        match subject.current_state() {
            Ok(state) => loops.push((subject, state)),
            Err(problem) => display::warning(&problem.message),
        }
    }
    loops.sort_by(|(_, a), (_, b)| b.created_at.cmp(&a.created_at));
    if format.json {
        display::json(
            &loops.iter().map(|(subject, state)| facts(subject, state)).collect::<Vec<_>>(),
        );
    } else if loops.is_empty() {
        display::line("There are no loops. `ralph run \"a task\"` starts one.");
    } else {
        let row = |(subject, state): &(Loop, LoopState)| {
            [
                subject.id.clone(),
                headline(&state.name, 40),
                state.status.to_string(),
                progress(state),
                schedule(subject, state),
                ago(state),
            ]
        };
        display::table(
            ["ID", "NAME", "STATUS", "ITER", "SCHEDULE", "LAST RUN"],
            loops.iter().map(row),
        );
    }
    Ok(Status::Done)
}

fn facts(subject: &Loop, state: &LoopState) -> Value {
    let mut facts = json!(state);
    facts["run"] = json!(subject.extras().ok().and_then(|extras| extras.run));
    facts["folder"] = json!(subject.folder.to_string_lossy());
    facts
}

fn progress(state: &LoopState) -> String {
    format!("{}/{}", state.iteration, state.max_iterations)
}

fn schedule(subject: &Loop, state: &LoopState) -> String {
    let unscheduled = match subject.folder.join("daemon.log").exists() {
        true if subject.runner().is_some() => "(daemon)",
        true => "(daemon, stopped)",
        false => "(foreground)",
    };
    state.cron_expression.clone().unwrap_or_else(|| unscheduled.to_owned())
}

fn ago(state: &LoopState) -> String {
    let Some(at) = state.last_run_at.as_ref().and_then(|it| it.parse::<Timestamp>().ok()) else {
        return "never".to_owned();
    };
    match Timestamp::now().duration_since(at).as_secs().max(0) {
        seconds @ ..60 => format!("{seconds}s ago"),
        seconds @ ..3600 => format!("{}m ago", seconds / 60),
        seconds @ ..86_400 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}

pub(crate) fn show(args: &LoopArgs) -> Result<Status, Problem> {
    let subject = Loop::find(&args.id)?;
    let state = subject.current_state()?;
    let tail = |path: &Path, lines: usize| {
        Tail::open(path, lines).and_then(|mut it| it.next()).unwrap_or_default()
    };
    let parts = [
        (
            "Task",
            "task",
            ralph_model::text::head(&tail(&subject.folder.join("prompt.md"), 0), 2000).to_owned(),
        ),
        ("Memory", "memory", tail(&subject.folder.join("memory.md"), 20)),
        (
            "Latest log",
            "log",
            subject.latest_log().map(|it| tail(&subject.log(it), 10)).unwrap_or_default(),
        ),
        ("Daemon log", "daemon_log", tail(&subject.folder.join("daemon.log"), 10)),
        ("Cron log", "cron_log", tail(&subject.folder.join("cron.log"), 10)),
    ];
    if args.format.json {
        let mut facts = facts(&subject, &state);
        parts.into_iter().for_each(|(_, key, text)| facts[key] = text.into());
        display::json(&facts);
        return Ok(Status::Done);
    }
    for (label, value) in [
        ("Loop", subject.id.clone()),
        ("Name", state.name.clone()),
        ("Status", state.status.to_string()),
        ("Iter", progress(&state)),
        ("Agent", state.provider.clone()),
        ("Model", state.model.clone()),
        ("Workdir", state.workdir.display().to_string()),
        ("Schedule", schedule(&subject, &state)),
        (
            "Delay",
            if state.cron_expression.is_none() {
                format!("{} s", state.delay_seconds)
            } else {
                String::new()
            },
        ),
        ("Created", state.created_at.clone()),
        ("Last run", ago(&state)),
        ("Run", subject.extras()?.run.unwrap_or_default()),
        ("Files", subject.folder.display().to_string()),
    ] {
        if !value.is_empty() {
            display::field(label, &value);
        }
    }
    for (heading, _, text) in parts.iter().filter(|(.., text)| !text.trim().is_empty()) {
        display::heading(heading);
        display::line(text.trim_end());
    }
    Ok(Status::Done)
}

pub(crate) fn logs(args: &LogsArgs) -> Result<Status, Problem> {
    let subject = Loop::find(&args.subject.id)?;
    let latest = subject.latest_log();
    let mut number = args.iter.or(latest).unwrap_or(1);
    if !args.follow && !subject.log(number).exists() {
        let Some(latest) = latest.filter(|_| args.iter.is_some()) else {
            display::note(&format!("Loop `{}` has had no iteration yet.", subject.id));
            return Ok(Status::Done);
        };
        return Err(Problem::new(
            format!("loop `{}` has no log of iteration {number}", subject.id),
            format!("The latest is {latest}."),
        ));
    }
    let show = |number: u32, text: &str| match args.subject.format.json {
        true => display::text(&format!("{}\n", json!({ "iteration": number, "text": text }))),
        false => display::text(text),
    };
    let (mut open, mut lines) = (None, args.tail);
    loop {
        // Asked before reading, so that the last of a log is never missed.
        let is_over = !args.follow
            || (subject.current_state()?.status != LoopStatus::Running
                && subject.worker().is_none());
        let has_next = args.follow && args.iter.is_none() && subject.log(number + 1).exists();
        let is_whole = args.iter.is_some() && subject.state()?.iteration >= number;
        open = open.or_else(|| Tail::open(&subject.log(number), lines).ok());
        while let Some(text) =
            open.as_mut().map(Tail::next).transpose()?.filter(|it| !it.is_empty())
        {
            if show(number, &text).is_err() {
                return Ok(Status::Done);
            }
        }
        if has_next {
            (number, open, lines) = (number + 1, None, 0);
            display::note(&format!("== iteration {number}"));
        } else if is_over || is_whole {
            return Ok(Status::Done);
        } else {
            std::thread::sleep(FOLLOW_POLL);
        }
    }
}

/// Reads a file of any size from its last few lines on.
struct Tail {
    file: fs::File,
    /// The start of a character that the last chunk cut through.
    carried: Vec<u8>,
}

impl Tail {
    /// With `lines` zero, from its start.
    fn open(path: &Path, mut lines: usize) -> io::Result<Self> {
        let (mut file, mut start) = (fs::File::open(path)?, 0);
        // The last byte is passed over, as it may be the last line's own end.
        let mut end = file.metadata()?.len().saturating_sub(1);
        while lines > 0 && end > 0 {
            let (from, mut chunk) = (end.saturating_sub(CHUNK), Vec::new());
            file.seek(SeekFrom::Start(from))?;
            (&mut file).take(end - from).read_to_end(&mut chunk)?;
            for (at, _) in
                chunk.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n').take(lines)
            {
                lines -= 1;
                start = if lines == 0 { from + at as u64 + 1 } else { 0 };
            }
            end = from;
        }
        file.seek(SeekFrom::Start(start))?;
        Ok(Self { file, carried: Vec::new() })
    }

    /// Empty at the present end of the file.
    fn next(&mut self) -> io::Result<String> {
        let mut bytes = std::mem::take(&mut self.carried);
        (&mut self.file).take(CHUNK).read_to_end(&mut bytes)?;
        let cut = bytes.utf8_chunks().last().map_or(0, |it| it.invalid().len());
        self.carried = bytes.split_off(bytes.len() - cut);
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
