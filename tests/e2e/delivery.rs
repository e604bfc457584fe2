//! What a run and its receipt say and do while the user goes on working in their checkout.

use crate::support::backlogs::{
    COMMIT, COMMITTING_LOOP, LOOP, RETITLE, SLOW_EDIT, SLOW_STORY, assert_nothing_waits,
    assert_waiting, backlog, in_any_tier, is_shelved, run_while_user, set_work,
};
use crate::support::pauses::{Run, run, stories_in};
use crate::support::{Env, PRD, assert_has};

#[test]
fn stories_wait_behind_an_uncommitted_edit_and_the_receipts_command_merges_them() {
    in_any_tier(|env| {
        backlog(
            &env,
            "A BA",
            "true",
            &format!(r#"{SLOW_EDIT}; touch "$RALPH_STORY.txt""#),
        );
        let edited = env.read("notes.txt") + "mine\n";
        run_while_user(&env, "build", "echo mine >>notes.txt").exits(0);
        assert_eq!(env.read("notes.txt"), edited);
        assert_eq!(env.subjects(), "start");
        let merge = assert_waiting(&env, "AB");

        env.sh(&format!("git commit -qm mine notes.txt; {merge}"));
        assert_eq!(env.sh("grep -v ^line notes.txt"), "by the agent\nmine");
        assert_eq!(env.buckets(), "A:done B:done");
        assert_eq!(env.status(), "");
    });
}

#[test]
fn statuses_and_notes_reach_the_users_checkout_while_the_work_is_elsewhere() {
    in_any_tier(|env| {
        let work = r#"touch "$RALPH_STORY.txt"
            echo "$RALPH_STORY was here" >>"$PROGRESS_PATH"; pause agent"#;
        backlog(&env, "A BA", "true", work);
        let mut run = Run::start(&env, "build");
        let first = run.pause();
        assert_eq!(env.buckets(), "A:active B:blocked");
        assert_eq!(env.status(), format!(" M {PRD}"));
        first.go_on();
        let second = run.pause();
        assert_eq!(env.buckets(), "A:done B:active");
        assert_eq!(stories_in(&env, "main"), "A");
        assert_has(&env.read(".ralph/progress.md"), "A was here");
        second.go_on();
        run.finish().exits(0);

        let statuses = |commit: &str| {
            env.sh(&format!(
                "echo $(git show {commit}:{PRD} | grep status | cut -d'\"' -f4)"
            ))
        };
        assert_eq!(statuses("HEAD~"), "done open");
        assert_eq!(statuses("HEAD"), "done done");
        assert_eq!(env.status(), "");
        assert_has(&env.read(".ralph/progress.md"), "B was here");
        assert_has(&env.read(".ralph/activity.log"), "story=B");
        assert_eq!(env.sh("ls .ralph/runs | wc -l"), "4");
    });
}

#[test]
fn stories_land_on_the_branch_where_the_run_began_after_the_user_switches_away() {
    in_any_tier(|env| {
        backlog(&env, "A BA CB", "true", SLOW_STORY);
        let switching = format!("git switch -qc side; {COMMIT}; echo mine >>notes.txt");
        run_while_user(&env, "build", &switching).exits(0);
        assert_eq!(stories_in(&env, "main"), "ABC");
        assert_eq!(
            env.sh(&format!("git show main:{PRD} | grep -c '\"done\"'")),
            "3"
        );
        assert_eq!(env.sh("git branch --show-current"), "side");
        assert_eq!(env.subjects(), "mine\nstart");
        assert_eq!(env.sh("git stash list"), "");
        assert_eq!(
            env.sh("git status --porcelain -uall -- ':!.agents'"),
            " M notes.txt"
        );
        assert!(!env.read(PRD).contains("in_progress"));
        assert_nothing_waits(&env);
    });
}

#[test]
fn an_edit_of_the_backlog_that_the_user_takes_out_of_a_commit_is_not_committed() {
    let env = Env::new();
    backlog(&env, "A BA", "true", SLOW_STORY);
    env.sh(&format!("{RETITLE}; git commit -qam wip"));
    run_while_user(&env, "build 1", "git reset -q HEAD~").exits(0);
    assert_eq!(env.subjects(), "feat: write A\nstart");
    assert!(!env.sh("git show").contains("By the user"));
    assert_has(&env.read(PRD), "By the user");
}

#[test]
fn a_run_without_commits_says_if_it_replaced_the_users_lines_and_stops_on_a_conflict() {
    let env = Env::new();
    env.write("notes.txt", "mine\n");
    set_work(&env, "echo theirs >notes.txt");
    run(&env, LOOP).exits(0);
    assert_eq!(env.read("notes.txt"), "theirs\n");
    assert_has(&env.review(), "changed lines that you had not committed");
    run(&env, "undo --yes").exits(0);
    assert_eq!(env.read("notes.txt"), "mine\n");

    for (set_up, args) in [("true", "build --no-commit"), ("rm -rf .git", "build")] {
        let env = Env::new();
        backlog(&env, "A", "true", SLOW_EDIT);
        env.sh(set_up);
        run_while_user(&env, args, "echo mine >notes.txt").exits(3);
        assert_eq!(env.read("notes.txt"), "mine\n", "{args}");
        assert!(is_shelved(&env, "by the agent"), "{args}");
    }
}

#[test]
fn a_story_whose_commit_the_user_takes_back_is_open_again() {
    // `B` takes long enough for the user to do something about `A`.
    let work = r#"test $RALPH_STORY != B || pause agent; echo done >"$RALPH_STORY.txt""#;
    for (args, taking_back) in [
        (
            "build",
            "git checkout -q .agents; git revert --no-edit HEAD",
        ),
        ("build --jobs 2", "git reset -q --hard HEAD~"),
    ] {
        let env = Env::new();
        backlog(&env, "A BA", "true", work);
        run_while_user(&env, args, taking_back).exits(3);
        assert_eq!(env.buckets(), "A:ready B:done", "{args}");
        assert!(env.has("B.txt") && !env.has("A.txt"));
        assert_eq!(env.receipt()["commits"].as_array().unwrap().len(), 1);
        assert_has(&env.review(), "You took back");

        run(&env, "build").exits(0);
        assert!(env.has("A.txt"));
    }
}

#[test]
fn deleting_the_waiting_branch_reopens_the_stories_of_an_untracked_prd() {
    for (merging, attempts) in [
        ("true", 2),
        ("git merge -q --squash $branch; git commit -qm all", 1),
    ] {
        let env = Env::new();
        env.write(".gitignore", ".agents\n");
        backlog(&env, "A", "true", SLOW_STORY);
        run_while_user(&env, "build", "echo mine >A.txt").exits(0);
        let branch = env.receipt()["waiting"]["branch"].clone();
        env.sh(&format!(
            "rm A.txt; branch={branch}; {merging}; git branch -qD $branch"
        ));

        run(&env, "build").exits(0);
        assert_eq!(env.attempts("story"), attempts, "{merging}");
        assert_eq!(env.sh("git ls-files A.txt; git branch"), "A.txt\n* main");
    }
}

#[test]
fn a_loop_whose_changes_the_user_takes_back_is_not_verified() {
    let env = Env::new();
    env.agent(
        "loop) if once a; then edit notes.txt 's/^line 2$/by the agent/'
            else pause agent; touch b; echo RALPH_COMPLETE; fi ;;",
    );
    let args = "run task -n 3 -d 0 --check true";
    run_while_user(&env, args, "git checkout -q notes.txt").exits(3);
    assert_eq!(env.status(), "?? b");
    let receipt = env.receipt();
    assert_eq!(receipt["verified"], false);
    let reason = receipt["reason"].as_str().unwrap();
    assert_has(reason, "you took back the run's changes to `notes.txt`");
    assert_has(&env.undelivered("notes.txt"), "by the agent");
}

const IN_PLACE_WARNING: &str = "count as the run's";

/// Asserts that the run warns at its start, and that its agent writes to the user's files.
#[track_caller]
fn check_in_place(env: &Env, args: &str) {
    env.sh("echo KEY=mine >.env");
    let mut run = Run::start(env, args);
    let pause = run.pause();
    assert_has(&run.printed(), IN_PLACE_WARNING);
    assert_eq!(env.read(".env"), "KEY=new\n", "{args}");
    env.sh("echo meanwhile >>notes.txt");
    pause.go_on();
    run.finish().exits(0);
    assert_eq!(
        env.committed().replace(PRD, "").trim(),
        "notes.txt\nwork.txt",
        "{args}"
    );
    assert_eq!(
        env.sh("ls ~/.ralph/checkouts 2>/dev/null || true"),
        "",
        "{args}"
    );
}

#[test]
fn the_in_place_flag_or_key_works_in_the_users_checkout_and_says_so() {
    let env = Env::new();
    env.write(".gitignore", ".env\n");
    backlog(
        &env,
        "A",
        "true",
        "echo KEY=new >.env; echo more >>work.txt; pause agent",
    );
    check_in_place(&env, &format!("{COMMITTING_LOOP} --in-place"));

    env.general("in_place = true");
    run(&env, "trust --yes").exits(0);
    env.sh("git add -A; git commit -qm settings");
    check_in_place(&env, "build");

    env.general("");
    let output = run(&env, COMMITTING_LOOP).exits(0);
    assert!(!(output.stdout + &output.stderr).contains(IN_PLACE_WARNING));
}
