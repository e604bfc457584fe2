//! One question to an agent, apart from any run. It cannot write the project.

use std::sync::{Arc, Mutex, PoisonError};

use ralph_config::Configuration;
use ralph_model::ports::{Agents, AttemptRequest, Overseer};
use ralph_model::{Agent, Event, EventSummary, Problem, WatchdogSettings};
use ralph_runtime::PluginAgents;
use tempfile::TempDir;

use crate::machine::Machine;

pub(crate) struct Errands {
    pub agents: PluginAgents,
    pub watchdog: WatchdogSettings,
    _logs: TempDir,
}

impl Errands {
    pub(crate) fn new(machine: &Machine, configuration: &Configuration) -> Result<Self, Problem> {
        let logs = tempfile::Builder::new().prefix("ralph-errand-").tempdir()?;
        let (sandbox, watchdog) = (
            machine.sandbox(&configuration.sandbox())?.apart_from_runs(),
            configuration.watchdog(),
        );
        machine.check_sandbox(&sandbox)?;
        let agents = PluginAgents {
            folders: Vec::new(),
            runtime: machine.runtime.clone(),
            sandbox,
            project: machine.project.root.clone(),
            services: Arc::default(),
            logs: logs.path().to_owned(),
        };
        Ok(Self {
            agents,
            watchdog: WatchdogSettings { session_ceiling: watchdog.idle, ..watchdog },
            _logs: logs,
        })
    }

    /// The inner error is the agent's failure.
    pub(crate) fn ask(
        &self,
        agent: Agent,
        prompt: String,
    ) -> Result<Result<String, String>, Problem> {
        let listener = Arc::new(Listener::default());
        self.agents.attempt(
            AttemptRequest {
                number: 1,
                agent,
                prompt,
                watchdog: self.watchdog,
                ..AttemptRequest::default()
            },
            listener.clone(),
        )?;
        let summary = listener.0.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(summary
            .failure()
            .map_or_else(|| Ok(summary.final_text().to_owned()), |it| Err(it.message.clone())))
    }
}

#[derive(Default)]
struct Listener(Mutex<EventSummary>);

impl Overseer for Listener {
    fn event(&self, event: &Event) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).observe(event);
    }
}
