//! `ralph list` and `ralph show`: the loops and the runs.

use std::path::PathBuf;

use jiff::Timestamp;
use ralph_app::{App, StoredRun, receipt, runner_of};
use ralph_compat::loop_dir::{LoopDir, LoopState};
use ralph_config::Mode;
use ralph_journal::Receipt;
use ralph_model::text::{head, headline};
use ralph_model::{Diagnostic, RunResult};
use serde_json::{Value, json};

use crate::args::{Format, Subject};
use crate::exit::{CommandResult, Status};
use crate::tail::Tail;
use crate::{display, terminal};

/// How many of the latest runs are listed, besides any older ones that are still going on.
const RUNS_SHOWN: usize = 10;

/// Lists the loops, and the latest runs that belong to no loop.
pub(crate) fn all(format: Format) -> CommandResult {
    let app = terminal::app_without_plugins()?;
    let mut loops = Vec::new();
    for dir in LoopDir::all(&app.home) {
        match dir.current_state() {
            Ok(state) => loops.push(Loop { dir, state }),
            Err(error) => app.warn(error.message),
        }
    }
    loops.sort_by(|a, b| b.state.created_at.cmp(&a.state.created_at));
    let runs = runs_outside_loops(&app);

    if format.json {
        let runs = runs.iter().map(|(run, status)| {
            json!({
                "kind": "run", "id": run.run, "status": status, "project": run.project,
                "started_at": run.started_at,
            })
        });
        display::json(&Vec::from_iter(loops.iter().map(Loop::json).chain(runs)));
        return Ok(Status::Done);
    }
    if loops.is_empty() {
        display::line("There are no loops. `ralph run \"a task\"` starts one.");
    } else {
        let headings = ["ID", "NAME", "STATUS", "ITER", "SCHEDULE", "LAST RUN"];
        display::table(headings, loops.iter().map(|it| it.row(&app)));
    }
    if !runs.is_empty() {
        let rows = runs.into_iter().map(|(run, status)| {
            let commits = run.commits.len().to_string();
            let cost = receipt::cost(&run.total());
            let project = run.project.display().to_string();
            [run.run.to_string(), status, commits, cost, project]
        });
        display::blank_line();
        display::table(["RUN", "STATUS", "COMMITS", "COST", "PROJECT"], rows);
    }
    Ok(Status::Done)
}

/// The receipts of the runs to list, each with its status in words.
fn runs_outside_loops(app: &App) -> Vec<(Receipt, String)> {
    let mut runs = Vec::new();
    for dir in app.runs().newest_first() {
        let is_running = runner_of(&dir).is_some();
        if !is_running && runs.len() >= RUNS_SHOWN {
            continue;
        }
        let Ok(run) = receipt::read(&dir) else {
            continue;
        };
        let status = match (run.result, run.waiting_until) {
            (_, Some(until)) if is_running => {
                format!("waiting until {}", receipt::wake_time(until))
            }
            _ if is_running => "running".to_owned(),
            (RunResult::Unfinished, _) => "killed".to_owned(),
            (result, _) => result.to_string(),
        };
        if !StoredRun::read(dir).is_ok_and(|it| matches!(it.flags.mode, Mode::Loop(_))) {
            runs.push((run, status));
        }
    }
    runs
}

/// Shows a loop's settings and the ends of its files, or a run's receipt.
pub(crate) fn show(args: &Subject) -> CommandResult {
    let app = terminal::app_without_plugins()?;
    let Some(dir) = app.find_loop(args.id.as_deref())? else {
        return super::receipt::show(args);
    };
    let read = |path: PathBuf, last_lines: usize| {
        let text = Tail::open(&path, last_lines).and_then(|mut it| it.read());
        text.unwrap_or_default()
    };
    let task = head(&read(dir.path.join("prompt.md"), 0), 2000).to_owned();
    let log = dir.latest_log().map(|number| read(dir.log(number), 10));
    let daemon_log = read(dir.path.join("daemon.log"), 10);
    // Each text's heading, its key in JSON, and the text.
    let texts = [
        ("Task", "task", task),
        ("Memory", "memory", read(dir.path.join("memory.md"), 20)),
        ("Latest log", "log", log.unwrap_or_default()),
        ("Daemon log", "daemon_log", daemon_log),
        ("Cron log", "cron_log", read(dir.path.join("cron.log"), 10)),
    ];
    let shown = Loop {
        state: dir.current_state()?,
        dir,
    };
    if args.format.json {
        let mut json = shown.json();
        for (_, key, text) in texts {
            json[key] = text.into();
        }
        display::json(&json);
        return Ok(Status::Done);
    }
    shown.show_fields(&app)?;
    for (heading, _, text) in texts.iter().filter(|(.., text)| !text.trim().is_empty()) {
        display::heading(heading);
        display::line(text.trim_end());
    }
    Ok(Status::Done)
}

/// A loop that is being shown.
struct Loop {
    dir: LoopDir,
    state: LoopState,
}

impl Loop {
    fn json(&self) -> Value {
        let mut json = json!(self.state);
        json["kind"] = json!("loop");
        json["run"] = json!(self.dir.run_id());
        json["folder"] = json!(self.dir.path.to_string_lossy());
        json
    }

    fn row(&self, app: &App) -> [String; 6] {
        let waiting = self.waiting(app).map(|it| format!("waiting {it}"));
        [
            self.dir.id.clone(),
            headline(&self.state.name, 40),
            self.state.status.to_string(),
            self.progress(),
            self.schedule(),
            waiting.unwrap_or(self.last_run()),
        ]
    }

    fn show_fields(&self, app: &App) -> Result<(), Diagnostic> {
        let Self { dir, state } = self;
        let delay =
            Some(format!("{} s", state.delay_seconds)).filter(|_| state.cron_expression.is_none());
        let fields = [
            ("Loop", dir.id.clone()),
            ("Name", state.name.clone()),
            ("Status", state.status.to_string()),
            ("Waiting", self.waiting(app).unwrap_or_default()),
            ("Iter", self.progress()),
            ("Agent", state.provider.clone()),
            ("Model", state.model.clone()),
            ("Workdir", state.workdir.display().to_string()),
            ("Schedule", self.schedule()),
            ("Delay", delay.unwrap_or_default()),
            ("Created", state.created_at.clone()),
            ("Last run", self.last_run()),
            ("Run", dir.extras()?.run.unwrap_or_default()),
            ("Files", dir.path.display().to_string()),
        ];
        for (label, value) in fields.iter().filter(|(_, value)| !value.is_empty()) {
            display::field(label, value);
        }
        Ok(())
    }

    /// Says until when the loop is waiting for an agent, if it is.
    fn waiting(&self, app: &App) -> Option<String> {
        self.dir.active_process()?;
        let run = app.runs().find(&self.dir.run_id()?)?;
        let until = receipt::read(&run).ok()?.waiting_until?;
        Some(format!("until {}", receipt::wake_time(until)))
    }

    fn progress(&self) -> String {
        format!("{}/{}", self.state.iteration, self.state.max_iterations)
    }

    fn schedule(&self) -> String {
        let text = match &self.state.cron_expression {
            Some(expression) => expression,
            None if !self.dir.path.join("daemon.log").exists() => "(foreground)",
            None if self.dir.runner().is_some() => "(daemon)",
            None => "(daemon, stopped)",
        };
        text.to_owned()
    }

    /// Says how long ago the last iteration ended.
    fn last_run(&self) -> String {
        let Some(Ok(at)) = self.state.last_run_at.as_ref().map(|it| it.parse()) else {
            return "never".to_owned();
        };
        match Timestamp::now().duration_since(at).as_secs().max(0) {
            seconds @ ..60 => format!("{seconds}s ago"),
            seconds @ ..3600 => format!("{}m ago", seconds / 60),
            seconds @ ..86_400 => format!("{}h ago", seconds / 3600),
            seconds => format!("{}d ago", seconds / 86_400),
        }
    }
}
