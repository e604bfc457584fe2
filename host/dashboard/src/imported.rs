//! Shows another tool's runs in the same forms as Ralph's own.

use ralph_compat::imported_runs::{ImportedIteration, ImportedRun};
use ralph_model::text::count;

use crate::run::{Row, View};
use crate::summary::Timing;
use crate::timeline::{Entry, Tone};

/// Returns a run's row in the list of runs.
pub(crate) fn row(run: &ImportedRun) -> Row {
    let failed = run.iterations.iter().filter(|it| !it.succeeded).count();
    let iterations = count(run.iterations.len(), "iteration");
    Row {
        id: run.id.clone(),
        kind: "imported",
        task: "A run of another tool".to_owned(),
        status: if run.last().succeeded {
            "success"
        } else {
            "failure"
        }
        .into(),
        reason: format!("{iterations}, of which {failed} failed"),
        started_at: run.started_at(),
        last_at: run.last().ended_at,
        duration_ms: run.iterations.iter().map(|it| it.duration_ms).sum(),
        ..Row::default()
    }
}

/// Returns a run's page, on which all but its row is empty.
pub(crate) fn view(run: &ImportedRun) -> View<'_> {
    View {
        row: row(run),
        ..View::default()
    }
}

/// Returns a run's timeline, with an entry for each iteration.
pub(crate) fn timeline(run: &ImportedRun) -> Vec<Entry> {
    let entry = |(index, iteration): (usize, &ImportedIteration)| Entry {
        index,
        at: iteration.started_at(),
        item: iteration.story.clone(),
        duration_ms: Some(iteration.duration_ms),
        log: Some(format!("iteration/{}", run.log_file(iteration))),
        ..Entry::new(
            "iteration",
            Tone::of(iteration.succeeded),
            title(iteration),
            "",
        )
    };
    run.iterations.iter().enumerate().map(entry).collect()
}

/// Returns an iteration's point in the project's metrics.
pub(crate) fn timing(iteration: &ImportedIteration) -> Timing {
    Timing {
        at: iteration.ended_at,
        label: iteration.story.clone().unwrap_or_else(|| title(iteration)),
        duration_ms: iteration.duration_ms,
        succeeded: iteration.succeeded,
        story: iteration.story.clone(),
    }
}

fn title(iteration: &ImportedIteration) -> String {
    format!("Iteration {}", iteration.number)
}
