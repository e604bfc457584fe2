//! The hidden `ralph piece`, which runs the work on an issue or a pull request with no forge.

use serde_json::json;

use crate::support::{Env, assert_has};

#[test]
fn a_piece_merges_a_base_from_a_bundle_with_that_bases_checks_and_ends_the_same_when_run_again() {
    let mut env = Env::new();
    env.agent("story) echo both >>notes.txt; printf '<commit>Keep both\\n\\nFixes #9</commit>' ;;");
    let commits = env.sh(
        "mkdir .agent; git switch -qc work; edit() { sed \"$1\" notes.txt >new; mv new notes.txt; }
        edit 's/line 2$/ours/; s/line 11/ours too/'; git rm -q PROMPT.md; git commit -qam ours
        git switch -q main; edit 's/line 2$/theirs/'; echo More. >>PROMPT.md
        echo 'checks = [\"grep -q both notes.txt\"]' >.agent/ralph-workflow.toml
        git add -A; git commit -qm theirs; git bundle create -q ../in.bundle main work
        mkdir ../empty; git rev-parse work main",
    );
    let (start, base) = commits.split_once('\n').unwrap();
    let piece = json!({
        "id": "request-2-0", "topic": {"request": 2}, "issue": 1, "title": "Greet", "body": "",
        "start": start, "base": base, "task": {"kind": "merge-base", "branch": "main"},
        "discussion": [], "max_cost": null,
    });
    env.write("../piece.json", piece.to_string());
    env.project = env.root.join("empty");
    let run = || {
        let files = ["--bundle-in=../in.bundle", "--bundle-out=../out.bundle"];
        env.ralph([
            "piece",
            "../piece.json",
            "--outcome=../out.json",
            files[0],
            files[1],
        ])
        .exits(0);
        env.json("../out.json")
    };
    let outcome = run();
    assert_eq!(outcome["ending"]["verified"], true, "{outcome:#}");
    assert_has(&env.note("prompt-story"), "PROMPT.md\nnotes.txt");
    assert_eq!((run(), env.attempts("story")), (outcome.clone(), 1));

    let commit = outcome["ending"]["commit"].as_str().unwrap();
    let shown = env.sh(&format!(
        "cd ../project; git bundle unbundle ../out.bundle >/dev/null 2>&1
        git log -1 --format=%P%n%B {commit}; git show {commit}:notes.txt | grep -v line"
    ));
    assert!(shown.starts_with(&format!("{start} {base}\nMerge branch 'main'")));
    assert!(shown.ends_with("theirs\nours too\nboth") && !shown.contains("#9"));
}
