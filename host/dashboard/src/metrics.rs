//! The JSON of a project's charts: durations, stories done over time, and spend.

use std::collections::BTreeMap;

use ralph_journal::Spend;
use ralph_model::{Backlog, Status};
use serde_json::{Value, json};

use crate::imported;
use crate::project::Project;
use crate::spend::{SpendBy, SpendView};
use crate::summary::Timing;

const RUNS_COUNTED: usize = 50;
const TIMINGS_SHOWN: usize = 200;

/// The sum of a project's latest runs. Imported runs count if it has too few of its own.
#[derive(Default)]
pub(crate) struct History {
    /// Every iteration or phase that has ended, oldest first.
    pub timings: Vec<Timing>,
    /// The number of runs that were counted.
    runs: usize,
    spend: Spend,
    spend_by: SpendBy,
}

impl History {
    pub(crate) fn of(project: &Project) -> Self {
        let mut history = Self::default();
        let latest = project.runs.iter().take(RUNS_COUNTED);
        for run in latest.flat_map(|it| project.dashboard.runs.summary(it)) {
            history.timings.extend_from_slice(&run.details.timings);
            history.spend += run.spend();
            history.spend_by.add(&run.details.spend_by);
            history.runs += 1;
        }
        let room = RUNS_COUNTED - history.runs;
        for run in project.imported_runs().iter().rev().take(room) {
            history
                .timings
                .extend(run.iterations.iter().map(imported::timing));
            history.runs += 1;
        }
        history.timings.sort_by_key(|it| it.at);
        history
    }
}

/// Returns a project's metrics.
pub(crate) fn view(project: &Project) -> Value {
    let history = History::of(project);
    let timings = &history.timings;
    let backlog = match project.backlog(&project.recent_runs()) {
        Ok(Some((_, backlog))) => backlog,
        _ => Backlog::default(),
    };
    let succeeded = timings.iter().filter(|it| it.succeeded);
    let done_at =
        BTreeMap::from_iter(succeeded.filter_map(|it| Some((it.story.as_deref()?, it.at))));
    // A story that was done before any of these runs has no time. It sorts first, and so counts
    // towards every point without having one of its own.
    let done = backlog
        .stories
        .iter()
        .filter(|it| it.status == Status::Done);
    let mut times = Vec::from_iter(done.map(|it| done_at.get(it.id.as_str())));
    times.sort();
    let point = |(at, done): (Option<_>, u32)| Some(json!({"at": at?, "done": done}));
    json!({
        "runs_counted": history.runs,
        "iterations": timings[timings.len().saturating_sub(TIMINGS_SHOWN)..],
        "completion": Vec::from_iter(times.into_iter().zip(1..).filter_map(point)),
        "total_stories": backlog.planned(),
        "spend": SpendView::of(&history.spend),
        "spend_by": history.spend_by.view(),
    })
}
