//! The review of a story or of a loop's completion, and the best of several tries.

use serde_json::{Value, json};

use crate::support::rig::Rig;
use crate::support::{Env, PRD, RALPH, assert_has};

const CRITERIA: [&str; 2] = ["It greets", "Every page is documented"];

/// A verdict on both criteria.
fn verdict(word: &str, summary: &str) -> Value {
    let entry = |criterion| json!({"criterion": criterion, "met": word == "accept", "evidence": "seen in A.txt"});
    json!({"verdict": word, "summary": summary, "criteria": CRITERIA.map(entry)})
}

/// One story with a criterion, a command as its gate, and a gate in prose.
fn write_story(env: &Env) {
    let stories = [
        json!({"id": "A", "title": "Write A", "status": "open", "acceptanceCriteria": [CRITERIA[0]]}),
    ];
    env.write(
        PRD,
        json!({"qualityGates": ["sh gate.sh", CRITERIA[1]], "stories": stories}).to_string(),
    );
    env.write("gate.sh", "! grep -qs broken A.txt\n");
    env.write(".gitignore", "cache/\n");
    env.sh("git add -A; git commit -q --amend -m start");
}

// Real agents.

fn one_builds_and_the_other_reviews(builder: &'static str, reviewer: &'static str) {
    let turn =
        |shell: &str, text: &str| [json!({"tools": [{"shell": shell}]}), json!({"text": text})];
    let claim = "<commit>feat: greet\n\nPeople like it.</commit>\n<promise>COMPLETE</promise>";
    let review = |word, summary| {
        let shell = format!(
            "cat A.txt; touch stray; echo '{}' >\"$RALPH_ARTIFACT\"",
            verdict(word, summary)
        );
        turn(&shell, "Reviewed.")
    };
    let building = [
        turn("echo hi-there >A.txt", claim),
        turn("echo hello >A.txt", claim),
    ];
    let reviewing = [
        review("revise", "Say hello properly."),
        review("accept", "Sound."),
    ];
    let mut rig = Rig::new(vec![
        (builder, building.concat()),
        (reviewer, reviewing.concat()),
    ]);
    rig.env = Env::new();
    write_story(&rig.env);
    rig.env.sh("rm -r ~/.config");
    rig.run(
        &[],
        &[RALPH, "build", "--agent", builder, "--review", reviewer],
    )
    .exits(0)
    .says("Done, verified");
    assert_has(&rig.requests(builder), "Say hello properly.");
    assert_has(&rig.requests(reviewer), "+hi-there");
    let env = &rig.env;
    assert_eq!(
        (env.subjects(), env.read("A.txt")),
        ("feat: greet\nstart".into(), "hello\n".into())
    );
    assert!(!env.has("stray"));
    let review = &env.receipt()["stories"][0]["review"];
    assert_eq!(review["rounds"], 2);
    assert!(review["output_tokens"].as_u64().unwrap() > 0, "{review:#}");
}

#[test]
fn claude_builds_and_codex_reviews() {
    one_builds_and_the_other_reviews("claude", "codex");
}

#[test]
fn codex_builds_and_claude_reviews() {
    one_builds_and_the_other_reviews("codex", "claude");
}
