//! A work source and an observer that uses `service-host` as its settings say.

use ralph_plugin_sdk::service::{self, HttpRequest};
use ralph_plugin_sdk::{
    ItemUpdate, Observer, Page, RunEvent, WorkSource, export_observer, export_work_source,
};
use serde_json::{Value, json};

struct Courier;

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Sends the request that `described` describes, and returns the response as a line.
fn send(described: &Value) -> Result<String, String> {
    let mut request = HttpRequest::new(text(&described["method"]), text(&described["url"]));
    for (name, value) in described["headers"].as_object().into_iter().flatten() {
        request = request.with_header(name, text(value));
    }
    request.body = text(&described["body"]).into();
    let response = request.send()?;
    let body = String::from_utf8_lossy(&response.body);
    Ok(format!("{} {body} {:?}", response.status, response.headers))
}

/// With a `request` or a `behaviour` it fails with what came of that. Otherwise it posts the events
/// to `base_url`, with the key as the path.
impl Observer for Courier {
    fn observe(events: &[RunEvent]) -> Result<(), String> {
        let settings: Value = service::settings()?;
        match text(&settings["behaviour"]) {
            "trap" => panic!("on purpose"),
            "read-file" => return Err(format!("{:?}", service::read_file("a"))),
            _ if settings["request"].is_object() => return Err(send(&settings["request"])?),
            _ => {}
        }
        let events = events.iter().map(|event| {
            json!({
                "run": event.run, "project": event.project, "kind": event.kind,
                "summary": event.summary, "details": event.details,
            })
        });
        let path = settings["api_key_env"].as_str().map_or("", |_| "{key}");
        let url = format!("{}/{path}", text(&settings["base_url"]));
        let request = HttpRequest::new("POST", url).with_json(&events.collect());
        request.send()?.error_for_status().map(drop)
    }
}

/// Listing runs `program` with `-c` and `script`, and fails with what came of that.
impl WorkSource for Courier {
    fn list(_: Option<&str>) -> Result<Page, String> {
        let settings: Value = service::settings()?;
        let args = ["-c".to_owned(), text(&settings["script"]).to_owned()];
        Err(
            match service::run_program(text(&settings["program"]), &args)? {
                Some(output) => format!("{}: {}", output.succeeded, output.stdout),
                None => "not installed".to_owned(),
            },
        )
    }

    fn describe(_: &str) -> Result<Value, String> {
        Ok(json!({}))
    }

    fn claim(_: &str, _: &str) -> Result<bool, String> {
        Ok(false)
    }

    fn update(_: &str, _: &ItemUpdate) -> Result<(), String> {
        Ok(())
    }
}

export_observer!(Courier);
export_work_source!(Courier);
