//! The cases of work sources and observers: one call each, in a scripted world.

use std::sync::Arc;

use ralph_model::Halt;
use ralph_runtime::RunEvent;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::harness::Harness;
use super::scripted_service::{ScriptedService, ServiceScript};

/// The input of a work source or an observer.
#[derive(Clone)]
pub(super) struct ServiceCase {
    pub call: Call,
    pub script: ServiceScript,
}

/// What the plugin is asked to do.
#[derive(Clone)]
pub(super) enum Call {
    Observe(Vec<ScriptedEvent>),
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
        match call {
            Call::Observe(events) => {
                let events = Vec::from_iter(events.iter().map(RunEvent::from));
                self.runtime.observe(&self.name, &**host, &events)?;
                Ok(json!({}))
            }
        }
    }

    /// Makes the world of one call.
    pub(super) fn service(&self, script: ServiceScript) -> Arc<ScriptedService> {
        Arc::new(ScriptedService::new(&self.name, script))
    }
}
