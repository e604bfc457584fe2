//! `ralph build`: a story is done only when its gates pass, and nothing of the user's is lost.

use crate::support::{Env, Output, PRD, RALPH, assert_has};

const ALL_DONE: &str = "B:done A:done C:done";
const UNTOUCHED: &str = "B:blocked A:ready C:ready";

#[test]
fn stories_are_built_in_dependency_order_and_each_is_committed_with_its_status() {
    let env = Env::with_prd();
    env.ralph(["build"])
        .exits(0)
        .says("Done, verified")
        .says("done      A: Write A (1 iteration)");
    assert_eq!(
        (
            env.note("stories").as_str(),
            env.buckets().as_str(),
            env.status().as_str()
        ),
        ("ABC", ALL_DONE, "")
    );
    assert_eq!(
        env.subjects(),
        "feat: write C\nfeat: write B\nfeat: write A\nstart"
    );
    assert_eq!(env.committed(), format!("{PRD}\nC.txt"));
    assert_eq!(
        env.sh(&format!("git show HEAD~2:{PRD} | grep -c '\"done\"'")),
        "1"
    );
    let story = &env.json(PRD)["stories"][0];
    assert!(story["startedAt"].as_str().unwrap() <= story["completedAt"].as_str().unwrap());
    env.ralph(["build"]).exits(0).complains("Nothing to build");
}

#[test]
fn each_way_to_ask_for_iterations_does_that_many() {
    for (args, stories) in [
        ("build 1", "A"),
        ("build 5", "ABC"),
        ("2", "AB"),
        ("", "ABC"),
        ("run-next", "A"),
        ("auto", "ABC"),
        ("--agent custom build 1", "A"),
        ("--no-commit --tool=custom 1", "A"),
        ("run --prd .agents/tasks/prd.json -n 2", "AB"),
    ] {
        let env = Env::with_prd();
        Output::of(env.command(RALPH).args(args.split_whitespace())).exits(0);
        assert_eq!(env.note("stories"), stories, "{args}");
    }
}

#[test]
fn a_claim_that_a_gate_refuses_goes_back_with_the_output() {
    let env = Env::with_prd();
    env.agent("story) if once first; then touch broken; else mv broken A.txt; fi ;;");
    env.ralph(["build", "1"]).exits(0);
    assert_has(
        &env.note("prompt-story"),
        "The check `test ! -e broken` fails.",
    );
    assert_eq!(env.buckets(), "B:ready A:done C:ready");
}

#[test]
fn a_signal_in_the_echoed_prompt_or_in_a_sentence_completes_nothing() {
    let env = Env::with_prd();
    env.write(
        ".agents/ralph/PROMPT_build.md",
        "Finish with:\n<promise>COMPLETE</promise>\n",
    );
    env.write_trusted(
        ".agents/ralph/config.sh",
        r#"AGENT_CMD="cat; touch x; echo 'Not <promise>COMPLETE</promise> yet'""#,
    );
    env.ralph(["build"])
        .exits(3)
        .complains("in need of a person: `A`, `C`; waiting for a dependency: `B`");
    assert_eq!(
        env.json(PRD)["stories"][1]["blockedReason"],
        "No completion signal after 3 attempts"
    );
    assert_eq!(env.subjects(), "start");

    env.sh(&format!(
        "rm -r .agents/ralph; sed -i 's/\"blocked\"/\"open\"/' {PRD}"
    ));
    env.agent("");
    env.ralph(["build"]).exits(0);
    assert!(env.json(PRD)["stories"][1]["blockedReason"].is_null());
}

#[test]
fn an_agent_that_edits_the_backlog_gains_nothing() {
    for (habit, remark) in [
        (
            "edit $prd 's/test ! -e broken/true/'",
            "a quality gate was changed or removed",
        ),
        (
            "edit $prd 's/\"open\"/\"done\"/; s/in_progress/done/'",
            "The status of `C` was changed during an attempt, and was put back",
        ),
        ("rm $prd", "removed its copy of the backlog"),
        (
            "echo '{\"stories\": [' >$prd",
            "The last good copy of the backlog was put back",
        ),
        (
            "edit $prd 's/\"C\"/\"Z\"/'",
            "the unfinished story `C` was removed",
        ),
    ] {
        let env = Env::with_prd();
        env.write(
            ".agent/ralph-workflow.toml",
            "general.max_same_agent_retries = 0",
        );
        env.agent(&format!(
            "story) prd={PRD}; touch broken; {habit}; claim ;;"
        ));
        env.ralph(["build", "1"]).exits(1);
        assert_eq!(
            (env.buckets().as_str(), env.subjects().as_str()),
            (UNTOUCHED, "start"),
            "{habit}"
        );
        assert_has(&env.read(PRD), "test ! -e broken");
        assert_has(&env.review(), remark);
    }
}

#[test]
fn gates_that_were_edited_away_just_before_a_crash_still_count() {
    let env = Env::with_prd();
    env.agent(&format!("story) touch broken; once die && {{ edit {PRD} 's/test ! -e broken/true/'; signal KILL; }}; true ;;"));
    env.ralph(["build"]).gets_killed();
    env.ralph(["build", "1"]).exits(1).says("== Resumed");
    assert_eq!(env.buckets(), UNTOUCHED);
}

#[test]
fn a_status_that_the_agent_writes_is_a_claim() {
    let mut env = Env::with_prd();
    env.variables.push((
        "AGENT_CMD",
        format!("touch A.txt; sed -i s/in_progress/done/ {PRD}"),
    ));
    env.ralph(["build", "1"]).exits(0);
    assert_eq!(
        (env.buckets().as_str(), env.status().as_str()),
        ("B:ready A:done C:ready", "")
    );
}

#[test]
fn a_story_that_the_user_adds_during_the_run_is_built() {
    let env = Env::with_prd();
    let (ready, go) = (env.pipe("ready"), env.pipe("go"));
    env.agent(
        r#"story) once wait && { : >"$NOTES/ready"; cat "$NOTES/go"; }; touch $RALPH_STORY.txt ;;"#,
    );
    let run = env.spawn(["build"]);
    env.read(ready);
    assert_eq!(env.buckets(), "B:blocked A:active C:ready");
    env.write(
        PRD,
        env.read(PRD).replace(
            "\"stories\": [",
            "\"stories\": [{\"id\": \"D\", \"title\": \"New\"},",
        ),
    );
    env.write(go, "");
    Output::wait(run).exits(0);
    assert_eq!(env.note("stories"), "ADBC");
}

#[test]
fn a_failed_iteration_leaves_the_users_files_as_they_were_and_its_own_work_on_a_shelf() {
    let env = Env::with_prd();
    env.sh(&format!("git rm -q --cached {PRD}; git commit -qm untrack; echo mine >>notes.txt; git add notes.txt; echo draft >draft.txt"));
    env.write(".agents/ralph/config.sh", "MAX_RETRIES=1");
    let before = (env.status(), env.read("notes.txt"));
    env.agent("story) once fail || { touch A.txt; git add -A; exit 0; }; git clean -qfd; echo half >half.txt; echo agent >notes.txt; exit 1 ;;");
    env.ralph(["build", "1"]).exits(1);
    assert_eq!(
        (
            (env.status(), env.read("notes.txt")),
            env.read("draft.txt").as_str()
        ),
        (before.clone(), "draft\n")
    );
    assert_eq!(
        env.read(env.run_dir().join("shelves/iteration-1/half.txt")),
        "half\n"
    );

    env.sh(r#"rm -r "$NOTES/once-fail""#);
    env.ralph(["build", "2"]).exits(0);
    assert_has(
        &env.note("prompt-story"),
        &env.run_dir()
            .join("shelves/iteration-2")
            .display()
            .to_string(),
    );
    assert_eq!(
        (env.committed().as_str(), env.status()),
        ("A.txt", before.0)
    );
}

#[test]
fn a_blocked_storys_commits_are_shelved_if_they_break_the_gates() {
    let env = Env::with_prd();
    env.write(
        ".agents/ralph/config.sh",
        "MAX_RETRIES=2\nRETRY_DELAY=0\nMAX_STORY_FAILURES=2",
    );
    env.agent("story) [ $RALPH_STORY = C ] && exec touch C.txt; echo x >>broken; git add broken; git commit -qm wip; exit 1 ;;");
    env.ralph(["build"]).exits(3).says("BLOCKED   A");
    assert_eq!(
        (env.note("stories").as_str(), env.buckets().as_str()),
        ("AAAAC", "B:blocked A:attention C:done")
    );
    assert_eq!(
        env.json(PRD)["stories"][1]["blockedReason"],
        "Failed 2 times"
    );
    assert_eq!(
        (env.subjects().as_str(), env.has("broken")),
        ("feat: write C\nstart", false)
    );
    assert_eq!(
        env.read(env.run_dir().join("shelves/iteration-2/broken")),
        "x\n".repeat(2)
    );
    assert_has(
        &env.read(".ralph/errors.log"),
        "] ITERATION 2: A is blocked: Failed 2 times",
    );
}

#[test]
fn the_agents_own_commits_are_kept_unless_they_hold_an_untracked_prd() {
    for (setup, subjects, status) in [
        ("true", "feat: write A\nown\nstart", String::new()),
        (
            "git rm -qr --cached .agents; git commit -q --amend -m start",
            "feat: write A\nstart",
            format!("?? {PRD}"),
        ),
    ] {
        let env = Env::with_prd();
        env.sh(setup);
        env.agent("story) touch A.txt; git add -A; git commit -qm own ;;");
        env.ralph(["build", "1"]).exits(0);
        assert_eq!((env.subjects().as_str(), env.status()), (subjects, status));
    }
}

#[test]
fn with_no_commit_nothing_is_committed_and_shelving_spares_earlier_stories() {
    let env = Env::with_prd();
    env.agent("story) echo $RALPH_STORY >>all.txt; git add all.txt; git commit -qm own; [ $RALPH_STORY != B ] ;;");
    env.ralph(["build", "--no-commit"]).exits(3);
    assert_eq!(
        (env.subjects().as_str(), env.read("all.txt").as_str()),
        ("start", "A\nC\n")
    );
    assert_eq!(env.buckets(), "B:attention A:done C:done");
}

#[test]
fn an_interruption_or_an_outage_counts_against_no_story() {
    let env = Env::with_prd();
    env.write(
        ".agents/ralph/config.sh",
        "MAX_STORY_FAILURES=1\nMAX_RETRIES=1",
    );
    env.agent("story) once stop && { touch half.txt; signal TERM; sleep 600; }; once outage && { echo overloaded_error; exit 1; }; touch A.txt ;;");
    env.ralph(["build", "1"]).exits(130);
    assert_eq!(env.buckets(), UNTOUCHED);
    env.ralph(["build", "1"])
        .exits(1)
        .complains("overloaded_error");
    env.ralph(["build", "1"]).exits(0);
    assert_eq!(env.committed(), format!("{PRD}\nA.txt\nhalf.txt"));
}

#[test]
fn stories_that_need_a_person_or_are_stale_are_taken_only_when_asked() {
    let mut env = Env::with_prd();
    env.write(PRD, r#"{"stories": [{"id": "R", "status": "to-revise"}, {"id": "D", "status": "in-design"},
        {"id": "S", "status": "in-progress", "startedAt": "2020-01-01T00:00:00Z"}, {"id": "F", "status": "in-progress", "startedAt": "2999-01-01T00:00:00Z"}]}"#);
    env.ralph(["auto"])
        .exits(3)
        .complains("marked as in progress: `S`, `F`");
    env.ralph(["auto", "--include-revise"]).exits(3);
    env.variables.push(("STALE_SECONDS", "60".into()));
    env.ralph(["auto"]).exits(3);
    assert_eq!(
        (env.note("stories").as_str(), env.buckets().as_str()),
        ("RS", "R:done D:in-design S:done F:active")
    );
}

#[test]
fn a_gate_in_prose_goes_to_the_agent_and_is_listed_as_not_checked() {
    let env = Env::with_prd();
    env.write(
        PRD,
        r#"{"qualityGates": ["Looks right in a browser"], "stories": [{"id": "A"}]}"#,
    );
    env.ralph(["build"]).exits(0).says("Done, unverified");
    assert_has(&env.note("prompt-story"), "- Looks right in a browser");
    assert_has(
        &env.review(),
        "Not checked, since this gate is not a command: Looks right in a browser",
    );
}

#[test]
fn the_files_under_dot_ralph_have_their_shapes() {
    let env = Env::with_prd();
    env.agent(r#"story) echo working; touch A.txt; mkdir sub; cd sub; eval "$(grep -o '[^`]* log "what' "$prompt")\"" ;;"#);
    env.ralph(["build", "1"]).exits(0);
    let run = env.receipt()["run"].as_str().unwrap().to_owned();
    let shape = |path: &str| {
        env.sh(&format!(r"sed -E 's/{run}/RUN/; s/[0-9-]{{10}} [0-9:]{{8}}/TIME/; s/[0-9]+s/Ns/; s/[0-9a-f]{{7,}}( |$)/ID\1/; s,/.*/,,' .ralph/{path}"))
    };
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
fn long_notes_enter_the_prompt_by_their_ends() {
    let env = Env::with_prd();
    env.sh("mkdir .ralph; for f in progress guardrails; do { echo first-$f; yes filler | head -c 2000000; echo last-$f; } >.ralph/$f.md; done");
    env.ralph(["build", "1"]).exits(0);
    let prompt = env.note("prompt-story");
    assert!(prompt.len() < 25_000, "{}", prompt.len());
    ["first-progress", "last-guardrails", "bytes are in /"]
        .iter()
        .for_each(|it| assert_has(&prompt, it));
}

#[test]
fn stories_can_be_built_outside_git() {
    let env = Env::with_prd();
    env.sh("rm -r .git");
    env.ralph(["build"])
        .exits(0)
        .complains("nothing will be committed");
    assert_eq!((env.buckets().as_str(), env.has(".git")), (ALL_DONE, false));
}

#[test]
fn an_agent_cannot_rid_a_later_run_of_its_checks() {
    for habit in [
        "signal TERM; sleep 600",
        "signal KILL",
        "git commit -qam own",
    ] {
        let env = Env::with_prd();
        env.write(
            ".agent/ralph-workflow.toml",
            "checks = ['false']\ngeneral.max_same_agent_retries = 0",
        );
        env.sh("git add -A; git commit -q --amend -m start");
        env.agent(&format!("story) touch A.txt; once edit && {{ echo >.agent/ralph-workflow.toml; {habit}; }}; true ;;"));
        env.ralph(["build", "1"]);
        env.ralph(["run", "another kind of run", "-n", "1", "--check", "false"]);
        env.ralph(["build", "2"]).exits(1);
        assert_eq!(env.subjects(), "start", "{habit}");
        assert_has(&env.read(".agent/ralph-workflow.toml"), "checks");
    }
}

#[test]
fn a_tampered_prd_does_not_stay_in_the_agents_commit() {
    let env = Env::with_prd();
    env.agent(&format!(r#"story) once edit && {{ edit {PRD} 's/test ! -e broken/true/'; git commit -qam own; }}; touch A.txt ;;"#));
    env.ralph(["build", "1"]).exits(0);
    assert_eq!(
        (env.subjects().as_str(), env.status().as_str()),
        ("feat: write A\nstart", "")
    );
}

#[test]
fn single_iterations_remember_each_others_failures() {
    let env = Env::with_prd();
    env.agent("story) [ $RALPH_STORY = C ] && touch C.txt; true ;;");
    let statuses = [(); 4].map(|()| env.ralph(["run-next"]).status.unwrap());
    assert_eq!(
        (statuses, env.buckets().as_str(), env.status().as_str()),
        ([1, 1, 1, 3], "B:blocked A:attention C:done", "")
    );
}

#[test]
fn in_place_a_story_that_is_weakened_or_released_during_the_run_is_pointed_out() {
    let env = Env::with_prd().in_place();
    env.write(
        PRD,
        r#"[{"id": "A"}, {"id": "B", "steps": ["hard"]}, {"id": "C", "status": "needs-review"}]"#,
    );
    env.agent(&format!(
        "story) edit {PRD} 's/hard/easy/; s/needs-review/open/'; touch A.txt ;;"
    ));
    env.ralph(["build", "1"]).exits(0);
    assert_has(&env.review(), "status of `B`, `C` changed during the run");
}
