//! Runs during which the user works in their checkout, and assertions about delivery.

use serde_json::Value;

use crate::support::pauses::{Run, run, stories_in, write_prd};
use crate::support::tiers::{BUBBLEWRAP, LANDLOCK, in_tiers};
use crate::support::{Env, Output, assert_has};

/// The arguments of a short pipeline.
pub const PIPELINE: &str = "-Q";

/// The arguments of a loop of one iteration.
pub const LOOP: &str = "run task -n 1";

/// The arguments of a loop of one iteration that commits its work.
pub const COMMITTING_LOOP: &str = "run task -n 1 --commit";

/// An agent's work on a story, with a pause in which the user can act.
pub const SLOW_STORY: &str = r#"pause agent; touch "$RALPH_STORY.txt""#;

/// An agent's edit of `notes.txt`, followed by a pause in which the user can act.
pub const SLOW_EDIT: &str = "edit notes.txt 's/^line 2$/by the agent/'; pause agent";

/// Runs `test` once with bubblewrap and once with Landlock. Only `tests/real` may call it.
pub fn in_both_tiers(test: impl Fn(Env)) {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |env, _| {
        test(with_one_attempt(env))
    });
}

/// Runs `test` once, in whichever sandbox tier this machine has without bubblewrap.
pub fn in_any_tier(test: impl Fn(Env)) {
    test(with_one_attempt(Env::new()));
}

/// Blocks a story that fails after one attempt, which keeps tests quick.
fn with_one_attempt(mut env: Env) -> Env {
    env.variables.push(("MAX_STORY_FAILURES", "1".into()));
    env.variables.push(("MAX_RETRIES", "1".into()));
    env
}

/// Sets what the agent does in a pipeline's development, in a story and in a loop.
pub fn set_work(env: &Env, work: &str) {
    env.agent(&format!(
        "development | story) {work} ;;\nloop) {work}; echo RALPH_COMPLETE ;;"
    ));
}

/// Adds a PRD and its gate to the first commit, with all else that is in the project.
pub fn backlog(env: &Env, stories: &str, gate: &str, work: &str) {
    write_prd(env, stories, &["sh gate.sh"]);
    env.write("gate.sh", gate);
    set_work(env, work);
    env.sh("git add -A; git commit -q --amend -m start");
}

/// Runs `ralph` to its end. At the first pause the user runs `script` in their checkout.
#[track_caller]
pub fn run_while_user(env: &Env, args: &str, script: &str) -> Output {
    let mut run = Run::start(env, args);
    let pause = run.pause();
    env.sh(script);
    pause.go_on();
    run.finish()
}

/// Asserts that the latest run left no work waiting for delivery.
#[track_caller]
pub fn assert_nothing_waits(env: &Env) {
    assert_eq!(env.receipt().get("waiting"), Some(&Value::Null));
}

/// Asserts that these stories wait on the run's branch, and returns the command that merges them.
#[track_caller]
pub fn assert_waiting(env: &Env, stories: &str) -> String {
    let receipt = env.receipt();
    let branch = format!("ralph/{}", receipt["run"].as_str().unwrap());
    assert_eq!(receipt["waiting"]["branch"], branch.as_str(), "{receipt:#}");
    assert_eq!(stories_in(env, &format!("main..{branch}")), stories);
    assert_ne!(env.sh(&format!("git rev-list main..{branch}")), "");
    assert_ne!(receipt["waiting"]["reason"].as_str().unwrap(), "");
    let command = receipt["waiting"]["command"].as_str().unwrap();
    assert_has(command, "git merge");
    assert_has(command, &branch);
    run(env, "receipt").exits(0).says(command);
    command.to_owned()
}

/// Whether a file on the latest run's shelves has this text.
pub fn is_shelved(env: &Env, text: &str) -> bool {
    let mut grep = env.command("grep");
    Output::of(grep.args(["-rqF", text]).arg(env.run_dir().join("shelves"))).status == Some(0)
}

/// A script in which the user makes a commit, and notes its id in `../mine`.
pub const COMMIT: &str =
    "echo mine >mine.txt; git add mine.txt; git commit -qm mine; git rev-parse HEAD >../mine";

/// A script by which the user changes a story's title.
pub const RETITLE: &str =
    "sed 's/Write B/By the user/' .agents/tasks/prd.json >../prd; cp ../prd .agents/tasks/prd.json";
