//! Gives an agent one prompt, apart from any run.

use std::path::Path;
use std::sync::{Arc, Mutex};

use ralph_agents::PluginAgents;
use ralph_config::Configuration;
use ralph_model::ports::{Agents, AttemptObserver, AttemptRequest};
use ralph_model::{Agent, Diagnostic, Event, EventSummary, Halt, WatchdogSettings};
use ralph_process::{Sandbox, Scratch};
use ralph_util::lock;

use crate::app::App;

/// Runs agents for single prompts, in a sandbox that cannot write the project.
pub struct OneShot {
    /// The agents, with their sandbox.
    pub agents: PluginAgents,
    /// The time limits of each prompt.
    pub watchdog: WatchdogSettings,
    _logs: Scratch,
}

/// What an agent has made of one prompt.
#[derive(Default)]
pub struct Reply {
    /// The agent's answer or its failure, with its session and what it has used.
    pub summary: EventSummary,
    /// How many of its events showed work.
    pub progress_events: u64,
    /// Whether it has called a tool.
    pub used_tools: bool,
}

impl OneShot {
    /// Sets up the sandbox. A whole prompt gets as long as a run lets an agent be idle.
    pub fn new(app: &App, configuration: &Configuration) -> Result<Self, Diagnostic> {
        let logs = Scratch::new(&app.home)?;
        let sandbox = app.sandbox(&configuration.sandbox())?.apart_from_runs();
        app.check_sandbox(&sandbox)?;
        let mut watchdog = configuration.watchdog();
        watchdog.session_ceiling = watchdog.idle;
        let agents = agents_in(app, sandbox, &app.project.root, logs.path());
        Ok(Self {
            agents,
            watchdog,
            _logs: logs,
        })
    }

    /// Gives `agent` the prompt, and waits for it to finish.
    pub fn ask(&self, agent: Agent, prompt: String) -> Result<Reply, Halt> {
        let request = AttemptRequest {
            number: 1,
            agent,
            prompt,
            watchdog: self.watchdog,
            ..AttemptRequest::default()
        };
        attempt(&self.agents, request)
    }
}

/// Agents that work in `project` with none of the user's MCP servers.
pub(crate) fn agents_in(app: &App, sandbox: Sandbox, project: &Path, logs: &Path) -> PluginAgents {
    PluginAgents {
        runtime: app.runtime.clone(),
        services: Arc::default(),
        sandbox,
        project: project.to_owned(),
        logs: logs.to_owned(),
        directories: Vec::new(),
    }
}

/// Makes one attempt, and sums up its events.
pub(crate) fn attempt(agents: &PluginAgents, request: AttemptRequest) -> Result<Reply, Halt> {
    let recorder = Arc::new(ReplyRecorder::default());
    agents.attempt(request, recorder.clone())?;
    Ok(std::mem::take(&mut lock(&recorder.0)))
}

#[derive(Default)]
struct ReplyRecorder(Mutex<Reply>);

impl AttemptObserver for ReplyRecorder {
    fn event(&self, event: &Event) {
        let mut reply = lock(&self.0);
        reply.summary.observe(event);
        reply.progress_events += u64::from(event.is_progress());
        reply.used_tools |= matches!(event, Event::ToolCall { .. });
    }
}
