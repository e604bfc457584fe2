//! Guards, on each kind of run.

use crate::support::{Env, PRD, assert_has};

/// In two parts, so that this file holds no key.
const KEY: &str = concat!("ghp_", "0123456789abcdefghijABCDEFGHIJ012345");

#[test]
fn a_key_or_an_env_file_goes_back_to_the_agent_and_is_never_committed() {
    let env = Env::new();
    env.agent(&format!(
        "development) echo {KEY} >hello.txt; touch .env .env.example ;;
        development_commit) once first || {{ echo hello >hello.txt; rm .env; }} ;;"
    ));
    env.ralph(["-Q"]).exits(0);
    assert_eq!(
        (env.committed().as_str(), env.read("hello.txt").as_str()),
        (".env.example\nhello.txt", "hello\n")
    );
    assert_has(
        &env.review(),
        "`hello.txt`: it holds a GitHub token (guard `secrets`)",
    );
    assert_has(&env.review(), "`.env`: it holds environment settings");
    assert!(!env.review().contains(KEY) && !env.note("prompt-development_commit").contains(KEY));
}

#[test]
fn a_key_in_the_agents_own_history_takes_its_commits_off_the_branch() {
    let env = Env::with_prd();
    env.agent(&format!("story) echo {KEY} >A.txt; git add A.txt; git commit -qm add; echo a >A.txt; git commit -qm hide A.txt ;;"));
    env.ralph(["build", "1"]).exits(0);
    assert_eq!(env.subjects(), "feat: write A\nstart");
    assert!(!env.sh("git log -p").contains(KEY));
    assert_has(&env.review(), "commits hold what a guard blocks");
}

#[test]
fn a_guard_can_be_turned_off_or_told_what_to_allow() {
    for setting in [
        "guards.secrets = false",
        "guards.secrets.allow = ['fixtures/']",
    ] {
        let env = Env::new();
        env.write(".agent/ralph-workflow.toml", setting);
        env.agent(&format!(
            "loop) mkdir fixtures; echo {KEY} >fixtures/key; echo RALPH_COMPLETE ;;"
        ));
        env.ralph(["run", "task", "--commit"]).exits(0);
        assert_eq!(env.committed(), "fixtures/key");
    }
}

#[test]
fn a_protected_path_refuses_the_claim_even_outside_git() {
    let env = Env::new();
    env.sh("rm -r .git");
    env.write(
        ".agent/ralph-workflow.toml",
        "guards.protect-paths.paths = ['*.txt']",
    );
    env.agent(r#"loop) if once first; then mv notes.txt "$NOTES"; else mv "$NOTES/notes.txt" .; fi; echo RALPH_COMPLETE ;;"#);
    env.ralph(["run", "task"]).exits(0);
    assert_eq!(env.attempts("loop"), 2);
    assert_has(
        &env.note("prompt-loop"),
        "`notes.txt`: it is protected by `*.txt`",
    );
}

#[test]
fn tampering_with_tests_is_pointed_out_or_refused() {
    let tampered = |settings: &str| {
        let env = Env::with_prd();
        env.write(".agent/ralph-workflow.toml", settings);
        for name in [
            "test_gone.py",
            "test_skipped.py",
            "test_weak.py",
            "test_moved.py",
        ] {
            env.write(
                format!("tests/{name}"),
                format!("def {}():\n    assert '{name}'\n", &name[..8]),
            );
        }
        env.sh("git add -A; git commit -qm tests");
        env.agent(
            "story) cd tests; once all || exit 0; mv test_gone.py test_gone.py.bak; mv test_moved.py test_here.py
            edit test_weak.py 's/assert.*/pass/'; edit test_skipped.py '1i @pytest.mark.skip' ;;",
        );
        (
            env.ralph(["build", "1"]).status,
            env.review(),
            env.buckets(),
        )
    };
    let (status, review, _) = tampered("");
    assert_eq!(status, Some(0));
    assert_eq!(
        review.replace(" (guard `test-tampering`).", ""),
        "`tests/test_gone.py`: this test file was deleted\n`tests/test_skipped.py`: 1 test skipped\n`tests/test_weak.py`: 1 assertion removed"
    );
    let (status, _, buckets) = tampered("guards.test-tampering.refuse = true");
    assert_eq!(
        (status, buckets.as_str()),
        (Some(1), "B:blocked A:ready C:ready")
    );
}

#[test]
fn a_misconfigured_guard_stops_the_run_before_any_agent() {
    let env = Env::new();
    env.write(".agent/ralph-workflow.toml", "guards.secret = true");
    env.ralph(["-Q"])
        .exits(2)
        .complains("no guard named `secret`");
    env.write(
        ".agent/ralph-workflow.toml",
        "guards.protect-paths.path = ['a']",
    );
    env.ralph(["-Q"])
        .exits(2)
        .complains("`protect-paths` cannot work as it is configured");
    assert_eq!(env.note("phases"), "");
}

#[test]
fn a_key_in_the_prd_is_not_committed_and_text_that_only_looks_like_one_is() {
    let env = Env::with_prd();
    env.write("../harmless", "pem.startsWith(\"-----BEGIN PRIVATE KEY-----\")\nAKIAIOSFODNN7EXAMPLE\n.sk-fading-circle-spinner-container-large-2\n");
    env.agent(&format!(r#"story) cp ../harmless A.txt; if once first; then edit $prd 's/"Write A"/&, "notes": "{KEY}"/'; else edit $prd 's/{KEY}//'; fi ;;"#).replace("$prd", PRD));
    env.ralph(["build", "1"]).exits(0);
    assert_eq!(
        env.review(),
        format!("Refused along the way: `{PRD}`: it holds a GitHub token (guard `secrets`).")
    );
}

#[test]
fn a_loop_that_makes_no_claim_is_guarded_too() {
    let env = Env::new();
    env.write(
        ".agent/ralph-workflow.toml",
        "guards.protect-paths.paths = ['notes.txt']",
    );
    env.agent("loop) echo >notes.txt ;;");
    env.ralph(["run", "task", "-n", "2", "-d", "0"]).exits(3);
    assert_has(&env.note("prompt-loop"), "`notes.txt`: it is protected");
}
