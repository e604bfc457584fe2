//! The files under a project's `.ralph/`. `docs/stories.md` has their shapes.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ralph_config::StoryPaths;
use ralph_model::ports::{Observer, ProjectFiles};
use ralph_model::text::headline;
use ralph_model::{Commit, DOCUMENT_LIMIT, Event, IterationResult, Record, Recovery, Step};
use ralph_workspace::ConfinedFiles;

use super::iteration_log::IterationLog;
use super::warn_unless_written;
use crate::display;

const SUMMARY_HEADING: &str = "## Run Summary";
const ACTIVITY: &str = "# Activity Log\n\n## Run Summary\n\n## Events\n\n";
const ERRORS: &str = "# Error Log\n\n";
const PROGRESS: &str = "# Progress Log\n\n## Codebase Patterns\n\n";
const GUARDRAILS: &str = "# Guardrails\n\n## Core Signs\n\n## Learned Signs\n\n";

pub(super) struct StoryFiles {
    files: ConfinedFiles,
    paths: StoryPaths,
    run: String,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    /// By worker.
    iterations: BTreeMap<Option<u32>, Iteration>,
    /// The worker whose commit comes next.
    landing: Option<u32>,
}

#[derive(Default)]
struct Iteration {
    number: u32,
    id: String,
    title: String,
    started: Timestamp,
    head: Option<String>,
    commits: Vec<Commit>,
    retries: u32,
    log: IterationLog,
}

/// Adds one stamped line to the events, whatever `text` holds.
pub(crate) fn log_activity(
    files: &ConfinedFiles,
    path: &Path,
    at: Timestamp,
    text: &str,
) -> io::Result<()> {
    begin(files, path, ACTIVITY)?;
    add_line(files, path, at, text)
}

fn begin(files: &ConfinedFiles, path: &Path, heading: &str) -> io::Result<()> {
    if files.excerpt(path, 0)?.is_empty() {
        files.append(path)?.write_all(heading.as_bytes())
    } else {
        Ok(())
    }
}

fn add_line(files: &ConfinedFiles, path: &Path, at: Timestamp, text: &str) -> io::Result<()> {
    files
        .append(path)?
        .write_all(format!("[{}] {}\n", local(at), one_line(text)).as_bytes())
}

fn one_line(text: &str) -> String {
    display::plain(text).replace('\n', " ")
}

fn local(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system())
        .strftime("%Y-%m-%d %H:%M:%S")
        .to_string()
}

impl StoryFiles {
    pub(super) fn open<'a>(
        project: &Path,
        paths: StoryPaths,
        run: &str,
        mut iterations: impl Iterator<Item = &'a Record>,
    ) -> io::Result<Self> {
        let files = ConfinedFiles::open(project)?;
        for (path, heading) in [
            (&paths.progress, PROGRESS),
            (&paths.guardrails, GUARDRAILS),
            (&paths.errors, ERRORS),
            (&paths.activity, ACTIVITY),
        ] {
            begin(&files, path, heading)?;
        }
        let this = Self {
            files,
            paths,
            run: run.to_owned(),
            open: Mutex::default(),
        };
        iterations.try_for_each(|it| {
            this.take_up(this.lock().iterations.entry(it.worker).or_default(), it)
        })?;
        Ok(this)
    }

    fn lock(&self) -> MutexGuard<'_, Open> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take_up(&self, current: &mut Iteration, record: &Record) -> io::Result<()> {
        if let Step::IterationStarted {
            number,
            story: Some(story),
            head,
            ..
        } = &record.step
        {
            let (id, title) = (one_line(&story.id), one_line(&story.title));
            *current = Iteration {
                number: *number,
                id,
                title,
                started: record.at,
                head: head.clone(),
                ..Iteration::default()
            };
            current
                .log
                .switch_to(self.files.append(&self.run_file(*number, "log"))?);
        }
        Ok(())
    }

    fn run_file(&self, number: u32, ending: &str) -> PathBuf {
        self.paths
            .runs
            .join(format!("run-{}-iter-{number}.{ending}", self.run))
    }

    fn write(&self, record: &Record) -> io::Result<()> {
        let open = &mut *self.lock();
        let worker = match record.step {
            Step::Landing { iteration, .. } => {
                open.landing = Some(iteration);
                return Ok(());
            }
            Step::Committed { .. } | Step::NotLanded => open.landing.take(),
            _ => record.worker,
        };
        let current = open.iterations.entry(worker).or_default();
        current.log.record(record);
        let event =
            |text: String| log_activity(&self.files, &self.paths.activity, record.at, &text);
        match &record.step {
            Step::IterationStarted { number, .. } => {
                self.take_up(current, record)?;
                event(format!(
                    "ITERATION {number} start (mode=build story={})",
                    current.id
                ))?;
            }
            Step::Committed { commits } => current.commits.extend(commits.iter().cloned()),
            Step::RecoveryChosen {
                recovery: Recovery::Retry { .. } | Recovery::FreshSession,
                ..
            } => current.retries += 1,
            Step::IterationEnded {
                number,
                result,
                reason,
                head,
                changed,
                uncommitted,
                ..
            } => {
                let seconds = record.at.duration_since(current.started).as_secs();
                let status = if *result == IterationResult::Succeeded {
                    "success"
                } else {
                    "error"
                };
                event(format!("ITERATION {number} end (duration={seconds}s)"))?;
                let (time, run, Iteration { id, retries, .. }) =
                    (local(record.at), &self.run, &*current);
                let retries = if *retries > 0 {
                    format!(" | retries={retries}")
                } else {
                    String::new()
                };
                self.add_summary(&format!("- {time} | run={run} | iter={number} | mode=build | story={id} | duration={seconds}s | status={status}{retries}"))?;
                if *result != IterationResult::Succeeded {
                    let verb = match result {
                        IterationResult::Blocked => "is blocked",
                        IterationResult::Parked => "is parked",
                        _ => "failed",
                    };
                    begin(&self.files, &self.paths.errors, ERRORS)?;
                    add_line(
                        &self.files,
                        &self.paths.errors,
                        record.at,
                        &format!("ITERATION {number}: {id} {verb}: {}", headline(reason, 300)),
                    )?;
                }
                let page = [
                    self.run_facts(current, record.at, status),
                    git_facts(current, head.as_deref(), changed, uncommitted),
                ];
                open.iterations.remove(&worker);
                self.files
                    .write(&self.run_file(*number, "md"), page.concat().as_bytes())?;
            }
            _ => {}
        }
        Ok(())
    }

    /// The newest goes first.
    fn add_summary(&self, line: &str) -> io::Result<()> {
        let log = self
            .files
            .read(&self.paths.activity, DOCUMENT_LIMIT)?
            .unwrap_or_default();
        let log = ralph_model::text::decode(&log);
        let heading = format!("{SUMMARY_HEADING}\n");
        let log = match log.split_once(&heading) {
            Some((before, after)) => format!("{before}{heading}{line}\n{after}"),
            None => format!("{heading}{line}\n\n{log}"),
        };
        self.files.write(&self.paths.activity, log.as_bytes())
    }

    fn run_facts(&self, it: &Iteration, ended: Timestamp, status: &str) -> String {
        format!(
            "# Ralph Run Summary\n\n- Run ID: {}\n- Iteration: {}\n- Mode: build\n- Story: {}: {}\n- Started: {}\n- Ended: {}\n- Duration: {}s\n- Status: {status}\n- Log: {}\n\n",
            self.run,
            it.number,
            it.id,
            it.title,
            local(it.started),
            local(ended),
            ended.duration_since(it.started).as_secs(),
            self.run_file(it.number, "log").display(),
        )
    }
}

fn git_facts(
    it: &Iteration,
    head: Option<&str>,
    changed: &[String],
    uncommitted: &[String],
) -> String {
    let bullets = |items: Vec<String>, if_none: &str| match items.is_empty() {
        true => format!("- ({if_none})\n"),
        false => items
            .iter()
            .map(|item| format!("- {}\n", one_line(item)))
            .collect(),
    };
    format!(
        "## Git\n- Head (before): {}\n- Head (after): {}\n\n### Commits\n{}\n### Changed Files (commits)\n{}\n### Uncommitted Changes\n{}",
        it.head.as_deref().unwrap_or("none"),
        head.unwrap_or("none"),
        bullets(
            it.commits
                .iter()
                .map(|it| format!("{} {}", it.short_id(), it.subject))
                .collect(),
            "none"
        ),
        bullets(
            changed
                .iter()
                .filter(|it| !uncommitted.contains(it))
                .cloned()
                .collect(),
            "none"
        ),
        bullets(uncommitted.to_vec(), "clean"),
    )
}

impl Observer for StoryFiles {
    fn record(&self, record: &Record) {
        warn_unless_written(self.write(record));
    }

    fn event(&self, event: &Event) {
        self.lock()
            .iterations
            .get(&None)
            .inspect(|it| it.log.event(event));
    }

    fn worker_event(&self, worker: u32, event: &Event) {
        self.lock()
            .iterations
            .get(&Some(worker))
            .inspect(|it| it.log.event(event));
    }
}
