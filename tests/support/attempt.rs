//! An attempt in which the test takes the place of the agent, and calls the tools itself.

use std::process::Child;

use serde_json::{Value, json};

use crate::support::mcp::ask;
use crate::support::{Env, Output, RALPH};

const WAIT: &str = r#"rm -f "$RALPH_ARTIFACT"; echo "$RALPH_MCP_ENDPOINT $RALPH_MCP_TOKEN" >"$NOTES/endpoint"; cat "$NOTES/go"; echo RALPH_COMPLETE; exit"#;

/// A stand-in that waits, while the test calls the tools in its place.
pub struct Attempt<'a> {
    env: &'a Env,
    pub ralph: Child,
    pub address: String,
    pub bearer: String,
}

impl<'a> Attempt<'a> {
    pub fn in_loop(env: &'a Env) -> Self {
        Self::of(env, &["run", "Look.", "-n", "1"])
    }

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

    pub fn await_next(&mut self) {
        let told = self.env.note("endpoint");
        let (url, token) = told.trim().split_once(' ').unwrap();
        (self.address, self.bearer) = (
            url.split('/').nth(2).unwrap().to_owned(),
            format!("Authorization: Bearer {token}\r\n"),
        );
    }

    pub fn call(&self, name: &str, arguments: Value) -> String {
        ask(
            &self.address,
            &self.bearer,
            "tools/call",
            json!({"name": name, "arguments": arguments}),
        )
        .to_string()
    }

    pub fn finish(self) -> Output {
        self.env.write("../notes/go", "");
        Output::wait(self.ralph)
    }
}
