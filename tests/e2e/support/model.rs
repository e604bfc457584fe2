//! The rig's model server by itself, for the agent that is no program.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use super::{Env, PYTHON, skipped_without_python, tests_dir};

pub(crate) const KEY: &str = "sk-or-v1-0a1b2c3d4e5f6a7b8c9d";

pub(crate) struct Model {
    pub env: Env,
    pub url: String,
    server: Child,
}

impl Model {
    /// With `openrouter` as the user's agent. `None` if the test has to be skipped.
    pub(crate) fn serving(mut env: Env, turns: Vec<Value>) -> Option<Self> {
        if skipped_without_python() {
            return None;
        }
        env.write("../script.json", json!({ "turns": turns }).to_string());
        let mut command = env.command(PYTHON);
        command
            .arg("-B")
            .arg(tests_dir().join("agent-rig/model_server.py"));
        command.args(["../script.json", "--log", "../requests.jsonl"]);
        let (mut server, mut url) = (
            command.stdout(Stdio::piped()).spawn().unwrap(),
            String::new(),
        );
        BufReader::new(server.stdout.take().unwrap())
            .read_line(&mut url)
            .unwrap();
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
        Some(Self { env, url, server })
    }

    pub(crate) fn requests(&self) -> Vec<Value> {
        let log = self.env.read("../requests.jsonl");
        log.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// What the tools had answered by the last request.
    pub(crate) fn tool_results(&self) -> Vec<String> {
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

pub(crate) fn tool(name: &str, input: Value) -> Value {
    json!({ "name": name, "input": input })
}
