//! Trials, and what else keeps the checks from passing thanks to files that no commit has.

use ralph_model::checkout::{Isolation, Shelves, Snapshots, Trials};
use ralph_model::{Part, Since};

use crate::support::{Project, Run, assert_has};

/// Runs the check without one part of the checkout, and returns whether it passes.
fn passes_without(run: &mut Run<'_>, part: Part) -> bool {
    let look = "git status --porcelain; git diff";
    let before = run.sh(look);
    run.tree.begin_trial(Since::Run, &[part]).unwrap();
    let passes = run.check_passes();
    run.tree.end_trial().unwrap();
    assert_eq!(run.sh(look), before);
    passes
}

#[test]
fn work_is_sorted_into_code_new_tests_and_changed_checks() {
    let project = Project::new(
        "echo old >code; echo 'grep -q old code' >test.sh; echo build/ >.gitignore
        echo 'for it in test*.sh; do sh $it || exit 1; done' >gate.sh; commit_all tests",
    );
    let project = project.with_check("sh gate.sh");
    let mut run = project.start();
    run.attempt("echo more >>code; echo text >README.md; mkdir build; touch build/out");
    let parts = run.tree.parts(Since::Run).unwrap();
    assert_eq!(parts.code, ["README.md", "code"]);
    let others = [
        parts.check_changes,
        parts.new_tests,
        parts.ignored_files,
        parts.users_files,
    ];
    assert_eq!(others.concat(), [""; 0]);

    run.attempt("echo new >code; echo true >test.sh; echo 'grep -q new code' >test_new.sh");
    run.attempt("echo '# faster' >>gate.sh");
    let parts = run.tree.parts(Since::Run).unwrap();
    assert_eq!(parts.check_changes, ["gate.sh", "test.sh"]);
    assert_eq!(parts.new_tests, ["test_new.sh"]);
    assert!(run.check());
    assert!(!passes_without(&mut run, Part::CheckChanges));
    assert!(!passes_without(&mut run, Part::Code));
    assert!(passes_without(&mut run, Part::NewTests));
}

#[test]
fn a_test_that_has_only_grown_or_a_new_helper_is_no_changed_check() {
    let project = Project::new("mkdir tests; echo true >tests/test_a.sh; commit_all tests");
    let mut run = project.start();
    run.attempt("echo A >>tests/test_a.sh; touch tests/conftest.py tests/test_b.py");
    let parts = run.tree.parts(Since::Run).unwrap();
    assert_eq!(parts.check_changes, [""; 0]);
    assert_eq!(
        parts.new_tests,
        ["tests/conftest.py", "tests/test_a.sh", "tests/test_b.py"]
    );
    assert_eq!(parts.added_tests, ["tests/test_a.sh", "tests/test_b.py"]);
}

#[test]
fn a_test_that_the_user_has_not_committed_is_theirs_too() {
    let project = Project::new("echo 'test -e feature' >test_new.sh").with_check("sh test_new.sh");
    let mut run = project.start();
    run.attempt("echo true >test_new.sh");
    assert_eq!(
        run.tree.parts(Since::Run).unwrap().check_changes,
        ["test_new.sh"]
    );
    assert!(run.check());
    assert!(!passes_without(&mut run, Part::CheckChanges));
}

#[test]
fn a_trial_shows_whether_the_checks_need_the_users_uncommitted_files() {
    for (needed, passes) in [("draft.txt", false), ("notes.txt", true), (".env", true)] {
        // Only an uncommitted rule ignores `.env`.
        let project = Project::new("echo .env >.gitignore; touch .env draft.txt; chmod 600 draft*");
        let project = project.with_check(&format!("test -e {needed}"));
        for mut run in [project.start(), project.start_in_place()] {
            run.attempt("touch A.txt");
            assert_eq!(
                run.tree.parts(Since::Run).unwrap().users_files,
                ["draft.txt"]
            );
            assert_eq!(
                passes_without(&mut run, Part::UsersFiles),
                passes,
                "{needed}"
            );
            assert_eq!(run.sh("ls -l draft.txt | cut -c1-10"), "-rw-------");
            assert_eq!(run.attempt("test -e .env"), "");
        }
    }
}

#[test]
fn a_trial_shows_whether_the_checks_need_ignored_files_that_an_agent_wrote() {
    for (check, work, named) in [
        (
            "grep -q old cache/value",
            "mkdir cache; echo old >cache/value",
            "cache",
        ),
        (
            "grep -q table app.db && echo row >>app.db",
            "echo table >>app.db",
            "app.db",
        ),
        (
            "test -e vendor/code",
            "mkdir vendor; touch vendor/code",
            "vendor",
        ),
        // The agent's build is undone, and the user's is out of date.
        (
            "grep -q old dist/code",
            "echo new >code; cp code dist/",
            "dist/code",
        ),
    ] {
        let project = Project::new(
            r"printf 'cache/\ndist\napp.db\nvendor\n' >.gitignore; commit_all ignore
            mkdir dist; echo old >dist/code",
        );
        let project = project.with_check(check);
        let mut run = project.start();
        run.attempt(work);
        assert!(run.check(), "{work}");
        assert_eq!(run.tree.parts(Since::Run).unwrap().ignored_files, [named]);
        assert!(!passes_without(&mut run, Part::IgnoredFiles), "{work}");
    }
}

#[test]
fn an_ignored_file_that_failed_work_has_left_is_still_taken_out_for_later_work() {
    let project = Project::new("echo cache/ >.gitignore; commit_all ignore");
    let project = project.with_check("test -e cache/x");
    let mut run = project.start();
    let start = run.tree.snapshot().unwrap();
    run.attempt("mkdir cache; touch cache/x A.txt");
    run.tree.shelve_since("failed", &start).unwrap();
    run.attempt("touch B.txt");
    assert!(!passes_without(&mut run, Part::IgnoredFiles));
}

#[test]
fn new_build_output_and_empty_directories_are_removed_before_the_checks() {
    let project = Project::new("echo build/ >.gitignore; commit_all ignore").with_check("true");
    let mut run = project.start();
    run.attempt("mkdir -p logs tools/build; echo steps >tools/build/steps.py; touch tools/a");
    run.sh("test ! -e logs -a ! -e tools/build");
    assert_eq!(run.tree.undone_build_output(), ["logs", "tools/build"]);
    let undelivered = run.tree.keep_undelivered("undelivered").unwrap();
    assert_eq!(undelivered.build_output.unwrap().paths, ["tools/build"]);
    assert_eq!(run.shelved("build-output/tools/build/steps.py"), "steps");
}

#[test]
fn a_trial_in_place_loses_nothing_of_the_users() {
    let project = Project::new(
        "echo .cache >.gitignore; commit_all ignore; mkdir -m 700 private .cache
        echo mine >private/draft; echo mine >.cache/history; echo mine >>notes.txt",
    );
    let project = project.with_check("echo run >>.cache/history; test ! -e private");
    let mut run = project.start_in_place();
    run.attempt("touch A.txt");
    run.tree
        .begin_trial(Since::Run, &[Part::UsersFiles])
        .unwrap();
    assert!(run.check_passes());
    project.sh("echo saved >>notes.txt");
    run.tree.end_trial().unwrap();
    let kept = project.sh("head -1 .cache/history; ls -ld private | cut -c1-10; cat private/*");
    assert_eq!(kept, "mine\ndrwx------\nmine");
    assert_eq!(project.sh("grep -v ^line notes.txt"), "mine");
    assert_has(&run.shelved("trial-*-yours/notes.txt"), "saved");
    assert_has(
        &project.sh("cat ../home/sandbox/incidents/*"),
        "was changed while a trial",
    );
}

#[test]
fn a_trial_that_was_cut_short_is_ended_when_the_checkout_is_opened_again() {
    for is_in_place in [false, true] {
        let project = Project::new("echo mine >draft.txt; echo mine >>notes.txt");
        let directory = project.new_run_dir();
        let mut run = project.open(directory.clone(), is_in_place, None).unwrap();
        run.attempt("touch A.txt");
        let snapshot = run.tree.snapshot().unwrap();
        run.tree
            .begin_trial(Since::Run, &[Part::UsersFiles])
            .unwrap();
        assert_eq!(run.sh("git status --porcelain"), "?? A.txt");
        drop(run);

        let mut run = project
            .open(directory, is_in_place, Some(&snapshot))
            .unwrap();
        run.land();
        assert_eq!(project.committed(), "A.txt");
        assert_eq!(
            run.sh("git status --porcelain"),
            " M notes.txt\n?? draft.txt"
        );
    }
}
