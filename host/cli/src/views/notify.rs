//! Tells a command or a webhook of the user's when a run ends, waits or needs someone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use ralph_model::ports::Observer;
use ralph_model::text::headline;
use ralph_model::{Event, IterationResult, Record, Recovery, RunResult, Step, Verdict};
use ralph_process::{Command, Sandbox, secrets};
use serde_json::{Value, json};

use crate::display;

const TIME_LIMIT: Duration = Duration::from_secs(15);

pub(super) struct Notifier {
    /// A notification needs what the sandbox withholds, such as the desktop's bus.
    unconfined: Sandbox,
    project: PathBuf,
    run: String,
    targets: Vec<String>,
    /// One outage is one notification, however many waits it takes.
    is_waiting: AtomicBool,
    is_loop: bool,
    /// The agents that rest, each with whether the user has been told.
    resting: Mutex<BTreeMap<String, bool>>,
}

impl Notifier {
    pub(super) fn new(
        unconfined: Sandbox,
        project: &Path,
        run: &str,
        targets: &[String],
        is_loop: bool,
    ) -> Self {
        Self {
            unconfined,
            project: project.to_owned(),
            run: run.to_owned(),
            targets: targets.into(),
            is_waiting: false.into(),
            is_loop,
            resting: Mutex::default(),
        }
    }

    /// Tells once of each resting agent whose place `agent` takes.
    fn tell_of_fallback(&self, agent: &str) {
        let mut resting = self.resting.lock().unwrap_or_else(PoisonError::into_inner);
        for (other, is_told) in resting.iter_mut().filter(|(other, _)| *other != agent) {
            if !std::mem::replace(is_told, true) {
                let message =
                    format!("`{other}` has trouble with its provider, so `{agent}` takes over");
                self.send("provider", &message, None);
            }
        }
    }

    fn send(&self, event: &str, message: &str, result: Option<RunResult>) {
        let (project, message) = (self.project.to_string_lossy(), secrets::mask(message));
        let text = format!(
            "ralph in {project}: {}",
            headline(&display::plain(&message), 1000)
        );
        // Slack reads `text`, and Discord `content`.
        let body = json!({ "event": event, "run": self.run, "project": project, "result": result, "message": message, "text": text, "content": text });
        for target in &self.targets {
            let is_url = target.starts_with("https://") || target.starts_with("http://");
            if let Err(fault) = if is_url {
                post(target, &body)
            } else {
                self.call(target, event, &text, &body)
            } {
                display::warning(&format!("failed to notify: {fault}"));
            }
        }
    }

    /// Not from the project's directory, where an agent could have changed a script.
    fn call(&self, line: &str, event: &str, text: &str, body: &Value) -> Result<(), String> {
        let command = Command::new(
            "/bin/sh",
            std::env::home_dir()
                .filter(|it| it.is_dir())
                .unwrap_or_else(|| "/".into()),
        )
        .args(["-c", line])
        .env("RALPH_EVENT", event)
        .env("RALPH_MESSAGE", text)
        .stdin(format!("{body}\n"))
        .time_limit(TIME_LIMIT)
        .interruptible(false);
        match self
            .unconfined
            .output(&command)
            .map_err(|error| error.to_string())?
        {
            output if output.succeeded() => Ok(()),
            output => Err(format!(
                "the command {}: {}",
                output.exit,
                headline(&String::from_utf8_lossy(&output.stderr), 200)
            )),
        }
    }
}

/// The error never names the URL, which is often a secret.
fn post(url: &str, body: &Value) -> Result<(), String> {
    let sent = ralph_util::http::client(TIME_LIMIT)
        .post(url)
        .content_type("application/json")
        .send(body.to_string());
    sent.map(drop).map_err(|error| {
        format!(
            "the webhook gave {}",
            error.to_string().replace(url, "its URL")
        )
    })
}

impl Observer for Notifier {
    fn record(&self, record: &Record) {
        match &record.step {
            Step::AttemptEnded {
                verdict: Verdict::Answered(_),
                ..
            } => self.is_waiting.store(false, Ordering::Relaxed),
            Step::Waiting {
                agent,
                until,
                cause,
            } if !self.is_waiting.swap(true, Ordering::Relaxed) => {
                self.send("waiting", &display::waiting(agent, *until, cause), None);
            }
            Step::RecoveryChosen {
                agent,
                recovery: Recovery::Rest { .. },
                ..
            } => {
                let mut resting = self.resting.lock().unwrap_or_else(PoisonError::into_inner);
                resting.entry(agent.clone()).or_default();
            }
            Step::AttemptStarted { agent, model, .. } => {
                self.tell_of_fallback(&ralph_model::agent_id(agent, model.as_deref()));
            }
            Step::OverageBegan { agent } => {
                self.send("provider", &ralph_model::overage_remark(agent), None);
            }
            Step::IterationEnded {
                result: IterationResult::Parked | IterationResult::Blocked,
                reason,
                ..
            } => self.send("attention", reason, None),
            // That is every healthy tick of a schedule.
            Step::RunStopped { ending, .. }
                if ending.result == RunResult::Paused && self.is_loop => {}
            Step::RunStopped { ending, .. } => {
                self.send(
                    "ended",
                    &format!("{}: {}", ending.result, ending.reason),
                    Some(ending.result),
                );
            }
            _ => {}
        }
    }

    fn event(&self, _: &Event) {}
}
