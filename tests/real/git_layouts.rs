//! Repositories of every shape.

use crate::support::{Env, assert_has, require_program};

/// Runs `setup` in a repository with one commit, and then a run in the folder that it names.
#[track_caller]
fn check(setup: &str, folder: &str, committed: &str) -> Env {
    let mut env = Env::new();
    env.sh(setup);
    env.project = env.root.join(folder);
    let before = env.status();
    env.ralph(["--check", "test -e hello.txt"])
        .exits(0)
        .says("Done, verified");
    assert_eq!(
        (env.committed().as_str(), env.status()),
        (committed, before)
    );
    assert_eq!(env.sh("git log -1 --format=%s"), "feat: greet");
    assert_eq!(env.receipt()["changed_files"][0]["path"], "hello.txt");
    env
}

#[test]
fn large_files_go_through_lfs() {
    require_program("git-lfs");
    let env = check(
        "git lfs install --local; git lfs track hello.txt; git add -A; git commit -qm lfs",
        "project",
        "hello.txt",
    );
    assert_has(
        &env.sh("git cat-file blob HEAD:hello.txt"),
        "version https://git-lfs",
    );
    assert_eq!(env.read("hello.txt"), "hello\n");
}
