//! The view that writes a build's logs and summaries under the project's `.ralph/`, as the tools
//! that work through a PRD do. `docs/stories.md` has their formats.

use std::collections::BTreeMap;
use std::io;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ralph_model::ports::{Observer, ProjectFiles};
use ralph_model::text::headline;
use ralph_model::{
    Commit, DOCUMENT_LIMIT, Diagnostic, Event, IterationResult, Record, Recovery, Step,
};
use ralph_process::sanitize;
use ralph_util::lock;
use ralph_workspace::ConfinedFiles;

use crate::Warn;
use crate::iteration_log::IterationLog;
use crate::story_settings::StoryPaths;

// What each file starts with.
const ACTIVITY_HEADER: &str = "# Activity Log\n\n## Run Summary\n\n## Events\n\n";
const ERRORS_HEADER: &str = "# Error Log\n\n";
const PROGRESS_HEADER: &str = "# Progress Log\n\n## Codebase Patterns\n\n";
const GUARDRAILS_HEADER: &str = "# Guardrails\n\n## Core Signs\n\n## Learned Signs\n\n";
/// The heading in the activity log under which each iteration gets a line.
const SUMMARY_HEADING: &str = "## Run Summary\n";

/// Follows a build, and writes its files in the project.
pub struct StoryView {
    files: ConfinedFiles,
    paths: StoryPaths,
    run: String,
    open: Mutex<OpenIterations>,
    warn: Warn,
}

/// The iterations that have begun and not ended.
#[derive(Default)]
struct OpenIterations {
    /// Each one by its worker's number, which the lead does not have.
    by_worker: BTreeMap<Option<u32>, Iteration>,
    /// The worker whose work is landing. The lead records the commit, without naming the worker.
    landing: Option<u32>,
}

/// What an iteration's summary needs, gathered as it goes.
#[derive(Default)]
struct Iteration {
    story_id: String,
    story_title: String,
    started: Timestamp,
    head_before: Option<String>,
    commits: Vec<Commit>,
    retries: u32,
    log: IterationLog,
}

impl StoryView {
    /// Makes the files that are missing. `open_iterations` are the records that began the
    /// iterations that a resumed run is in.
    pub fn open<'a>(
        project: &Path,
        paths: StoryPaths,
        run: &str,
        open_iterations: impl Iterator<Item = &'a Record>,
        warn: Warn,
    ) -> io::Result<Self> {
        let files = ConfinedFiles::open(project)?;
        write_header(&files, &paths.progress, PROGRESS_HEADER)?;
        write_header(&files, &paths.guardrails, GUARDRAILS_HEADER)?;
        write_header(&files, &paths.errors, ERRORS_HEADER)?;
        write_header(&files, &paths.activity, ACTIVITY_HEADER)?;
        let view = Self {
            files,
            paths,
            run: run.to_owned(),
            open: Mutex::default(),
            warn,
        };
        for record in open_iterations {
            let mut open = lock(&view.open);
            view.begin_iteration(open.by_worker.entry(record.worker).or_default(), record)?;
        }
        Ok(view)
    }

    fn write(&self, record: &Record) -> io::Result<()> {
        let open = &mut *lock(&self.open);
        let worker = match record.step {
            Step::Landing { iteration, .. } => {
                open.landing = Some(iteration);
                return Ok(());
            }
            Step::Committed { .. } | Step::NotLanded => open.landing.take(),
            _ => record.worker,
        };
        let current = open.by_worker.entry(worker).or_default();
        current.log.record(&record.step);
        match &record.step {
            Step::IterationStarted { number, .. } => {
                self.begin_iteration(current, record)?;
                let story = &current.story_id;
                let text = format!("ITERATION {number} start (mode=build story={story})");
                log_activity(&self.files, &self.paths.activity, record.at, &text)?;
            }
            Step::Committed { commits } => current.commits.extend_from_slice(commits),
            Step::RecoveryChosen {
                recovery: Recovery::Retry { .. } | Recovery::FreshSession,
                ..
            } => current.retries += 1,
            Step::IterationEnded { .. } => {
                let ended = open.by_worker.remove(&worker).unwrap_or_default();
                self.end_iteration(&ended, record)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Makes `current` the iteration that `record` begins, and opens its log.
    fn begin_iteration(&self, current: &mut Iteration, record: &Record) -> io::Result<()> {
        let Step::IterationStarted {
            number,
            story: Some(story),
            head,
            ..
        } = &record.step
        else {
            return Ok(());
        };
        *current = Iteration {
            story_id: one_line(&story.id),
            story_title: one_line(&story.title),
            started: record.at,
            head_before: head.as_ref().map(ToString::to_string),
            ..Iteration::default()
        };
        let file = self.files.append(&self.iteration_file(*number, "log"))?;
        current.log = IterationLog::new(file);
        Ok(())
    }

    /// Adds the iteration that `record` ends to the logs, and writes its summary.
    fn end_iteration(&self, iteration: &Iteration, record: &Record) -> io::Result<()> {
        let Step::IterationEnded {
            number,
            result,
            reason,
            head,
            changed,
            uncommitted,
            ..
        } = &record.step
        else {
            return Ok(());
        };
        let Iteration {
            story_id,
            story_title,
            ..
        } = iteration;
        let run = &self.run;
        let started = local_time(iteration.started);
        let ended = local_time(record.at);
        let seconds = record.at.duration_since(iteration.started).as_secs();
        let failure = match result {
            IterationResult::Succeeded => None,
            IterationResult::Blocked => Some("is blocked"),
            IterationResult::Parked => Some("is parked"),
            IterationResult::Failed => Some("failed"),
        };
        let status = failure.map_or("success", |_| "error");

        let text = format!("ITERATION {number} end (duration={seconds}s)");
        log_activity(&self.files, &self.paths.activity, record.at, &text)?;
        let mut summary = format!(
            "- {ended} | run={run} | iter={number} | mode=build | story={story_id} | \
             duration={seconds}s | status={status}"
        );
        if iteration.retries > 0 {
            summary += &format!(" | retries={}", iteration.retries);
        }
        self.prepend_summary(&summary)?;
        if let Some(failure) = failure {
            let reason = headline(reason, 300);
            let text = format!("ITERATION {number}: {story_id} {failure}: {reason}");
            write_header(&self.files, &self.paths.errors, ERRORS_HEADER)?;
            append_line(&self.files, &self.paths.errors, record.at, &text)?;
        }

        let commit_line = |it: &Commit| format!("{} {}", it.short_id(), it.subject);
        let committed = changed.iter().filter(|path| !uncommitted.contains(path));
        let page = format!(
            "# Ralph Run Summary\n\n- Run ID: {run}\n- Iteration: {number}\n- Mode: build\n\
             - Story: {story_id}: {story_title}\n- Started: {started}\n- Ended: {ended}\n\
             - Duration: {seconds}s\n- Status: {status}\n- Log: {}\n\n\
             ## Git\n- Head (before): {}\n- Head (after): {}\n\n\
             ### Commits\n{}\n### Changed Files (commits)\n{}\n### Uncommitted Changes\n{}",
            self.iteration_file(*number, "log").display(),
            iteration.head_before.as_deref().unwrap_or("none"),
            head.as_deref().unwrap_or("none"),
            bullets(iteration.commits.iter().map(commit_line), "none"),
            bullets(committed, "none"),
            bullets(uncommitted.iter(), "clean"),
        );
        self.files
            .write(&self.iteration_file(*number, "md"), page.as_bytes())
    }

    /// Puts a line first under the activity log's summary heading.
    fn prepend_summary(&self, line: &str) -> io::Result<()> {
        let log = self.files.read(&self.paths.activity, DOCUMENT_LIMIT)?;
        let log = ralph_model::text::decode(&log.unwrap_or_default());
        let log = match log.split_once(SUMMARY_HEADING) {
            Some((before, after)) => format!("{before}{SUMMARY_HEADING}{line}\n{after}"),
            None => format!("{SUMMARY_HEADING}{line}\n\n{log}"),
        };
        self.files.write(&self.paths.activity, log.as_bytes())
    }

    fn iteration_file(&self, number: u32, extension: &str) -> PathBuf {
        let name = format!("run-{}-iter-{number}.{extension}", self.run);
        self.paths.runs.join(name)
    }

    fn log_event(&self, worker: Option<u32>, event: &Event) {
        if let Some(iteration) = lock(&self.open).by_worker.get_mut(&worker) {
            iteration.log.event(event);
        }
    }
}

impl Observer for StoryView {
    fn record(&self, record: &Record) {
        if let Err(error) = self.write(record) {
            (self.warn)(Diagnostic::from(error).message);
        }
    }

    fn event(&self, event: &Event) {
        self.log_event(None, event);
    }

    fn worker_event(&self, worker: u32, event: &Event) {
        self.log_event(Some(worker), event);
    }
}

/// Adds `text` to the activity log at `path`, as one line with the time.
pub fn log_activity(
    files: &ConfinedFiles,
    path: &Path,
    at: Timestamp,
    text: &str,
) -> io::Result<()> {
    write_header(files, path, ACTIVITY_HEADER)?;
    append_line(files, path, at, text)
}

/// Writes `header` to a file that is missing or empty.
fn write_header(files: &ConfinedFiles, path: &Path, header: &str) -> io::Result<()> {
    if files.excerpt(path, 0)?.is_empty() {
        files.append(path)?.write_all(header.as_bytes())?;
    }
    Ok(())
}

fn append_line(files: &ConfinedFiles, path: &Path, at: Timestamp, text: &str) -> io::Result<()> {
    let line = format!("[{}] {}\n", local_time(at), one_line(text));
    files.append(path)?.write_all(line.as_bytes())
}

/// A Markdown list, which has `if_empty` in brackets if there are no items.
fn bullets(items: impl Iterator<Item = impl AsRef<str>>, if_empty: &str) -> String {
    let list: String = items
        .map(|item| format!("- {}\n", one_line(item.as_ref())))
        .collect();
    if list.is_empty() {
        format!("- ({if_empty})\n")
    } else {
        list
    }
}

fn one_line(text: &str) -> String {
    sanitize(text).replace('\n', " ")
}

fn local_time(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system())
        .strftime("%Y-%m-%d %H:%M:%S")
        .to_string()
}
