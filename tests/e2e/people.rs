//! A person steps in, or is called.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::Value;

use crate::support::{Env, Output, PRD, assert_has};

const ASKS: &str = r#"story) cp "$prompt" "$NOTES/$RALPH_STORY"; touch $RALPH_STORY.txt
    if [ $RALPH_STORY = A ] && ! grep -q '> Blue' "$prompt"; then printf 'Stuck.\n<question>Which colour?</question>\n'; fi"#;

#[test]
fn steering_reaches_the_next_prompt_and_only_that() {
    let env = Env::with_prd();
    let (ready, go) = (env.pipe("ready"), env.pipe("go"));
    env.agent(r#"story) cp "$prompt" "$NOTES/$RALPH_STORY"; once wait && { : >"$NOTES/ready"; cat "$NOTES/go"; }; touch $RALPH_STORY.txt ;;"#);
    let run = env.spawn(["build"]);
    env.read(ready);
    env.ralph(["steer", "Use tabs"])
        .exits(0)
        .says("The next prompt will have it");
    env.write(go, "");
    Output::wait(run).exits(0);
    assert_eq!(
        ["A", "B", "C"].map(|id| env.note(id).contains("> Use tabs")),
        [false, true, false]
    );
    assert_has(&env.review(), "You steered it: Use tabs");
    env.ralph(["steer", "Late"]).exits(2).complains("is over");
}

#[test]
fn a_question_parks_its_story_and_the_answer_brings_it_back() {
    for prd in [
        None,
        Some(
            r#"[{"id": "B", "dependsOn": ["A"], "passes": false}, {"id": "A", "passes": false}, {"id": "C", "passes": false}]"#,
        ),
    ] {
        let env = Env::with_prd();
        prd.iter().for_each(|text| env.write(PRD, text));
        env.agent(&format!("{ASKS} ;;"));
        env.ralph(["build"])
            .exits(3)
            .complains("`A` asks: Which colour?");
        env.ralph(["status"]).says("A asks:\n  Which colour?");
        env.ralph(["build"]).exits(3);
        env.ralph(["answer", "Z", "Blue"])
            .exits(2)
            .complains("those who ask are `A`");
        env.ralph(["answer", "A", "Red"]).exits(0);
        env.ralph(["answer", "A", "Blue"])
            .exits(0)
            .says("`ralph build` carries on");
        env.ralph(["build"]).exits(0);
        assert_eq!(env.note("stories"), "ACAB");
        assert_has(
            &env.note("A"),
            "Its uncommitted changes to `A.txt` were taken out",
        );
        env.ralph(["answer", "Blue"])
            .exits(2)
            .complains("no question is waiting");
    }
}

#[test]
fn an_answer_is_picked_up_while_the_run_is_at_other_stories() {
    let env = Env::with_prd();
    let (ready, go) = (env.pipe("ready"), env.pipe("go"));
    env.agent(&format!(
        r#"{ASKS}; [ $RALPH_STORY != C ] || {{ : >"$NOTES/ready"; cat "$NOTES/go"; }} ;;"#
    ));
    let run = env.spawn(["build"]);
    env.read(ready);
    env.ralph(["answer", "Blue"]).exits(0);
    env.write(go, "");
    Output::wait(run).exits(0);
    assert_eq!(env.note("stories"), "ACAB");
}

#[test]
fn a_question_stops_a_loop_until_it_is_answered() {
    let env = Env::new();
    env.agent(r#"loop) if grep -q '> Blue' "$prompt"; then echo RALPH_COMPLETE; else echo '<question>Which?</question>'; fi ;;"#);
    env.ralph(["run", "task"])
        .exits(3)
        .complains("the agent asks: Which?");
    env.ralph(["answer", "Blue"]).exits(0);
    env.ralph(["resume"]).exits(0);
}

#[test]
fn a_command_and_a_webhook_hear_of_a_wait_a_question_and_the_end() {
    let env = Env::with_prd();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hook", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        let serve = |stream: std::io::Result<std::net::TcpStream>| {
            let mut stream = BufReader::new(stream.unwrap());
            let head: Vec<_> = (&mut stream)
                .lines()
                .map(Result::unwrap)
                .take_while(|it| !it.is_empty())
                .collect();
            let length = head.iter().find_map(|it| {
                it.to_lowercase()
                    .strip_prefix("content-length: ")?
                    .parse()
                    .ok()
            });
            let body: Value = serde_json::from_reader((&mut stream).take(length.unwrap())).unwrap();
            stream
                .get_mut()
                .write_all(b"HTTP/1.1 500 Oops\r\ncontent-length: 0\r\n\r\n")
                .unwrap();
            body["event"].as_str().unwrap().to_owned()
        };
        listener.incoming().take(3).map(serve).collect::<Vec<_>>()
    });
    env.agent(
        &ASKS
            .replace(
                "story)",
                "story) once limit && exec echo 'Usage limit reached. Resets in 1s.';",
            )
            .replace("colour?", "$(touch ran)")
            .replace("; fi", "; fi ;;"),
    );
    let command = r#"echo "$RALPH_EVENT $RALPH_MESSAGE" >>"$NOTES/told""#;
    let output = env
        .ralph(["build", "--notify", command, "--notify", &url])
        .exits(3)
        .complains("failed to notify: the webhook gave");
    assert_eq!(server.join().unwrap(), ["waiting", "attention", "ended"]);
    assert_has(&env.note("told"), "the agent asks: Which $(touch ran)");
    assert!(!env.has("../home/ran") && !output.stderr.contains("/hook"));

    env.write(".agent/ralph-workflow.toml", "notify = 'touch ran'");
    env.ralph(["run", "task"])
        .exits(0)
        .complains("(`notify`), which has no effect");
    assert!(!env.has("../home/ran"));
}

#[test]
fn list_show_and_logs_work_for_any_run() {
    let env = Env::with_prd();
    env.agent("story) echo at $RALPH_STORY; touch $RALPH_STORY.txt ;;");
    env.ralph(["build"]).exits(0);
    let id = env.receipt()["run"].as_str().unwrap().to_owned();
    env.ralph(["list"]).says(&format!("{id}  success  3"));
    env.ralph(["show", &id]).says("Done, verified");
    assert_eq!(
        [
            env.ralph(["logs"]).stdout,
            env.ralph(["logs", &id, "-i", "2"]).stdout
        ],
        ["at C\n", "at B\n"]
    );
}

#[test]
fn steering_between_builds_is_delivered_and_steering_that_comes_too_late_is_reported() {
    let env = Env::with_prd();
    let (ready, go) = (env.pipe("ready"), env.pipe("go"));
    env.agent(r#"story) cp "$prompt" "$NOTES/$RALPH_STORY"; touch $RALPH_STORY.txt; [ $RALPH_STORY != C ] || { : >"$NOTES/ready"; cat "$NOTES/go"; } ;;"#);
    env.ralph(["build", "1"]).exits(0);
    env.ralph(["steer", "Use tabs"]).exits(0);
    let run = env.spawn(["build"]);
    env.read(ready);
    env.ralph(["steer", "Use spaces"]).exits(0);
    env.write(go, "");
    Output::wait(run)
        .exits(0)
        .says("too late for any prompt: Use spaces");
    assert_has(&env.note("B"), "> Use tabs");
}
