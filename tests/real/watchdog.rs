//! The watchdog with real processes, which takes real time. Its rules are tested without a clock in
//! `ralph-process`.

use serde_json::Value;

use crate::support::Env;

fn verdicts(env: &Env) -> Vec<String> {
    let short = |it: Value| {
        format!(
            "{} {}",
            if it["ends_attempt"] == true {
                "ended"
            } else {
                "deferred"
            },
            it["active_channel"].as_str().unwrap_or("-")
        )
    };
    env.records("watchdog").into_iter().map(short).collect()
}

#[test]
fn a_silent_agent_is_ended_its_commits_are_kept_and_the_run_goes_on() {
    let env = Env::with_prd();
    env.agent(
        "story) once hang && { touch A.txt; git add A.txt; git commit -qm own
        echo 'Error: No messages returned'; sleep 600; }; true ;;",
    );
    env.ralph(["build", "1", "--idle-timeout", "1"])
        .exits(0)
        .says("and no other sign of work (output ");
    assert_eq!(
        (env.subjects().as_str(), env.note("stories").as_str()),
        ("feat: write A\nown\nstart", "AA")
    );
    let verdict = env.records("watchdog").pop().unwrap();
    let channels = verdict["evidence_summary"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["channel"].as_str().unwrap());
    assert_eq!(
        channels.collect::<Vec<_>>(),
        ["output", "tool", "subagent", "workspace", "cpu", "network"]
    );
}

/// Each works in silence until the watchdog has had its say, which the journal shows.
#[test]
fn a_silent_agent_that_uses_the_cpu_or_changes_files_or_prints_at_its_end_is_left_alone() {
    for (work, settings, verdict) in [
        (
            "sh -c 'i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done'",
            "",
            "deferred cpu",
        ),
        ("echo x >>hello.txt; sleep 0.2", "", "deferred workspace"),
        (
            "sleep 0.2",
            "[agents.custom]\nprints_at_end = true",
            "deferred -",
        ),
    ] {
        let env = Env::new();
        env.general(&format!("idle_timeout = 2\n{settings}"));
        env.agent(&format!(
            r#"loop) until [ -e "$NOTES/judged" ]; do {work}; done; echo RALPH_COMPLETE ;;"#
        ));
        let mut run = env.spawn(["run", "task", "-n", "1", "--json"]);
        let mut records =
            std::io::BufRead::lines(std::io::BufReader::new(run.stdout.take().unwrap()));
        assert!(records.any(|line| line.unwrap().contains(r#""type":"watchdog""#)));
        env.write("../notes/judged", "");
        records.for_each(drop);
        assert_eq!(
            (verdicts(&env), run.wait().unwrap().code()),
            (vec![verdict.to_owned()], Some(0))
        );
    }
}

#[test]
fn an_agent_that_only_retries_is_not_working() {
    let env = Env::new();
    env.agent(
        r#"loop) while n=$((n + 1)); do echo "Error $n"; echo "Retrying in $n s" >&2
        echo x >>debug.log; sleep 0.1; done ;;"#,
    );
    env.ralph(["run", "task", "-n", "1", "--idle-timeout", "1"])
        .exits(3)
        .says("failed: stalled");
}

#[test]
fn no_output_keeps_an_agent_past_its_ceiling() {
    let env = Env::new();
    env.general("agent_max_session_seconds = 1");
    env.agent("loop) while echo busy; do sleep 0.1; done ;;");
    env.ralph(["run", "task", "-n", "1"])
        .exits(3)
        .says("it reached its ceiling of 1.0 s");
}

#[test]
fn an_agent_that_has_answered_and_does_not_exit_is_ended_and_its_answer_counts() {
    let env = Env::new();
    env.general("agent_parent_exit_grace_seconds = 0.2");
    env.agent(
        "loop) trap '' TERM; echo RALPH_COMPLETE
        sleep 600 ;;\ndevelopment) touch hello.txt; sleep 600 ;;",
    );
    env.fake_claude("result RALPH_COMPLETE 0; sleep 600");
    for agent in ["custom", "claude"] {
        env.ralph(["run", "task", "-n", "1", "--agent", agent])
            .exits(0)
            .says("it has finished, and did not exit");
    }
    env.ralph(["-Q", "--idle-timeout", "1"]).exits(0);
    assert_eq!(
        (env.attempts("development"), env.committed().as_str()),
        (1, "hello.txt")
    );
}
