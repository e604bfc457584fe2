//! Tells the page, over a WebSocket, which project has changed. While no page is open, nothing is
//! watched.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{Message, WebSocket};
use serde_json::json;

use crate::dashboard::Dashboard;
use crate::project::Project;

/// The time between polls. A poll costs a `stat` for each run, and unlike a watch it works on
/// every file system.
const PERIOD: Duration = Duration::from_millis(400);

/// By project id, a hash that changes with anything that is shown of the project.
pub(crate) type Hashes = BTreeMap<String, u64>;

/// Hashes every project as it is now.
pub(crate) async fn poll(dashboard: &Arc<Dashboard>) -> Hashes {
    let dashboard = Arc::clone(dashboard);
    let work = move || {
        dashboard.runs.refresh();
        let projects = dashboard.projects.all().unwrap_or_default().into_iter();
        let hashes = projects.map(|it| (it.id.clone(), hash(&Project::open(&dashboard, it))));
        hashes.collect()
    };
    tokio::task::spawn_blocking(work).await.unwrap_or_default()
}

/// Sends `{"project": ID}` whenever a project changes from what is `known`, and `{"project": null}`
/// whenever the list of projects does. It ends when the socket closes, or the page sends data.
pub(crate) async fn follow(dashboard: Arc<Dashboard>, mut known: Hashes, mut socket: WebSocket) {
    loop {
        match tokio::time::timeout(PERIOD, socket.recv()).await {
            Ok(None | Some(Err(_))) => return,
            Ok(Some(Ok(Message::Text(_) | Message::Binary(_)))) => return,
            _ => {}
        }
        let now = poll(&dashboard).await;
        let has_changed = |id: &&String| known.get(*id).is_some_and(|old| *old != now[*id]);
        let mut changed = Vec::from_iter(now.keys().filter(has_changed).map(Some));
        if now.keys().ne(known.keys()) {
            changed.push(None);
        }
        for project in changed {
            let message = json!({"project": project}).to_string();
            if socket.send(message.into()).await.is_err() {
                return;
            }
        }
        known = now;
    }
}

/// Hashes the size and time of every file that the page shows of a project.
fn hash(project: &Project) -> u64 {
    let mut hasher = DefaultHasher::new();
    for run in &project.runs {
        (&run.dir.id, run.journal_size).hash(&mut hasher);
    }
    let recent = project.recent_runs();
    let mut files = project.backlog_paths(&recent);
    if let Some(paths) = &project.paths {
        let notes_and_logs = [
            &paths.progress,
            &paths.guardrails,
            &paths.errors,
            &paths.activity,
        ];
        files.extend(notes_and_logs.map(Clone::clone));
    }
    for run in &recent {
        let details = &run.summary.details;
        run.is_running.hash(&mut hasher);
        files.push(run.dir.path.join("inbox"));
        files.extend(details.workflow.notes.values().map(|it| it.path.clone()));
        for attempt in details
            .workers
            .values()
            .filter_map(|it| it.activity.attempt)
        {
            files.push(run.dir.transcript(attempt));
            files.push(run.dir.attempt(attempt).join("stdout"));
        }
    }
    for file in files {
        let state = file.metadata().map(|it| (it.len(), it.modified().ok()));
        state.ok().hash(&mut hasher);
    }
    project
        .dashboard
        .backlogs
        .version(&project.root)
        .hash(&mut hasher);
    project.root.is_dir().hash(&mut hasher);
    hasher.finish()
}
