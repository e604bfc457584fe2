//! The JSON of a project's stories, with the work that went into each; and reopening one.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ralph_model::{Bucket, Status, Story};
use serde_json::{Value, json};

use crate::dashboard::Dashboard;
use crate::error::Refusal;
use crate::metrics::History;
use crate::paging::Window;
use crate::project::Project;
use crate::run::Run;

/// Returns a page of the backlog's stories. `buckets` is a comma-separated list of those to show.
pub(crate) fn list(
    project: &Project,
    buckets: Option<&str>,
    window: Window,
) -> Result<Value, Refusal> {
    let recent = project.recent_runs();
    let Some((_, backlog)) = project.backlog(&recent)? else {
        return Ok(window.page(0..0, |_| Value::Null));
    };
    let mut durations = BTreeMap::<_, Vec<u64>>::new();
    for timing in History::of(project).timings {
        durations
            .entry(timing.story)
            .or_default()
            .push(timing.duration_ms);
    }
    let in_progress = stories_in_progress(&recent);
    let awaited = backlog.awaited();
    let view = |(story, bucket): (&Story, Bucket)| {
        let durations = durations.get(&Some(story.id.to_string()));
        let odd_status = story
            .raw_status
            .as_ref()
            .filter(|_| bucket == Bucket::Attention);
        let waiting_on = (bucket == Bucket::Waiting).then(|| awaited(story));
        let running_since = in_progress.get(story.id.as_str()).copied();
        let started_at = running_since.or_else(|| story.started_at.as_ref()?.parse().ok());
        let can_reopen = match bucket {
            Bucket::Ready | Bucket::Waiting | Bucket::Skipped => false,
            Bucket::Done if is_guarded(&recent) => false,
            _ => running_since.is_none(),
        };
        json!({
            "id": story.id,
            "title": story.title,
            "bucket": bucket,
            "reason": story.explanation().or(odd_status),
            "waiting_on": waiting_on.unwrap_or_default(),
            "started_at": started_at.filter(|_| bucket == Bucket::Active),
            "elapsed_ms": durations.map(|it| it.iter().sum::<u64>()),
            "iterations": durations.map_or(0, Vec::len),
            "can_reopen": can_reopen,
        })
    };
    let mut stories = Vec::from_iter(backlog.buckets());
    if let Some(wanted) = buckets {
        stories.retain(|(_, bucket)| wanted.split(',').any(|it| it == bucket.to_string()));
    }
    Ok(window.page(stories.into_iter(), view))
}

/// Returns, by story id, the start of the iteration that is working on the story just now.
fn stories_in_progress(recent: &[Run]) -> BTreeMap<&str, Timestamp> {
    let running = recent.iter().filter(|run| run.is_running);
    running
        .flat_map(|run| &run.summary.details.timeline)
        .filter(|entry| entry.kind == "iteration" && entry.duration_ms.is_none())
        .filter_map(|entry| Some((entry.item.as_deref()?, entry.at)))
        .collect()
}

/// Reopens a story, unless it is done and a build would mark it so again.
pub(crate) fn reopen(project: &Project, id: &str) -> Result<String, Refusal> {
    let Dashboard {
        backend, backlogs, ..
    } = project.dashboard;
    let recent = project.recent_runs();
    let (origin, backlog) = project.backlog(&recent)?.ok_or(Refusal::NoBacklog)?;
    let is_done = |story: &Story| story.id == id && story.status == Status::Done;
    if is_guarded(&recent) && backlog.stories.iter().any(is_done) {
        return Err(Refusal::BuildUnfinished);
    }
    let answer = backend.reopen(&project.root, &origin, id)?;
    backlogs.forget(&project.root);
    Ok(answer)
}

/// Whether the latest build would undo the reopening of a story that is done.
fn is_guarded(recent: &[Run]) -> bool {
    let is_build = |run: &&Run| run.summary.details.workflow.backlog().is_some();
    recent
        .iter()
        .find(is_build)
        .is_some_and(Run::guards_done_stories)
}
