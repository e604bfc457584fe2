//! Only the run's own changes are committed, and nothing of the user's is lost.

use ralph_model::checkout::{Commits, IgnoreRule, Isolation, Shelves, Snapshots};
use ralph_model::{Diagnostic, Since};

use crate::support::{EDIT, GREET, Project, assert_has};

const AT_WORK: &str = "echo a >staged.txt; echo b >gone.txt; commit_all more
    echo mine >>notes.txt; echo draft >draft.txt; rm gone.txt
    echo one >>staged.txt; git add staged.txt; echo two >>staged.txt";

#[test]
fn the_users_uncommitted_work_stays_as_it_was_whatever_the_agent_does_with_git() {
    for habit in [
        "true",
        "git add -A",
        "commit_all wip",
        "git add -A; git commit -q --amend -m wip",
        "git reset -q",
    ] {
        let project = Project::new(AT_WORK);
        let mut run = project.start();
        let remarks = run.attempt(&format!("{GREET}; {habit}"));
        run.land();
        assert_eq!(project.subjects(), "work\nmore\nstart", "{habit}");
        assert_eq!(project.committed(), "hello.txt", "{habit}");
        let status = " D gone.txt\n M notes.txt\nMM staged.txt\n?? draft.txt";
        assert_eq!(project.status(), status, "{habit}");
        assert_eq!(project.sh("git show :staged.txt"), "a\none", "{habit}");
        let users = run.tree.report().unwrap().user_files;
        assert_eq!(users, ["draft.txt", "gone.txt", "notes.txt", "staged.txt"]);
        let is_moved_back = remarks.contains("the branch was moved back");
        assert_eq!(is_moved_back, habit.contains("commit"), "{habit}");
    }
}

#[test]
fn an_agents_own_clean_commit_is_kept() {
    let project = Project::new("echo mine >draft.txt");
    let mut run = project.start();
    run.attempt(&format!(
        "{GREET}; git add hello.txt; git commit -qm 'by the agent'"
    ));
    assert_eq!(
        run.tree.pending_commits().unwrap()[0].subject,
        "by the agent"
    );
    assert_has(&run.tree.pending_patches().unwrap()[0].hunks, "+hello");
    run.land();
    assert_eq!(project.subjects(), "by the agent\nstart");
    assert_eq!(run.deliveries.commits.len(), 1);
    assert_eq!(run.tree.report().unwrap().changed[0].path, "hello.txt");
}

#[test]
fn committing_does_not_change_the_fingerprint() {
    let project = Project::new("echo mine >draft.txt");
    let mut run = project.start();
    let at_start = run.tree.fingerprint().unwrap();
    run.attempt(GREET);
    let checked = run.tree.fingerprint().unwrap();
    run.land();
    assert_ne!(checked, at_start);
    assert_eq!(run.tree.fingerprint().unwrap(), checked);
}

#[test]
fn in_place_where_both_changed_a_file_only_the_runs_part_is_committed() {
    let project =
        Project::new("echo staged >>notes.txt; git add notes.txt; echo unstaged >>notes.txt");
    let mut run = project.start_in_place();
    for _ in 0..2 {
        run.attempt("edit notes.txt '1s/$/!/'");
        run.land();
    }
    let changed_lines = |command| project.sh(&format!("git {command} -U0 | grep '^[-+][a-z]'"));
    assert_eq!(changed_lines("diff HEAD~2 HEAD"), "-line 1\n+line 1!!");
    assert_eq!(changed_lines("diff --cached"), "+staged");
    assert_eq!(changed_lines("diff"), "+unstaged");
}

#[test]
fn a_change_to_the_users_own_lines_is_uncommittable_and_can_be_shelved() {
    let project = Project::new("echo mine >>notes.txt");
    let mut run = project.start();
    run.attempt(&format!("{GREET}; echo agent >>notes.txt"));
    assert_eq!(run.tree.report().unwrap().uncommittable, ["notes.txt"]);
    assert_eq!(run.tree.changes(Since::Cycle).unwrap().len(), 2);
    let shelved = run.tree.shelve_uncommittable("mixed").unwrap().unwrap();
    assert_eq!(shelved.reset, ["notes.txt"]);
    assert_has(&run.shelved("mixed-*/notes.txt"), "mine\nagent");
    assert_eq!(run.sh("git status --porcelain"), "?? hello.txt");
}

#[test]
fn in_place_work_of_the_users_that_the_agent_destroys_is_saved() {
    let project = Project::new("echo mine >>notes.txt; echo draft >draft.txt");
    let mut run = project.start_in_place();
    let remarks = run.attempt("git reset -q --hard; git clean -qfd");
    assert_has(
        &remarks,
        "discarded your uncommitted changes to `draft.txt`, `notes.txt`",
    );
    assert_has(&remarks, "or use `ralph undo`");
    assert_eq!(run.shelved("attempt-1-yours/draft.txt"), "draft");
    assert_has(&run.shelved("attempt-1-yours/notes.txt"), "mine");
}

#[test]
fn in_place_an_edit_of_the_users_that_the_agent_writes_over_is_saved() {
    let project = Project::new("echo mine >>notes.txt");
    let mut run = project.start_in_place();
    let remarks = run.attempt(&format!("git checkout -q notes.txt; {EDIT}"));
    assert_has(
        &remarks,
        "altered or discarded your uncommitted changes to `notes.txt`",
    );
    assert_has(&run.shelved("attempt-1-yours/notes.txt"), "mine");
}

#[test]
fn in_place_the_users_work_is_saved_even_if_the_agent_destroys_the_repository() {
    for afterwards in ["", "git init -q; commit_all new"] {
        let project = Project::new("echo mine >draft.txt");
        let mut run = project.start_in_place();
        let halt = run.try_attempt(&format!("rm -rf .git draft.txt; {afterwards}"), true);
        let error = Diagnostic::from(halt.unwrap_err());
        assert_has(&error.message, "has lost the commit");
        assert_has(&error.hint.unwrap(), "shelves/all-yours");
        assert_eq!(run.shelved("all-yours/draft.txt"), "mine");
    }
}

#[test]
fn the_users_ignored_files_are_not_committed_when_the_agent_uncovers_them() {
    for habit in [
        "echo >.gitignore",
        "git add -f .env private; git commit -qm all",
    ] {
        let project = Project::new(
            r"printf '.env\nprivate/\n' >.gitignore; commit_all ignore
            mkdir private; echo k >.env; echo k >private/key",
        );
        let mut run = project.start();
        run.attempt(&format!("{GREET}; {habit}"));
        run.land();
        let tracked = ".gitignore\nPROMPT.md\nhello.txt\nnotes.txt";
        assert_eq!(project.sh("git ls-files"), tracked, "{habit}");
        assert_eq!(project.sh("cat private/key"), "k");
    }
}

#[test]
fn edits_in_a_phase_that_may_not_edit_are_shelved() {
    let project = Project::new("echo mine >draft.txt");
    let mut run = project.start();
    let early = "echo early >early.txt; git add early.txt; git commit -qm early
        rm notes.txt; echo x >>draft.txt";
    let shelf = run.try_attempt(early, false).unwrap().shelf.unwrap();
    assert_eq!(shelf.paths, ["draft.txt", "early.txt", "notes.txt"]);
    assert_eq!(run.shelved("attempt-1/early.txt"), "early");
    run.attempt(GREET);
    run.try_attempt("echo meddled >hello.txt", false).unwrap();
    run.land();
    assert_eq!(project.subjects(), "work\nstart");
    assert_eq!(project.status(), "?? draft.txt");
    assert_eq!(project.sh("cat draft.txt hello.txt"), "mine\nhello");
}

#[test]
fn shelved_files_leave_the_users_part_behind_and_can_be_put_back() {
    let project = Project::new("echo mine >>notes.txt");
    let mut run = project.start_in_place();
    run.attempt(&format!("{GREET}; {EDIT}; rm PROMPT.md"));
    let names = ["PROMPT.md", "hello.txt", "notes.txt"].map(String::from);
    run.tree.shelve("aside", &names).unwrap();
    assert_eq!(
        project.sh("git status -s; grep -v ^line notes.txt"),
        " M notes.txt\nmine"
    );
    assert!(run.tree.unshelve("aside").unwrap());
    assert!(!run.tree.unshelve("other").unwrap());
    assert_eq!(project.status(), " D PROMPT.md\n M notes.txt\n?? hello.txt");
    assert_eq!(project.sh("grep -v ^line notes.txt"), "by the agent\nmine");
}

#[test]
fn in_place_a_branch_switch_and_a_rewritten_history_are_reported() {
    for (habit, remark, subjects) in [
        (
            "git switch -qc side",
            "from `main` to `side`",
            "work\nstart",
        ),
        (
            "git commit -q --amend -m new",
            "rewrote the branch's history",
            "work\nnew",
        ),
    ] {
        let project = Project::new("");
        let mut run = project.start_in_place();
        assert_has(&run.attempt(&format!("{habit}; {GREET}")), remark);
        run.commit();
        assert_eq!(project.subjects(), subjects);
    }
}

#[test]
fn odd_names_modes_links_and_deletions_are_committed_exactly() {
    let project = Project::new("echo mine >'./-a user b'");
    let mut run = project.start();
    run.attempt(
        r#"touch -- '-a *b' "$(printf 'new\nline')" ':(top)x' "$(printf 'caf\351')"
        ln -s PROMPT.md link; touch run.sh; chmod +x run.sh
        rm notes.txt; mkdir notes.txt; touch notes.txt/inner"#,
    );
    run.land();
    assert_eq!(project.status(), "?? \"-a user b\"");
    assert_eq!(
        project.sh("git ls-files -s link run.sh | cut -c1-6"),
        "120000\n100755"
    );
    assert_eq!(run.tree.report().unwrap().changed.len(), 8);
}

#[test]
fn a_commit_that_the_user_makes_of_their_own_draft_stays() {
    let project = Project::new("echo mine >draft.txt");
    let mut run = project.start();
    let since = run.tree.snapshot().unwrap();
    assert!(!run.tree.is_behind_user().unwrap());
    project.sh("echo more >>draft.txt; commit_all own");
    run.follow_user(&since);
    run.attempt(GREET);
    run.land();
    assert_eq!(project.subjects(), "work\nown\nstart");
    assert_eq!(project.status(), "");
    assert_eq!(run.deliveries.commits.len(), 1);
}

#[test]
fn in_place_what_the_user_does_between_attempts_is_theirs() {
    let project = Project::new("");
    let mut run = project.start_in_place();
    run.attempt(EDIT);
    let since = run.tree.snapshot().unwrap();
    project.sh("echo mine >>notes.txt; echo draft >draft.txt");
    run.follow_user(&since);
    run.land();
    assert_eq!(
        project.sh("git show --format= --numstat"),
        "1\t1\tnotes.txt"
    );
    assert_eq!(project.status(), " M notes.txt\n?? draft.txt");
}

#[test]
fn in_place_commits_that_the_agent_only_merged_are_not_taken_for_its_own() {
    let project =
        Project::new("git switch -qc side; touch side.txt; commit_all side; git switch -q main");
    let mut run = project.start_in_place();
    run.attempt("git merge -q side; touch broken");
    assert_eq!(run.tree.withdraw_commits("failed").unwrap(), None);
    assert_eq!(project.subjects(), "side\nstart");
}

#[test]
fn a_lock_file_that_the_work_brings_about_is_committed_and_a_binary_artifact_is_not() {
    let check = r"printf '\0check' >cache.bin; if test -e hello.txt; then touch Cargo.lock; fi";
    let project = Project::new("").with_check(check);
    let mut run = project.start();
    run.check();
    run.attempt(&format!(r"{GREET}; printf '\0agent' >cache.bin"));
    run.check();
    run.land();
    assert_eq!(project.committed(), "Cargo.lock\nhello.txt");
    assert_eq!(project.status(), "");
}

#[test]
fn a_new_file_that_git_ignores_is_pointed_out() {
    let project = Project::new("echo '*.dat' >.gitignore; commit_all ignore; touch old.dat");
    let mut run = project.start();
    run.attempt("touch hello.txt needed.dat");
    assert_eq!(run.tree.report().unwrap().new_ignored, ["needed.dat"]);
}

#[test]
fn an_ignore_pattern_may_hide_only_new_files_that_are_not_work() {
    let project = Project::new("");
    let mut run = project.start();
    run.attempt("touch work.rs debug.log");
    for (pattern, refusal) in [
        ("!a", Some("`!a` is not a plain ignore pattern")),
        ("*.txt", Some("`*.txt` would also hide `notes.txt`")),
        ("*.rs", Some("`*.rs` would also hide `work.rs`")),
        ("*.log", None),
    ] {
        let rule = IgnoreRule {
            pattern,
            is_shared: true,
            keep: &["work.rs".to_owned()],
        };
        assert_eq!(run.tree.ignore(&rule).unwrap().as_deref(), refusal);
    }
    run.land();
    assert_eq!(project.committed(), ".gitignore\nwork.rs");
}
