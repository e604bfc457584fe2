//! Repositories of every shape.

use crate::support::{Env, assert_has};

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
fn no_commit_yet() {
    let env = check(
        "rm -rf .git; git init -q; git add notes.txt",
        "project",
        "hello.txt",
    );
    assert_eq!(env.subjects(), "feat: greet");
}

#[test]
fn no_commit_yet_and_an_agent_that_commits_everything() {
    let env = Env::new();
    env.sh("rm -rf .git; git init -q");
    env.agent("development) echo hello >hello.txt; git add -A; git commit -qm all ;;");
    env.ralph(["-Q"]).exits(0);
    assert_eq!(
        (env.subjects().as_str(), env.status().as_str()),
        ("feat: greet", "?? PROMPT.md\n?? notes.txt")
    );
}

#[test]
fn a_linked_worktree() {
    let env = check("git worktree add -q ../linked", "linked", "hello.txt");
    assert_eq!(
        env.sh("git -C ../project log --format=%s; git -C ../project status --porcelain"),
        "start"
    );
}

#[test]
fn a_shallow_detached_checkout() {
    let setup = r#"git commit -qm two --allow-empty; git clone -q --depth 1 "file://$PWD" ../ci; git -C ../ci checkout -q --detach"#;
    assert_eq!(
        check(setup, "ci", "hello.txt").subjects(),
        "feat: greet\ntwo"
    );
}

#[test]
fn a_subfolder() {
    let env = check(
        "mkdir -p 'pkg/a [b]'; mv PROMPT.md 'pkg/a [b]'",
        "project/pkg/a [b]",
        "pkg/a [b]/hello.txt",
    );
    assert!(env.has(".agent/PLAN.md"));
    assert_eq!(env.sh("git status --porcelain -uall .agent"), "");
}

#[test]
fn a_run_started_below_the_project_works_at_its_root() {
    let mut env = Env::new();
    env.sh("mkdir src");
    env.project.push("src");
    env.ralph(["-Q"]).exits(0);
    assert_eq!(env.committed(), "hello.txt");
}

#[test]
fn a_path_with_spaces_and_quotes() {
    check(
        r#"git clone -q . "../it's my \"repo\" é""#,
        "it's my \"repo\" é",
        "hello.txt",
    );
}

#[test]
fn a_sparse_checkout_a_split_index_and_sha_256() {
    let sparse = "mkdir far; touch far/away; git add -A; git commit -qm far; git sparse-checkout set --sparse-index near";
    assert_has(
        &check(sparse, "project", "hello.txt").sh("git ls-tree -r --name-only HEAD"),
        "far/away",
    );
    check("git update-index --split-index", "project", "hello.txt");
    check(
        "rm -rf .git; git init -q --object-format=sha256; git add -A; git commit -qm start",
        "project",
        "hello.txt",
    );
}

#[test]
fn in_place_line_endings_that_git_converts() {
    let env = Env::new().in_place();
    env.sh(r"git config core.autocrlf true; rm notes.txt; git checkout -q .; printf 'mine\r\n' >>notes.txt");
    env.agent("development) sed 's/line 2/two/' notes.txt >new; mv new notes.txt ;;");
    env.ralph(["-Q"]).exits(0);
    assert_eq!(env.sh("git show --format= --numstat"), "1\t1\tnotes.txt");
}

const SUBMODULE: &str =
    "git clone -q . ../library; git submodule add -q ../library lib; git commit -qm lib";

#[test]
fn a_submodule_with_the_users_work_in_it() {
    let setup = format!(
        "{SUBMODULE}; cd lib; git commit -qm ahead --allow-empty; echo mine >>notes.txt; touch draft"
    );
    assert_eq!(
        check(&setup, "project", "hello.txt").sh("git -C lib status --porcelain"),
        " M notes.txt\n?? draft"
    );
}

#[test]
fn a_run_inside_a_submodule() {
    check(SUBMODULE, "project/lib", "hello.txt");
}

#[test]
fn in_place_an_agents_commit_in_a_submodule_moves_it_and_a_mere_edit_is_named() {
    let env = Env::new().in_place();
    env.sh(SUBMODULE);
    env.agent("development) cd lib; echo x >>notes.txt; git commit -qam inner; touch loose ;;");
    env.ralph(["-Q", "--check", "true"])
        .exits(3)
        .complains("changes to `lib/loose` could not be committed");
    assert_eq!(
        env.sh("git rev-parse HEAD:lib"),
        env.sh("git -C lib rev-parse HEAD")
    );
    assert!(env.has("lib/loose"));
}

#[test]
#[cfg(target_os = "linux")]
fn in_place_and_without_checks_a_folder_that_git_ignores_is_not_walked() {
    use rustix::fs::inotify::{CreateFlags, WatchFlags, add_watch, init};

    let env = Env::new().in_place();
    env.write(".gitignore", "node_modules/\n");
    env.write("node_modules/package/lib/index.js", "");
    let events = init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
    add_watch(
        &events,
        env.project.join("node_modules/package"),
        WatchFlags::OPEN,
    )
    .unwrap();
    let was_opened = || rustix::io::read(&events, &mut [0; 4096]).is_ok();
    env.ralph(["-Q"]).exits(0);
    assert!(!was_opened());
    env.sh("git ls-files --others");
    assert!(was_opened());
}
