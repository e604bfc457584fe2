//! Runs `ralph` with the real agent programs, against a scripted model.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::{Env, Output, require, tests_dir};

/// An environment with real agent programs, which `tests/agent-rig` isolates.
pub struct Rig {
    /// The project and the home directory.
    pub env: Env,
    /// Each agent's name, with its model's scripted turns. An agent with no turns has no server.
    pub agents: Vec<(&'static str, Vec<Value>)>,
}

impl Rig {
    /// Makes an environment for these agents, and fails the test if one is not installed.
    pub fn new(agents: Vec<(&'static str, Vec<Value>)>) -> Self {
        for (name, _) in &agents {
            let program = agents_dir().join(name).join("bin").join(name);
            require(&format!("`{name}` in AGENTS_DIR"), program.exists());
        }
        let env = Env::new();
        env.sh("rm -r ~/.config");
        env.write(
            ".agent/ralph-workflow.toml",
            "general.retry_delay_ms = 0\ngeneral.max_retries = 1",
        );
        Self { env, agents }
    }

    /// Runs `command` inside the rig. `options` are for the rig's `with-agent`.
    pub fn run(&self, options: &[&str], command: &[&str]) -> Output {
        let mut names = Vec::new();
        let mut scripts = Vec::new();
        for (name, turns) in &self.agents {
            let script = self.env.root.join(format!("{name}.json"));
            self.env.write(
                &script,
                json!({ "turns": turns, "refuse": turns.is_empty() }).to_string(),
            );
            names.push(*name);
            scripts.push(script.display().to_string());
        }
        // The rig needs our environment to find Python, and does not pass it on to the command.
        let mut rig = Command::new(tests_dir().join("agent-rig/with-agent"));
        rig.current_dir(&self.env.project)
            .stdin(std::process::Stdio::null());
        rig.arg("--agents").arg(agents_dir());
        rig.arg("--state")
            .arg(&self.env.root)
            .args(["--timeout", "300"])
            .args(options);
        Output::of(
            rig.args([names.join(","), scripts.join(",")])
                .arg("--")
                .args(command),
        )
    }

    /// Returns what an agent sent to its model, one request to a line.
    pub fn requests(&self, agent: &str) -> String {
        self.env
            .read(self.env.root.join(format!("model-{agent}.jsonl")))
    }
}

/// Returns the directory in which the rig's `install.sh` has put the agents.
fn agents_dir() -> PathBuf {
    let directory = std::env::var_os("AGENTS_DIR").and_then(|it| std::fs::canonicalize(it).ok());
    require(
        "AGENTS_DIR to name a directory of agents",
        directory.is_some(),
    );
    directory.unwrap()
}
