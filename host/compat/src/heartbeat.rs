//! Tells Ralph Workflow Pro, if that has started this process, that the run is alive.

use std::path::Path;
use std::sync::mpsc;
use std::sync::mpsc::{RecvTimeoutError, Sender};
use std::time::Duration;

use ralph_model::ports::ProjectFiles;
use ralph_model::text;
use ralph_util::env::path_variable;
use ralph_workspace::ConfinedFiles;
use serde_json::{Value, json};

const BEAT_PERIOD: Duration = Duration::from_secs(5);
/// How often a marker file that is missing or broken is looked for again.
const MARKER_PERIOD: Duration = Duration::from_secs(2);
const DEFAULT_PORT: u64 = 7432;

/// A thread that posts heartbeats until this is dropped.
pub struct Heartbeat {
    _stop_on_drop: Sender<()>,
}

/// The request that makes one heartbeat.
struct Beat {
    url: String,
    body: String,
}

impl Heartbeat {
    /// Starts the thread, if Pro's variable is set. A marker alone could have come with a clone.
    pub fn start(project: &Path) -> Option<Self> {
        path_variable("RALPH_WORKFLOW_PRO")?;
        let files = ConfinedFiles::open(project).ok()?;
        let (sender, stopped) = mpsc::channel();
        // Read now if it is there, before an agent could change it.
        let mut beat = read_marker(&files);
        std::thread::spawn(move || {
            let config = ralph_util::http::config().timeout_global(Some(BEAT_PERIOD));
            let client = config.proxy(None).max_redirects(0).build().new_agent();
            loop {
                let mut pause = MARKER_PERIOD;
                if let Some(Beat { url, body }) = &beat {
                    let sent = client.post(url).content_type("application/json").send(body);
                    if matches!(sent, Err(ureq::Error::StatusCode(401 | 404))) {
                        return;
                    }
                    pause = BEAT_PERIOD;
                }
                if stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
                beat = beat.or_else(|| read_marker(&files));
            }
        });
        Some(Self {
            _stop_on_drop: sender,
        })
    }
}

/// Reads the marker file, in which Pro says where heartbeats go.
fn read_marker(files: &ConfinedFiles) -> Option<Beat> {
    let read = |name: &str| Some(text::decode(&files.read(name.as_ref(), 64 << 10).ok()??));
    let non_blank = |text: &str| Some(text.trim().to_owned()).filter(|it| !it.is_empty());
    let marker: Value = serde_json::from_str(&read(".ralph/run.json")?).ok()?;
    let token = marker["heartbeatToken"].as_str().and_then(non_blank);
    let body = json!({
        "run_id": non_blank(marker["runId"].as_str()?)?,
        "token": token.or_else(|| non_blank(&read(".ralph/heartbeat_token")?))?,
        "status": "running", "pid": std::process::id(), "metadata": {},
    });
    let port = marker["port"].as_u64().unwrap_or(DEFAULT_PORT);
    Some(Beat {
        url: format!("http://localhost:{port}/api/heartbeat"),
        body: body.to_string(),
    })
}
