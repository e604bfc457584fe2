//! Workers as they go: each one's steps under its name and, on a terminal, a row for each below.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use ralph_model::text::headline;
use ralph_model::{Assignment, Event, Record, Step, Verbosity, agent_id};
use ralph_workspace::WORKTREE_PREFIX;

use super::transcript::LINE_WIDTH;
use super::{BOLD, DIM, NORMAL, plain, steps, styled, tool_call};

const NAME_WIDTH: usize = 24;

/// Nothing is drawn unless standard output is a terminal.
static ROWS: OnceLock<MultiProgress> = OnceLock::new();

pub(super) fn above_rows<T>(write: impl FnOnce() -> T) -> T {
    match ROWS.get() {
        Some(rows) => rows.suspend(write),
        None => write(),
    }
}

pub(crate) struct Workers {
    /// Cut from paths, with its slash.
    project: String,
    verbosity: Verbosity,
    crew: Mutex<Crew>,
}

#[derive(Default)]
struct Crew {
    workers: BTreeMap<u32, Worker>,
    /// The one whose commit comes next.
    landing: Option<u32>,
}

struct Worker {
    /// Begins each of its lines.
    tag: String,
    is_unit: bool,
    /// Made with its first step.
    row: Option<ProgressBar>,
}

impl Worker {
    fn set(&mut self, activity: &str) {
        let row = self.row.get_or_insert_with(|| {
            let rows =
                ROWS.get_or_init(|| MultiProgress::with_draw_target(ProgressDrawTarget::stdout()));
            let style = ProgressStyle::with_template("{prefix} {elapsed:>3}  {wide_msg}")
                .unwrap_or_else(|_| ProgressStyle::default_spinner());
            let row =
                rows.add(ProgressBar::no_length().with_style(style).with_prefix(self.tag.clone()));
            if !rows.is_hidden() {
                row.enable_steady_tick(Duration::from_secs(1));
            }
            row
        });
        row.set_message(plain(&headline(activity, LINE_WIDTH)).replace('\t', " "));
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.row.iter().for_each(ProgressBar::finish_and_clear);
    }
}

impl Workers {
    pub(super) fn new(project: &Path, verbosity: Verbosity) -> Self {
        Self { project: format!("{}/", project.display()), verbosity, crew: Mutex::default() }
    }

    fn crew(&self) -> MutexGuard<'_, Crew> {
        self.crew.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn expect(&self, number: u32, assignment: &Assignment) {
        let tag = format!("[{}]", plain(&headline(assignment.id(), NAME_WIDTH)));
        self.crew().workers.insert(
            number,
            Worker { tag, is_unit: matches!(assignment, Assignment::Unit { .. }), row: None },
        );
    }

    /// False if the record is the run's own to show.
    pub(super) fn record(&self, record: &Record) -> bool {
        if let Step::WorkerStarted { number, assignment, .. } = &record.step {
            self.expect(*number, assignment);
        }
        let crew = &mut *self.crew();
        let number = match &record.step {
            Step::WorkerStarted { number, .. } => Some(*number),
            Step::Landing { iteration, .. } => Some(*crew.landing.insert(*iteration)),
            Step::Committed { .. } | Step::NotLanded => crew.landing.take(),
            Step::RunStopped { .. } => {
                crew.workers.clear();
                None
            }
            _ => record.worker,
        };
        let Some((number, worker)) = number.and_then(|it| Some((it, crew.workers.get_mut(&it)?)))
        else {
            return false;
        };
        match &record.step {
            Step::WorkerStarted { assignment, .. } => styled(&[
                (BOLD, &worker.tag),
                (BOLD, " started: "),
                (NORMAL, &headline(assignment.title(), LINE_WIDTH)),
            ]),
            // Whether a story is done shows only when it lands.
            Step::PhaseEnded { outcome } if outcome.succeeded && !worker.is_unit => {}
            step => steps::show(&worker.tag, step),
        }
        activity(&record.step).inspect(|it| worker.set(it));
        match record.step {
            Step::IterationEnded { .. } | Step::WorkerStopped => crew.workers.remove(&number),
            Step::PhaseEnded { .. } if worker.is_unit => crew.workers.remove(&number),
            _ => None,
        };
        true
    }

    /// The words of several agents at once cannot be read, so they are only in the logs.
    pub(super) fn event(&self, number: u32, event: &Event) {
        let text = match event {
            Event::ToolCall { name, input, .. } => {
                let (name, detail) = tool_call(name, input);
                format!("> {name} {}", self.without_folder(&detail))
            }
            Event::Retrying(failure) => format!("retrying: {}", failure.message),
            Event::Notice(text) => text.clone(),
            _ => return,
        };
        let mut crew = self.crew();
        let Some(worker) = crew.workers.get_mut(&number) else { return };
        worker.set(&text);
        let is_in_row =
            matches!(event, Event::ToolCall { .. }) && ROWS.get().is_some_and(|it| !it.is_hidden());
        if self.verbosity == Verbosity::Full || (self.verbosity == Verbosity::Normal && !is_in_row)
        {
            styled(&[(BOLD, &worker.tag), (DIM, &format!("   {}", headline(&text, LINE_WIDTH)))]);
        }
    }

    fn without_folder(&self, text: &str) -> String {
        let inside = |word: &'_ str| {
            word.split_once(WORKTREE_PREFIX)
                .and_then(|it| it.1.split_once('/'))
                .map_or(word, |it| it.1)
                .to_owned()
        };
        Vec::from_iter(text.replace(&self.project, "").split(' ').map(inside)).join(" ")
    }
}

fn activity(step: &Step) -> Option<String> {
    Some(match step {
        Step::WorkerStarted { .. } => "setting up".to_owned(),
        Step::AttemptStarted { agent, model, .. } => {
            format!("{} is working", agent_id(agent, model.as_deref()))
        }
        Step::Waiting { agent, until, .. } => {
            format!("waiting for {agent} until {}", super::wake_time(*until))
        }
        Step::CheckStarted { name } => format!("checking: {name}"),
        Step::EffectIntended { name } if name == "commit" => "in the merge queue".to_owned(),
        Step::Landing { .. } => "landing".to_owned(),
        _ => return None,
    })
}
