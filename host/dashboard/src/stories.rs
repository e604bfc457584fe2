//! A project's stories, each with the work that went into it, and opening one again.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use ralph_model::{Bucket, Diagnostic, Status, Story};
use serde_json::{Value, json};

use crate::project::Project;
use crate::routes::Window;
use crate::run::Run;

impl Project<'_> {
    pub(crate) fn stories(
        &self,
        buckets: Option<&str>,
        window: Window,
    ) -> Result<Value, Diagnostic> {
        let recent = self.recent_runs();
        let Some((_, backlog)) = self.backlog(&recent)? else {
            return Ok(window.of(0..0, |_| Value::Null));
        };
        let (mut worked, mut started) = (BTreeMap::<_, (u32, u64)>::new(), BTreeMap::new());
        for lap in self.history().laps {
            let (iterations, elapsed) = worked.entry(lap.story).or_default();
            (*iterations, *elapsed) = (*iterations + 1, *elapsed + lap.duration_ms);
        }
        for facts in recent
            .iter()
            .filter(|it| it.is_running)
            .map(|it| &it.summary.facts)
        {
            let open = facts
                .timeline
                .iter()
                .filter(|it| it.kind == "iteration" && it.duration_ms.is_none());
            started.extend(open.filter_map(|it| Some((it.item.as_ref()?, it.at))));
        }
        let unfinished = BTreeSet::from_iter(backlog.unfinished().map(|it| &it.id));
        let story = |(story, bucket): (&Story, Bucket)| {
            let (worked, started) = (worked.get(&Some(story.id.clone())), started.get(&story.id));
            let in_file = story
                .started_at
                .as_ref()
                .and_then(|it| it.parse::<Timestamp>().ok());
            json!({
            "id": story.id, "title": story.title, "bucket": bucket, "reason": story.reason.as_ref().or(story.word.as_ref().filter(|_| bucket == Bucket::Attention)),
            "waiting_on": Vec::from_iter(story.depends_on.iter().filter(|it| bucket == Bucket::Blocked && unfinished.contains(it))),
            "started_at": started.copied().or(in_file).filter(|_| bucket == Bucket::Active), "elapsed_ms": worked.map(|it| it.1), "iterations": worked.map_or(0, |it| it.0),
            "can_reopen": started.is_none() && !matches!(bucket, Bucket::Ready | Bucket::Blocked) && !(bucket == Bucket::Done && is_guarded(&recent)),
            })
        };
        let is_wanted = |bucket: Bucket| {
            buckets.is_none_or(|words| words.split(',').any(|it| it == bucket.to_string()))
        };
        Ok(window.of(
            Vec::from_iter(backlog.buckets().filter(|it| is_wanted(it.1))).into_iter(),
            story,
        ))
    }

    pub(crate) fn reopen(&self, id: &str) -> Result<String, Diagnostic> {
        let recent = self.recent_runs();
        let (file, backlog) = self
            .backlog(&recent)?
            .ok_or_else(|| Diagnostic::new("the project has no backlog", "Reload the page."))?;
        if is_guarded(&recent)
            && backlog
                .stories
                .iter()
                .any(|it| it.id == id && it.status == Status::Done)
        {
            return Err(Diagnostic::new(
                "a build has not ended, and would mark that story done again",
                "Stop it first or, if it was killed, resume it.",
            ));
        }
        self.dashboard.backend.reopen(&self.root, &file, id)
    }
}

/// Goes by the latest build.
fn is_guarded(recent: &[Run]) -> bool {
    recent
        .iter()
        .find(|it| it.summary.facts.workflow.backlog().is_some())
        .is_some_and(Run::guards_done_stories)
}
