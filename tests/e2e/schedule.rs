//! `ralph schedule` and `ralph once`. No test touches this machine's own crontab.

use serde_json::json;

use crate::support::{Env, Output, RALPH, assert_has};

const OTHERS: &str = "# mine\nMAILTO=\"\"\n0 0 1 1 * echo 100\\% # ralph:other\n";

/// With a stand-in for `crontab`, which keeps the table in a note.
fn with_crontab() -> Env {
    let env = Env::new();
    env.script(
        "../bin/crontab",
        r#"if [ "$1" = - ]; then cat >"$NOTES/crontab"; else cat "$NOTES/crontab"; fi"#,
    );
    env.write("../notes/crontab", OTHERS);
    env
}

#[test]
fn each_tick_is_one_iteration_and_the_cap_ends_the_schedule() {
    let env = with_crontab();
    env.agent("loop) ;;");
    env.write("nightly-task.md", "Fix things.");
    let args = [
        "schedule",
        "--prompt-file",
        "./nightly-task.md",
        "--cron",
        "0 3 * * *",
        "--name",
        "nightly fixes",
        "-n",
        "6",
    ];
    assert_eq!(env.ralph(args).exits(0).stdout.matches("03:00").count(), 3);
    let (id, directory) = env.newest_loop();
    let line = format!(
        "0 3 * * * {RALPH} once {id} >> {}/cron.log 2>&1 # ralph:{id}\n",
        directory.display()
    );
    env.ralph(["list"]).says("running  0/6   0 3 * * *  never");
    for tick in 1..=5 {
        env.ralph(["once", &id]).exits(0);
        assert_eq!(
            (env.loop_state(), env.note("crontab")),
            (format!("running {tick}"), format!("{OTHERS}{line}"))
        );
    }
    env.ralph(["once", &id]).exits(0);
    assert_eq!(
        (env.loop_state().as_str(), env.note("crontab").as_str()),
        ("stopped 6", OTHERS)
    );
    env.ralph(["once", &id])
        .exits(0)
        .complains("nothing was done");
    assert_eq!(
        (
            env.attempts("loop"),
            env.sh("ls ~/.ralph/runs | wc -l").as_str()
        ),
        (6, "1")
    );
}

#[test]
fn a_tick_that_finds_the_last_one_running_does_nothing_and_stop_ends_both() {
    let env = with_crontab();
    let ready = env.pipe("ready");
    env.agent(r#"loop) : >"$NOTES/ready"; sleep 600 ;;"#);
    env.ralph([
        "schedule",
        "run tests and fix failures",
        "--cron",
        "0 */2 * * *",
    ])
    .exits(0);
    let first = env.spawn(["once", "run-tests-and"]);
    env.read(ready);
    env.ralph(["once", "run-tests-and"])
        .exits(0)
        .complains("still in an iteration");
    env.ralph(["stop", "run-tests-and"]).exits(0);
    Output::wait(first).exits(130);
    assert_eq!(
        (
            env.attempts("loop"),
            env.loop_state().as_str(),
            env.note("crontab").as_str()
        ),
        (1, "stopped 0", OTHERS)
    );
    env.ralph(["resume", "run-tests-and"]).exits(0);
    assert_has(&env.note("crontab"), "0 */2 * * * ");
    env.ralph(["remove", "run-tests-and"]).exits(0);
    assert_eq!(env.note("crontab"), OTHERS);
}

#[test]
fn a_loop_that_ralph_py_made_carries_on() {
    let env = with_crontab();
    let directory = env.root.join("home/.ralph/loops/old-a1b2");
    let state = json!({
        "id": "old-a1b2",
        "name": "old",
        "status": "running",
        "provider": "custom",
        "model": "",
        "workdir": env.project,
        "iteration": 7,
        "max_iterations": 50,
        "delay_seconds": 0,
        "cron_expression": "0 3 * * *",
        "created_at": "2026-03-01T09:30:00.123456+00:00",
        "last_run_at": null,
    });
    for (name, text) in [
        ("state.json", &*state.to_string()),
        ("prompt.md", "Old task"),
        ("memory.md", "## Iteration 7"),
        ("logs/007.log", "old"),
    ] {
        env.write(directory.join(name), text);
    }
    env.write(
        "../notes/crontab",
        format!(
            "0 3 * * * /old/python -m ralph once old-a1b2 >> x 2>&1 # ralph:old-a1b2\n{OTHERS}"
        ),
    );
    env.ralph(["once", "old-a1b2"]).exits(0);
    ["Old task", "iteration 8 of 50", "## Iteration 7"]
        .iter()
        .for_each(|it| assert_has(&env.note("prompt-loop"), it));
    assert_has(&env.read(directory.join("logs/008.log")), "RALPH_COMPLETE");
    assert_eq!(
        (env.loop_state().as_str(), env.note("crontab").as_str()),
        ("completed 8", OTHERS)
    );
    let keys = |state: &serde_json::Value| {
        state
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect::<Vec<_>>()
    };
    assert_eq!(keys(&env.json(directory.join("state.json"))), keys(&state));
}

#[test]
fn a_schedule_that_could_not_work_changes_nothing() {
    let mut env = with_crontab();
    for (expression, error) in [
        ("* * * *", "five fields"),
        ("* * * * *\n* * * * * touch x", "five fields"),
        ("61 * * * *", "not a usable"),
        ("0 0 L * *", "does not know `L`"),
        ("0 0 30 2 *", "never comes"),
        ("@often", "not a usable"),
        ("0 0 */2 * 1", "crons disagree"),
    ] {
        env.ralph(["schedule", "task", "-c", expression])
            .exits(2)
            .complains(error);
    }
    env.script(
        "../bin/crontab",
        r#"[ "$1" = - ] && cat >"$NOTES/crontab"; echo 'cannot read' >&2; exit 1"#,
    );
    env.ralph(["schedule", "task", "-c", "@daily"])
        .exits(2)
        .complains("failed to read your crontab: cannot read");
    assert_eq!(
        (
            env.note("crontab").as_str(),
            env.ralph(["list", "--json"]).json()
        ),
        (OTHERS, json!([]))
    );

    env.script(
        "../bin/crontab",
        r#"[ "$1" = - ] && exec cat >"$NOTES/crontab"; echo 'no crontab for ada' >&2; exit 1"#,
    );
    env.variables
        .push(("SOME_API_KEY", "not-to-be-saved".into()));
    env.ralph(["schedule", "task", "-c", "0 9 * * fri-SUN"])
        .exits(0)
        .says("0 9 * * fri-7")
        .complains("cron will not have `SOME_API_KEY`");
    assert_eq!(
        env.sh("grep -rl not-to-be-saved ~/.ralph/loops $NOTES/crontab || true"),
        ""
    );
}
