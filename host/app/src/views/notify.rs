//! Notifies a command or a webhook of the user's when a run ends, waits or needs a person.

use std::path::PathBuf;
use std::time::Duration;

use ralph_compat::Warn;
use ralph_model::RunResult;
use ralph_model::text::headline;
use ralph_process::{Command, Sandbox, sanitize, secrets};
use serde_json::{Value, json};

use super::news::News;
use crate::checkout::UserCheckout;

const TIME_LIMIT: Duration = Duration::from_secs(15);

/// Sends a run's notifications.
pub(super) struct Notifier {
    /// Runs commands unconfined, since they need what the sandbox withholds, such as D-Bus.
    sandbox: Sandbox,
    project: PathBuf,
    run: String,
    /// Shell lines and URLs.
    targets: Vec<String>,
    warn: Warn,
}

impl Notifier {
    /// Makes a run's notifier, unless it has no target.
    pub(super) fn new(
        targets: &[String],
        user: &UserCheckout,
        run: &str,
        warn: Warn,
    ) -> Option<Self> {
        (!targets.is_empty()).then(|| Self {
            sandbox: user.sandbox.unconfined(),
            project: user.project.clone(),
            run: run.to_owned(),
            targets: targets.to_vec(),
            warn,
        })
    }

    /// Sends the news to each target, if it is of a kind that they get.
    pub(super) fn tell(&self, news: &News) {
        match news {
            News::Started(_) | News::StoryDone { .. } => {}
            News::Waiting(message) => self.send("waiting", message, None),
            News::Provider(message) => self.send("provider", message, None),
            News::Attention { reason, .. } => self.send("attention", reason, None),
            News::Ended { ending, .. } => {
                let message = format!("{}: {}", ending.result, ending.reason);
                self.send("ended", &message, Some(ending.result));
            }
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
