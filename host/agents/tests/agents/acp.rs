//! The `acp` adapter, in conversation with programs that misbehave.

use std::sync::Arc;

use ralph_model::FailureKind::{
    self, Agent, BadSession, Misconfigured, Refused, Transient, UsageLimit,
};
use serde_json::{Value, json};

use crate::support::{Events, Project, assert_has, recording, request};

/// Returns a line that answers a request. The adapter uses the method's name as the id.
fn reply(method: &str, result: Value) -> String {
    format!(
        "{}\n",
        json!({"jsonrpc": "2.0", "id": method, "result": result})
    )
}

fn say(text: &str) -> String {
    let content = json!({"type": "text", "text": text});
    let update = json!({"sessionUpdate": "agent_message_chunk", "content": content});
    let params = json!({"sessionId": "s", "update": update});
    let message = json!({"jsonrpc": "2.0", "method": "session/update", "params": params});
    format!("{message}\n")
}

fn end(reason: &str) -> String {
    reply("session/prompt", json!({ "stopReason": reason }))
}

fn initialized() -> String {
    let capabilities = json!({"loadSession": true, "mcpCapabilities": {"http": true}});
    let result = json!({"protocolVersion": 1, "agentCapabilities": capabilities});
    reply("initialize", result)
}

/// Returns the output of a program that opens a new session, and then prints `rest`.
fn in_session(rest: &[String]) -> String {
    initialized() + &reply("session/new", json!({"sessionId": "s"})) + &rest.concat()
}

/// Makes an attempt with a program that prints so, and exits with 1 if it prints an error. Also
/// returns what the adapter has sent.
fn attempt(session: Option<&str>, stdout: &str, stderr: &str) -> (Arc<Events>, Vec<Value>) {
    let mut request = request("acp");
    request.agent.command = vec!["mine".to_owned()];
    request.session = session.map(String::from);
    let project = Project::new();
    let events = Arc::new(Events::default());
    let recording = recording(stdout, stderr, i32::from(!stderr.is_empty()));
    let started = project.agents.dry_run(request, events.clone(), recording);
    let started = json!(started.unwrap());
    let lines = started["stdin"].as_str().unwrap().lines();
    let sent = lines.map(|line| serde_json::from_str(line).unwrap());
    (events, sent.collect())
}

#[track_caller]
fn check(stdout: &str, stderr: &str, kind: FailureKind, words: &str) {
    let (events, _) = attempt(None, stdout, stderr);
    let failure = events.failure();
    assert_eq!(failure.kind, kind, "{}", failure.message);
    assert_has(&failure.message, words);
}

#[test]
fn a_program_that_fails_in_the_handshake_is_misconfigured_unless_the_cause_will_pass() {
    let forbidden = "no JSON message, which ACP forbids: Usage: mine";
    check("Usage: mine\n", "", Misconfigured, forbidden);
    let early = "before ACP's handshake: no such flag";
    check("", "no such flag\n", Misconfigured, early);
    let newer = reply("initialize", json!({"protocolVersion": 2}));
    check(&newer, "", Misconfigured, "speaks version 2");
    let rejected = initialized() + "{\"id\":null,\"error\":{\"message\":\"Bad\"}}\n";
    check(&rejected, "", Misconfigured, "rejected a request: Bad");
    check("", "ECONNRESET\n", Transient, "handshake: ECONNRESET");
}

#[test]
fn a_stray_line_and_an_empty_turn_are_each_a_clear_failure() {
    let stray = in_session(&["Oops\n".to_owned()]);
    check(
        &stray,
        "",
        Agent,
        "no JSON message, which ACP forbids: Oops",
    );
    let empty = in_session(&[end("end_turn")]);
    check(
        &empty,
        "",
        Agent,
        "ended its turn without a word or a tool call",
    );
}

#[test]
fn a_limit_is_told_apart_from_a_declined_task() {
    let limit = [
        say("You have hit "),
        say("your usage limit."),
        end("end_turn"),
    ];
    check(&in_session(&limit), "", UsageLimit, "usage limit");
    let quota = "429 insufficient_quota\n";
    check(&in_session(&[]), quota, UsageLimit, "insufficient_quota");
    let (events, _) = attempt(None, &in_session(&[end("refusal")]), "");
    assert_eq!(events.failure().kind, Refused);
}

#[test]
fn the_replay_of_a_session_is_no_answer() {
    let output = [
        initialized(),
        say("RALPH_COMPLETE"),
        reply("session/load", Value::Null),
        say("Repaired."),
        end("end_turn"),
    ];
    let (events, sent) = attempt(Some("s"), &output.concat(), "");
    assert_eq!(sent[1]["method"], "session/load");
    assert_eq!(events.answer(), "Repaired.");
}

#[test]
fn a_program_without_capabilities_gets_no_tools_and_no_session_to_continue() {
    let initialized = reply("initialize", json!({"protocolVersion": 1}));
    let opened = reply("session/new", json!({"sessionId": "s"}));
    let output = [initialized.clone(), opened, say("Done."), end("end_turn")];
    let (events, sent) = attempt(None, &output.concat(), "");
    assert_eq!(sent[1]["method"], "session/new");
    assert_eq!(sent[1]["params"]["mcpServers"], json!([]));
    assert_has(&sent[2].to_string(), "Greet.");
    // With no session, the engine gives the next attempt the whole prompt.
    assert!(events.summary().session().is_none());

    let (events, _) = attempt(Some("s"), &initialized, "");
    assert_eq!(events.failure().kind, BadSession);
}
