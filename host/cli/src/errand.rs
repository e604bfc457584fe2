//! One question to an agent, apart from any run. It cannot write the project.

use std::sync::{Arc, Mutex, PoisonError};

use ralph_agents::PluginAgents;
use ralph_config::Configuration;
use ralph_model::ports::{Agents, AttemptObserver, AttemptRequest};
use ralph_model::{Agent, CostEstimator, Diagnostic, Event, EventSummary, Usage, WatchdogSettings};
use ralph_process::Scratch;

use crate::machine::AppContext;

pub(crate) struct OneShotPrompts {
    pub agents: PluginAgents,
    pub watchdog: WatchdogSettings,
    _logs: Scratch,
}

impl OneShotPrompts {
    pub(crate) fn new(
        machine: &AppContext,
        configuration: &Configuration,
    ) -> Result<Self, Diagnostic> {
        let logs = Scratch::new(&machine.home)?;
        let (sandbox, watchdog) = (
            machine.sandbox(&configuration.sandbox())?.apart_from_runs(),
            configuration.watchdog(),
        );
        machine.check_sandbox(&sandbox)?;
        let agents = PluginAgents {
            directories: Vec::new(),
            runtime: machine.runtime.clone(),
            sandbox,
            project: machine.project.root.clone(),
            services: Arc::default(),
            logs: logs.path().to_owned(),
        };
        Ok(Self {
            agents,
            watchdog: WatchdogSettings {
                session_ceiling: watchdog.idle,
                ..watchdog
            },
            _logs: logs,
        })
    }

    pub(crate) fn ask(&self, agent: Agent, prompt: String) -> Result<Reply, Diagnostic> {
        let estimator = CostEstimator::for_agent(&agent);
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
        let answer = || Ok(summary.final_text().to_owned());
        Ok(Reply {
            text: summary
                .failure()
                .map_or_else(answer, |it| Err(it.message.clone())),
            usage: summary.usage(None).map(|it| estimator.complete(it)),
        })
    }
}

/// What an agent has answered, and what that took.
pub(crate) struct Reply {
    /// The error is the agent's failure.
    pub text: Result<String, String>,
    pub usage: Option<Usage>,
}

#[derive(Default)]
struct Listener(Mutex<EventSummary>);

impl AttemptObserver for Listener {
    fn event(&self, event: &Event) {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .observe(event);
    }
}
