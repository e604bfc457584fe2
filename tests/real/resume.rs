//! Resuming with real git, after a stop or a kill at each point where work could be lost.

use crate::support::{Env, assert_has};

#[test]
fn a_kill_during_a_check_does_not_ask_the_agent_again() {
    let env = Env::new();
    let check = r#"if test -e hello.txt && mkdir "$NOTES/died"; then signal KILL; fi"#;
    env.ralph(["-Q", "--check", check]).gets_killed();
    env.ralph(["resume"]).exits(0).says("Done, verified");
    assert_eq!(
        (env.attempts("development"), env.committed().as_str()),
        (1, "hello.txt")
    );
}

#[test]
fn a_kill_just_after_a_commit_does_not_commit_again() {
    let env = Env::new();

    env.script(
        ".git/hooks/post-commit",
        r#"echo >>"$NOTES/commits"; signal KILL"#,
    );
    env.ralph(["-Q"]).gets_killed();
    env.ralph(["resume"]).exits(0);
    assert_eq!(
        (env.subjects().as_str(), env.note("commits").len()),
        ("feat: greet\nstart", 1)
    );
    assert_eq!(
        env.receipt()["commits"][0]["id"],
        env.sh("git rev-parse HEAD")
    );
    assert_eq!(env.status(), "");
}

#[test]
fn in_place_what_the_user_does_after_a_clean_stop_is_the_users() {
    let env = Env::new().in_place();
    env.agent(
        "development) if once stop; then sed 's/line 2/two/' notes.txt >new; \
        mv new notes.txt; signal TERM; sleep 600; fi ;;",
    );
    env.ralph(["-Q"])
        .exits(130)
        .complains("`ralph resume` carries on");
    env.sh("echo mine >>notes.txt; touch draft.txt own.txt; git add own.txt; git commit -qm own");
    env.ralph(["resume"]).exits(0);
    assert_eq!(
        (env.subjects().as_str(), env.status().as_str()),
        ("feat: greet\nown\nstart", " M notes.txt\n?? draft.txt")
    );
    assert_eq!(env.sh("git show --format= --numstat"), "1\t1\tnotes.txt");
    let receipt = env.receipt();
    assert_eq!(
        [&receipt["commits"], &receipt["changed_files"]].map(|it| it.as_array().unwrap().len()),
        [1, 1]
    );
}

#[test]
fn a_commit_that_the_user_makes_after_a_crash_stays() {
    let env = Env::new();
    env.write("draft.txt", "mine");
    env.agent("development) if once die; then signal KILL; fi; touch hello.txt ;;");
    env.ralph(["-Q"]).gets_killed();
    env.sh("git add draft.txt; git commit -qm own");
    env.ralph(["resume"]).exits(0);
    assert_eq!(env.subjects(), "feat: greet\nown\nstart");
}

#[test]
fn a_file_that_was_left_out_of_a_commit_comes_back_when_the_phase_starts_again() {
    let env = Env::new();
    env.agent(r#"development) touch hello.txt extra.txt ;;
        development_commit) once split &&
        submit '{"type": "commit", "subject": "part", "excluded_files": [{"path": "extra.txt"}]}'; true ;;"#);
    let check = r#"if test -e hello.txt -a ! -e extra.txt && mkdir "$NOTES/stopped"; then signal TERM; sleep 600; fi"#;
    env.ralph(["-Q", "--check", check]).exits(130);
    assert!(!env.has("extra.txt"));
    env.ralph(["resume", "--reload"]).exits(0);
    assert_eq!(env.committed(), "extra.txt\nhello.txt");
}

#[test]
fn in_place_resuming_on_another_branch_is_reported() {
    let env = Env::new().in_place();
    env.agent("development) if once stop; then signal TERM; sleep 600; fi; touch hello.txt ;;");
    env.ralph(["-Q"]).exits(130);
    env.sh("git switch -qc side");
    env.ralph(["resume"]).exits(0);
    assert_has(
        &env.review(),
        "The checkout was switched from `main` to `side`",
    );
}
