//! Shows a run as it happens: the journal's steps, with the agent's messages and tools between
//! them.

use std::sync::{Arc, Mutex};

use anstyle::Style;
use jiff::Timestamp;
use ralph_app::prd::Prd;
use ralph_app::{RunSpec, RunStart};
use ralph_config::CYCLE_BUDGET;
use ralph_model::ports::Observer;
use ralph_model::text::{duration, headline};
use ralph_model::{
    BacklogSpec, Counter, CounterValues, Event, Record, Route, Step, Story, Summary, Verbosity,
    Workflow, summarize_tool_call,
};
use ralph_util::lock;

use super::banner::{BannerCounter, Section, colour, title_of};
use super::look::{BOLD, CAUTION, DIM, LINE_WIDTH, LOOK, NORMAL};
use super::message::MessagePrinter;
use super::rows::Rows;
use super::status::{StatusBar, StoryProgress};
use super::steps;
use super::summariser::Summariser;
use super::terminal_writer::Background;
use super::workers::WorkerLines;
use super::write::{blank_line, droppable, styled};

/// The observer that shows a run to a person.
pub(super) struct Transcript {
    /// The project's path with a slash, which is cut from the paths in tools' calls.
    project: String,
    workflow: Workflow,
    /// How many iterations the loop had done before this run.
    done_before: u32,
    status_bar: Arc<Mutex<StatusBar>>,
    state: Mutex<TranscriptState>,
}

/// The part of a transcript that changes as the run goes on.
struct TranscriptState {
    counters: CounterValues,
    /// The lead's present phase or iteration.
    section: Option<Section>,
    message: MessagePrinter,
    /// The id of the subagent that was last at work.
    subagent: Option<String>,
    workers: WorkerLines,
    summariser: Option<Summariser>,
    /// The threads that draw the status bar and write, from the run's first record to its last.
    threads: Option<(Rows, Background)>,
}

impl Transcript {
    pub(super) fn new(run: &RunStart<'_>) -> Self {
        let RunSpec {
            workflow, flags, ..
        } = run.spec;
        let read_prd =
            |it: &BacklogSpec| Prd::read(run.app, it.origin.clone(), &workflow.sandbox).ok();
        let stories = workflow.backlog().and_then(read_prd).map(|prd| {
            let all = prd.backlog.planned();
            let done = all - prd.backlog.unfinished().count();
            StoryProgress { done, all }
        });
        let mut workers = WorkerLines::default();
        for (number, assignment) in run.state.iter().flat_map(|it| it.assignments()) {
            workers.add(number, assignment);
        }
        let state = TranscriptState {
            counters: run
                .state
                .map(|it| it.counters().clone())
                .unwrap_or_default(),
            section: None,
            message: MessagePrinter::new(workflow.verbosity == Verbosity::Full),
            subagent: None,
            workers,
            summariser: Summariser::if_wanted(run),
            threads: None,
        };
        Self {
            project: format!("{}/", run.project.display()),
            workflow: workflow.clone(),
            done_before: flags.mode.iterations_before(),
            status_bar: Arc::new(StatusBar::new(workflow.budget, run.used, stories).into()),
            state: Mutex::new(state),
        }
    }

    /// Prints a phase's banner, with the budgets and the counter of its own loop.
    fn begin_phase(&self, values: &CounterValues, name: &str, at: Timestamp) -> Option<Section> {
        let work = self.workflow.phases.get(name)?.work()?;
        let role = work.role.as_deref();
        let own_loop = work.loop_limit.as_ref().map(|it| it.counter.as_str());
        let specs = &self.workflow.counters;
        let mut counters = Vec::new();
        for Counter {
            name, value, cap, ..
        } in values.with_caps(specs)
        {
            let is_outer = specs.get(&name).is_some_and(|it| it.is_budget);
            let label = match name.as_str() {
                _ if cap == 0 || cap == u32::MAX => continue,
                CYCLE_BUDGET if is_outer => "Dev".to_owned(),
                name if is_outer => title_of(name),
                name if own_loop == Some(name) => title_of(role.unwrap_or("round")),
                _ => continue,
            };
            let number = value.saturating_add(1).min(cap);
            counters.push(BannerCounter {
                label,
                number,
                cap,
                is_outer,
            });
        }
        counters.sort_by_key(|it| !it.is_outer);
        let style = colour(work.style.as_deref().or(role).unwrap_or(name));
        let mut section = Section::begin(title_of(name), counters, "", style, at);
        section.is_review = role == Some("review");
        Some(section)
    }

    fn begin_iteration(&self, number: u32, story: Option<&Story>, at: Timestamp) -> Section {
        let mut title = format!("Iteration {}", number + self.done_before);
        let mut counters = self.workflow.counters.values();
        if let Some(budget) = counters.find(|it| it.is_budget && it.cap < u32::MAX) {
            title += &format!("/{}", budget.cap + self.done_before);
        }
        let subject = story.map(|it| format!("{}: {}", it.id, it.title));
        Section::begin(title, vec![], &subject.unwrap_or_default(), colour(""), at)
    }

    /// Shows a record of the lead's.
    fn show_record(&self, state: &mut TranscriptState, Record { step, at, .. }: &Record) {
        // Only these two can come in the middle of a message.
        if !matches!(step, Step::Watchdog(_) | Step::AttemptProgress { .. }) {
            state.end_message();
        }
        if let Some(section) = &mut state.section {
            section.record(step);
        }
        let repeats = self.workflow.repeat.is_some();
        let repeats_one_phase = repeats && self.workflow.work_phases().count() == 1;
        match step {
            Step::RunResumed { reloaded, .. } => {
                let how = if *reloaded {
                    ", with the files read anew"
                } else {
                    ""
                };
                blank_line();
                styled(&[
                    (BOLD, LOOK.glyph("▶ ", "== ")),
                    (BOLD, &format!("Resumed{how}")),
                ]);
            }
            Step::IterationStarted { number, story, .. } => {
                state.section = Some(self.begin_iteration(*number, story.as_ref(), *at))
            }
            Step::PhaseEntered { .. } | Step::Routed(_) if repeats_one_phase => {}
            // An iteration's own banner stands for its first phase.
            Step::PhaseEntered { .. } if repeats && state.section.is_some() => {}
            Step::PhaseEntered { phase, .. } => {
                state.section = self.begin_phase(&state.counters, phase, *at)
            }
            Step::PhaseEnded { outcome } => match state.section.take() {
                Some(section) => section.end(outcome, *at),
                None => steps::show("", step),
            },
            Step::Routed(route) => {
                state.counters = route.counters.clone();
                show_route(route);
            }
            _ => steps::show("", step),
        }
    }

    /// Makes the paths in `text` relative to the project or to a run's copy of it, which lies in
    /// `checkouts/*/*/tree/*/`.
    fn shorten(&self, text: &str) -> String {
        let in_copy = |word: &'_ str| match Vec::from_iter(
            word.split_once("/checkouts/")?.1.splitn(5, '/'),
        )[..]
        {
            [_, _, "tree", _, inside] => Some(inside.to_owned()),
            _ => None,
        };
        let text = text.replace(&self.project, "");
        let words = text
            .split(' ')
            .map(|word| in_copy(word).unwrap_or(word.to_owned()));
        Vec::from_iter(words).join(" ")
    }

    /// Shows an event of the lead's agent.
    fn show_event(&self, state: &mut TranscriptState, event: &Event) {
        let cut = |text: &str| headline(text, LOOK.headline_cap());
        let remark = |style: Style, text: &str| droppable(&[(NORMAL, "   "), (style, &cut(text))]);
        match event {
            Event::Text(text) => state.message.add(text),
            Event::MessageEnd => state.end_message(),
            Event::Thinking(text) if !text.trim().is_empty() => remark(DIM, text),
            Event::Notice(text) if !text.trim().is_empty() => {
                droppable(&[(NORMAL, "   "), (DIM, &headline(text, LINE_WIDTH))])
            }
            Event::ToolCall { name, input, .. } => {
                let (name, detail) = summarize_tool_call(name, input);
                let mark = LOOK.glyph("   ▸ ", "   > ");
                let detail = format!(" {}", cut(&self.shorten(&detail)));
                droppable(&[(DIM, mark), (BOLD, &name), (NORMAL, &detail)]);
            }
            Event::ToolResult {
                ok: false, output, ..
            } => {
                let text = format!("failed: {}", cut(output));
                droppable(&[(NORMAL, "     "), (CAUTION, &text)]);
            }
            Event::Silence(ms) => remark(DIM, &format!("(no output for {})", duration(*ms))),
            Event::Retrying(failure) => remark(CAUTION, &format!("retrying: {}", failure.message)),
            Event::Subagent(id) if state.subagent.as_ref() != Some(id) => {
                state.subagent = Some(id.clone());
                remark(DIM, "a sub-agent is working");
            }
            _ => {}
        }
    }

    fn update_status_bar(&self, state: &TranscriptState, worker: Option<u32>, event: &Event) {
        if let Some((rows, _)) = &state.threads
            && LOOK.is_terminal
        {
            lock(&self.status_bar).event(worker, event, |it| self.shorten(it));
            rows.refresh();
        }
    }
}

impl Observer for Transcript {
    fn record(&self, record: &Record) {
        let state = &mut *lock(&self.state);
        let (rows, _) = state.threads.get_or_insert_with(|| {
            let rows = Rows::show(Arc::clone(&self.status_bar), StatusBar::lines);
            (rows, Background::begin())
        });
        let worker = state.workers.record(record);
        lock(&self.status_bar).record(&record.step, worker.as_ref());
        rows.refresh();
        if worker.is_none() {
            self.show_record(state, record);
        }
        if matches!(record.step, Step::RunStopped { .. }) {
            state.summariser = None;
            state.threads = None;
        }
    }

    fn event(&self, event: &Event) {
        let state = &mut *lock(&self.state);
        if let Some(section) = &mut state.section {
            section.event(event);
        }
        self.update_status_bar(state, None, event);
        if self.workflow.verbosity != Verbosity::Quiet {
            self.show_event(state, event);
        }
    }

    fn worker_event(&self, worker: u32, event: &Event) {
        let state = &*lock(&self.state);
        self.update_status_bar(state, Some(worker), event);
        let verbosity = self.workflow.verbosity;
        state
            .workers
            .event(worker, event, verbosity, |it| self.shorten(it));
    }

    fn take_summaries(&self, is_last: bool) -> Vec<Summary> {
        let state = &mut *lock(&self.state);
        if is_last {
            state.end_message();
        }
        let Some(summariser) = &mut state.summariser else {
            return Vec::new();
        };
        if is_last {
            summariser.finish();
        }
        summariser.take()
    }
}

impl TranscriptState {
    /// Finishes the agent's message and, if it was long, offers it to the summariser.
    fn end_message(&mut self) {
        if let Some(text) = self.message.end()
            && let Some(summariser) = &self.summariser
        {
            summariser.offer(text);
        }
    }
}

/// Prints where the run goes next, and what decided that.
fn show_route(route: &Route) {
    let Route { to, reason, .. } = route;
    let text = if !LOOK.is_roomy() {
        format!("{to} [{}]", route.by.as_ref().unwrap_or(&route.declaration))
    } else if route.skipped.is_empty() {
        format!("{to} ({reason}) [{}]", route.decided_by())
    } else {
        let skipped = route.skipped.join(", ");
        let by = route.decided_by();
        format!("{to} ({reason}; skipping {skipped}, at its cap) [{by}]")
    };
    styled(&[(DIM, LOOK.glyph("  → ", " -> ")), (DIM, &text)]);
}
