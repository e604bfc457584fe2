//! Output is only text, and a prompt only data.

use std::io::{BufRead, BufReader};

use crate::support::{Env, assert_has};

#[test]
fn a_secret_that_the_host_knows_is_in_no_log_receipt_or_commit_message() {
    let mut env = Env::new();
    env.variables
        .push(("DEPLOY_TOKEN", "s3cr3t-value-9".into()));
    env.agent(r#"development) printf s3cr3t-; sleep 0.1; echo value-9; echo s3cr3t-value-9 >&2; touch hello.txt
        submit '{"status": "completed", "summary": "Used s3cr3t-value-9"}' ;;"#);
    let shown = env
        .ralph([
            "-Q",
            "--check",
            "echo s3cr3t-value-$((8 + 1)); ls hello.txt",
        ])
        .exits(0)
        .says("Used [masked DEPLOY_TOKEN]")
        .stdout;
    assert!(!shown.contains("s3cr3t-value-9"));
    assert_eq!(
        env.sh("grep -rl s3cr3t-value-9 ~/.ralph/runs .agent || true"),
        ""
    );
    assert_has(
        &env.read(env.run_dir().join("attempts/3/stdout")),
        "[masked DEPLOY_TOKEN]",
    );
}

#[test]
fn the_agents_words_are_on_screen_and_in_the_log_while_it_works() {
    let env = Env::new();
    let go = env.pipe("go");
    env.agent(r#"loop) echo halfway; cat "$NOTES/go"; echo RALPH_COMPLETE ;;"#);
    let mut run = env.spawn(["run", "task"]);
    assert!(
        BufReader::new(run.stdout.take().unwrap())
            .lines()
            .any(|line| line.unwrap().contains("| halfway"))
    );
    env.ralph(["logs", "task"]).says("halfway");
    env.write(go, "");
    assert_eq!(run.wait().unwrap().code(), Some(0));
}
