//! The JSON of a project's overview, and of its list of runs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ralph_model::{Backlog, BacklogOrigin};
use serde_json::{Value, json};

use crate::imported;
use crate::paging::Window;
use crate::project::Project;
use crate::run::{Row, Run};

/// Returns a project's overview: its latest run, the state of its backlog and its open questions.
pub(crate) fn view(project: &Project) -> Value {
    let recent = project.recent_runs();
    let imported = project.imported_runs();
    let read = project.backlog(&recent);
    let backlog = read.as_ref().ok().and_then(Option::as_ref);
    let latest_imported = imported.iter().max_by_key(|it| it.last().ended_at);
    let latest = recent.first().map(Run::row);
    let latest = latest.or_else(|| latest_imported.map(imported::row));
    json!({
        "id": project.listed.id,
        "name": project.listed.name,
        "path": project.root.to_string_lossy(),
        "is_missing": !project.root.is_dir(),
        "run_count": project.runs.len() + imported.len(),
        "last_activity": latest.as_ref().map(|it| it.last_at),
        "latest": latest,
        "backlog": backlog.map(|(origin, backlog)| backlog_summary(project, origin, backlog)),
        "backlog_problem": read.as_ref().err(),
        "questions": questions(project, &recent, backlog.map(|(_, backlog)| backlog)),
    })
}

fn backlog_summary(project: &Project, origin: &BacklogOrigin, backlog: &Backlog) -> Value {
    let mut counts = BTreeMap::<_, u32>::new();
    for (_, bucket) in backlog.buckets() {
        *counts.entry(bucket.to_string()).or_default() += 1;
    }
    json!({
        "title": backlog.title,
        "path": origin.place(&project.root),
        "gates": backlog.quality_gates,
        "total": backlog.planned(),
        "counts": counts,
    })
}

/// Lists the questions that await an answer, except those about a story that has been done since.
fn questions(project: &Project, recent: &[Run], backlog: Option<&Backlog>) -> Vec<Value> {
    let is_finished = |id: &String| {
        backlog.is_some_and(|backlog| backlog.unfinished().all(|story| story.id != *id))
    };
    let mut questions = Vec::new();
    let may_have_any = |run: &&Run| run.summary.details.has_asked && !run.is_over();
    for run in recent.iter().filter(may_have_any) {
        let open = project.dashboard.backend.open_questions(&run.dir);
        for (story, text) in open.unwrap_or_default() {
            if !story.as_ref().is_some_and(is_finished) {
                questions.push(json!({"run": run.dir.id, "story": story, "text": text}));
            }
        }
    }
    questions
}

/// Returns a page of a project's runs, newest first. Its own come before another tool's.
pub(crate) fn runs(project: &Project, window: Window) -> Value {
    let own_runs = &project.runs;
    let mut imported = project.imported_runs();
    imported.sort_by_key(|it| Reverse(it.started_at()));
    window.page(0..own_runs.len() + imported.len(), |index| {
        let Some(listed) = own_runs.get(index) else {
            return imported::row(&imported[index - own_runs.len()]);
        };
        match project.run(listed) {
            Ok(run) => run.row(),
            Err(error) => Row::damaged(listed, error.message),
        }
    })
}
