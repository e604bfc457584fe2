//! What the rows at the bottom of a terminal say: one for each worker, and one for the run.

use std::collections::BTreeMap;
use std::time::Instant;

use ralph_model::text::{dollars, duration, headline};
use ralph_model::{Budget, Event, IterationResult, Record, Step, Usage};
use textwrap::core::display_width;

use super::banner::title_of;
use super::rows::cut_to;
use super::{LOOK, Size, tool_call};

/// Of workers' rows.
const MOST_ROWS: usize = 12;

/// Where a run stands as this process takes it up.
#[derive(Default)]
pub(crate) struct Standing {
    /// How many are done, and how many there are.
    pub stories: Option<(usize, usize)>,
    pub spent: Usage,
}

pub(super) struct Status {
    standing: Standing,
    budget: Budget,
    /// The phase, or the iteration's story.
    place: String,
    lanes: BTreeMap<Option<u32>, Lane>,
}

struct Lane {
    name: String,
    doing: String,
    /// The id and the words of a tool's call that has not ended.
    tool: Option<(String, String)>,
    in_flight: Option<Usage>,
    last_activity: Instant,
}

impl Status {
    pub(super) fn new(standing: Standing, budget: Budget) -> Self {
        Self {
            standing,
            budget,
            place: String::new(),
            lanes: BTreeMap::new(),
        }
    }

    fn lane(&mut self, worker: Option<u32>) -> &mut Lane {
        let lane = || Lane {
            name: String::new(),
            doing: String::new(),
            tool: None,
            in_flight: None,
            last_activity: Instant::now(),
        };
        self.lanes.entry(worker).or_insert_with(lane)
    }

    /// `worker` has the tag of the one whose record it is, and whether that is its last.
    pub(super) fn record(&mut self, record: &Record, worker: Option<(u32, &str, bool)>) {
        let lane = self.lane(worker.map(|it| it.0));
        lane.name = worker.map(|it| it.1.to_owned()).unwrap_or_default();
        let doing = match &record.step {
            Step::Waiting { agent, until, .. } => Some(format!(
                "waiting for {agent} until {}",
                super::wake_time(*until)
            )),
            Step::EffectIntended { name } if name == "commit" && worker.is_some() => {
                Some("in the merge queue".to_owned())
            }
            step => step.activity(),
        };
        if let Some(doing) = doing {
            (lane.doing, lane.tool, lane.last_activity) = (doing, None, Instant::now());
        }
        match &record.step {
            Step::AttemptProgress { usage } => lane.in_flight = *usage,
            Step::SummaryMade(summary) => self.standing.spent += summary.usage.unwrap_or_default(),
            Step::AttemptEnded { usage, .. } => {
                lane.in_flight = None;
                self.standing.spent += usage.unwrap_or_default();
            }
            Step::IterationStarted { number, story, .. } if worker.is_none() => {
                self.place = story
                    .as_ref()
                    .map_or(format!("Iteration {number}"), |it| headline(&it.id, 24))
            }
            Step::PhaseEntered { phase, .. }
                if worker.is_none() && self.standing.stories.is_none() =>
            {
                self.place = title_of(phase)
            }
            Step::IterationEnded {
                result: IterationResult::Succeeded,
                ..
            } => self
                .standing
                .stories
                .iter_mut()
                .for_each(|(done, all)| (*done, *all) = (*done + 1, (*all).max(*done + 1))),
            _ => {}
        }
        worker
            .filter(|it| it.2)
            .map(|it| self.lanes.remove(&Some(it.0)));
    }

    pub(super) fn event(
        &mut self,
        worker: Option<u32>,
        event: &Event,
        shorten: impl Fn(&str) -> String,
    ) {
        let lane = self.lane(worker);
        match event {
            Event::Silence(_) | Event::Watchdog(_) => return,
            Event::ToolCall { id, name, input } => {
                let (name, detail) = tool_call(name, input);
                lane.tool = Some((id.clone(), format!("{name} {}", shorten(&detail))));
            }
            Event::ToolResult { id, .. } => drop(lane.tool.take_if(|it| it.0 == *id)),
            Event::Usage(usage) if usage.cost_usd.is_some() => lane.in_flight = Some(*usage),
            _ => {}
        }
        lane.last_activity = Instant::now();
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let workers = Vec::from_iter(self.lanes.iter().filter(|it| it.0.is_some()).map(|it| it.1));
        let mut lines = Vec::from_iter(
            workers
                .iter()
                .take(MOST_ROWS)
                .map(|it| format!("{} {:>4}  {}", it.name, it.quiet(), it.words())),
        );
        let own = self.lanes.get(&None).filter(|_| workers.is_empty());
        let stories = self.standing.stories.map(|(done, all)| {
            format!(
                "{done}/{all}{}",
                if LOOK.size() > Size::Compact {
                    " stories"
                } else {
                    ""
                }
            )
        });
        let before = Vec::from_iter(
            [Some(self.place.clone()), stories]
                .into_iter()
                .flatten()
                .filter(|it| !it.is_empty()),
        );
        let quiet = own.map(|it| {
            format!(
                "{}{}",
                it.quiet(),
                if LOOK.size() > Size::Compact {
                    " ago"
                } else {
                    ""
                }
            )
        });
        let after = Vec::from_iter([quiet, self.spend()].into_iter().flatten());
        // Only the middle gives way.
        let between = LOOK.glyph(" · ", " | ");
        let taken: usize = before
            .iter()
            .chain(&after)
            .map(|it| display_width(it) + 3)
            .sum();
        let middle = own.map_or(format!("{} at work", workers.len()), |it| {
            it.words().to_owned()
        });
        let middle = Some(LOOK.width().saturating_sub(taken + 3))
            .filter(|it| *it >= 6)
            .map(|room| cut_to(&middle, room));
        lines.insert(0, String::new());
        lines.push(format!(
            "{} {}",
            LOOK.glyph("●", "*"),
            [before, Vec::from_iter(middle), after]
                .concat()
                .join(between)
        ));
        lines
    }

    fn spend(&self) -> Option<String> {
        let mut used = self.standing.spent;
        self.lanes
            .values()
            .filter_map(|it| it.in_flight)
            .for_each(|it| used += it);
        let of = if LOOK.size() > Size::Compact {
            " of "
        } else {
            "/"
        };
        match (self.budget.cost_usd, self.budget.tokens) {
            (Some(cap), _) => Some(format!("${:.2}{of}{}", used.dollars(), dollars(cap))),
            (None, Some(cap)) => Some(format!("{}{of}{cap} tokens", used.tokens())),
            (None, None) => (used.dollars() > 0.0).then(|| dollars(used.dollars())),
        }
    }
}

impl Lane {
    fn words(&self) -> &str {
        self.tool.as_ref().map_or(&self.doing, |it| &it.1)
    }

    fn quiet(&self) -> String {
        match self.last_activity.elapsed().as_secs() {
            seconds @ ..60 => format!("{seconds}s"),
            seconds => duration(seconds * 1000),
        }
    }
}
