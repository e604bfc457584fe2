//! A project over time.

use std::collections::BTreeMap;

use ralph_model::{Spend, Status};
use serde_json::{Value, json};

use crate::project::Project;
use crate::spend::{self, SpendBy};
use crate::summary::Lap;

const RUNS_COUNTED: usize = 50;
const LAPS_SHOWN: usize = 200;

/// Of the latest runs.
#[derive(Default)]
pub(crate) struct History {
    /// Oldest first.
    pub laps: Vec<Lap>,
    runs: usize,
    spend: Spend,
    spend_by: SpendBy,
}

impl Project<'_> {
    pub(crate) fn history(&self) -> History {
        let mut history = History::default();
        for run in self
            .runs
            .iter()
            .take(RUNS_COUNTED)
            .filter_map(|it| self.dashboard.runs.summary(it).ok())
        {
            history.laps.extend(run.facts.laps.iter().cloned());
            history.spend += run.spend();
            history.spend_by.add(&run.facts.spend_by);
            history.runs += 1;
        }
        for run in self
            .imported_runs()
            .into_iter()
            .rev()
            .take(RUNS_COUNTED - history.runs)
        {
            history.laps.extend(run.laps.into_iter().map(|it| it.1));
            history.runs += 1;
        }
        history.laps.sort_by_key(|it| it.at);
        history
    }

    pub(crate) fn metrics(&self) -> Value {
        let History {
            laps,
            runs,
            spend,
            spend_by,
        } = self.history();
        let stories = self
            .backlog(&self.recent_runs())
            .ok()
            .flatten()
            .map(|it| it.1.stories)
            .unwrap_or_default();
        let finished = BTreeMap::from_iter(
            laps.iter()
                .filter(|it| it.succeeded)
                .filter_map(|it| Some((it.story.as_ref()?, it.at))),
        );
        // Those that were done before any of these runs have no time, and come first.
        let mut times = Vec::from_iter(
            stories
                .iter()
                .filter(|it| it.status == Status::Done)
                .map(|it| finished.get(&it.id)),
        );
        times.sort();
        let completion = Vec::from_iter(
            times
                .iter()
                .zip(1..)
                .filter_map(|(at, done)| Some(json!({"at": (*at)?, "done": done}))),
        );
        json!({
        "runs_counted": runs, "iterations": laps[laps.len().saturating_sub(LAPS_SHOWN)..], "completion": completion,
        "total_stories": stories.len(), "spend": spend::view(&spend), "spend_by": spend_by.view(),
        })
    }
}
