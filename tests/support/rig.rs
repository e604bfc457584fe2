//! Runs `ralph` with the real agent programs, against a scripted model.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::{Env, Output, require, tests_dir};

pub struct Rig {
    pub env: Env,
    pub agents: Vec<(&'static str, Vec<Value>)>,
}

impl Rig {
    /// Each agent with its model's turns; with none, it has no server.
    pub fn new(agents: Vec<(&'static str, Vec<Value>)>) -> Self {
        let folder = std::env::var_os("AGENTS_DIR").map(PathBuf::from);
        for (name, _) in &agents {
            let is_there = folder
                .as_ref()
                .is_some_and(|it| it.join(name).join("bin").join(name).exists());
            require(&format!("`{name}` in AGENTS_DIR"), is_there);
        }
        let env = Env::new();
        env.sh("rm -r ~/.config");
        env.write(
            ".agent/ralph-workflow.toml",
            "general.retry_delay_ms = 0\ngeneral.max_retries = 1",
        );
        Self { env, agents }
    }

    pub fn run(&self, options: &[&str], command: &[&str]) -> Output {
        let (mut names, mut scripts) = (Vec::new(), Vec::new());
        for (name, turns) in &self.agents {
            let script = self.env.root.join(format!("{name}.json"));
            self.env.write(
                &script,
                json!({ "turns": turns, "refuse": turns.is_empty() }).to_string(),
            );
            names.push(*name);
            scripts.push(script.display().to_string());
        }
        // The rig gives COMMAND an environment of its own; ours only finds the rig its Python.
        let mut rig = Command::new(tests_dir().join("agent-rig/with-agent"));
        rig.current_dir(&self.env.project)
            .stdin(std::process::Stdio::null());
        rig.arg("--agents")
            .arg(std::fs::canonicalize(std::env::var_os("AGENTS_DIR").unwrap()).unwrap());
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

    /// What the agent sent to its model, a request a line.
    pub fn requests(&self, agent: &str) -> String {
        self.env
            .read(self.env.root.join(format!("model-{agent}.jsonl")))
    }
}
