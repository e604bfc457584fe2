//! How a program finds the attempt's MCP endpoint.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ralph_model::Event;
use ralph_model::ports::AttemptObserver;
use serde_json::{Value, json};

use crate::support::{Project, assert_has, recording, request};

/// An observer that lists the tools as Antigravity would, while the attempt lasts.
struct Client {
    /// The attempt's directory, in which its scratch directory lies.
    logs: PathBuf,
    /// The file from which it took the endpoint, and the list of tools.
    found: OnceLock<(PathBuf, String)>,
}

fn find_settings(path: &Path) -> Option<PathBuf> {
    if path.ends_with(".agents/mcp_config.json") {
        return Some(path.to_owned());
    }
    let mut entries = path.read_dir().ok()?.flatten();
    entries.find_map(|entry| find_settings(&entry.path()))
}

impl AttemptObserver for Client {
    fn event(&self, _: &Event) {
        self.found.get_or_init(|| {
            let file = find_settings(&self.logs).unwrap();
            let settings: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
            let server = &settings["mcpServers"]["ralph"];
            let config = ralph_util::http::config().proxy(None);
            let client = config.timeout_global(Some(Duration::from_secs(60))).build();
            let response = (client
                .new_agent()
                .post(server["serverUrl"].as_str().unwrap()))
            .header(
                "authorization",
                server["headers"]["Authorization"].as_str().unwrap(),
            )
            .content_type("application/json")
            .send(r#"{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}"#);
            (file, response.unwrap().body_mut().read_to_string().unwrap())
        });
    }
}

#[test]
fn antigravity_finds_the_endpoint_in_a_directory_that_it_is_given() {
    let project = Project::new();
    let client = Arc::new(Client {
        logs: project.agents.logs.join("0"),
        found: OnceLock::new(),
    });
    let output = recording("RALPH_COMPLETE\n", "", 0);
    let started = project
        .agents
        .dry_run(request("agy"), client.clone(), output);
    let (file, tools) = client.found.get().unwrap();
    assert_has(tools, r#""report_progress""#);
    let directory = file.ancestors().nth(2).unwrap();
    let flag = format!(r#""--add-dir","{}/""#, directory.display());
    assert_has(&json!(started.unwrap())["command"].to_string(), &flag);
}
