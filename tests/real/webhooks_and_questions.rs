//! `ralph steer`, `ralph answer` and `--notify`: a person steps in, or is called.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::Value;

use crate::support::deadline::within;
use crate::support::pauses::{Run, run};
use crate::support::{Env, assert_has};

#[test]
fn steering_reaches_a_run_that_is_going_on_or_stopped_and_none_that_is_over() {
    let env = Env::with_prd();
    env.agent(
        r#"story) cp "$prompt" "$NOTES/$RALPH_STORY"; touch $RALPH_STORY.txt
        [ $RALPH_STORY != B ] || pause here ;;"#,
    );
    run(&env, "build 1").exits(0);
    env.ralph(["steer", "Use tabs"]).exits(0);

    let mut build = Run::start(&env, "build");
    let pause = build.pause();
    env.ralph(["steer", "Use spaces"])
        .exits(0)
        .says("The next prompt will have it");
    pause.go_on();
    build.finish().exits(0).says("You steered it: Use spaces");
    assert_has(&env.note("B"), "> Use tabs");
    assert_has(&env.note("C"), "> Use spaces");
    env.ralph(["steer", "Late"]).exits(2).complains("is over");
}

#[test]
fn a_question_is_shown_and_its_answer_brings_the_story_back() {
    let env = Env::with_prd();
    env.agent(
        r#"story) touch $RALPH_STORY.txt
        if [ $RALPH_STORY = A ] && ! grep -q '> Blue' "$prompt"; then
            printf 'Stuck.\n<question>Which colour?</question>\n'
        fi ;;"#,
    );
    env.ralph(["build"])
        .exits(3)
        .complains("`A` asks: Which colour?");
    env.ralph(["status"]).says("A asks:\n  Which colour?");
    env.ralph(["build"]).exits(3);
    env.ralph(["answer", "Z", "Blue"])
        .exits(2)
        .complains("those who ask are `A`");
    env.ralph(["answer", "Red"]).exits(0);
    env.ralph(["answer", "A", "Blue"])
        .exits(0)
        .says("`ralph build` carries on");
    env.ralph(["build"]).exits(0);
    assert_eq!(env.note("stories"), "ACAB");
    env.ralph(["answer", "Blue"])
        .exits(2)
        .complains("no question is waiting");
}

/// Answers one request to the webhook with an error, and returns the event that it told of.
fn refuse_notification(stream: TcpStream) -> String {
    let mut stream = BufReader::new(stream);
    let mut length = 0;
    for line in (&mut stream).lines() {
        let line = line.unwrap().to_lowercase();
        if line.is_empty() {
            break;
        }
        if let Some(value) = line.strip_prefix("content-length: ") {
            length = value.parse().unwrap();
        }
    }
    let body: Value = serde_json::from_reader((&mut stream).take(length)).unwrap();
    let response = b"HTTP/1.1 500 Oops\r\ncontent-length: 0\r\n\r\n";
    stream.get_mut().write_all(response).unwrap();
    body["event"].as_str().unwrap().to_owned()
}

#[test]
fn a_command_and_a_webhook_hear_of_a_wait_a_question_and_the_end() {
    let env = Env::with_prd();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hook", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        let streams = listener.incoming().take(3).map(Result::unwrap);
        Vec::from_iter(streams.map(refuse_notification))
    });
    env.agent(
        r#"story) once limit && exec echo 'Usage limit reached. Resets in 1s.'
        touch $RALPH_STORY.txt
        [ $RALPH_STORY != A ] || printf 'Stuck.\n<question>Which $(touch ran)</question>\n' ;;"#,
    );
    let command = r#"echo "$RALPH_EVENT $RALPH_MESSAGE" >>"$NOTES/told""#;
    let output = env
        .ralph(["build", "--notify", command, "--notify", &url])
        .exits(3)
        .complains("failed to notify: the webhook gave");
    let events = within("the notifications", move || server.join().unwrap());
    assert_eq!(events, ["waiting", "attention", "ended"]);
    assert_has(&env.note("told"), "waiting ");
    assert_has(&env.note("told"), "the agent asks: Which $(touch ran)");
    assert!(!env.has("../home/ran") && !output.stderr.contains("/hook"));

    env.write(".agent/ralph-workflow.toml", "notify = 'touch ran'");
    env.ralph(["run", "task"])
        .exits(0)
        .complains("(`notify`), which has no effect");
    assert!(!env.has("../home/ran"));
}
