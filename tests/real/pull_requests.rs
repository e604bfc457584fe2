//! `--pr` against a real Gitea.

use serde_json::{Value, json};

use crate::support::gitea::Gitea;
use crate::support::{Env, assert_has};

fn requests(gitea: &Gitea, repository: &str) -> Vec<Value> {
    let listed = gitea.api(
        "owner",
        &format!("GET /repos/{repository}/pulls"),
        Value::Null,
    );
    listed.as_array().unwrap().clone()
}

#[test]
fn an_unfinished_run_opens_a_draft_which_finishing_makes_ready_and_the_token_stays_in_the_host() {
    let gitea = Gitea::start();
    let mut env = Env::new();
    gitea.host(&mut env, "app");
    env.variables.retain(|it| it.0 != "GITEA_SERVER_URL");
    env.agent(
        r#"loop) env >>"$NOTES/seen"; echo more >>hello.txt; once first || echo RALPH_COMPLETE ;;"#,
    );
    env.general(r#"checks = ['env >>"$NOTES/seen"']"#);
    env.script(".git/hooks/pre-commit", r#"env >>"$NOTES/seen""#);
    env.script(".git/hooks/pre-push", "exit 1");
    env.sh("git config --global credential.helper store; echo mine >>notes.txt");

    env.ralph(["run", "Greet.", "--branch=greet", "--pr"])
        .exits(2)
        .complains("cannot tell which forge");
    env.ralph([
        "run",
        "Greet.",
        "-n1",
        "--branch=greet",
        "--pr",
        "--forge=gitea",
        "--sandbox=off",
    ])
    .exits(3)
    .complains("/owner/app/pulls/1");
    let draft = requests(&gitea, "owner/app").remove(0);
    assert_eq!(
        (&draft["draft"], &draft["base"]["ref"]),
        (&json!(true), &json!("main"))
    );

    env.ralph(["resume", "-n", "2"]).exits(0);
    let all = requests(&gitea, "owner/app");
    assert_eq!((all.len(), &all[0]["draft"]), (1, &json!(false)));
    assert_has(all[0]["body"].as_str().unwrap(), "```text\nDone");
    assert_eq!(env.sh("git rev-parse HEAD"), all[0]["head"]["sha"]);
    assert_eq!(
        env.sh("git diff --name-only main origin/greet"),
        "hello.txt"
    );
    assert_has(&env.note("seen"), "NOTES=");
    let search = format!("grep -rlF {} .. || true", gitea.token("bot"));
    assert_eq!(env.sh(&search), "");
}

#[test]
fn a_request_from_a_fork_goes_to_the_parent_once_the_clone_has_a_remote_for_that() {
    let gitea = Gitea::start();
    let mut env = Env::new();
    gitea.host(&mut env, "app");
    gitea.api("stranger", "POST /repos/owner/app/forks", json!({}));
    env.variables.push(("GITEA_TOKEN", gitea.token("stranger")));
    env.agent(
        r#"development) echo "$$" >hello.txt
        submit '{"status": "completed", "summary": "``` Closes #1"}' ;;"#,
    );

    env.ralph(["-Q", "--pr", "--branch=denied"])
        .exits(1)
        .complains("push it yourself");
    assert_eq!(env.committed(), "hello.txt");

    let fork = gitea.git_url("stranger/app");
    env.sh(&format!(
        "git switch -q main; git remote set-url origin {fork}"
    ));
    env.ralph(["-Q", "--pr", "--branch=private"])
        .exits(0)
        .complains("/stranger/app/pulls/1");

    let parent = gitea.git_url("owner/app");
    env.sh(&format!(
        "git switch -q main; git remote add upstream {parent}"
    ));
    env.ralph(["-Q", "--pr"])
        .exits(0)
        .complains("/owner/app/pulls/1");
    let request = requests(&gitea, "owner/app").remove(0);
    assert_eq!(request["head"]["repo"]["full_name"], "stranger/app");
    assert_eq!(request["title"], "feat: greet");
    assert_has(
        request["body"].as_str().unwrap(),
        "````text\nDone, unverified",
    );
}
