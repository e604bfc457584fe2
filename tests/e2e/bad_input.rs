//! Bad input gets one clear error with a hint and exit status 2, and changes nothing.
//!
//! The messages about tasks, settings, pipelines and agents are tested in `ralph-config`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::support::{Env, assert_has};

/// Returns every path below `directory`, with its bytes if it is a file.
fn contents(directory: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let mut found = BTreeMap::new();
    for entry in directory.read_dir().unwrap().map(Result::unwrap) {
        let kind = entry.file_type().unwrap();
        let bytes = kind.is_file().then(|| std::fs::read(entry.path()).unwrap());
        found.insert(entry.path(), bytes);
        if kind.is_dir() {
            found.extend(contents(&entry.path()));
        }
    }
    found
}

/// Asserts that `ralph` refuses with one error that has `expected` in it, and changes nothing.
#[track_caller]
fn check<const N: usize>(env: &Env, args: [&str; N], expected: &str) {
    let before = contents(&env.root);
    let output = env.ralph(args).exits(2);
    assert!(before == contents(&env.root), "something changed");
    assert_eq!(output.stdout, "");
    let message = output.stderr.replace(env.root.to_str().unwrap(), "");
    assert_eq!(message.matches("error: ").count(), 1, "{message}");
    assert_has(&message, expected);
}

/// Returns a usual project after a shell line has run in it.
fn after(setup: &str) -> Env {
    let env = Env::new();
    env.sh(setup);
    env
}

#[test]
fn a_bad_agent_settings_file_or_task() {
    let env = after("rm -r ~/.config");
    check(&env, [], "error: no agent is installed\nhint: Install one");
    check(&env, ["--agent-cmd", "notes.txt"], "chmod +x");
    env.general("developer_iters = 'many'");
    check(&env, [], " --> .agent/ralph-workflow.toml:2:19");
    env.sh("rm -r .agent PROMPT.md");
    check(&env, [], "there is no task: `/project` has no `PROMPT.md`");

    let env = after("rm PROMPT.md");
    env.ralph(["init"]).exits(0);
    check(&env, [], "`PROMPT.md` is still the starter");
}

#[test]
fn a_repository_that_is_missing_or_not_ready() {
    let missing = "error: `/project` is not in a git repository\n\
        hint: Run `git init` here, or change to your project's folder.";
    check(&after("rm -rf .git"), [], missing);
    check(&after("rm ../bin/git"), [], "`git` is not on PATH");
    check(
        &after("git rev-parse HEAD >.git/MERGE_HEAD"),
        [],
        "git merge --abort",
    );
    let env = after("touch -t 202001010000 .git/index.lock");
    check(&env, [], "If no git command is running, remove that file.");
    let mut env = Env::new();
    env.variables.push(("RALPH_HOME", "state".into()));
    check(&env, [], "Set `RALPH_HOME` to a folder outside it");
}

#[test]
fn bad_usage() {
    let env = Env::new();
    check(&env, ["docter"], "`docter` is not a command");
    check(&env, ["-Q", "-T"], "cannot be used with");
    check(&env, ["-Q", " "], "the task is empty");
    check(&env, ["-D", "0"], "0 is not in 1..");
    check(&env, ["--check", ""], "could never fail");
    check(
        &env,
        ["--counter", "iterations=2"],
        "Did you mean `iteration`?",
    );
    check(&env, ["resume"], "has had no run yet");
    check(&env, ["receipt", "../x"], "there is no run `../x`");
}
