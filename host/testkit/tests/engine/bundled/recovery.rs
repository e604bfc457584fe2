//! How an agent's output is classified when it fails, and what the run does next.
//!
//! The lengths of waits and the order of retries are tested in `routing.rs`.

use ralph_model::RunResult::{Failure, Interrupted, Paused, Stopped, Success};
use ralph_model::{Channel, EventSummary, Exit, FailureKind, Step};
use ralph_runtime::Parser;
use ralph_testkit::Fault;
use serde_json::json;

use super::harness::{Agent, CONFIG_SH, Project, RUNTIME, assert_has};

/// Returns the kind of failure that a bundled parser finds in an agent's output, if any.
fn classify(parser: &str, output: &str, status: i32) -> Option<FailureKind> {
    let mut parser = Parser::new(&RUNTIME, parser).unwrap();
    let mut events = parser.feed(Channel::Stdout, output.as_bytes()).unwrap();
    events.extend(parser.finish(Exit::Code(status)).unwrap());
    let mut summary = EventSummary::default();
    for event in &events {
        summary.observe(event);
    }
    summary.failure().map(|failure| failure.kind)
}

#[test]
fn every_wording_of_a_limit_is_taken_for_one() {
    for wording in [
        "Claude AI usage limit reached|1762952400",
        "Claude usage limit reached. Your limit will reset at 3pm (America/Santiago).",
        "5-hour limit reached ∙ resets 2am",
        "Weekly limit reached · resets 10am (Asia/Seoul)",
        "You’ve hit your session limit · resets 7:30pm (Asia/Nicosia)",
        "You're out of extra usage · resets 1pm (America/Los_Angeles)",
        "■ ERROR: You've hit your usage limit. Try again in 3 hours 2 minutes.",
        "AI_APICallError: Monthly usage limit reached",
        "You have exhausted your daily quota on this model.",
    ] {
        let result = json!({"type": "result", "is_error": true, "result": wording}).to_string();
        for (parser, output) in [
            ("custom", wording),
            ("claude", wording),
            ("claude", &result),
        ] {
            let kind = classify(parser, output, 0);
            assert_eq!(kind, Some(FailureKind::UsageLimit), "{parser}: {output}");
        }
    }
}

#[test]
fn a_scripts_last_words_say_why_it_failed() {
    let work = "working\n".repeat(30);
    let limit = format!("{work}Claude AI usage limit reached|1900000000");
    let wrapped_limit = format!("{work}You've hit your limit · resets 10pm\n(America/New_York)");
    let early_errors = format!("5-hour limit reached\nECONNRESET\n{work}");
    let offline = "Error: getaddrinfo ENOTFOUND api.example.com";
    for (output, status, kind) in [
        (limit.as_str(), 0, FailureKind::UsageLimit),
        (&wrapped_limit, 1, FailureKind::UsageLimit),
        ("Not logged in · Please run /login", 0, FailureKind::Auth),
        (offline, 1, FailureKind::Offline),
        (&early_errors, 1, FailureKind::Agent),
    ] {
        assert_eq!(classify("custom", output, status), Some(kind), "{output}");
    }
}

#[test]
fn a_limit_that_is_only_mentioned_is_not_one() {
    const LIMIT: &str = "5-hour limit reached ∙ resets 2am";
    let script = Project::looping().on("loop", |agent| {
        agent.print(format!("The docs say: {LIMIT}"));
        agent.claim();
    });
    assert_eq!(script.run_to(Success).failures(), []);

    let claude = Project::looping().agents("claude").on("loop", |agent| {
        let content = json!([{"type": "tool_result", "content": LIMIT}]);
        agent.print(json!({"type": "user", "message": {"content": content}}));
        agent.answer(agent.signal(), 0.0);
    });
    assert_eq!(claude.run_to(Success).failures(), []);
}

#[test]
fn a_run_that_is_stopped_while_it_waits_for_a_limit_tries_at_once_when_it_is_resumed() {
    let project = Project::three_stories()
        .iterations(1)
        .config(CONFIG_SH, "MAX_STORY_FAILURES=1")
        .on("story", |agent| {
            if agent.once("limit") {
                agent.print("You've hit your weekly limit · resets in 2 days");
            } else {
                agent.do_usual_work();
            }
        });
    let undisturbed = project.clone().run_to(Paused);
    let records = undisturbed.world.records();
    let is_wait = |step: &Step| matches!(step, Step::Waiting { .. });
    let wait = records.iter().find(|record| is_wait(&record.step)).unwrap();

    let run = project.prepare();
    run.world.fail_at(wait.seq, Fault::Interrupt);
    run.run_to(Interrupted);
    run.run_to(Paused);
    assert_eq!(run.world.sleeps(), []);
    assert_eq!(run.buckets(), "B:ready A:done C:ready");
    assert_eq!(run.receipt().stories[0].iterations, 1);
}

#[test]
fn a_missing_login_stops_the_run_at_once_with_a_hint() {
    let run = Project::looping()
        .agents("claude")
        .on("loop", |it| it.fail("Not logged in · Please run /login"))
        .run_to(Failure);
    assert_has(&run.receipt().hint.unwrap(), "Log in to it");
    assert_eq!(run.attempts("loop"), 1);
}

#[test]
fn a_refused_permission_stops_the_run_at_once() {
    let run = Project::looping()
        .agents("claude")
        .on("loop", |agent| {
            let denials = json!([{"tool_name": "Bash"}]);
            agent.print(json!({"type": "result", "result": "ok", "permission_denials": denials}));
        })
        .run_to(Failure);
    assert_has(&run.reason(), "not allowed to use its `Bash` tool");
    assert_eq!(run.attempts("loop"), 1);
}

#[test]
fn a_full_context_or_a_stale_session_gets_a_fresh_session() {
    for error in [
        "Prompt is too long",
        "No conversation found with session ID",
    ] {
        let run = Project::looping()
            .task("The task")
            .agents("claude")
            .check("test -e ok")
            .on("loop", move |agent| match agent.request.number {
                1 => agent.answer(agent.signal(), 0.0),
                2 => agent.fail(error),
                _ => {
                    agent.write("ok", "");
                    agent.answer(agent.signal(), 0.0);
                }
            })
            .run_to(Success);
        let continues = run.requests().into_iter().map(|it| it.session.is_some());
        assert_eq!(Vec::from_iter(continues), [false, true, false]);
        assert_has(&run.prompt("loop"), "The task");
    }
}

#[test]
fn a_failure_in_unknown_words_is_the_providers_unless_the_agent_has_done_something() {
    fn call_a_tool(agent: &Agent<'_>) {
        let content = json!([{"type": "tool_use", "id": "1", "name": "Read"}]);
        agent.print(json!({"type": "assistant", "message": {"content": content}}));
    }
    let cases: [(fn(&Agent<'_>), _); 3] = [
        (|_| {}, FailureKind::Transient),
        (|agent| agent.write("half", ""), FailureKind::Agent),
        (call_a_tool, FailureKind::Agent),
    ];
    for (work, kind) in cases {
        let run = Project::looping()
            .agents("claude")
            .on("loop", move |agent| {
                if agent.once("fail") {
                    work(agent);
                    agent.fail("The moon is full");
                } else {
                    agent.answer(agent.signal(), 0.0);
                }
            })
            .run_to(Success);
        assert_eq!(run.failures(), [kind]);
    }
}

#[test]
fn a_scripts_failure_is_never_taken_for_a_providers() {
    let run = Project::looping()
        .iterations(1)
        .on("loop", |agent| agent.exit_with(1))
        .run_to(Stopped);
    assert_eq!(run.failures(), [FailureKind::Agent]);
}

#[test]
fn a_providers_trouble_is_waited_out_or_passed_down_the_chain_and_blocks_no_story() {
    let mut run = Project::three_stories()
        .agents("claude")
        .reviewer("off")
        .max_seconds(14)
        .settings("general.retry_delay_ms = 0")
        .on("story", |agent| {
            if agent.request.agent.name == "claude" {
                agent.fail("The moon is full");
            } else {
                agent.do_usual_work();
                agent.claim();
            }
        })
        .run_to(Stopped);
    assert_has(&run.reason(), "before agent `claude` can work again");
    let iterations = run.count(|step| matches!(step, Step::IterationEnded { .. }));
    assert_eq!(iterations, 0);

    let with_fallback = |it: Project| it.agents("claude,custom").max_seconds(3600);
    run.build_again(with_fallback, Success);
    assert_eq!(run.buckets(), "B:done A:done C:done");
}
