//! The text of the rows at the bottom of the terminal: one for each worker, and one for the run.

use std::collections::BTreeMap;
use std::time::Instant;

use ralph_model::text::{dollars, duration, headline};
use ralph_model::{Budget, Event, IterationResult, Step, Usage, summarize_tool_call};
use textwrap::core::display_width;

use super::banner::title_of;
use super::look::{LOOK, cut_to};
use super::workers::ShownWorker;

const MOST_WORKER_ROWS: usize = 12;

/// How many of a PRD's stories are done.
#[derive(Clone, Copy)]
pub(super) struct StoryProgress {
    pub done: usize,
    pub all: usize,
}

/// What a run is doing, as the rows show it.
#[derive(Default)]
pub(super) struct StatusBar {
    budget: Budget,
    /// What has been used, without the attempts that are going on.
    spent: Usage,
    stories: Option<StoryProgress>,
    /// The lead's phase, or its iteration's story.
    position: String,
    /// What each worker is doing, by its number, which the lead does not have.
    workers: BTreeMap<Option<u32>, WorkerStatus>,
}

#[derive(Default)]
struct WorkerStatus {
    tag: String,
    /// What its last step began, in words.
    doing: String,
    /// The id and the summary of a tool's call that has not ended.
    tool_call: Option<(String, String)>,
    /// What its present attempt has used so far.
    usage: Option<Usage>,
    last_activity: Option<Instant>,
}

impl StatusBar {
    pub(super) fn new(budget: Budget, spent: Usage, stories: Option<StoryProgress>) -> Self {
        Self {
            budget,
            spent,
            stories,
            ..Self::default()
        }
    }

    /// Follows a step of the lead's, or of the numbered `worker`.
    pub(super) fn record(&mut self, step: &Step, worker: Option<&ShownWorker>) {
        let status = self.workers.entry(worker.map(|it| it.number)).or_default();
        status.tag = worker.map(|it| it.tag.clone()).unwrap_or_default();
        status.last_activity.get_or_insert_with(Instant::now);
        let doing = match step {
            Step::Waiting { agent, until, .. } => {
                let until = ralph_app::receipt::wake_time(*until);
                Some(format!("waiting for {agent} until {until}"))
            }
            Step::EffectIntended { name } if name == "commit" && worker.is_some() => {
                Some("in the merge queue".to_owned())
            }
            step => step.activity(),
        };
        if let Some(doing) = doing {
            status.doing = doing;
            status.tool_call = None;
            status.last_activity = Some(Instant::now());
        }
        match step {
            Step::AttemptProgress { usage } => status.usage = *usage,
            Step::SummaryMade(summary) => self.spent += summary.usage.unwrap_or_default(),
            Step::AttemptEnded { usage, .. } => {
                status.usage = None;
                self.spent += usage.unwrap_or_default();
            }
            Step::IterationStarted { number, story, .. } if worker.is_none() => {
                let id = story.as_ref().map(|it| headline(&it.id, 24));
                self.position = id.unwrap_or(format!("Iteration {number}"));
            }
            Step::PhaseEntered { phase, .. } if worker.is_none() && self.stories.is_none() => {
                self.position = title_of(phase)
            }
            Step::IterationEnded {
                result: IterationResult::Succeeded,
                ..
            } => {
                if let Some(stories) = &mut self.stories {
                    stories.done += 1;
                    // The PRD may have grown since the run began.
                    stories.all = stories.all.max(stories.done);
                }
            }
            _ => {}
        }
        if let Some(worker) = worker.filter(|it| it.has_ended) {
            self.workers.remove(&Some(worker.number));
        }
    }

    /// Follows an agent's event. `shorten` takes the project's own path out of a text.
    pub(super) fn event(
        &mut self,
        worker: Option<u32>,
        event: &Event,
        shorten: impl Fn(&str) -> String,
    ) {
        let status = self.workers.entry(worker).or_default();
        match event {
            Event::Silence(_) | Event::Watchdog(_) => return,
            Event::ToolCall { id, name, input } => {
                let (name, detail) = summarize_tool_call(name, input);
                status.tool_call = Some((id.clone(), format!("{name} {}", shorten(&detail))));
            }
            Event::ToolResult { id, .. } => drop(status.tool_call.take_if(|(call, _)| call == id)),
            Event::Usage(usage) if usage.cost_usd.is_some() => status.usage = Some(*usage),
            _ => {}
        }
        status.last_activity = Some(Instant::now());
    }

    /// An empty line, a row for each numbered worker, and the run's own row.
    pub(super) fn lines(&self) -> Vec<String> {
        let numbered = Vec::from_iter(self.workers.range(Some(0)..).map(|(_, status)| status));
        let mut lines = vec![String::new()];
        for it in numbered.iter().take(MOST_WORKER_ROWS) {
            lines.push(format!(
                "{} {:>4}  {}",
                it.tag,
                it.idle_time(),
                it.activity()
            ));
        }

        let if_roomy = |word| if LOOK.is_roomy() { word } else { "" };
        let lead = self.workers.get(&None).filter(|_| numbered.is_empty());
        let mut parts = Vec::from_iter(Some(self.position.clone()).filter(|it| !it.is_empty()));
        if let Some(StoryProgress { done, all }) = self.stories {
            parts.push(format!("{done}/{all}{}", if_roomy(" stories")));
        }
        let middle = parts.len();
        parts.extend(lead.map(|it| it.idle_time() + if_roomy(" ago")));
        parts.extend(self.spending());
        // Only the activity, in the middle, is cut to make the row fit.
        let taken: usize = parts.iter().map(|it| display_width(it) + 3).sum();
        let room = LOOK.width().saturating_sub(taken + 3);
        if room >= 6 {
            let at_work = format!("{} at work", numbered.len());
            let activity = lead.map_or(&*at_work, WorkerStatus::activity);
            parts.insert(middle, cut_to(activity, room));
        }
        let row = parts.join(LOOK.glyph(" · ", " | "));
        lines.push(format!("{} {row}", LOOK.glyph("●", "*")));
        lines
    }

    /// What has been spent, against the budget if there is one.
    fn spending(&self) -> Option<String> {
        let mut used = self.spent;
        for usage in self.workers.values().filter_map(|it| it.usage) {
            used += usage;
        }
        let slash = if LOOK.is_roomy() { " of " } else { "/" };
        match (self.budget.cost_usd, self.budget.tokens) {
            (Some(cap), _) => Some(format!("${:.2}{slash}{}", used.dollars(), dollars(cap))),
            (None, Some(cap)) => Some(format!("{}{slash}{cap} tokens", used.tokens())),
            (None, None) => (used.dollars() > 0.0).then(|| dollars(used.dollars())),
        }
    }
}

impl WorkerStatus {
    fn activity(&self) -> &str {
        self.tool_call
            .as_ref()
            .map_or(&self.doing, |(_, summary)| summary)
    }

    fn idle_time(&self) -> String {
        match self.last_activity.map_or(0, |it| it.elapsed().as_secs()) {
            seconds @ ..60 => format!("{seconds}s"),
            seconds => duration(seconds * 1000),
        }
    }
}
