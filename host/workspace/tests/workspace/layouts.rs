//! Repositories of every shape.

use ralph_model::checkout::Snapshots;

use crate::support::{GREET, Project, assert_has};

const SUBMODULE: &str =
    "git clone -q . ../library; git submodule add -q ../library lib; git commit -qm lib";

/// Runs `setup`, and then a run in `directory`, which has to commit just one file, by this path.
#[track_caller]
fn check(setup: &str, directory: &str, committed: &str) -> Project {
    let mut project = Project::new(setup);
    project.directory = project.outside.join(directory);
    project.workflow.own_files = vec![".agent/PLAN.md".into()];
    let before = project.status();
    let mut run = project.start();
    run.attempt(&format!("{GREET}; mkdir .agent; touch .agent/PLAN.md"));
    run.land();
    let changed = run.tree.report().unwrap().changed;
    assert_eq!(
        Vec::from_iter(changed.iter().map(|it| &it.path)),
        ["hello.txt"]
    );
    drop(run);
    project.sh("mkdir .agent; touch .agent/PLAN.md");
    assert_eq!(project.committed(), committed);
    assert_eq!(project.status(), before);
    assert_eq!(project.sh("git log -1 --format=%s"), "work");
    project
}

#[test]
fn no_commit_yet() {
    let project = check(
        "rm -rf .git; git init -q; git add notes.txt",
        "project",
        "hello.txt",
    );
    assert_eq!(project.subjects(), "work");
}

#[test]
fn no_commit_yet_and_an_agent_that_commits_everything() {
    let project = Project::new("rm -rf .git; git init -q");
    let mut run = project.start();
    run.attempt(&format!("{GREET}; commit_all all"));
    run.land();
    assert_eq!(project.subjects(), "work");
    assert_eq!(project.status(), "?? PROMPT.md\n?? notes.txt");
}

#[test]
fn a_linked_worktree() {
    let project = check("git worktree add -q ../linked", "linked", "hello.txt");
    let main = project.sh("cd ../project; git log --format=%s; git status --porcelain");
    assert_eq!(main, "start");
}

#[test]
fn a_shallow_detached_checkout() {
    let setup = r#"git commit -qm two --allow-empty; git clone -q --depth 1 "file://$PWD" ../ci
        git -C ../ci checkout -q --detach"#;
    assert_eq!(check(setup, "ci", "hello.txt").subjects(), "work\ntwo");
}

#[test]
fn a_subdirectory() {
    let setup = "mkdir -p 'pkg/a [b]'; mv PROMPT.md 'pkg/a [b]'";
    check(setup, "project/pkg/a [b]", "pkg/a [b]/hello.txt");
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
fn a_sparse_checkout() {
    let setup = "mkdir far; touch far/away; commit_all far
        git sparse-checkout set --sparse-index near";
    let project = check(setup, "project", "hello.txt");
    assert_has(&project.sh("git ls-tree -r --name-only HEAD"), "far/away");
}

#[test]
fn a_split_index() {
    check("git update-index --split-index", "project", "hello.txt");
}

#[test]
fn sha_256() {
    let setup = "rm -rf .git; git init -q --object-format=sha256; commit_all start";
    check(setup, "project", "hello.txt");
}

#[test]
fn in_place_line_endings_that_git_converts() {
    let project = Project::new(
        r"git config core.autocrlf true; rm notes.txt; git checkout -q .
        printf 'mine\r\n' >>notes.txt",
    );
    let mut run = project.start_in_place();
    run.attempt("edit notes.txt 's/line 2/two/'");
    run.land();
    assert_eq!(
        project.sh("git show --format= --numstat"),
        "1\t1\tnotes.txt"
    );
}

#[test]
fn a_submodule_with_the_users_work_in_it() {
    let at_work = "cd lib; git commit -qm ahead --allow-empty; echo mine >>notes.txt; touch draft";
    let project = check(&format!("{SUBMODULE}; {at_work}"), "project", "hello.txt");
    assert_eq!(
        project.sh("git -C lib status --porcelain"),
        " M notes.txt\n?? draft"
    );
}

#[test]
fn a_run_inside_a_submodule() {
    check(SUBMODULE, "project/lib", "hello.txt");
}

#[test]
fn in_place_an_agents_commit_in_a_submodule_moves_it_and_a_mere_edit_is_named() {
    let project = Project::new(SUBMODULE);
    let mut run = project.start_in_place();
    run.attempt("cd lib; echo x >>notes.txt; git commit -qam inner; touch loose");
    run.land();
    assert_eq!(run.tree.report().unwrap().uncommittable, ["lib/loose"]);
    let inner = project.sh("test -e lib/loose; git -C lib rev-parse HEAD");
    assert_eq!(project.sh("git rev-parse HEAD:lib"), inner);
}

#[test]
fn a_linked_worktree_is_copied_with_its_submodule() {
    let mut project = Project::new(&format!(
        "{SUBMODULE}; git worktree add -q ../linked; git -C ../linked submodule update -q --init"
    ));
    project.directory = project.outside.join("linked");
    let mut run = project.start();
    run.attempt("git -C lib commit -q --allow-empty -m inner");
    run.land();
    let recorded = project.sh("git -C lib log --format=%s $(git rev-parse HEAD:lib)");
    assert_eq!(recorded, "inner\nstart");
    assert_eq!(project.sh("git -C lib log --format=%s"), "start");
    assert_eq!(project.sh("git log --format=%s -1 main"), "lib");
}

#[test]
#[cfg(target_os = "linux")]
fn in_place_and_without_checks_an_ignored_directory_is_not_walked() {
    use rustix::fs::inotify::{CreateFlags, WatchFlags, add_watch, init};

    let project = Project::new(
        "echo node_modules/ >.gitignore; mkdir -p node_modules/package/lib
        touch node_modules/package/lib/index.js",
    );
    let events = init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
    let package = project.directory.join("node_modules/package");
    add_watch(&events, package, WatchFlags::OPEN).unwrap();
    let was_opened = || rustix::io::read(&events, &mut [0; 4096]).is_ok();
    let mut run = project.start_in_place();
    run.attempt(GREET);
    run.land();
    run.tree.report().unwrap();
    assert!(!was_opened());
    project.sh("git ls-files --others");
    assert!(was_opened());
}
