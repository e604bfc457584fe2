//! Notifies a command or a webhook of the user's when a run ends, waits or needs a person.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use ralph_compat::Warn;
use ralph_config::Mode;
use ralph_model::ports::Observer;
use ralph_model::text::headline;
use ralph_model::{Event, IterationResult, Record, Recovery, RunResult, Step, Verdict, agent_id};
use ralph_process::{Command, Sandbox, sanitize, secrets};
use ralph_util::lock;
use serde_json::{Value, json};

use crate::checkout::UserCheckout;
use crate::receipt::waiting;
use crate::run::RunSpec;

const TIME_LIMIT: Duration = Duration::from_secs(15);

/// Sends a run's notifications.
pub(super) struct Notifier {
    /// Runs commands unconfined, since they need what the sandbox withholds, such as D-Bus.
    sandbox: Sandbox,
    project: PathBuf,
    run: String,
    /// Shell lines and URLs.
    targets: Vec<String>,
    is_loop: bool,
    outage: Mutex<Outage>,
    warn: Warn,
}

/// What the user has been told of providers' trouble, so that they are told only once.
#[derive(Default)]
struct Outage {
    /// Whether they know that the run is waiting. An agent's answer ends that.
    is_wait_reported: bool,
    /// The agents that have had a cooldown, each with whether they know that another took over.
    cooling_down: BTreeMap<String, bool>,
}

impl Notifier {
    pub(super) fn new(spec: &RunSpec, user: &UserCheckout, run: &str, warn: Warn) -> Self {
        Self {
            sandbox: user.sandbox.unconfined(),
            project: user.project.clone(),
            run: run.to_owned(),
            targets: spec.workflow.notify.clone(),
            is_loop: matches!(spec.flags.mode, Mode::Loop(_)),
            outage: Mutex::default(),
            warn,
        }
    }

    fn send(&self, event: &str, message: &str, result: Option<RunResult>) {
        let project = self.project.to_string_lossy();
        let message = secrets::mask(message);
        let text = format!(
            "ralph in {project}: {}",
            headline(&sanitize(&message), 1000)
        );
        // Slack reads `text`, and Discord `content`.
        let body = json!({
            "event": event, "run": self.run, "project": project, "result": result,
            "message": message, "text": text, "content": text,
        });
        for target in &self.targets {
            let is_url = target.starts_with("https://") || target.starts_with("http://");
            let failure = if is_url {
                post(target, &body)
            } else {
                self.call(target, event, &text, &body)
            };
            if let Some(failure) = failure {
                (self.warn)(format!("failed to notify: {failure}"));
            }
        }
    }

    /// Runs a shell line, and returns why it failed if it did. It does not run in the project,
    /// where an agent could have changed a script.
    fn call(&self, line: &str, event: &str, text: &str, body: &Value) -> Option<String> {
        let home = std::env::home_dir().filter(|it| it.is_dir());
        let command = Command::new("/bin/sh", home.unwrap_or("/".into()))
            .args(["-c", line])
            .env("RALPH_EVENT", event)
            .env("RALPH_MESSAGE", text)
            .stdin(format!("{body}\n"))
            .time_limit(TIME_LIMIT)
            .interruptible(false);
        match self.sandbox.output(&command) {
            Ok(output) if output.succeeded() => None,
            Ok(output) => {
                let said = headline(&String::from_utf8_lossy(&output.stderr), 200);
                Some(format!("the command {}: {said}", output.exit))
            }
            Err(error) => Some(error.to_string()),
        }
    }
}

/// Posts to a webhook, and returns why that failed if it did, without the URL, which is a secret.
fn post(url: &str, body: &Value) -> Option<String> {
    let request = ralph_util::http::client(TIME_LIMIT)
        .post(url)
        .content_type("application/json");
    let error = request.send(body.to_string()).err()?.to_string();
    Some(format!(
        "the webhook gave {}",
        error.replace(url, "its URL")
    ))
}

impl Observer for Notifier {
    fn record(&self, record: &Record) {
        let mut outage = lock(&self.outage);
        match &record.step {
            Step::AttemptEnded {
                verdict: Verdict::Answered(_),
                ..
            } => outage.is_wait_reported = false,
            Step::Waiting {
                agent,
                until,
                cause,
            } if !outage.is_wait_reported => {
                outage.is_wait_reported = true;
                self.send("waiting", &waiting(agent, *until, cause), None);
            }
            Step::RecoveryChosen {
                agent,
                recovery: Recovery::Cooldown { .. },
                ..
            } => {
                outage.cooling_down.entry(agent.clone()).or_default();
            }
            Step::AttemptStarted { agent, model, .. } => {
                let agent = agent_id(agent, model.as_deref());
                for (other, is_reported) in &mut outage.cooling_down {
                    if *other != agent && !*is_reported {
                        *is_reported = true;
                        let message = format!(
                            "`{other}` has trouble with its provider, so `{agent}` takes over"
                        );
                        self.send("provider", &message, None);
                    }
                }
            }
            Step::OverageBegan { agent } => {
                self.send("provider", &ralph_journal::overage_remark(agent), None)
            }
            Step::IterationEnded {
                result: IterationResult::Parked | IterationResult::Blocked,
                reason,
                ..
            } => self.send("attention", reason, None),
            // Every healthy tick of a scheduled loop ends so.
            Step::RunStopped { ending, .. }
                if ending.result == RunResult::Paused && self.is_loop => {}
            Step::RunStopped { ending, .. } => {
                let message = format!("{}: {}", ending.result, ending.reason);
                self.send("ended", &message, Some(ending.result));
            }
            _ => {}
        }
    }

    fn event(&self, _: &Event) {}
}
