//! `ralph build` and `ralph auto`: their flags, their output and the files that they write.

use crate::support::{Env, PRD, assert_has};

const ALL_DONE: &str = "B:done A:done C:done";

#[test]
fn a_build_commits_each_story_and_list_show_and_logs_describe_it() {
    let env = Env::with_prd();
    env.agent("story) echo at $RALPH_STORY; touch $RALPH_STORY.txt ;;");
    env.ralph(["build"])
        .exits(0)
        .says("Done, verified")
        .says("done      A: Write A (1 iteration)");
    assert_eq!(env.buckets(), ALL_DONE);
    assert_eq!(env.status(), "");
    let subjects = "feat: write C\nfeat: write B\nfeat: write A\nstart";
    assert_eq!(env.subjects(), subjects);
    assert_eq!(env.committed(), format!("{PRD}\nC.txt"));
    env.ralph(["build"]).exits(0).complains("Nothing to build");

    let id = env.receipt()["run"].as_str().unwrap().to_owned();
    env.ralph(["list"]).says(&format!("{id}  success  3"));
    env.ralph(["show", &id]).says("Done, verified");
    assert_eq!(env.ralph(["logs"]).stdout, "at C\n");
    assert_eq!(env.ralph(["logs", &id, "-i", "2"]).stdout, "at B\n");
}

#[test]
fn a_flag_and_a_variable_admit_stories_that_need_a_person_or_are_stale() {
    let mut env = Env::with_prd();
    env.write(
        PRD,
        r#"{"stories": [
            {"id": "R", "status": "to-revise"},
            {"id": "S", "status": "in-progress", "startedAt": "2020-01-01T00:00:00Z"}
        ]}"#,
    );
    env.ralph(["auto"])
        .exits(3)
        .complains("marked as in progress: `S`");
    let revised = env.ralph(["auto", "--include-revise", "--dry-run", "--json"]);
    assert_eq!(revised.exits(0).json()["next"], "R");
    env.variables.push(("STALE_SECONDS", "60".into()));
    let stale = env.ralph(["auto", "--dry-run", "--json"]);
    assert_eq!(stale.exits(0).json()["next"], "S");
}

#[test]
fn the_files_under_dot_ralph_have_their_shapes() {
    let env = Env::with_prd();
    env.agent(
        r#"story) echo working; touch A.txt; mkdir sub; cd sub
        eval "$(grep -o '[^`]* log "what' "$prompt")\"" ;;"#,
    );
    env.ralph(["build", "1"]).exits(0);
    let run = env.receipt()["run"].as_str().unwrap().to_owned();
    let placeholders = [
        &format!("s/{run}/RUN/"),
        "s/[0-9-]{10} [0-9:]{8}/TIME/",
        "s/[0-9]+s/Ns/",
        r"s/[0-9a-f]{7,}( |$)/ID\1/",
        "s,/.*/,,",
    ];
    let script = placeholders.join("; ");
    let shape = |path: &str| env.sh(&format!("sed -E '{script}' .ralph/{path}"));
    insta::assert_snapshot!(shape("activity.log"), @r"
    # Activity Log

    ## Run Summary
    - TIME | run=RUN | iter=1 | mode=build | story=A | duration=Ns | status=success

    ## Events

    [TIME] ITERATION 1 start (mode=build story=A)
    [TIME] what
    [TIME] ITERATION 1 end (duration=Ns)
    ");
    insta::assert_snapshot!(shape("runs/*-iter-1.md"), @r"
    # Ralph Run Summary

    - Run ID: RUN
    - Iteration: 1
    - Mode: build
    - Story: A: Write A
    - Started: TIME
    - Ended: TIME
    - Duration: Ns
    - Status: success
    - Log: run-RUN-iter-1.log

    ## Git
    - Head (before): ID
    - Head (after): ID

    ### Commits
    - ID feat: write A

    ### Changed Files (commits)
    - A.txt

    ### Uncommitted Changes
    - (clean)
    ");
    assert_eq!(
        env.read(format!(".ralph/runs/run-{run}-iter-1.log")),
        "working\n"
    );
    assert_has(&env.read(".ralph/guardrails.md"), "## Learned Signs");
    assert_has(&env.read(".ralph/progress.md"), "## Codebase Patterns");
}

#[test]
fn a_build_does_not_pass_over_a_journal_that_it_cannot_read() {
    let env = Env::with_prd();
    env.ralph(["build", "1"]).exits(0);
    let journal = env.run_dir().join("journal.jsonl");
    env.write(
        &journal,
        env.read(&journal).replacen(r#"{"seq":3"#, "garbage", 1),
    );
    env.ralph(["build"])
        .exits(2)
        .complains("damaged at line 3")
        .complains("To go on without that run");
    assert_eq!(env.attempts("story"), 1);
}

#[test]
fn stories_can_be_built_outside_git_and_long_notes_enter_the_prompt_by_their_ends() {
    let env = Env::with_prd();
    env.sh("rm -r .git");
    for name in ["progress", "guardrails"] {
        let filler = "filler\n".repeat(300_000);
        let text = format!("first-{name}\n{filler}last-{name}\n");
        env.write(format!(".ralph/{name}.md"), text);
    }
    env.ralph(["build"])
        .exits(0)
        .complains("nothing will be committed");
    assert_eq!(env.buckets(), ALL_DONE);
    assert!(!env.has(".git"));

    let prompt = env.note("prompt-story");
    assert!(prompt.len() < 25_000, "{}", prompt.len());
    assert_has(&prompt, "first-progress");
    assert_has(&prompt, "last-guardrails");
    assert_has(&prompt, "bytes are in /");
}
