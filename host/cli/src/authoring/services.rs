//! The cases of work sources and observers: one call each, in a scripted world.

use std::sync::Arc;

use ralph_model::ports::{SourceError, WorkSource};
use ralph_model::{Diagnostic, Halt, Status, Story, StoryUpdate};
use ralph_runtime::{RunEvent, SourcePlugin};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::harness::Harness;
use super::scripted_service::{ScriptedService, ServiceScript};

/// The time of every change.
pub(super) const NOW: &str = "2000-01-01T00:00:00Z";

/// The input of a work source or an observer.
#[derive(Clone)]
pub(super) struct ServiceCase {
    pub call: Call,
    pub script: ServiceScript,
}

/// What the plugin is asked to do.
#[derive(Clone)]
pub(super) enum Call {
    List,
    Describe(String),
    Claim(String),
    Update(ScriptedUpdate),
    Observe(Vec<ScriptedEvent>),
}

/// A new status for one item.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ScriptedUpdate {
    id: String,
    status: Status,
    word: Option<String>,
    reason: Option<String>,
}

/// One event for an observer.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ScriptedEvent {
    pub kind: String,
    pub summary: Option<String>,
    #[serde(default)]
    pub details: Map<String, Value>,
    pub run: Option<String>,
    pub project: Option<String>,
}

impl From<&ScriptedEvent> for RunEvent {
    fn from(event: &ScriptedEvent) -> Self {
        let mut details = Value::from(event.details.clone());
        details["type"] = event.kind.clone().into();
        Self {
            run: event.run.clone().unwrap_or("test".to_owned()),
            project: event.project.clone().unwrap_or("project".to_owned()),
            kind: event.kind.clone(),
            summary: event.summary.clone(),
            details,
        }
    }
}

impl Harness {
    /// Makes a call. Returns a table of what the plugin has returned.
    pub(super) fn call_service(
        &self,
        call: &Call,
        host: &Arc<ScriptedService>,
    ) -> Result<Value, Halt> {
        let source = SourcePlugin {
            runtime: Arc::clone(&self.runtime),
            host: host.clone(),
        };
        let returned = match call {
            Call::List => source.list_all().map(
                |backlog| json!({"items": Vec::from_iter(backlog.stories.iter().map(as_item))}),
            ),
            Call::Describe(id) => source.describe(id).map(|it| json!({"details": it})),
            Call::Claim(id) => source.claim(id, NOW).map(|it| json!({"claimed": it})),
            Call::Update(given) => {
                let update = StoryUpdate {
                    status: given.status,
                    raw_status: given.word.clone(),
                    reason: given.reason.clone(),
                    at: NOW.to_owned(),
                };
                source.update(&given.id, update).map(|()| json!({}))
            }
            Call::Observe(events) => {
                let events = Vec::from_iter(events.iter().map(RunEvent::from));
                self.runtime.observe(&self.name, &**host, &events)?;
                Ok(json!({}))
            }
        };
        returned.map_err(|error| match error {
            SourceError::Failed(reason) => Diagnostic::without_hint(reason).into(),
            SourceError::Halt(halt) => halt,
        })
    }

    /// Makes the world of one call.
    pub(super) fn service(&self, script: ServiceScript) -> Arc<ScriptedService> {
        Arc::new(ScriptedService::new(&self.name, script))
    }
}

/// Returns a story as the item that its source has listed.
fn as_item(story: &Story) -> Value {
    let status = story.skipped.as_ref().map(|_| json!("skipped"));
    json!({
        "id": story.id,
        "title": story.title,
        "status": status.unwrap_or(json!(story.status)),
        "word": story.raw_status,
        "reason": story.explanation(),
        "priority": story.priority,
        "depends_on": story.depends_on,
    })
}
