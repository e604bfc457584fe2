//! `--jobs`: stories side by side, and the merge queue.

use serde_json::json;

use crate::support::tiers::{BUBBLEWRAP, LANDLOCK, in_tiers};
use crate::support::{Env, PRD, assert_has};

/// `A` and `B` each wait until the other has begun, so neither starts from the other's work.
const MEET: &str = r#"if once "met-$RALPH_STORY"; then
    case $RALPH_STORY in A) echo >"$NOTES/meet" ;; B) cat "$NOTES/meet" ;; esac
fi"#;

const BUILD: [&str; 3] = ["build", "--jobs", "4"];

/// Each story is its id, and then those that it depends on.
fn backlog(env: Env, stories: &[&str], gate: &str, work: &str) -> Env {
    let story = |it: &&str| {
        json!({
            "id": it[..1],
            "title": format!("Write {}", &it[..1]),
            "status": "open",
            "dependsOn": Vec::from_iter(it[1..].chars()),
        })
    };
    let stories = Vec::from_iter(stories.iter().map(story));
    env.write(
        PRD,
        format!(
            "{:#}\n",
            json!({"qualityGates": ["sh gate.sh"], "stories": stories})
        ),
    );
    env.write("gate.sh", gate);
    env.pipe("meet");
    env.agent(&format!("story) {work} ;;"));
    env.sh("git rm -q PROMPT.md; git add -A; git commit -q --amend -m start");
    env
}

/// Each story that is done has one commit, in which it is done and nothing is in progress, and
/// which passes the gate. Gives their ids, oldest first.
#[track_caller]
fn landed(env: &Env) -> String {
    let each = format!(
        "for c in $(git rev-list --reverse --grep=^feat HEAD); do git show -s --format=%s $c | cut -d' ' -f3; \
         rm -rf ../at; git clone -q . ../at; (cd ../at; git checkout -q $c; sh gate.sh; \
         ! grep in_progress {PRD}) || echo FAILS; done"
    );
    let ids = env.sh(&each).replace('\n', "");
    let stories = env.json(PRD)["stories"].as_array().unwrap().clone();
    let mut done = Vec::from_iter(
        stories
            .iter()
            .filter(|it| it["status"] == "done")
            .flat_map(|it| it["id"].as_str().unwrap().chars()),
    );
    let mut sorted = Vec::from_iter(ids.chars());
    sorted.sort();
    done.sort();
    assert_eq!(sorted, done);
    assert_eq!(
        env.receipt()["commits"].as_array().unwrap().len(),
        ids.len()
    );
    env.assert_no_worktree();
    ids
}

#[test]
fn a_diamond_is_built_from_merged_work_and_its_sides_at_once() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |env, _| {
        let work = format!(
            r#"{MEET}; echo $(ls *.story) >"$RALPH_STORY.story"
                grep -q "unattended in $PWD," "$prompt" || exit 1
                echo "$RALPH_STORY was here" >>"$PROGRESS_PATH"; touch "$NOTES/../project/escaped""#
        );
        let env = backlog(env, &["ZAB", "AT", "BT", "T"], "true", &(work + "; true"));
        let output = env
            .ralph(BUILD)
            .exits(0)
            .says("Done, verified")
            .says("[A] started: Write A");
        assert!(["TABZ", "TBAZ"].contains(&landed(&env).as_str()));
        assert_has(&output.stdout, "[Z] committed: ");
        assert_eq!(
            env.sh("cat A.story B.story Z.story"),
            "T.story\nT.story\nA.story B.story T.story"
        );
        assert_eq!(
            (
                env.status(),
                env.read(".ralph/progress.md").matches("was here").count()
            ),
            (String::new(), 4)
        );
        assert_eq!(
            env.sh("ls .ralph/runs | wc -l; grep -c story=Z .ralph/activity.log"),
            "8\n2"
        );
    });
}
