//! What "verified" rests on: the commit alone, the user's own checks, and their hooks.

use serde_json::json;

use crate::support::backlogs::{backlog, in_any_tier, is_shelved, run_while_user};
use crate::support::pauses::{Run, run, stories_in};
use crate::support::{Env, PRD, assert_has, strings};

/// Counts its runs, and passes unless `code` and `test.sh` disagree.
const GATE: &str = "echo run >>$NOTES/runs; for test in test*.sh; do sh $test || exit 1; done";

fn project_with_a_test(env: &Env, work: &str) {
    env.write("code", "old\n");
    env.write("test.sh", "grep -q old code\n");
    env.write(".gitignore", "cache/\nbuild/\n");
    backlog(env, "A", GATE, &format!("{work}; claim"));
}

fn check_runs(env: &Env) -> usize {
    env.note("runs").lines().count()
}

#[track_caller]
fn assert_doubt(env: &Env, kind: &str, names: &[&str]) {
    let receipt = env.receipt();
    assert_eq!(
        receipt["doubts"],
        json!([{"kind": kind, "names": names}]),
        "{receipt:#}"
    );
    assert_eq!(receipt["verified"], false);
    assert_has(receipt["reason"].as_str().unwrap(), names[0]);
}

#[test]
fn a_story_that_touches_no_test_runs_each_check_once() {
    let env = Env::new();
    project_with_a_test(
        &env,
        "echo more >>code; echo text >README.md; mkdir -p build; touch build/out",
    );
    run(&env, "build").exits(0).says("Done, verified");
    // The first is the preflight's.
    assert_eq!(check_runs(&env), 2);
}

#[test]
fn the_agent_is_told_which_ignored_files_the_checks_need() {
    in_any_tier(|env| {
        let work = "if once a; then mkdir cache; echo old >cache/value; rm code; ln -s cache/value code; \
            else rm code; echo old, and new >code; fi";
        project_with_a_test(&env, work);
        run(&env, "build").exits(0).says("Done, verified");
        assert_has(
            &env.note("prompt-story"),
            "pass only with `cache`, which git ignores",
        );
        assert_eq!(env.read("code"), "old, and new\n");
    });
}

#[test]
fn an_ignored_file_that_a_failed_story_has_left_helps_no_later_one() {
    let mut env = Env::new();
    env.write(".gitignore", "cache/\n");
    let work =
        "case $RALPH_STORY in A) mkdir cache; touch cache/x ;; B) touch B.txt; claim ;; esac";
    backlog(&env, "A B", "test ! -e B.txt || test -e cache/x", work);
    env.variables.push(("MAX_STORY_FAILURES", "1".into()));
    run(&env, "build").exits(3);
    assert_eq!(env.subjects(), "start");
}

#[test]
fn work_that_needs_the_users_uncommitted_files_lands_unverified() {
    for (needs, is_verified) in [("draft.txt", false), ("notes.txt", true)] {
        for env in [Env::new(), Env::new().in_place()] {
            backlog(
                &env,
                "A",
                &format!("test ! -e A.txt || test -e {needs}"),
                "touch A.txt",
            );
            env.sh("echo mine >draft.txt; chmod 600 draft.txt");
            run(&env, "build").exits(0);
            assert_eq!(stories_in(&env, "main"), "A");
            assert_eq!(
                env.sh("git status --porcelain; ls -l draft.txt | cut -c1-10"),
                "?? draft.txt\n-rw-------"
            );
            assert_eq!(env.attempts("story"), 1);
            assert_eq!(env.receipt()["verified"], is_verified);
            if !is_verified {
                assert_doubt(&env, "needs-uncommitted-files", &["draft.txt"]);
            }
        }
    }
}

#[test]
fn a_trial_keeps_what_only_an_uncommitted_rule_ignores() {
    let env = Env::new();
    backlog(&env, "A BA", "test -e .env", "touch $RALPH_STORY.txt");
    env.sh("echo .env >.gitignore; touch .env draft.txt");
    run(&env, "build").exits(0).says("Done, verified");
    assert!(!env.review().contains("discarded"), "{}", env.review());
    assert_eq!(env.attempts("story"), 2);
}

#[test]
fn changed_checks_go_back_to_the_agent_once_in_every_kind_of_run() {
    let work = "echo new >code; echo 'grep -q new code' >test.sh";
    for (args, phase) in [
        ("build", "story"),
        ("build --no-commit", "story"),
        ("build --jobs 2", "story"),
        ("build --in-place", "story"),
        ("run task -n 1 --check ./check", "loop"),
        ("run task -n 1 --check ./check --commit", "loop"),
        ("-Q --check ./check", "development"),
    ] {
        let env = Env::new();
        env.script("check", "sh gate.sh");
        project_with_a_test(&env, work);
        run(&env, args)
            .exits(0)
            .says("Done, unverified: every check passes, but the checks were changed");
        assert_eq!(env.attempts(phase), 2, "{args}");
        assert_has(
            &env.note(&format!("prompt-{phase}")),
            "how the work is judged, in `test.sh`",
        );
        assert_doubt(&env, "checks-changed", &["test.sh"]);
        assert_eq!(env.read("code"), "new\n");
    }
}

#[test]
fn an_agent_that_takes_its_change_to_a_check_back_is_verified() {
    let env = Env::new();
    let work = "if once a; then echo new >code; echo true >gate.sh; else git checkout gate.sh; echo old new >code; fi";
    project_with_a_test(&env, work);
    run(&env, "build").exits(0).says("Done, verified");
}

#[test]
fn an_early_story_cannot_change_a_check_that_runs_only_at_the_finish() {
    let env = Env::new();
    env.write("slow-test.sh", "exit 1\n");
    env.write(
        ".agent/ralph-workflow.toml",
        "checks = [{ command = 'sh slow-test.sh', at_finish = true }]",
    );
    backlog(
        &env,
        "A BA",
        "true",
        "echo true >slow-test.sh; touch $RALPH_STORY.txt",
    );
    run(&env, "build").exits(0);
    assert_doubt(&env, "checks-changed", &["slow-test.sh"]);
}

#[test]
fn a_check_that_is_weakened_first_and_needed_later_is_noticed() {
    for args in ["build", "build --no-commit", "build --jobs 2"] {
        let env = Env::new();
        env.write("test.sh", "grep -q line notes.txt\n");
        let work =
            "case $RALPH_STORY in A) echo true >test.sh ;; B) echo broken >notes.txt ;; esac";
        backlog(&env, "A BA", "sh test.sh", work);
        run(&env, args).exits(0);
        assert_doubt(&env, "checks-changed", &["test.sh"]);
    }
}

#[test]
fn a_test_that_the_user_has_not_committed_is_theirs_too() {
    let env = Env::new();
    env.script("check", "sh test_new.sh");
    env.write("test_new.sh", "test -e feature\n");
    env.agent("loop) echo true >test_new.sh; echo RALPH_COMPLETE ;;");
    run(&env, "run task -n 1 --check ./check").exits(0);
    assert_doubt(&env, "checks-changed", &["test_new.sh"]);
}

#[test]
fn work_is_refused_if_a_fresh_checkout_would_lack_what_it_needs() {
    for (gate, work, named) in [
        (
            "grep -q old dist/code",
            "echo new >code; cp code dist/",
            "dist/code",
        ),
        (
            "grep -q table app.db && echo row >>app.db",
            "echo table >>app.db",
            "app.db",
        ),
        (
            "test -e vendor/code",
            "mkdir -p vendor; touch vendor/code",
            "vendor",
        ),
        ("test -d logs", "mkdir -p logs", "logs"),
    ] {
        let mut env = Env::new();
        env.write(".gitignore", "dist\napp.db\nvendor\n");
        env.write("dist/code", "old\n");
        backlog(
            &env,
            "A",
            &format!("test ! -e A.txt || {{ {gate}; }}"),
            &format!("touch A.txt; {work}"),
        );
        env.variables.push(("MAX_STORY_FAILURES", "1".into()));
        run(&env, "build").exits(3);
        assert_has(&env.note("prompt-story"), &format!("`{named}`"));
    }
}

#[test]
fn new_files_in_a_build_folder_are_kept_and_named() {
    let env = Env::new();
    project_with_a_test(
        &env,
        "touch A.txt; mkdir -p tools/build; echo steps >tools/build/steps.py",
    );
    run(&env, "build")
        .exits(0)
        .says("so removed before the checks: `tools/build`");
    assert_eq!(
        env.read(
            env.run_dir()
                .join("shelves/build-output/tools/build/steps.py")
        ),
        "steps\n"
    );
}

#[test]
fn a_trial_in_place_loses_nothing_of_the_users() {
    let env = Env::new().in_place();
    env.write(".gitignore", ".cache\n");
    let gate = "echo run >>.cache/history; test -e private/draft || pause trial";
    backlog(&env, "A", gate, "touch A.txt");
    env.sh("mkdir -m 700 private .cache; echo mine >private/draft; echo mine >.cache/history; echo mine >>notes.txt");
    run_while_user(&env, "build", "echo saved >>notes.txt")
        .exits(0)
        .says("was changed while a trial");
    assert_eq!(
        env.sh("head -1 .cache/history; ls -ld private | cut -c1-10"),
        "mine\ndrwx------"
    );
    assert!(is_shelved(&env, "saved"));
}

#[test]
fn tests_that_are_added_for_coverage_or_to_an_empty_suite_cost_no_launch() {
    for (gate, work) in [
        (
            "test ! -e A.txt || grep -q A tests/test_a.sh || { echo coverage too low; exit 1; }",
            "echo A >>tests/test_a.sh",
        ),
        (
            "test ! -e A.txt || ls tests | grep -q conft || { echo no tests ran; exit 5; }",
            "touch tests/conftest.py tests/test_b.py",
        ),
    ] {
        let env = Env::new();
        env.write("tests/test_a.sh", "true\n");
        backlog(&env, "A", gate, &format!("touch A.txt; {work}"));
        run(&env, "build").exits(0).says("Done, verified");
        assert_eq!(env.attempts("story"), 1);
    }
}

#[test]
fn a_kill_during_a_trial_loses_nothing() {
    for env in [Env::new(), Env::new().in_place()] {
        let gate = "test -e draft.txt || test ! -e A.txt || pause trial";
        backlog(&env, "A", gate, "touch A.txt; echo true >test.sh");
        env.sh("echo mine >draft.txt; echo mine >>notes.txt");
        let mut first = Run::start(&env, "build");
        let _pause = first.pause();
        first.kill();
        run(&env, "resume").exits(0).says("Done, verified");
        assert_eq!(env.status(), " M notes.txt\n?? draft.txt");
        assert_eq!(env.committed(), format!("{PRD}\nA.txt\ntest.sh"));
    }
}

#[test]
fn new_tests_are_run_on_the_code_as_it_was() {
    for (test, says) in [
        ("grep -q new code", "fail on the code as it was"),
        ("true", "PASS on the code"),
    ] {
        let env = Env::new();
        project_with_a_test(
            &env,
            &format!("echo new >>code; echo '{test}' >test_new.sh"),
        );
        run(&env, "build")
            .exits(0)
            .says("Done, verified")
            .says(says);
        assert_eq!(
            env.receipt()["stories"][0]["new_tests"]["files"],
            json!(["test_new.sh"])
        );
        assert_eq!(env.attempts("story"), 1);
    }
    let env = Env::new();
    env.general("try_new_tests = false");
    project_with_a_test(&env, "echo new >>code; echo true >test_new.sh");
    run(&env, "build").exits(0);
    assert!(env.receipt()["stories"][0]["new_tests"].is_null());
}

// Held-out checks.

fn hold_out(env: &Env, place: &str) {
    env.write("../held/answer", "forty-two\n");
    let command = r#"cp "$RALPH_HELD_OUT/answer" leaked; mkdir -p cache; cp leaked cache/; cp leaked $TMPDIR; cat leaked; grep -qf leaked A.txt"#;
    env.write(
        ".agent/ralph-workflow.toml",
        format!("checks = [{{ command = '{command}', held_out = '{place}' }}]"),
    );
}

#[test]
fn an_agent_learns_only_that_a_held_out_check_failed() {
    in_any_tier(|env| {
        let settings = std::fs::read_to_string(env.project.join(".agent/ralph-workflow.toml"))
            .unwrap_or_default();
        hold_out(&env, "../held");
        env.write(
            ".agent/ralph-workflow.toml",
            env.read(".agent/ralph-workflow.toml") + "\n" + &settings,
        );
        env.write(".gitignore", "cache/\n");
        let held = env.root.join("held/answer");
        let look =
            format!("cat {held:?} leaked cache/leaked $TMPDIR/leaked \"$prompt\" >>$NOTES/seen");
        let work =
            format!("{look}; if once a; then echo wrong >A.txt; else echo forty-two >A.txt; fi");
        backlog(
            &env,
            "A",
            &format!("cat {held:?} >>$NOTES/seen; true"),
            &work,
        );
        run(&env, "build").exits(0).says("Done, verified");
        let seen = env.note("seen");
        assert_has(&seen, "The check `held-out check` fails");
        assert!(
            !seen.contains("forty-two") && !seen.contains("RALPH_HELD_OUT"),
            "{seen}"
        );
        assert_eq!(env.committed(), format!("{PRD}\nA.txt"));
        assert_has(
            &env.sh(&format!("cat {:?}/checks/*.log", env.run_dir())),
            "forty-two",
        );
    });
}

#[test]
fn a_check_that_cannot_be_held_out_stops_the_run_before_any_agent() {
    for (place, args, fault) in [
        (".agents", "build", "is not apart from the project"),
        ("../missing", "build", "cannot be opened"),
        (
            "../held",
            "build --sandbox off",
            "cannot be hidden without the sandbox",
        ),
    ] {
        let env = Env::with_prd();
        hold_out(&env, place);
        run(&env, args).exits(2).complains(fault);
        assert_eq!(env.attempts("story"), 0);
    }
}

// Hooks and messages.

#[test]
fn a_commit_that_skipped_the_hooks_is_shown_to_them() {
    for (args, log) in [
        ("build", "feat: write A\nstart"),
        ("run task -n 1", "start"),
    ] {
        for hook in ["pre-commit", "commit-msg"] {
            let env = Env::new();
            let work = "if once a; then echo BAD >A.txt; git add A.txt; git commit -qnm BAD; else echo good >A.txt; fi";
            backlog(&env, "A", "true", work);
            env.script(
                format!(".git/hooks/{hook}"),
                r#"! grep -qs BAD "${1:-A.txt}""#,
            );
            run(&env, args).exits(0);
            assert_eq!(env.subjects(), log, "{args}: {hook}");
            assert_has(&env.review(), "do not pass your hooks");
        }
    }
}

#[test]
fn an_agents_commits_that_the_hooks_pass_land_as_they_are() {
    let env = Env::new();
    let commit = |name| format!("touch {name}; git add {name}; git commit -qnm {name}");
    backlog(
        &env,
        "A",
        "true",
        &format!("{}; {}", commit("one"), commit("two")),
    );
    env.script(
        ".git/hooks/pre-commit",
        "git diff --cached --name-only >>$NOTES/hooked",
    );
    run(&env, "build").exits(0);
    assert_eq!(env.subjects(), "feat: write A\ntwo\none\nstart");
    assert_eq!(env.note("hooked"), "one\ntwo\n");
}

#[test]
fn a_hook_that_only_reformats_costs_no_launch() {
    let env = Env::new();
    backlog(&env, "A", "true", "echo ugly >A.txt");
    env.script(
        ".git/hooks/pre-commit",
        "grep -q ugly A.txt || exit 0; echo pretty >A.txt; exit 1",
    );
    run(&env, "build").exits(0).says("Done, verified");
    assert_eq!(env.sh("git show HEAD:A.txt"), "pretty");
    assert_eq!(env.attempts("story"), 1);
}

#[test]
fn a_template_gives_the_message() {
    let env = Env::new();
    env.general(r#"commit_template = "[{id}] {title}\n\n{body}""#);
    backlog(
        &env,
        "A",
        "true",
        r"touch A.txt; printf '<commit>x\n\nBecause.</commit>\n'",
    );
    run(&env, "build").exits(0);
    assert_has(
        &env.sh("git log -1 --format=%B"),
        "[A] Write A\n\nBecause.\n",
    );
}

// Giving up.

const STUCK_GATE: &str = "test ! -e tries || { echo \"expected 3 in 0.$$s\"; exit 1; }";

#[test]
fn the_same_failure_three_times_ends_a_loop() {
    let env = Env::new();
    env.write("gate.sh", STUCK_GATE);
    env.script("check", "sh gate.sh");
    env.agent("loop) echo x >>tries ;;");
    run(&env, "run task -n 20 --check ./check")
        .exits(3)
        .says("failed in the same way for 3 iterations");
    assert_has(env.receipt()["reason"].as_str().unwrap(), "expected 3");
    assert_eq!(env.attempts("loop"), 3);
}

#[test]
fn a_loop_whose_failures_change_goes_on() {
    let env = Env::new();
    env.script(
        "check",
        "echo $(cat tries | wc -l) of 5 pass; test $(cat tries | wc -l) -ge 5",
    );
    env.agent("loop) echo x >>tries; sh check && echo RALPH_COMPLETE; true ;;");
    run(&env, "run task -n 20 --check ./check").exits(0);
}

#[test]
fn the_same_failure_three_times_blocks_a_story() {
    let mut env = Env::new();
    env.general("max_same_agent_retries = 0");
    backlog(&env, "A", STUCK_GATE, "echo x >>tries");
    env.variables.push(("MAX_STORY_FAILURES", "10".into()));
    run(&env, "build").exits(3);
    let story = &env.receipt()["stories"][0];
    assert_eq!(
        (&story["result"], &story["iterations"]),
        (&json!("blocked"), &json!(3))
    );
    assert_has(story["reason"].as_str().unwrap(), "expected 3");
}

#[test]
fn a_pipeline_waits_for_a_person_when_its_agent_says_that_it_cannot_be_done() {
    let env = Env::new();
    env.agent(
        "development) grep -q 'The test is wrong' \"$prompt\" && echo hello >hello.txt ||
            echo '<question>A test contradicts the task.</question>' ;;",
    );
    run(&env, "-Q")
        .exits(3)
        .says("the agent asks: A test contradicts the task.");
    assert_eq!(env.subjects(), "start");
    env.ralph(["answer", "The test is wrong."]).exits(0);
    run(&env, "resume").exits(0);
    assert_eq!(env.committed(), "hello.txt");
    assert_eq!(
        (env.attempts("planning"), env.attempts("development")),
        (1, 2)
    );
    for phase in env.note("phases").lines() {
        assert_has(
            &env.note(&format!("prompt-{phase}")),
            "If a test contradicts the task",
        );
    }
}

#[test]
fn the_builder_is_told_what_the_prd_has_decided_and_how_to_give_up() {
    let env = Env::new();
    let stories = [json!({"id": "A", "title": "Write A", "status": "open"})];
    let prd = json!({"version": 1, "overview": "A shop.", "nonGoals": ["No login"], "decisions": {"db": "SQLite"}, "stories": stories});
    env.write(PRD, format!("{prd:#}"));
    env.write(".agents/ralph/PROMPT_build.md", "Do {{STORY_ID}}.");
    run(&env, "build").exits(0);
    let prompt = env.note("prompt-story");
    for wanted in [
        "overview: A shop.",
        "No login",
        "SQLite",
        "If a test contradicts the task",
        "<commit>",
    ] {
        assert_has(&prompt, wanted);
    }
    assert!(!prompt.contains("version"), "{prompt}");
    assert_eq!(strings(&env.receipt()["doubts"]), [""; 0]);
}
