//! `ralph run`, and the commands that look after loops.

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::support::{Env, Output, assert_has};

/// Writes its memory, and claims to be done in the third iteration.
const THREE_STEPS: &str = r#"loop) n=$(wc -l <"$NOTES/phases"); echo "step $n"; echo "aside $n" >&2
    echo "did {step} $n" >>"$(grep -o '/.*memory.md' "$prompt")"; [ "$n" -lt 3 ] || echo RALPH_COMPLETE ;;"#;

#[test]
fn a_loop_carries_its_memory_until_the_signal() {
    let env = Env::new();
    env.agent(THREE_STEPS);
    env.ralph([
        "run",
        "Implement user authentication with {JWT} tokens and more",
        "-d",
        "0",
    ])
    .exits(0)
    .says("== Iteration 3/50");
    let (id, directory) = env.newest_loop();
    assert!(
        id.starts_with("implement-user-authentication-") && id.len() == 34,
        "{id}"
    );
    for wanted in [
        "with {JWT} tokens",
        "iteration 3 of 50",
        "did {step} 1\ndid {step} 2",
    ] {
        assert_has(&env.note("prompt-loop"), wanted);
    }
    let mut state = env.json(directory.join("state.json"));
    for time in ["created_at", "last_run_at"] {
        let time = state[time].take();
        assert!(
            time.as_str()
                .is_some_and(|it| it.len() == 32 && it.ends_with("+00:00")),
            "{time}"
        );
    }
    assert_eq!(
        state,
        json!({
            "id": id,
            "name": "Implement user authentication with {JWT} tokens",
            "status": "completed",
            "provider": "custom",
            "model": "",
            "workdir": env.project,
            "iteration": 3,
            "max_iterations": 50,
            "delay_seconds": 0,
            "cron_expression": null,
            "created_at": null,
            "last_run_at": null,
        })
    );
    assert_has(&env.read(directory.join("logs/002.log")), "aside 2");
    assert_eq!(env.status(), "");

    env.ralph(["list"])
        .exits(0)
        .says("completed  3/50  (foreground)");
    env.ralph(["show", &id])
        .exits(0)
        .says("did {step} 3")
        .says("step 3\n");
    env.ralph(["logs", &id]).exits(0).says("step 3");
    env.ralph(["logs", &id, "--iter", "1"])
        .exits(0)
        .says("step 1");
    env.ralph(["logs", &id, "--iter", "9"])
        .exits(2)
        .complains("The latest is 3");
    env.write(
        directory.join("logs/1000.log"),
        format!("{}one\n\x1b[2Jtwo\n", "x\n".repeat(50_000)),
    );
    assert_eq!(
        env.ralph(["logs", "implement", "--tail", "2"])
            .exits(0)
            .stdout,
        "one\ntwo\n"
    );
    env.ralph(["remove", &id, "--keep-files"]).exits(0);
    assert_eq!(env.loop_state(), "completed 3");
    env.ralph(["remove", &id]).exits(0);
    assert!(!directory.exists());
    env.ralph(["show", &id])
        .exits(2)
        .complains("there is no loop");
}

#[test]
fn every_option_of_run_has_its_effect() {
    let env = Env::new();
    env.sh("mkdir ../plain");
    env.write("task.md", "\u{feff}From the file\r\n");
    // A signal on standard error completes nothing.
    env.agent(r#"loop) echo "$RALPH_MODEL" >>model; echo RALPH_COMPLETE >&2 ;;"#);
    let args = [
        "run",
        "ignored",
        "-f",
        "task.md",
        "--name",
        "Ça va? bien",
        "-w",
        "../plain",
        "-p",
        "custom",
        "-m",
        "m1",
        "-n",
        "2",
        "-d",
        "0",
    ];
    env.ralph(args)
        .exits(3)
        .complains("reached its cap after 2 iterations");
    let (id, directory) = env.newest_loop();
    assert!(id.starts_with("ça-va-bien-"), "{id}");
    assert_eq!(
        (
            env.read(directory.join("prompt.md")).as_str(),
            env.loop_state().as_str()
        ),
        ("From the file\n", "stopped 2")
    );
    assert_eq!(
        (
            env.read("../plain/model").as_str(),
            env.sh("ls -A ../plain").as_str()
        ),
        ("m1\nm1\n", "model")
    );
    env.ralph(["resume", &id, "--max-iter", "3"]).exits(3);
    assert_eq!(
        (env.loop_state().as_str(), env.attempts("loop")),
        ("stopped 3", 3)
    );
}

#[test]
fn a_long_memory_enters_the_prompt_by_its_ends() {
    let env = Env::new();
    env.agent(
        r#"loop) once big && { echo newest; yes filler | head -c 3000000
        echo oldest; } >"$(grep -o '/.*memory.md' "$prompt")"; true ;;"#,
    );
    env.ralph(["run", "task", "-n", "2", "-d", "0"]).exits(3);
    let prompt = env.note("prompt-loop");
    assert!(prompt.len() < 27_000 && prompt.contains("newest") && prompt.contains("oldest"));
    assert_has(
        &prompt,
        &format!(
            "bytes are in {}",
            env.newest_loop().1.join("memory.md").display()
        ),
    );
}

#[test]
fn ctrl_c_lets_the_iteration_finish_and_resume_carries_on() {
    let env = Env::new();
    env.agent("loop) if once stop; then signal INT; else echo RALPH_COMPLETE; fi ;;");
    env.ralph(["run", "task"]).exits(130);
    assert_eq!(env.loop_state(), "stopped 1");
    env.ralph(["resume"]).exits(0).says("== Iteration 2/50");
    assert_eq!(env.loop_state(), "completed 2");
}

#[test]
fn a_killed_loop_is_listed_as_stopped_and_loses_no_iteration() {
    let env = Env::new();
    env.agent("loop) echo try; once die && signal KILL; echo RALPH_COMPLETE ;;");
    env.ralph(["run", "task"]).gets_killed();
    assert_eq!(env.loop_state(), "stopped 0");
    env.ralph(["resume", "task"]).exits(0);
    assert_eq!(env.loop_state(), "completed 1");
    env.ralph(["logs", "task"]).says("RALPH_COMPLETE");
}

#[test]
fn a_daemon_can_be_followed_and_stopped() {
    let env = Env::new();
    let go = env.pipe("go");
    env.agent(
        r#"loop) if once first; then echo one; cat "$NOTES/go"; else echo two; sleep 600; fi ;;"#,
    );
    let id = env
        .ralph(["run", "task", "--daemon", "-d", "0", "--json"])
        .exits(0)
        .json()["id"]
        .as_str()
        .unwrap()
        .to_owned();
    env.ralph(["list"]).says("running").says("(daemon)");
    let mut follower = env.spawn(["logs", &id, "--follow"]);
    let mut lines = BufReader::new(follower.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "one");
    env.ralph(["once", &id])
        .exits(0)
        .complains("still in an iteration");
    env.ralph(["-Q"]).exits(2).complains("is working in");
    env.write(go, "");
    assert_eq!(lines.next().unwrap(), "two");

    env.ralph(["stop", &id]).exits(0);
    assert_eq!(
        (lines.next(), follower.wait().unwrap().code()),
        (None, Some(0))
    );
    env.ralph(["list"]).says("stopped  1/50  (daemon, stopped)");
    env.ralph(["show", &id]).says("Daemon log");
}

#[test]
fn loops_in_one_work_tree_take_turns() {
    let env = Env::new();
    let [ready, go] = ["ready", "go"].map(|name| env.pipe(name));
    env.agent(
        r#"loop) once first && { : >"$NOTES/ready"; cat "$NOTES/go"; }
        printf $RALPH_MODEL >>"$NOTES/turns"; echo x >>$RALPH_MODEL.txt ;;"#,
    );
    let start = |name: &str| env.spawn(["run", name, "-m", name, "-n", "2", "-d", "0", "--commit"]);
    let first = start("a");
    env.read(ready);
    let mut second = start("b");
    let mut remarks = BufReader::new(second.stderr.take().unwrap()).lines();
    assert_has(&remarks.next().unwrap().unwrap(), "they will take turns");
    env.write(go, "");
    for run in [first, second] {
        Output::wait(run).exits(3);
    }
    assert_eq!(env.note("turns"), "abab");
    assert_eq!(
        env.sh("git log -4 --format= --name-only"),
        "b.txt\na.txt\nb.txt\na.txt"
    );
}

#[test]
fn a_loop_that_could_not_run_is_not_made() {
    let env = Env::new();
    env.ralph(["run"]).exits(2).complains("there is no task");
    env.ralph(["run", "-p", "fix it"])
        .exits(2)
        .complains("`-p` names the agent");
    env.ralph(["run", "-f", "missing.md"])
        .exits(2)
        .complains("no file `missing.md`");
    env.ralph(["run", "task", "-w", "nowhere"])
        .exits(2)
        .complains("no folder `nowhere`");
    env.ralph(["run", "task", "--provider", "codex", "--daemon"])
        .exits(2)
        .complains("`codex` is not installed");
    env.sh("rm -r .git");
    env.ralph(["run", "task", "--commit"])
        .exits(2)
        .complains("not in a git repository");
    env.ralph(["list"]).exits(0).says("There are no loops");
}

#[test]
fn a_damaged_loop_is_named_and_can_be_removed() {
    let env = Env::new();
    env.write("../home/.ralph/loops/bad-0000/state.json", "{\n\"id\": }");
    env.ralph(["list"])
        .exits(0)
        .complains("state.json` cannot be read")
        .complains("line 2");
    env.ralph(["remove", ".."]).exits(2);
    env.ralph(["remove", "bad-0000"]).exits(0);
    assert!(!env.has("../home/.ralph/loops/bad-0000"));
}
