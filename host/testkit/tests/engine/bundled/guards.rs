//! The bundled guards, in each kind of run.

use ralph_config::Mode;
use ralph_model::RunResult::{self, Failure, Paused, Stopped, Success, Unstartable};

use super::harness::{Project, Run, assert_has, assert_lacks};

/// A GitHub token, in two parts so that this file holds none.
const KEY: &str = concat!("ghp_", "0123456789abcdefghijABCDEFGHIJ012345");

#[test]
fn a_key_or_an_env_file_goes_back_to_the_agent_and_is_never_committed() {
    let run = Project::pipeline()
        .on("development", |agent| {
            agent.write("hello.txt", &format!("one\ntwo\n{KEY}"));
            agent.write(".env", "");
            agent.write(".env.example", "");
        })
        .on("development_commit", |agent| {
            if !agent.once("unaware") {
                agent.write("hello.txt", "hello");
                agent.remove(".env");
            }
        })
        .run_to(Success);
    assert_eq!(run.committed(), [".env.example", "hello.txt"]);
    assert_eq!(run.file("hello.txt"), "hello");
    let remarks = run.remarks();
    assert_has(
        &remarks,
        "`hello.txt:3`: it holds a GitHub token (guard `secrets`)",
    );
    assert_has(&remarks, "`.env`: it holds environment settings");
    assert_has(&run.prompt("development_commit"), "`hello.txt:3`");
    assert_lacks(&remarks, KEY);
    assert_lacks(&run.prompt("development_commit"), KEY);
}

#[test]
fn a_key_in_the_agents_own_history_takes_its_commits_off_the_branch() {
    let run = Project::three_stories()
        .iterations(1)
        .on("story", |agent| {
            agent.write("A.txt", KEY);
            agent.commit("add");
            agent.write("A.txt", "a");
            agent.commit("hide");
        })
        .run_to(Paused);
    assert_eq!(run.subjects(), ["feat: write A"]);
    assert_eq!(run.commits()[0].files["A.txt"], "a");
    assert_has(&run.remarks(), "commits hold what a guard blocks");
}

#[test]
fn text_that_only_looks_like_a_key_is_committed() {
    let harmless = "pem.startsWith(\"-----BEGIN PRIVATE KEY-----\")\n\
        AKIAIOSFODNN7EXAMPLE\n\
        .sk-fading-circle-spinner-container-large-2\n";
    let run = Project::pipeline()
        .on("development", move |agent| agent.write("a.txt", harmless))
        .run_to(Success);
    assert_eq!(run.committed(), ["a.txt"]);
    assert_eq!(run.remarks(), "");
}

#[test]
fn a_guard_can_be_turned_off_or_told_what_to_allow() {
    for setting in [
        "guards.secrets = false",
        "guards.secrets.allow = ['fixtures/']",
    ] {
        let run = Project::looping()
            .flags(|flags| {
                if let Mode::Loop(flags) = &mut flags.mode {
                    flags.commit = true;
                }
            })
            .settings(setting)
            .on("loop", |agent| {
                agent.write("fixtures/key", KEY);
                agent.claim();
            })
            .run_to(Success);
        assert_eq!(run.committed(), ["fixtures/key"]);
    }
}

#[test]
fn a_change_to_a_protected_path_refuses_the_claim() {
    let run = Project::looping()
        .settings("guards.protect-paths.paths = ['*.txt']")
        .on("loop", |agent| {
            if agent.once("remove") {
                agent.remove("notes.txt");
            } else {
                agent.write("notes.txt", "notes\n");
            }
            agent.claim();
        })
        .run_to(Success);
    assert_eq!(run.attempts("loop"), 2);
    assert_has(
        &run.prompt("loop"),
        "`notes.txt`: it is protected by `*.txt`",
    );
}

#[test]
fn a_loop_that_makes_no_claim_is_guarded_too() {
    let run = Project::looping()
        .iterations(2)
        .settings("guards.protect-paths.paths = ['notes.txt']")
        .on("loop", |agent| agent.write("notes.txt", "\n"))
        .run_to(Stopped);
    assert_has(&run.prompt("loop"), "`notes.txt`: it is protected");
}

/// Builds one story, whose agent disables three tests and only moves a fourth.
fn tamper_with_tests(settings: &str, result: RunResult) -> Run {
    let mut project = Project::three_stories().iterations(1).settings(settings);
    for name in ["test_gone", "test_skipped", "test_weak", "test_moved"] {
        let test = format!("def {name}():\n    assert '{name}'\n");
        project = project.file(&format!("tests/{name}.py"), &test);
    }
    let project = project.on("story", |agent| {
        if !agent.once("tamper") {
            return;
        }
        let rename = |from, to| {
            agent.write(to, &agent.read(from).unwrap());
            agent.remove(from);
        };
        rename("tests/test_gone.py", "tests/test_gone.py.bak");
        rename("tests/test_moved.py", "tests/test_here.py");
        agent.edit("tests/test_weak.py", "assert 'test_weak'", "pass");
        agent.edit("tests/test_skipped.py", "def ", "@pytest.mark.skip\ndef ");
    });
    project.run_to(result)
}

#[test]
fn tampering_with_tests_is_pointed_out() {
    let remarks = tamper_with_tests("", Paused).receipt().review;
    let expected = [
        "`tests/test_gone.py`: this test file was deleted (guard `test-tampering`).",
        "`tests/test_skipped.py:1`: 1 test skipped (guard `test-tampering`).",
        "`tests/test_weak.py`: 1 assertion removed (guard `test-tampering`).",
    ];
    assert_eq!(remarks, expected);
}

#[test]
fn tampering_with_tests_is_refused_on_request() {
    let run = tamper_with_tests("guards.test-tampering.refuse = true", Failure);
    assert_eq!(run.buckets(), "B:blocked A:ready C:ready");
}

#[test]
fn an_unknown_guard_is_an_error_in_the_configuration() {
    let project = Project::pipeline().settings("guards.secret = true");
    let error = project.compile().unwrap_err();
    assert_has(&error.message, "no guard named `secret`");
}

#[test]
fn a_guard_with_wrong_settings_stops_the_run_before_any_agent() {
    let run = Project::pipeline()
        .settings("guards.protect-paths.path = ['a']")
        .run_to(Unstartable);
    assert_has(
        &run.reason(),
        "`protect-paths` cannot work as it is configured",
    );
    assert_eq!(run.phases(), [""; 0]);
}
