//! The call into an observer.

use ralph_model::{Halt, text};
use serde_json::Value;

use crate::bindings::observer::ObserverPlugin;
use crate::bindings::observer::exports::ralph::plugin::observer as wit;
use crate::guest::Subject;
use crate::runtime::Runtime;
use crate::service::ServiceHost;

/// One thing that has happened in a run, as an observer gets it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RunEvent {
    /// The run's id.
    pub run: String,
    /// The name of the project's directory.
    pub project: String,
    /// The `type` of the journal's record.
    pub kind: String,
    /// One line for a person, if a person would want to hear of the event.
    pub summary: Option<String>,
    /// The whole record.
    pub details: Value,
}

impl Runtime {
    /// Hands events to a fresh instance of an observer. Its own error is a [`Halt::Plugin`] too.
    pub fn observe(
        &self,
        name: &str,
        host: &dyn ServiceHost,
        events: &[RunEvent],
    ) -> Result<(), Halt> {
        let events = Vec::from_iter(events.iter().map(|event| wit::RunEvent {
            run: event.run.clone(),
            project: event.project.clone(),
            kind: event.kind.clone(),
            summary: event.summary.clone(),
            details: event.details.to_string(),
        }));
        let subject = Subject::Observer(host);
        let observed = self.call_once(name, "observe", subject, |store, instance| {
            let plugin = ObserverPlugin::new(&mut *store, instance)?;
            plugin.ralph_plugin_observer().call_observe(store, &events)
        })?;
        observed.map_err(|error| {
            Halt::plugin(name, format!("failed: {}", text::headline(&error, 1000)))
        })
    }
}
