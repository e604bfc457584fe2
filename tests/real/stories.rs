//! Builds with real git, and builds that take several commands.

use crate::support::{Env, Output, PRD, RALPH, assert_has};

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
fn gates_that_were_edited_away_just_before_a_crash_still_count() {
    let env = Env::with_prd();
    env.agent(&format!(
        "story) touch broken
        once die && {{ edit {PRD} 's/test ! -e broken/true/'; signal KILL; }}; true ;;"
    ));
    env.ralph(["build"]).gets_killed();
    env.ralph(["build", "1"]).exits(1).says("== Resumed");
    assert_eq!(env.buckets(), "B:blocked A:ready C:ready");
}

#[test]
fn a_failed_iteration_leaves_the_users_files_as_they_were_and_its_own_work_on_a_shelf() {
    let env = Env::with_prd();
    env.sh(&format!(
        "git rm -q --cached {PRD}; git commit -qm untrack; echo mine >>notes.txt
        git add notes.txt; echo draft >draft.txt"
    ));
    env.write(".agents/ralph/config.sh", "MAX_RETRIES=1");
    let before = (env.status(), env.read("notes.txt"));
    env.agent(
        "story) once fail || { touch A.txt; git add -A; exit 0; }; git clean -qfd
        echo half >half.txt; echo agent >notes.txt; exit 1 ;;",
    );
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
    env.agent(
        "story) [ $RALPH_STORY = C ] && exec touch C.txt; echo x >>broken; git add broken
        git commit -qm wip; exit 1 ;;",
    );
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
    env.agent(
        "story) echo $RALPH_STORY >>all.txt; git add all.txt; git commit -qm own
        [ $RALPH_STORY != B ] ;;",
    );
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
    env.agent(
        "story) once stop && { touch half.txt; signal TERM; sleep 600; }
        once outage && { echo overloaded_error; exit 1; }; touch A.txt ;;",
    );
    env.ralph(["build", "1"]).exits(130);
    assert_eq!(env.buckets(), "B:blocked A:ready C:ready");
    env.ralph(["build", "1"])
        .exits(1)
        .complains("overloaded_error");
    env.ralph(["build", "1"]).exits(0);
    assert_eq!(env.committed(), format!("{PRD}\nA.txt\nhalf.txt"));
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
        env.agent(&format!(
            "story) touch A.txt; once edit && {{ echo >.agent/ralph-workflow.toml
            {habit}; }}; true ;;"
        ));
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
    env.agent(&format!(
        r#"story) once edit && {{ edit {PRD} 's/test ! -e broken/true/'
        git commit -qam own; }}; touch A.txt ;;"#
    ));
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
