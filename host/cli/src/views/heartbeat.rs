//! Tells Ralph Workflow Pro, which has started this process, that it is alive.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use ralph_model::ports::{Observer, ProjectFiles};
use ralph_model::{Event, Record, text};
use ralph_workspace::ConfinedFiles;
use serde_json::{Value, json};

const PERIOD: Duration = Duration::from_secs(5);
const MARKER_PERIOD: Duration = Duration::from_secs(2);
const USUAL_PORT: u64 = 7432;

/// It beats until it is dropped.
pub(super) struct Heartbeat {
    _alive: Sender<()>,
}

impl Heartbeat {
    /// Only under Pro: a marker alone could have come with a clone.
    pub(super) fn start(project: &Path) -> Option<Self> {
        crate::machine::variable("RALPH_WORKFLOW_PRO")?;
        let (files, (alive, stopped)) = (ConfinedFiles::open(project).ok()?, mpsc::channel());
        // Before any agent runs, where it is there already.
        let mut beat = read_marker(&files);
        std::thread::spawn(move || {
            let client = ureq::Agent::config_builder()
                .timeout_global(Some(PERIOD))
                .proxy(None)
                .max_redirects(0)
                .build()
                .new_agent();
            loop {
                let sent = beat.as_ref().map(|(url, body)| {
                    client.post(url).content_type("application/json").send(body)
                });
                let is_unwanted = matches!(sent, Some(Err(ureq::Error::StatusCode(401 | 404))));
                let pause = if beat.is_some() {
                    PERIOD
                } else {
                    MARKER_PERIOD
                };
                if is_unwanted || stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
                beat = beat.or_else(|| read_marker(&files));
            }
        });
        Some(Self { _alive: alive })
    }
}

/// The URL and the body. A marker that is missing or broken is no error.
fn read_marker(files: &ConfinedFiles) -> Option<(String, String)> {
    let read = |name: &str| Some(text::decode(&files.read(name.as_ref(), 64 << 10).ok()??));
    let marker: Value = serde_json::from_str(&read(".ralph/run.json")?).ok()?;
    let filled = |text: &str| Some(text.trim().to_owned()).filter(|it| !it.is_empty());
    let token = marker["heartbeatToken"]
        .as_str()
        .and_then(filled)
        .or_else(|| filled(&read(".ralph/heartbeat_token")?))?;
    let body = json!({"run_id": filled(marker["runId"].as_str()?)?, "token": token, "status": "running", "pid": std::process::id(), "metadata": {}});
    Some((
        format!(
            "http://localhost:{}/api/heartbeat",
            marker["port"].as_u64().unwrap_or(USUAL_PORT)
        ),
        body.to_string(),
    ))
}

impl Observer for Heartbeat {
    fn record(&self, _: &Record) {}
    fn event(&self, _: &Event) {}
}
