//! A running `ralph-mcp`, and a plain HTTP client for it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Child;

use serde_json::{Value, json};

use super::{Env, assert_has, require};

pub const RALPH_MCP: &str = env!("CARGO_BIN_EXE_ralph-mcp");

pub struct Mcp {
    pub env: Env,
    /// `HOST:PORT`.
    pub address: String,
    pub child: Child,
}

impl Mcp {
    pub fn start(env: Env) -> Self {
        let mut child = env.start(env.command(RALPH_MCP).args(["--port", "0"]));
        let mut url = String::new();
        BufReader::new(child.stdout.take().unwrap())
            .read_line(&mut url)
            .unwrap();
        let Some(address) = url.split('/').nth(2) else {
            panic!("{}", super::Output::wait(child).stderr)
        };
        Self {
            address: address.to_owned(),
            env,
            child,
        }
    }

    pub fn post(&self, headers: &str, body: &str) -> (u16, String) {
        exchange(&self.address, "POST /mcp", headers, body)
    }

    pub fn ask(&self, method: &str, params: Value) -> Value {
        ask(&self.address, "", method, params)
    }

    pub fn tools(&self) -> Vec<String> {
        names(&self.ask("tools/list", json!({})))
    }

    /// The text of a call that must go well.
    #[track_caller]
    pub fn text(&self, name: &str, arguments: Value) -> String {
        let reply = self.ask("tools/call", json!({"name": name, "arguments": arguments}));
        assert_eq!(reply["result"]["isError"], false, "{reply}");
        reply["result"]["content"][0]["text"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    #[track_caller]
    pub fn json(&self, name: &str, arguments: Value) -> Value {
        serde_json::from_str(&self.text(name, arguments)).unwrap()
    }

    #[track_caller]
    pub fn refuses(&self, name: &str, arguments: Value, words: &str) {
        let reply = self.ask("tools/call", json!({"name": name, "arguments": arguments}));
        assert_eq!(reply["result"]["isError"], true, "{reply}");
        assert_has(
            reply["result"]["content"][0]["text"].as_str().unwrap(),
            words,
        );
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = rustix::process::kill_process(
                rustix::process::Pid::from_child(&self.child),
                rustix::process::Signal::TERM,
            );
        }
        let _ = self.child.wait();
    }
}

pub fn names(reply: &Value) -> Vec<String> {
    reply["result"]["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].as_str().unwrap().to_owned())
        .collect()
}

pub fn ask(address: &str, headers: &str, method: &str, params: Value) -> Value {
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    let (_, reply) = exchange(address, "POST /mcp", headers, &request.to_string());
    serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1)
        .unwrap_or_else(|_| panic!("{reply}"))
}

/// Returns the status, and the whole response. Each of `headers` ends its line, and replaces a
/// default one.
pub fn exchange(address: &str, line: &str, headers: &str, body: &str) -> (u16, String) {
    let usual = [
        ("Host", address.to_owned()),
        ("Content-Length", body.len().to_string()),
    ];
    let usual: String = usual
        .iter()
        .filter(|it| !headers.contains(it.0))
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    let mut stream = TcpStream::connect(address).unwrap();
    let mut reply = String::new();
    stream.set_read_timeout(Some(crate::DEADLINE)).unwrap();
    write!(stream, "{line} HTTP/1.0\r\n{usual}{headers}\r\n{body}").unwrap();
    stream.read_to_string(&mut reply).unwrap();
    (reply[9..12].parse().unwrap(), reply)
}

/// The folder with the reference server and the official client. It puts Node on the test's PATH.
pub fn peers(env: &Env) -> PathBuf {
    let agents = std::env::var_os("AGENTS_DIR")
        .and_then(|it| std::fs::canonicalize(it).ok())
        .filter(|it| it.join("mcp/bin/mcp").exists());
    require("`mcp` in AGENTS_DIR", agents.is_some());
    let agents = agents.unwrap();
    env.link(agents.join("node/bin/node"));
    agents.join("mcp")
}
