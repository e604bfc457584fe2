//! `--branch` and `--pr`. Requests on a real forge are in `tests/real/pull_requests.rs`.

use ralph_testkit::{WebResponse, WebServer};
use serde_json::json;

use crate::support::{Env, PRD};

#[test]
fn a_build_works_on_the_prds_branch_and_reads_that_branchs_statuses() {
    let env = Env::new();
    env.write(
        PRD,
        r#"{"branchName": "ralph/greet", "userStories": [
        {"id": "A", "title": "a", "passes": false}, {"id": "B", "title": "b", "passes": false}]}"#,
    );
    env.sh("git add -A; git commit -qm prd");
    env.agent(r#"story) touch "$RALPH_STORY.txt"; claim ;;"#);
    env.ralph(["build", "1", "--branch"])
        .complains("now on the branch `ralph/greet`");
    env.sh("git switch -q main");
    assert!(!env.has("A.txt"));
    env.ralph(["resume"]).exits(0).says("Paused");
    env.ralph(["build", "--branch"]).exits(0);
    assert_eq!(
        (env.note("stories"), env.sh("git branch --show-current")),
        ("AB".to_owned(), "ralph/greet".to_owned())
    );
}

#[test]
fn a_branch_that_cannot_be_used_changes_nothing() {
    let env = Env::new();
    env.sh(
        "git switch -qc other; echo theirs >notes.txt; git commit -qam other
        git switch -q main; echo mine >notes.txt",
    );
    env.ralph(["--branch", "other"])
        .exits(2)
        .complains("would be overwritten");
    env.ralph(["--branch", "a b"])
        .exits(2)
        .complains("cannot be named");
    env.ralph(["--pr"]).exits(2).complains("no remote");
    env.sh("git remote add origin https://gitlab.example.org/a/b.git");
    // A project's own file cannot send a token anywhere.
    let settings = "[forges.'gitlab.example.org']\nplugin = 'gitlab'";
    env.write(".agent/ralph-workflow.toml", settings);
    env.ralph(["--pr"])
        .exits(2)
        .complains("cannot tell which forge");
    env.ralph(["--pr", "--forge=gitlab"])
        .exits(2)
        .complains("Set `GITLAB_TOKEN`");
    env.write(
        "../own.toml",
        format!("{settings}\napi_key_env = 'not a name'"),
    );
    env.ralph(["--pr", "--config=../own.toml"])
        .exits(2)
        .complains("not the name of a variable");
    env.write(
        "../own.toml",
        format!("{settings}\napi_key_env = 'WORK_TOKEN'"),
    );
    env.ralph(["--pr", "--config=../own.toml"])
        .exits(2)
        .complains("Set `WORK_TOKEN`.");
    env.ralph(["--pr", "--branch", "main"])
        .exits(2)
        .complains("straight to `main`");
    assert_eq!(
        (
            env.sh("git branch --show-current"),
            env.read("notes.txt"),
            env.attempts("planning")
        ),
        ("main".to_owned(), "mine\n".to_owned(), 0)
    );
}

#[test]
fn a_login_finds_the_forge_and_is_asked_again_once_its_token_has_expired() {
    let mut is_open = false;
    let forge = WebServer::start(move |request| {
        let head = json!({"ref": "greet", "repo": {"full_name": "o/r"}});
        let opened = json!({"state": "open", "head": head, "html_url": "https://example.org/1"});
        let body = match &*request.method {
            _ if request.headers["authorization"] != "Bearer second-token-2" => {
                return WebResponse::new(401, "{}");
            }
            // The request is opened, and the answer is lost.
            "POST" => {
                is_open = true;
                return WebResponse::new(502, "");
            }
            _ if request.target.contains("/pulls") => {
                json!(Vec::from_iter(is_open.then_some(opened)))
            }
            _ => json!({"full_name": "o/r", "default_branch": "main"}),
        };
        WebResponse::new(200, body)
    });
    let mut env = Env::new();
    env.variables
        .push(("GITHUB_TOKEN", "for-another-host-3".to_owned()));
    let host = forge.url.trim_start_matches("http://");
    let script = format!(
        r#"test "$* $GITHUB_TOKEN" = "auth token --hostname {host} " || exit 1
        echo >>"$NOTES/asked"
        test $(wc -l <"$NOTES/asked") -gt 2 && echo second-token-2 || echo first-token-1"#
    );
    env.script("../bin/gh", &script);
    env.sh(&format!(
        "git init -q --bare ../remote.git; git remote add origin {}/o/r.git
        git remote set-url --push origin ../remote.git",
        forge.url
    ));
    env.ralph(["-Q", "--pr", "--branch=greet"])
        .exits(0)
        .complains("The pull request: https://example.org/1");
    let pushed = env.sh("git -C ../remote.git rev-parse greet");
    assert_eq!(pushed, env.sh("git rev-parse HEAD"));
    let requests = forge.requests();
    assert_eq!(requests[0].headers["authorization"], "Bearer first-token-1");
    let posted = Vec::from_iter(requests.iter().filter(|it| it.method == "POST"));
    assert_eq!(posted.len(), 1);
    assert_eq!(posted[0].json["head"], "o:greet");
}
