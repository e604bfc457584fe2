//! `ralph issue` and `ralph follow`, against a real Gitea and against GitHub's emulator.

mod gitea;
mod github;
mod kills;

use serde_json::{Value, json};

use crate::support::{Env, Output};

const BRANCH: &str = "ralph/issue-1";
const ISSUE_TEXT: &str = "Say hello.\n\n## Acceptance criteria\n- It greets\n";

/// What the stand-in does at each kind of piece, which it tells by the prompt.
const BUILDER: &str = r#"story) env >"$NOTES/env"
    if grep -q 'CI fails on it' "$prompt"; then echo tidy >style.txt
    elif grep -q 'reviewers have commented' "$prompt"; then echo HELLO >hello.txt
        printf '<reply to="2">Now it shouts, @stranger.</reply>\n'
    elif grep -q 'base has just been merged' "$prompt"; then echo HELLO >>hello.txt
    elif [ -e "$NOTES/unsure" ] && ! grep -q 'In English' "$prompt"
    then echo '<question>In which language?</question>'
    else echo hello >hello.txt; printf '<commit>feat: greet\n\nCloses #3.</commit>\n'
    fi ;;"#;

/// Returns a reviewer's acceptance of the issue.
fn verdict() -> Value {
    let entry = |name| json!({"criterion": name, "met": true, "evidence": "hello.txt:1"});
    let criteria = ["It greets", "All that the issue asks for is done"].map(entry);
    json!({"verdict": "accept", "summary": "Sound.", "criteria": criteria})
}

/// Makes a project with a check, and the stand-in as its builder and reviewer.
fn project() -> Env {
    let env = Env::new();
    env.agent(&format!(
        "{BUILDER}\nstory_review) submit '{}' ;;",
        verdict()
    ));
    env.write(
        ".agent/ralph-workflow.toml",
        "checks = ['test ! -e broken']",
    );
    env.sh("git add -A; git commit -qm check");
    env
}

/// Returns the last line of `--json`, which says where the topic stands.
fn standing(output: &Output) -> Value {
    serde_json::from_str(output.stdout.lines().last().unwrap()).unwrap()
}
