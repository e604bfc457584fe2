//! A run as it happens: the journal's steps, with the agent's words and tools between them.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anstyle::Style;
use ralph_config::CYCLE_BUDGET;
use ralph_model::ports::Observer;
use ralph_model::text::headline;
use ralph_model::{
    Assignment, CounterValues, Event, Record, Route, Step, Story, Verbosity, WorkPhase, Workflow,
};
use serde_json::Value;

use super::banner::{Round, Section, colour, title_of};
use super::message::Message;
use super::outlet::Background;
use super::rows::Rows;
use super::status::{Standing, Status};
use super::steps::show;
use super::workers::Workers;
use super::{
    BOLD, CAUTION, DIM, LOOK, NORMAL, Size, Summariser, blank_line, chatter, duration, styled,
};

pub(super) const LINE_WIDTH: usize = 200;
/// The fields of a tool's input that say most about the call, best first.
const TELLING_FIELDS: [&str; 7] = [
    "command",
    "file_path",
    "pattern",
    "path",
    "query",
    "url",
    "description",
];

pub(crate) struct Transcript {
    /// Cut from paths, with its slash.
    project: String,
    workflow: Workflow,
    /// The iterations that came before this run's first.
    done_before: u32,
    status: Arc<Mutex<Status>>,
    view: Mutex<View>,
}

struct View {
    counters: CounterValues,
    section: Option<Section>,
    message: Message,
    subagent: Option<String>,
    workers: Workers,
    summariser: Option<Summariser>,
    /// From the run's first record to its last.
    live: Option<(Rows, Background)>,
}

impl Transcript {
    pub(crate) fn new(
        project: &Path,
        workflow: &Workflow,
        done_before: u32,
        standing: Standing,
        summariser: Option<Summariser>,
    ) -> Self {
        let message = Message::new(workflow.verbosity == Verbosity::Full);
        Self {
            project: format!("{}/", project.display()),
            workflow: workflow.clone(),
            done_before,
            status: Arc::new(Mutex::new(Status::new(standing, workflow.budget))),
            view: Mutex::new(View {
                counters: CounterValues::default(),
                section: None,
                message,
                subagent: None,
                workers: Workers::default(),
                summariser,
                live: None,
            }),
        }
    }

    /// For a run that is resumed.
    pub(crate) fn take_up<'a>(
        &self,
        counters: &CounterValues,
        workers: impl Iterator<Item = (u32, &'a Assignment)>,
    ) {
        let mut view = self.view();
        view.counters.clone_from(counters);
        workers.for_each(|(number, it)| view.workers.expect(number, it));
    }

    fn view(&self) -> MutexGuard<'_, View> {
        self.view.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn begin_phase(&self, view: &View, name: &str, work: &WorkPhase, record: &Record) -> Section {
        let specs = &self.workflow.counters;
        let mut rounds = Vec::new();
        for counter in view
            .counters
            .with_caps(specs)
            .into_iter()
            .filter(|it| (1..u32::MAX).contains(&it.cap))
        {
            let is_outer = specs.get(&counter.name).is_some_and(|it| it.is_budget);
            let label = match counter.name.as_str() {
                CYCLE_BUDGET if is_outer => "Dev".to_owned(),
                name if is_outer => title_of(name),
                name if work
                    .loop_limit
                    .as_ref()
                    .is_some_and(|it| it.counter == name) =>
                {
                    title_of(work.role.as_deref().unwrap_or("round"))
                }
                _ => continue,
            };
            rounds.push(Round {
                label,
                number: counter.value.saturating_add(1).min(counter.cap),
                cap: counter.cap,
                is_outer,
            });
        }
        rounds.sort_by_key(|it| !it.is_outer);
        let style = colour(
            work.style
                .as_deref()
                .or(work.role.as_deref())
                .unwrap_or(name),
        );
        let mut section = Section::begin(title_of(name), rounds, "", style, record.at);
        section.is_review = work.role.as_deref() == Some("review");
        section
    }

    fn begin_iteration(&self, number: u32, story: Option<&Story>, record: &Record) -> Section {
        let cap = self
            .workflow
            .counters
            .values()
            .find(|it| it.is_budget && it.cap < u32::MAX)
            .map(|it| format!("/{}", it.cap + self.done_before));
        let title = format!(
            "Iteration {}{}",
            number + self.done_before,
            cap.unwrap_or_default()
        );
        let story = story.map(|it| format!("{}: {}", it.id, it.title));
        Section::begin(
            title,
            Vec::new(),
            &story.unwrap_or_default(),
            colour(""),
            record.at,
        )
    }

    fn show_record(&self, view: &mut View, record: &Record) {
        // These can come in the middle of a message.
        if !matches!(
            record.step,
            Step::Watchdog(_) | Step::AttemptProgress { .. }
        ) {
            view.end_message();
        }
        view.section
            .iter_mut()
            .for_each(|it| it.record(&record.step));
        match &record.step {
            Step::RunResumed { reloaded, .. } => {
                blank_line();
                styled(&[
                    (BOLD, LOOK.glyph("▶ ", "== ")),
                    (
                        BOLD,
                        if *reloaded {
                            "Resumed, with the files read anew"
                        } else {
                            "Resumed"
                        },
                    ),
                ]);
            }
            Step::IterationStarted { number, story, .. } => {
                view.section = Some(self.begin_iteration(*number, story.as_ref(), record))
            }
            Step::PhaseEntered { .. } | Step::Routed(_) if self.is_one_phase_repeated() => {}
            // The iteration's own heading stands for its first phase.
            Step::PhaseEntered { .. }
                if view.section.is_some() && self.workflow.repeat.is_some() => {}
            Step::PhaseEntered { phase, .. } => {
                view.section = self
                    .workflow
                    .phases
                    .get(phase)
                    .and_then(|it| Some(self.begin_phase(view, phase, it.work()?, record)))
            }
            Step::PhaseEnded { outcome } if view.section.is_some() => view
                .section
                .take()
                .into_iter()
                .for_each(|it| it.end(outcome, record.at)),
            Step::Routed(route) => {
                view.counters = route.counters.clone();
                routed(route);
            }
            other => show("", other),
        }
    }

    fn is_one_phase_repeated(&self) -> bool {
        self.workflow.repeat.is_some() && self.workflow.work_phases().count() == 1
    }

    /// Without the way to the project, or to a copy of it, which is `checkouts/*/*/tree/*/`.
    fn shorten(&self, text: &str) -> String {
        let inside = |word: &'_ str| {
            let parts = word
                .split_once("/checkouts/")
                .map(|it| Vec::from_iter(it.1.splitn(5, '/')));
            match parts.as_deref() {
                Some([_, _, "tree", _, inside]) => (*inside).to_owned(),
                _ => word.to_owned(),
            }
        };
        Vec::from_iter(text.replace(&self.project, "").split(' ').map(inside)).join(" ")
    }

    fn show_event(&self, view: &mut View, event: &Event) {
        let aside = |style: Style, text: &str| {
            chatter(&[
                (NORMAL, "   "),
                (style, &headline(text, LOOK.headline_cap())),
            ])
        };
        match event {
            Event::Text(text) => view.message.add(text),
            Event::MessageEnd => view.end_message(),
            Event::Thinking(text) if !text.trim().is_empty() => aside(DIM, text),
            Event::Notice(text) if !text.trim().is_empty() => {
                chatter(&[(NORMAL, "   "), (DIM, &headline(text, LINE_WIDTH))])
            }
            Event::ToolCall { name, input, .. } => {
                let (name, detail) = tool_call(name, input);
                chatter(&[
                    (DIM, LOOK.glyph("   ▸ ", "   > ")),
                    (BOLD, &name),
                    (
                        NORMAL,
                        &format!(" {}", headline(&self.shorten(&detail), LOOK.headline_cap())),
                    ),
                ]);
            }
            Event::ToolResult {
                ok: false, output, ..
            } => chatter(&[
                (NORMAL, "     "),
                (
                    CAUTION,
                    &format!("failed: {}", headline(output, LOOK.headline_cap())),
                ),
            ]),
            Event::Silence(ms) => aside(DIM, &format!("(no output for {})", duration(*ms))),
            Event::Retrying(failure) => aside(CAUTION, &format!("retrying: {}", failure.message)),
            Event::Subagent(id) if view.subagent.replace(id.clone()).as_ref() != Some(id) => {
                aside(DIM, "a sub-agent is working")
            }
            _ => {}
        }
    }

    fn update_rows(&self, view: &View, worker: Option<u32>, event: &Event) {
        if let Some((rows, _)) = view.live.as_ref().filter(|_| LOOK.is_terminal) {
            self.status().event(worker, event, |it| self.shorten(it));
            rows.refresh();
        }
    }
}

/// A tool's name, and the most telling part of its input.
pub(crate) fn tool_call(name: &str, input: &str) -> (String, String) {
    let input: Value = serde_json::from_str(input).unwrap_or_default();
    let detail = TELLING_FIELDS
        .iter()
        .find_map(|field| input[field].as_str())
        .unwrap_or_default();
    (headline(name, 60), headline(detail, 2 * LINE_WIDTH))
}

impl Observer for Transcript {
    fn record(&self, record: &Record) {
        let view = &mut *self.view();
        let (rows, _) = view
            .live
            .get_or_insert_with(|| (Rows::show(&self.status, Status::lines), Background::begin()));
        let worker = view.workers.record(record);
        self.status().record(
            record,
            worker
                .as_ref()
                .map(|(number, tag, is_last)| (*number, tag.as_str(), *is_last)),
        );
        rows.refresh();
        if worker.is_none() {
            self.show_record(view, record);
        }
        if matches!(record.step, Step::RunStopped { .. }) {
            (view.summariser, view.live) = (None, None);
        }
    }

    fn event(&self, event: &Event) {
        let view = &mut *self.view();
        view.section.iter_mut().for_each(|it| it.event(event));
        self.update_rows(view, None, event);
        if self.workflow.verbosity != Verbosity::Quiet {
            self.show_event(view, event);
        }
    }

    fn take_summaries(&self, is_last: bool) -> Vec<ralph_model::Summary> {
        let view = &mut *self.view();
        if is_last {
            view.end_message();
            view.summariser.iter_mut().for_each(Summariser::finish);
        }
        view.summariser.iter().flat_map(Summariser::take).collect()
    }

    fn worker_event(&self, worker: u32, event: &Event) {
        let view = &*self.view();
        self.update_rows(view, Some(worker), event);
        view.workers
            .event(worker, event, self.workflow.verbosity, |it| {
                self.shorten(it)
            });
    }
}

impl View {
    fn end_message(&mut self) {
        self.message
            .end()
            .zip(self.summariser.as_ref())
            .into_iter()
            .for_each(|(text, it)| it.offer(text));
    }
}

fn routed(route: &Route) {
    let skipped = match &route.skipped[..] {
        [] => String::new(),
        phases => format!("; skipping {}, at its cap", phases.join(", ")),
    };
    let by = route.decided_by();
    let text = match LOOK.size() {
        Size::Compact => {
            format!(
                "{} [{}]",
                route.to,
                route.by.as_ref().unwrap_or(&route.declaration)
            )
        }
        _ => format!("{} ({}{skipped}) [{by}]", route.to, route.reason),
    };
    styled(&[(DIM, LOOK.glyph("  → ", " -> ")), (DIM, &text)]);
}
