//! A run as it happens: the journal's steps, with the agent's words and tools between them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anstyle::{AnsiColor, Style};
use ralph_model::ports::Observer;
use ralph_model::text::headline;
use ralph_model::{
    CounterSpec, CounterValues, Event, Record, Route, Step, Story, Verbosity, Workflow,
};
use serde_json::Value;

use super::steps::show;
use super::workers::Workers;
use super::{BOLD, CAUTION, DIM, NORMAL, blank_line, duration, styled};

pub(super) const LINE_WIDTH: usize = 200;
/// Lines shown of one message. The logs have the rest.
const MESSAGE_LINES: usize = 40;
/// The fields of a tool's input that say most about the call, best first.
const TELLING_FIELDS: [&str; 7] =
    ["command", "file_path", "pattern", "path", "query", "url", "description"];

pub(crate) struct Transcript {
    /// Cut from paths, with its slash.
    project: String,
    budgets: BTreeMap<String, CounterSpec>,
    /// For a workflow that repeats: the iterations that came before this run's first.
    done_before: Option<u32>,
    /// By phase.
    styles: BTreeMap<String, Style>,
    verbosity: Verbosity,
    view: Mutex<View>,
    pub workers: Workers,
}

#[derive(Default)]
struct View {
    counters: Option<CounterValues>,
    /// The start of a line that the agent has not ended yet.
    unended: String,
    lines_of_message: usize,
    subagent: Option<String>,
    most_lines: usize,
}

impl Transcript {
    pub(crate) fn new(project: &Path, workflow: &Workflow, done_before: u32) -> Self {
        let mut budgets = workflow.counters.clone();
        budgets.retain(|_, spec| spec.is_budget);
        Self {
            project: format!("{}/", project.display()),
            budgets,
            done_before: workflow.repeat.as_ref().map(|_| done_before),
            styles: workflow
                .phases
                .iter()
                .filter_map(|(name, it)| Some((name.clone(), colour(it.work()?.style.as_ref()?))))
                .collect(),
            verbosity: workflow.verbosity,
            workers: Workers::new(project, workflow.verbosity),
            view: Mutex::new(View {
                most_lines: if workflow.verbosity == Verbosity::Full {
                    usize::MAX
                } else {
                    MESSAGE_LINES
                },
                ..View::default()
            }),
        }
    }

    fn enter(&self, view: &View, phase: &str) {
        let progress = view.counters.iter().flat_map(|counters| counters.with_caps(&self.budgets));
        let progress: String = progress
            .map(|it| format!("  {} {}/{}", it.name, (it.value + 1).min(it.cap), it.cap))
            .collect();
        blank_line();
        styled(&[
            (self.styles.get(phase).map_or(BOLD, |it| it.bold()), &format!("== {phase}")),
            (DIM, &progress),
        ]);
    }

    fn begin_iteration(&self, number: u32, story: Option<&Story>) {
        let earlier = self.done_before.unwrap_or(0);
        let cap = self
            .budgets
            .values()
            .find(|it| it.cap < u32::MAX)
            .map(|it| format!("/{}", it.cap + earlier));
        let story = story.map(|it| format!("  {}: {}", it.id, headline(&it.title, LINE_WIDTH)));
        blank_line();
        styled(&[
            (BOLD, &format!("== iteration {}{}", number + earlier, cap.unwrap_or_default())),
            (NORMAL, &story.unwrap_or_default()),
        ]);
    }
}

/// A tool's name, and the most telling part of its input.
pub(crate) fn tool_call(name: &str, input: &str) -> (String, String) {
    let input: Value = serde_json::from_str(input).unwrap_or_default();
    let detail = TELLING_FIELDS.iter().find_map(|field| input[field].as_str()).unwrap_or_default();
    (headline(name, 60), headline(detail, 2 * LINE_WIDTH))
}

impl Observer for Transcript {
    fn worker_event(&self, worker: u32, event: &Event) {
        self.workers.event(worker, event);
    }

    fn record(&self, record: &Record) {
        if self.workers.record(record) {
            return;
        }
        let mut view = self.view.lock().unwrap_or_else(PoisonError::into_inner);
        // These can come in the middle of a message.
        if !matches!(record.step, Step::Watchdog(_) | Step::AttemptProgress { .. }) {
            view.end_message();
        }
        match &record.step {
            Step::RunStarted { .. } => view.counters = Some(CounterValues::default()),
            Step::RunResumed { reloaded, .. } => {
                blank_line();
                styled(&[(
                    BOLD,
                    if *reloaded { "== resumed, with the files read anew" } else { "== resumed" },
                )]);
            }
            Step::IterationStarted { number, story, .. } => {
                self.begin_iteration(*number, story.as_ref())
            }
            Step::PhaseEntered { .. } | Step::Routed(_) if self.done_before.is_some() => {}
            Step::PhaseEntered { phase, policy_digest: Some(_), .. } => self.enter(&view, phase),
            Step::Routed(route) => {
                view.counters = Some(route.counters.clone());
                routed(route);
            }
            other => show("", other),
        }
    }

    fn event(&self, event: &Event) {
        let mut view = self.view.lock().unwrap_or_else(PoisonError::into_inner);
        let aside = |style: Style, text: &str| {
            styled(&[(style, &format!("   {}", headline(text, LINE_WIDTH)))])
        };
        match event {
            _ if self.verbosity == Verbosity::Quiet => {}
            Event::Text(text) => view.add_text(text),
            Event::MessageEnd => view.end_message(),
            Event::Thinking(text) | Event::Notice(text) if !text.trim().is_empty() => {
                aside(DIM, text)
            }
            Event::ToolCall { name, input, .. } => {
                let (name, detail) = tool_call(name, input);
                let detail = headline(&detail.replace(&self.project, ""), LINE_WIDTH);
                styled(&[(DIM, "   > "), (BOLD, &name), (NORMAL, &format!(" {detail}"))]);
            }
            Event::ToolResult { ok: false, output, .. } => {
                aside(CAUTION, &format!("  failed: {}", headline(output, LINE_WIDTH)))
            }
            Event::Silence(ms) => aside(DIM, &format!("(no output for {})", duration(*ms))),
            Event::Retrying(failure) => aside(CAUTION, &format!("retrying: {}", failure.message)),
            Event::Subagent(id) if view.subagent.replace(id.clone()).as_ref() != Some(id) => {
                aside(DIM, "a sub-agent is working");
            }
            _ => {}
        }
    }
}

impl View {
    fn add_text(&mut self, text: &str) {
        for piece in text.split_inclusive('\n') {
            if self.lines_of_message < self.most_lines {
                let room = (10 * LINE_WIDTH).saturating_sub(self.unended.len());
                self.unended.push_str(ralph_model::text::head(piece, room));
            }
            if piece.ends_with('\n') {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        if self.lines_of_message < self.most_lines {
            styled(&[(DIM, "   | "), (NORMAL, std::mem::take(&mut self.unended).trim_end())]);
        }
        self.lines_of_message += 1;
    }

    fn end_message(&mut self) {
        if !self.unended.is_empty() {
            self.end_line();
        }
        if let hidden @ 1.. =
            std::mem::take(&mut self.lines_of_message).saturating_sub(self.most_lines)
        {
            styled(&[(DIM, &format!("   | ({hidden} more lines are in the attempt's log)"))]);
        }
    }
}

fn routed(route: &Route) {
    let skipped = match &route.skipped[..] {
        [] => String::new(),
        phases => format!("; skipping {}, at its cap", phases.join(", ")),
    };
    let by = route.by.iter().fold(route.declaration.clone(), |declaration, router| {
        format!("{declaration}, by {router}")
    });
    styled(&[(DIM, &format!(" -> {} ({}{skipped}) [{by}]", route.to, route.reason))]);
}

/// Any name gets one. Red, yellow and green are left for results.
fn colour(style: &str) -> Style {
    let colours = [AnsiColor::Blue, AnsiColor::Magenta, AnsiColor::Cyan];
    colours[style.bytes().map(usize::from).sum::<usize>() % colours.len()].on_default()
}
