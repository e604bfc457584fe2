//! Runs the rig's model server by itself, for `openrouter`, an agent that starts no program.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use super::{Env, PYTHON, deadline, require_python, tests_dir};

/// A dummy key in OpenRouter's format.
pub const KEY: &str = "sk-or-v1-0a1b2c3d4e5f6a7b8c9d";

/// A scripted model on loopback, which is stopped on drop.
pub struct Model {
    /// The environment whose agent talks to the model.
    pub env: Env,
    /// The base URL of the model's API.
    pub url: String,
    server: Child,
}

impl Model {
    /// Starts a model that answers with `turns`, and makes `openrouter` the user's agent.
    pub fn serving(mut env: Env, turns: Vec<Value>) -> Self {
        require_python();
        env.write("../script.json", json!({ "turns": turns }).to_string());
        let mut command = env.command(PYTHON);
        command
            .arg("-B")
            .arg(tests_dir().join("agent-rig/model_server.py"));
        command.args(["../script.json", "--log", "../requests.jsonl"]);
        let mut server = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
        let url = deadline::reading(&mut server, move || lines.next().unwrap().unwrap());
        let url = format!("{}/v1", url.trim());
        let notes = env.root.join("notes");
        env.write(
            "../home/.config/ralph-workflow.toml",
            format!(
                "general = {{ agent = 'openrouter', retry_delay_ms = 0, max_retries = 0 }}\n\
                 sandbox.write = [{notes:?}]\n[agents.openrouter]\nbase_url = {url:?}\n"
            ),
        );
        env.variables.push(("OPENROUTER_API_KEY", KEY.to_owned()));
        Self { env, url, server }
    }

    /// Returns the requests that the model has received.
    pub fn requests(&self) -> Vec<Value> {
        let log = self.env.read("../requests.jsonl");
        log.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Returns the tools' results that the last request carried.
    pub fn tool_results(&self) -> Vec<String> {
        let last = self.requests().pop().unwrap();
        let messages = last["body"]["messages"].as_array().unwrap().iter();
        let results = messages.filter(|it| it["role"] == "tool");
        results
            .map(|it| it["content"].as_str().unwrap().to_owned())
            .collect()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

/// Returns a call of a tool, for a turn of the script.
pub fn tool(name: &str, input: Value) -> Value {
    json!({ "name": name, "input": input })
}
