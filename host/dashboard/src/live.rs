//! Tells the page which project has changed. While no page is open, nothing is watched.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{Message, WebSocket};
use serde_json::json;

use crate::Dashboard;
use crate::project::Project;

/// A look costs a `stat` for each run, and unlike a watch it works on every file system.
const PERIOD: Duration = Duration::from_millis(400);

/// By project, a hash that changes with anything that is shown of it.
pub(crate) type Stamps = BTreeMap<String, u64>;

pub(crate) async fn stamps(dashboard: &Arc<Dashboard>) -> Stamps {
    let dashboard = Arc::clone(dashboard);
    let look = move || {
        dashboard.runs.refresh();
        let projects = dashboard.projects.all().unwrap_or_default().into_iter();
        projects
            .map(|it| (it.id.clone(), stamp(&Project::open(&dashboard, it))))
            .collect()
    };
    tokio::task::spawn_blocking(look).await.unwrap_or_default()
}

pub(crate) async fn follow(dashboard: Arc<Dashboard>, mut known: Stamps, mut socket: WebSocket) {
    while !matches!(
        tokio::time::timeout(PERIOD, socket.recv()).await,
        Ok(None | Some(Err(_) | Ok(Message::Text(_) | Message::Binary(_))))
    ) {
        let now = stamps(&dashboard).await;
        let changed = now
            .iter()
            .filter(|(id, it)| known.get(*id).is_some_and(|old| old != *it))
            .map(|it| Some(it.0));
        for project in Vec::from_iter(changed.chain(now.keys().ne(known.keys()).then_some(None))) {
            if socket
                .send(json!({"project": project}).to_string().into())
                .await
                .is_err()
            {
                return;
            }
        }
        known = now;
    }
}

fn stamp(project: &Project) -> u64 {
    let (mut hasher, recent) = (DefaultHasher::new(), project.recent_runs());
    project
        .runs
        .iter()
        .for_each(|it| (&it.dir.id, it.length).hash(&mut hasher));
    let mut files = Vec::from_iter(project.backlog_file(&recent).ok().flatten());
    files.extend(
        project
            .paths
            .iter()
            .flat_map(|it| [&it.progress, &it.guardrails, &it.errors, &it.activity])
            .cloned(),
    );
    for run in &recent {
        run.is_running.hash(&mut hasher);
        files.push(run.dir.path.join("inbox"));
        files.extend(
            run.summary
                .facts
                .workflow
                .notes
                .values()
                .map(|it| it.path.clone()),
        );
        for attempt in run
            .summary
            .facts
            .lanes
            .values()
            .filter_map(|it| it.activity.attempt)
        {
            files.extend([
                run.dir.transcript(attempt),
                run.dir.attempt(attempt).join("stdout"),
            ]);
        }
    }
    files.iter().for_each(|file| {
        file.metadata()
            .ok()
            .map(|it| (it.len(), it.modified().ok()))
            .hash(&mut hasher)
    });
    project.root.is_dir().hash(&mut hasher);
    hasher.finish()
}
