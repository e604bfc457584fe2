//! An observer: it posts a run's news to Slack. The run never waits for it.

use ralph_plugin_sdk::service::{self, HttpRequest};
use ralph_plugin_sdk::{Observer, RunEvent, export_observer};
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct Settings {
    base_url: Option<String>,
}

/// Escapes Slack's markup, so that an agent's words cannot make a link or call `<!channel>`.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

struct Slack;

impl Observer for Slack {
    fn observe(events: &[RunEvent]) -> Result<(), String> {
        // Only the events that a person would want to hear of have a summary.
        let line = |it: &RunEvent| Some(format!("{}: {}", it.project, it.summary.as_ref()?));
        let lines: Vec<String> = events.iter().filter_map(line).collect();
        if lines.is_empty() {
            return Ok(());
        }
        let settings: Settings = service::settings()?;
        let base = settings.base_url.as_deref();
        let base = base.unwrap_or("https://hooks.slack.com");
        // The host puts the webhook's secret in place of `{key}`.
        let url = format!("{}/services/{{key}}", base.trim_end_matches('/'));
        let message = json!({"text": escape(&lines.join("\n"))});
        let request = HttpRequest::new("POST", url).with_json(&message);
        request.send()?.error_for_status()?;
        Ok(())
    }
}

export_observer!(Slack);
