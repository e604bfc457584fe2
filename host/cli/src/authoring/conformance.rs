//! The conformance checks: what every plugin with an interface must do, whatever it is for.

use ralph_engine::Played;
use ralph_model::ports::{BacklogReading, Plugins};
use ralph_model::{Diagnostic, Halt, Interface, Status, StoryUpdate};
use serde_json::{Value, json};

use super::cases::{Attempt, BacklogFile, Case, Given};
use super::harness::{Harness, TestResult};
use super::scripted_service::{Output, Response, ServiceScript};
use super::services::{Call, NOW, ScriptedEvent};

/// The length from which Linux refuses an argument or a variable.
const ARGUMENT_LIMIT: usize = 128 << 10;
/// Output that is not UTF-8, has colours, and has JSON that is broken or of the wrong shape.
const JUNK: &[u8] = b"\xff\xfe\x00\x1b[31m\n\n{\"type\":\n[]\nnull\n7\n{\"type\": 7}\r\n\"";
const FAILURE_KINDS: &str =
    "transient usage-limit offline auth misconfigured context-overflow bad-session stalled agent";

/// A check, which is given the author's cases as samples.
type Check = fn(&Harness, &[Case]) -> Result<(), Halt>;

/// Runs the checks for each of a plugin's interfaces.
pub(crate) fn check_conformance(harness: &Harness, cases: &[Case]) -> Vec<TestResult> {
    use Interface::{Adapter, Guard, Observer, Parser, Policy, Router, Tracker, WorkSource};
    let mut results = Vec::new();
    let mut check = |interface, name: &str, check: Check| {
        if harness.interfaces.contains(&interface) {
            results.push(TestResult {
                name: format!("{interface}: {name}"),
                error: check(harness, cases).err().map(|it| it.to_string()),
            });
        }
    };
    check(
        Adapter,
        "a program that fails makes the attempt fail",
        reports_failure,
    );
    check(
        Adapter,
        "a prompt of 300 KB reaches the program",
        passes_long_prompt,
    );
    check(Parser, "no output and no junk makes it trap", survives_junk);
    check(
        Parser,
        "where the output is cut into pieces makes no difference",
        ignores_cuts,
    );
    check(Policy, "it ends when every agent fails", ends_on_failure);
    check(
        Policy,
        "it ends, with no commit, when the checks never pass",
        ends_on_failed_checks,
    );
    check(
        Router,
        "it chooses only edges that are declared",
        chooses_declared_edges,
    );
    check(Router, "it takes each kind of failure", takes_failures);
    check(
        Guard,
        "it reads no change, a deletion and a binary file",
        reads_odd_changes,
    );
    check(
        Tracker,
        "it leaves a file of another format alone",
        leaves_other_files,
    );
    check(
        Tracker,
        "in your cases, marking a story done changes just that story",
        marks_stories,
    );
    check(
        Observer,
        "it takes a kind of event that it does not know",
        takes_new_events,
    );
    check(
        WorkSource,
        "a service or a program that fails is not taken for an empty list",
        reports_outage,
    );
    results
}

/// Fails a check with `message`, unless the condition `holds`.
fn ensure(holds: bool, message: impl Into<String>) -> Result<(), Halt> {
    if holds {
        return Ok(());
    }
    let message = message.into();
    Err(Diagnostic {
        message,
        hint: None,
    }
    .into())
}

/// Lists the inputs of the cases for an adapter or a parser.
fn attempts(cases: &[Case]) -> impl Iterator<Item = &Attempt> {
    cases.iter().filter_map(|case| match &case.given {
        Given::Attempt(attempt) => Some(attempt),
        _ => None,
    })
}

/// Makes an attempt whose program prints nothing, with the model and settings of the first case.
fn silent_attempt(cases: &[Case], prompt: String, exit: i32) -> Attempt {
    let first = attempts(cases).next().cloned().unwrap_or_default();
    Attempt {
        prompt,
        exit,
        model: first.model,
        settings: first.settings,
        ..Attempt::default()
    }
}

/// Plays a scene. What it lacks of the plugin's surroundings comes from the interface's first
/// case, and a plugin that asks for a story gets one in any event.
fn play(
    harness: &Harness,
    interface: Interface,
    cases: &[Case],
    mut test: Value,
) -> Result<(), Halt> {
    let first = cases.iter().find_map(|case| match &case.given {
        Given::PluginTest(kind, sample) if *kind == interface => Some(sample),
        _ => None,
    });
    let own_replies = test.get("replies").cloned();
    for key in [
        "settings",
        "task",
        "replies",
        "story",
        "files",
        "ignored_files",
        "chains",
    ] {
        if test.get(key).is_none()
            && let Some(value) = first.and_then(|it| it.get(key))
        {
            test[key] = value.clone();
        }
    }
    // A scene's own replies hold for every chain.
    if let Some(replies) = own_replies
        && let Some(Value::Object(chains)) = test.get_mut("chains")
    {
        chains.values_mut().for_each(|it| it.clone_from(&replies));
    }
    if let Played::LackedStory = harness.play(interface, test.clone())? {
        test["story"] = json!({"id": "A", "title": "Write hello.txt"});
        harness.play(interface, test)?;
    }
    Ok(())
}

fn reports_failure(harness: &Harness, cases: &[Case]) -> Result<(), Halt> {
    let found = harness.attempt(&silent_attempt(cases, "Greet.".to_owned(), 1))?;
    let message = "the program printed nothing and exited with 1, and that counted as success";
    ensure(!found["failure"].is_null(), message)
}

fn passes_long_prompt(harness: &Harness, cases: &[Case]) -> Result<(), Halt> {
    const END: &str = "the very end of the prompt";
    let found = harness.attempt(&silent_attempt(cases, "words ".repeat(50_000) + END, 0))?;
    // A plugin that is itself the agent starts no program.
    let Some(arguments) = found["command"].as_array().filter(|it| !it.is_empty()) else {
        return Ok(());
    };
    let variables = found["env"]
        .as_object()
        .into_iter()
        .flat_map(|it| it.values());
    let mut texts = arguments.iter().chain(variables).filter_map(Value::as_str);
    ensure(
        texts.all(|it| it.len() < ARGUMENT_LIMIT),
        "it is in an argument or a variable, which cannot be that long; use standard input or a \
         scratch file",
    )?;
    // An adapter that talks with its program sends no prompt to one that never answers.
    ensure(
        found["talks"] == true || found.to_string().contains(END),
        "its end is neither on standard input nor in a scratch file",
    )
}

fn survives_junk(harness: &Harness, _: &[Case]) -> Result<(), Halt> {
    for output in [&b""[..], JUNK, &[b'x'; 1 << 20]] {
        harness.parse(output, output, 1, 64 << 10)?;
    }
    Ok(())
}

fn ignores_cuts(harness: &Harness, cases: &[Case]) -> Result<(), Halt> {
    let samples = attempts(cases).map(|it| (it.stdout.as_bytes(), it.stderr.as_bytes(), it.exit));
    for (stdout, stderr, exit) in samples.chain([(JUNK, JUNK, 0)]) {
        let whole = harness.parse(stdout, stderr, exit, usize::MAX)?;
        let cut = harness.parse(stdout, stderr, exit, 1 + stdout.len() / 5000)?;
        let message = format!("whole, it reads as {whole}\nin pieces, as {cut}");
        ensure(whole == cut, message)?;
    }
    Ok(())
}

fn ends_on_failure(harness: &Harness, cases: &[Case]) -> Result<(), Halt> {
    let test = json!({"replies": [{"fails": "agent"}]});
    play(harness, Interface::Policy, cases, test)
}

fn ends_on_failed_checks(harness: &Harness, cases: &[Case]) -> Result<(), Halt> {
    let test = json!({"checks": [false]});
    play(harness, Interface::Policy, cases, test)
}

fn chooses_declared_edges(harness: &Harness, cases: &[Case]) -> Result<(), Halt> {
    let unknown_decision = json!({"decision": "unheard-of"});
    for outcome in [json!({}), json!({"succeeded": false}), unknown_decision] {
        let test = json!({"outcome": outcome, "edges": ["success", "failure"]});
        play(harness, Interface::Router, cases, test)?;
    }
    Ok(())
}

fn takes_failures(harness: &Harness, cases: &[Case]) -> Result<(), Halt> {
    for kind in FAILURE_KINDS.split(' ') {
        let test = json!({"replies": [{"fails": kind}, {}]});
        play(harness, Interface::Router, cases, test)?;
    }
    Ok(())
}

fn reads_odd_changes(harness: &Harness, cases: &[Case]) -> Result<(), Halt> {
    let deletion = json!({"path": "größe/ä b", "kind": "deleted", "removed": [""]});
    play(harness, Interface::Guard, cases, json!({"changes": []}))?;
    let test = json!({"changes": [deletion, {"path": "image.png"}]});
    play(harness, Interface::Guard, cases, test)
}

fn leaves_other_files(harness: &Harness, _: &[Case]) -> Result<(), Halt> {
    let found = harness.read_backlog(&BacklogFile {
        file_name: "notes.unheard-of".to_owned(),
        content: String::from_utf8_lossy(JUNK).into_owned(),
        ..BacklogFile::default()
    })?;
    ensure(
        found == json!({"stories": null}),
        format!("it should give no backlog and no error for `notes.unheard-of`, and gives {found}"),
    )
}

fn marks_stories(harness: &Harness, cases: &[Case]) -> Result<(), Halt> {
    let Harness { runtime, name, .. } = harness;
    for case in cases {
        let Given::Backlog(file) = &case.given else {
            continue;
        };
        let BacklogFile {
            file_name, content, ..
        } = file;
        let spec = file.spec(name);
        let statuses = |text: &str| -> Result<Vec<_>, Halt> {
            let BacklogReading::Backlog(backlog) =
                runtime.read_backlog(&spec, file.chosen, text)?
            else {
                return Ok(Vec::new());
            };
            let stories = backlog.stories.into_iter();
            Ok(stories
                .map(|it| (it.id, it.status, it.content_hash))
                .collect())
        };
        let before = statuses(content)?;
        for (index, (id, ..)) in before.iter().enumerate().take(50) {
            let is_object = runtime.describe_story(&spec, content, id)?.is_object();
            ensure(is_object, format!("the description of `{id}` is no object"))?;
            let update = StoryUpdate {
                status: Status::Done,
                raw_status: None,
                reason: None,
                at: NOW.to_owned(),
            };
            let after = runtime.update_story(&spec, content, id, update)?;
            let mut expected = before.clone();
            expected[index].1 = Status::Done;
            let message = format!("with `{id}` done, `{file_name}` became:\n{after}");
            ensure(statuses(&after)? == expected, message)?;
        }
    }
    Ok(())
}

/// Returns the world of the first case whose call `is_wanted`, with answers that never run out.
fn first_script(cases: &[Case], is_wanted: fn(&Call) -> bool) -> ServiceScript {
    let first = cases.iter().find_map(|case| match &case.given {
        Given::Service(given) if is_wanted(&given.call) => Some(given.script.clone()),
        _ => None,
    });
    ServiceScript {
        is_open_ended: true,
        ..first.unwrap_or_default()
    }
}

fn reports_outage(harness: &Harness, cases: &[Case]) -> Result<(), Halt> {
    let response = Response {
        status: Some(503),
        json: Some(json!({"message": "unavailable"})),
        ..Response::default()
    };
    let output = Output {
        succeeded: Some(false),
        ..Output::default()
    };
    let host = harness.service(ServiceScript {
        responses: vec![response],
        outputs: vec![output],
        ..first_script(cases, |call| !matches!(call, Call::Observe(_)))
    });
    match harness.call_service(&Call::List, &host) {
        Ok(found) => ensure(
            !host.was_contacted() || found["items"] != json!([]),
            "every request got a 503 and every program failed, and it listed no items and no error",
        ),
        // It has trapped, or gone beyond a grant or a limit.
        Err(halt @ Halt::Plugin { .. }) => Err(halt),
        Err(_) => Ok(()),
    }
}

fn takes_new_events(harness: &Harness, cases: &[Case]) -> Result<(), Halt> {
    let mut script = first_script(cases, |call| matches!(call, Call::Observe(_)));
    // Some services say in the body that all is well, so the author's own answer goes first.
    let is_sound = |it: &Response| it.fails.is_none() && it.status.is_none_or(|it| it < 300);
    script.responses.retain(is_sound);
    if script.responses.is_empty() {
        script.responses.push(Response {
            json: Some(json!({})),
            ..Response::default()
        });
    }
    let event = |summary: Option<&str>| ScriptedEvent {
        kind: "unheard-of".to_owned(),
        summary: summary.map(String::from),
        ..ScriptedEvent::default()
    };
    let call = Call::Observe(vec![event(None), event(Some("größe <&> \"x\""))]);
    harness
        .call_service(&call, &harness.service(script))
        .map(drop)
}
