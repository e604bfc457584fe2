//! Scripts that stand in for agents with a protocol of their own.

use serde_json::Value;

use super::Env;

/// Returns a project with the agent `acp/mine`, which is `acp_agent.sh`. `cases` are arms of its
/// shell `case` on each line that it reads, and come before its usual answers.
pub fn acp(cases: &str) -> Env {
    let env = Env::new();
    let script = include_str!("acp_agent.sh").replace("#CASES", cases);
    env.script("../bin/mine", &script);
    configure_acp(&env, "");
    env
}

/// Writes the settings of `acp/mine`, with these further keys.
pub fn configure_acp(env: &Env, keys: &str) {
    let table = format!("[agents.'acp/mine']\ncmd = 'mine'\n{keys}\n[general]\nmax_retries = 0\n");
    env.write_trusted(".agent/ralph-workflow.toml", table);
}

/// Returns the messages that `acp/mine` has been sent.
pub fn sent_to_acp(env: &Env) -> Vec<Value> {
    let parse = |line: &str| serde_json::from_str(line).unwrap();
    env.note("sent").lines().map(parse).collect()
}

/// Installs a stand-in for Antigravity, which like that does nothing without a terminal. In `work`,
/// its last argument is `$prompt`, and `log TEXT` adds to its log.
pub fn install_agy(env: &Env, work: &str) {
    let start = r#"[ -t 0 ] && [ -t 1 ] && : </dev/tty || exit 0
printf '%s\n' "$@" >"$NOTES/args"; for prompt; do :; done
logs=~/.gemini/antigravity-cli
log() { mkdir -p "$logs"; echo "E1225 10:00:00 log.go:9] $1" >>"$logs/cli.log"; }"#;
    env.script("../bin/agy", &format!("{start}\n{work}"));
}
