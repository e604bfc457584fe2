//! `ralph list` and `ralph show`.

use std::path::Path;

use jiff::Timestamp;
use ralph_model::text::headline;
use ralph_model::{Diagnostic, Receipt, RunResult};
use serde_json::{Value, json};

use crate::args::{Format, Subject};
use crate::commands::logs::Tail;
use crate::commands::receipt;
use crate::display;
use crate::earlier::StoredRun;
use crate::exit::Status;
use crate::loops::{Loop, LoopState};
use crate::machine::{AppContext, home, runner_of};
use ralph_config::Mode;
use ralph_journal::Runs;

/// Besides any older ones that are still going on.
const RUNS_SHOWN: usize = 10;

pub(crate) fn list(format: Format) -> Result<Status, Diagnostic> {
    let mut loops = Vec::new();
    for subject in Loop::all()? {
        match subject.current_state() {
            Ok(state) => loops.push((subject, state)),
            Err(problem) => display::warning(&problem.message),
        }
    }
    loops.sort_by(|(_, a), (_, b)| b.created_at.cmp(&a.created_at));
    let runs = other_runs()?;
    if format.json {
        let run = |(it, status): &(Receipt, String)| json!({ "kind": "run", "id": it.run, "status": status, "project": it.project, "started_at": it.started_at });
        display::json(
            &loops
                .iter()
                .map(|(subject, state)| facts(subject, state))
                .chain(runs.iter().map(run))
                .collect::<Vec<_>>(),
        );
        return Ok(Status::Done);
    }
    if loops.is_empty() {
        display::line("There are no loops. `ralph run \"a task\"` starts one.");
    } else {
        let row = |(subject, state): &(Loop, LoopState)| {
            [
                subject.id.clone(),
                headline(&state.name, 40),
                state.status.to_string(),
                progress(state),
                schedule(subject, state),
                waiting(subject).map_or_else(|| ago(state), |it| format!("waiting {it}")),
            ]
        };
        display::table(
            ["ID", "NAME", "STATUS", "ITER", "SCHEDULE", "LAST RUN"],
            loops.iter().map(row),
        );
    }
    if !runs.is_empty() {
        let row = |(it, status): &(Receipt, String)| {
            [
                it.run.clone(),
                status.clone(),
                it.commits.len().to_string(),
                display::cost(&it.total()),
                it.project.display().to_string(),
            ]
        };
        display::blank_line();
        display::table(
            ["RUN", "STATUS", "COMMITS", "COST", "PROJECT"],
            runs.iter().map(row),
        );
    }
    Ok(Status::Done)
}

/// The latest runs that are no loop's, each with its status.
fn other_runs() -> Result<Vec<(Receipt, String)>, Diagnostic> {
    let mut runs = Vec::new();
    for dir in AppContext::bare()?.runs().newest_first() {
        let is_running = runner_of(&dir).is_some();
        let Some(receipt) = (is_running || runs.len() < RUNS_SHOWN)
            .then(|| receipt::read(&dir).ok())
            .flatten()
        else {
            continue;
        };
        let status = match receipt.result {
            _ if is_running => receipt.waiting_until.map_or("running".to_owned(), |it| {
                format!("waiting until {}", display::wake_time(it))
            }),
            RunResult::Unfinished => "killed".to_owned(),
            result => result.to_string(),
        };
        if StoredRun::read(dir)
            .ok()
            .is_none_or(|it| !matches!(it.flags.mode, Mode::Loop(_)))
        {
            runs.push((receipt, status));
        }
    }
    Ok(runs)
}

fn facts(subject: &Loop, state: &LoopState) -> Value {
    let mut facts = json!(state);
    facts["kind"] = json!("loop");
    facts["run"] = json!(subject.extras().ok().and_then(|extras| extras.run));
    facts["folder"] = json!(subject.directory.to_string_lossy());
    facts
}

fn waiting(subject: &Loop) -> Option<String> {
    let run = Runs::new(&home().ok()?).find(&subject.worker().and(subject.extras().ok()?.run)?)?;
    Some(format!(
        "until {}",
        display::wake_time(receipt::read(&run).ok()?.waiting_until?)
    ))
}

fn progress(state: &LoopState) -> String {
    format!("{}/{}", state.iteration, state.max_iterations)
}

fn schedule(subject: &Loop, state: &LoopState) -> String {
    let unscheduled = match subject.directory.join("daemon.log").exists() {
        true if subject.runner().is_some() => "(daemon)",
        true => "(daemon, stopped)",
        false => "(foreground)",
    };
    state
        .cron_expression
        .clone()
        .unwrap_or_else(|| unscheduled.to_owned())
}

fn ago(state: &LoopState) -> String {
    let Some(at) = state
        .last_run_at
        .as_ref()
        .and_then(|it| it.parse::<Timestamp>().ok())
    else {
        return "never".to_owned();
    };
    match Timestamp::now().duration_since(at).as_secs().max(0) {
        seconds @ ..60 => format!("{seconds}s ago"),
        seconds @ ..3600 => format!("{}m ago", seconds / 60),
        seconds @ ..86_400 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}

pub(crate) fn show(args: &Subject) -> Result<Status, Diagnostic> {
    let Some(subject) = AppContext::bare()?.find_loop(args.id.as_deref())? else {
        return receipt::run(args);
    };
    let state = subject.current_state()?;
    let tail = |path: &Path, lines: usize| {
        Tail::open(path, lines)
            .and_then(|mut it| it.next())
            .unwrap_or_default()
    };
    let parts = [
        (
            "Task",
            "task",
            ralph_model::text::head(&tail(&subject.directory.join("prompt.md"), 0), 2000)
                .to_owned(),
        ),
        (
            "Memory",
            "memory",
            tail(&subject.directory.join("memory.md"), 20),
        ),
        (
            "Latest log",
            "log",
            subject
                .latest_log()
                .map(|it| tail(&subject.log(it), 10))
                .unwrap_or_default(),
        ),
        (
            "Daemon log",
            "daemon_log",
            tail(&subject.directory.join("daemon.log"), 10),
        ),
        (
            "Cron log",
            "cron_log",
            tail(&subject.directory.join("cron.log"), 10),
        ),
    ];
    if args.format.json {
        let mut facts = facts(&subject, &state);
        parts
            .into_iter()
            .for_each(|(_, key, text)| facts[key] = text.into());
        display::json(&facts);
        return Ok(Status::Done);
    }
    for (label, value) in [
        ("Loop", subject.id.clone()),
        ("Name", state.name.clone()),
        ("Status", state.status.to_string()),
        ("Waiting", waiting(&subject).unwrap_or_default()),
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
        ("Files", subject.directory.display().to_string()),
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
