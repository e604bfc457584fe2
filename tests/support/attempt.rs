//! An attempt in which the test takes the place of the agent, and calls the tools itself.

use std::process::Child;

use serde_json::{Value, json};

use crate::support::mcp::ask;
use crate::support::{Env, Output, RALPH};

/// The stand-in's script, which passes on the tools' address and token, and then waits.
const WAIT: &str = r#"rm -f "$RALPH_ARTIFACT"
    echo "$RALPH_MCP_ENDPOINT $RALPH_MCP_TOKEN" >"$NOTES/endpoint"
    cat "$NOTES/go"; echo RALPH_COMPLETE; exit"#;

/// A stand-in that waits, while the test calls the tools in its place.
pub struct Attempt<'a> {
    env: &'a Env,
    /// The running `ralph`.
    pub ralph: Child,
    /// The `HOST:PORT` of the run's MCP server.
    pub address: String,
    /// The header line that carries the attempt's token.
    pub bearer: String,
}

impl<'a> Attempt<'a> {
    /// Starts a loop of one iteration, and waits for its attempt.
    pub fn in_loop(env: &'a Env) -> Self {
        Self::of(env, &["run", "Look.", "-n", "1"])
    }

    /// Starts `ralph` with `args`, and waits for its first attempt.
    pub fn of(env: &'a Env, args: &[&str]) -> Self {
        env.agent(&format!("*) {WAIT} ;;"));
        env.sh("cd $NOTES; rm -f endpoint go; mkfifo endpoint go");
        let mut attempt = Self {
            env,
            ralph: env.start(env.command(RALPH).args(args)),
            address: String::new(),
            bearer: String::new(),
        };
        attempt.await_next();
        attempt
    }

    /// Waits for the next attempt, and takes its address and token.
    pub fn await_next(&mut self) {
        let endpoint = self.env.note("endpoint");
        let (url, token) = endpoint.trim().split_once(' ').unwrap();
        self.address = url.split('/').nth(2).unwrap().to_owned();
        self.bearer = format!("Authorization: Bearer {token}\r\n");
    }

    /// Calls a tool, and returns the whole reply as JSON text.
    pub fn call(&self, name: &str, arguments: Value) -> String {
        ask(
            &self.address,
            &self.bearer,
            "tools/call",
            json!({"name": name, "arguments": arguments}),
        )
        .to_string()
    }

    /// Lets the stand-in end, and waits for `ralph`.
    pub fn finish(self) -> Output {
        self.env.write("../notes/go", "");
        Output::wait(self.ralph)
    }
}
