//! Undoing a run: by a snapshot in place, and otherwise by reverting what was delivered.

use ralph_model::Diagnostic;
use ralph_model::checkout::{Commits, PatchDelivery, Snapshots};
use ralph_workspace::{Deliveries, Revert, RevertRequest};

use crate::support::{COMMIT, EDIT, GREET, Project, Run, assert_has};

const AT_WORK: &str = "echo '*.env' >.gitignore; commit_all ignore; echo key >my.env
    echo one >>notes.txt; git add notes.txt; echo two >>notes.txt
    mkdir drafts; echo draft >drafts/a; chmod +x drafts/a
    ln -s notes.txt link; git rm -q --cached .gitignore";

/// Prints the branch, the index and every file.
const STATE: &str = "test -e drafts || mkdir drafts; git symbolic-ref -q HEAD || true
    git rev-parse HEAD; git diff --cached; git status --porcelain -uall
    grep -r '' . --exclude-dir=.git | sort; ls -l drafts | cut -c1-10";

#[track_caller]
fn check_undo_in_place(habit: &str) {
    let project = Project::new(AT_WORK);
    let before = project.sh(STATE);
    let mut run = project.start_in_place();
    let start = run.tree.snapshot().unwrap();
    run.attempt(&format!("{habit}; {GREET}"));
    run.commit();
    project.sh("echo later >later.txt");
    let after = project.sh(STATE);

    let plan = run.tree.plan_undo(&start).unwrap();
    assert!(plan.moves_head && plan.paths.contains(&"later.txt".to_owned()));
    assert_eq!(project.sh(STATE), after);
    let end = run.tree.snapshot().unwrap();
    assert_eq!(
        run.tree.restore("undo-1", &start).unwrap().not_restored,
        [""; 0]
    );
    assert_eq!(project.sh(STATE), before);
    run.tree.restore("undo-2", &end).unwrap();
    assert_eq!(project.sh(STATE), after);
}

#[test]
fn in_place_undo_brings_back_what_was_reset_and_cleaned() {
    check_undo_in_place("git reset -q --hard; git clean -qfd -e my.env");
}

#[test]
fn in_place_undo_brings_back_a_rewritten_history() {
    check_undo_in_place("git add -A; git commit -q --amend -m rewritten");
}

#[test]
fn in_place_undo_brings_back_a_pruned_history() {
    check_undo_in_place(
        "git reset -q --hard; git commit -q --amend -m new
        git reflog expire --expire=now --all; git gc -q --prune=now",
    );
}

#[test]
fn in_place_undo_brings_back_what_was_stashed_and_the_branch() {
    check_undo_in_place("git stash -qu; git switch -qc side");
}

#[test]
fn in_place_undo_brings_back_a_directory_that_a_file_has_replaced() {
    let habit = "echo >.gitignore; rm -r drafts; echo file >drafts; git checkout -q --detach";
    check_undo_in_place(habit);
}

#[test]
fn in_place_the_ignored_files_that_no_undo_can_bring_back_are_named() {
    let project = Project::new(AT_WORK);
    let mut run = project.start_in_place();
    assert_eq!(run.tree.ignored_files().as_deref(), Some("`my.env`"));
    assert_has(
        &run.attempt("git clean -qfdx"),
        "The agent deleted `my.env`, which git ignores",
    );
    assert_eq!(run.attempt("true"), "");
}

#[test]
fn in_place_undo_clears_a_half_done_merge_away() {
    let project = Project::new(
        "git switch -qc side; echo side >notes.txt; git commit -qam side
        git switch -q main; echo main >notes.txt; git commit -qam main",
    );
    let mut run = project.start_in_place();
    let start = run.tree.snapshot().unwrap();
    run.attempt("git merge side || true");
    assert_has(
        &run.tree.obstacle().unwrap().unwrap(),
        "A merge is in progress",
    );
    run.tree.restore("undo", &start).unwrap();
    assert_eq!(
        project.sh("test ! -e .git/MERGE_HEAD; git status --porcelain"),
        ""
    );
}

/// Takes all that a run has delivered out of the user's checkout.
fn undo(project: &Project, run: &Run<'_>) -> Result<(), Diagnostic> {
    revert(project, run, |request| &mut request.removed)
}

/// Puts it back.
fn redo(project: &Project, run: &Run<'_>) {
    revert(project, run, |request| &mut request.added).unwrap();
}

fn revert(
    project: &Project,
    run: &Run<'_>,
    side: for<'a> fn(&'a mut RevertRequest<'_>) -> &'a mut Deliveries,
) -> Result<(), Diagnostic> {
    let repository = project.repository();
    let mut request = RevertRequest {
        run_dir: &run.directory,
        label: "undo",
        repository: repository.as_ref(),
        root: &project.directory,
        branch: Some("main"),
        removed: Deliveries::default(),
        added: Deliveries::default(),
        backlog: None,
    };
    *side(&mut request) = Deliveries {
        commits: run.deliveries.commits.clone(),
        patches: run.deliveries.patches.clone(),
    };
    Revert::plan(request)?.apply()?;
    Ok(())
}

/// Starts a run that lands the files `A` and `B`, in a commit each.
fn land_two(project: &Project) -> Run<'_> {
    let mut run = project.start();
    for name in ["A", "B"] {
        run.attempt(&format!("echo {name} >{name}"));
        run.land();
    }
    run
}

#[test]
fn undo_takes_the_commits_out_and_keeps_later_edits() {
    let project = Project::new("");
    let run = land_two(&project);
    project.sh(
        "echo mine >>notes.txt; echo staged >staged.txt; git add staged.txt
        echo draft >draft.txt",
    );
    let users = " M notes.txt\nA  staged.txt\n?? draft.txt";
    undo(&project, &run).unwrap();
    assert_eq!(project.subjects(), "start");
    assert_eq!(project.status(), users);
    redo(&project, &run);
    assert_eq!(project.subjects(), "work\nwork\nstart");
    assert_eq!(project.status(), users);
    assert_eq!(project.sh("grep -hv ^line *.txt"), "draft\nmine\nstaged");
}

#[test]
fn undo_reverts_the_run_if_the_user_has_committed_since() {
    let project = Project::new("");
    let run = land_two(&project);
    let mine = project.sh(&format!(
        "{COMMIT}; echo later >>notes.txt; git rev-parse HEAD"
    ));
    let assert_state = |subject: &str, files: &str| {
        assert_eq!(project.sh("git log -1 --format=%s"), subject);
        assert_eq!(project.sh("echo $(git ls-files)"), files);
        assert_has(&project.sh("git rev-list main"), &mine);
        assert_eq!(
            project.sh("cat mine.txt; grep -v ^line notes.txt"),
            "mine\nlater"
        );
        assert_eq!(project.status(), " M notes.txt");
    };
    undo(&project, &run).unwrap();
    assert_state("Revert the work of run 1", "PROMPT.md mine.txt notes.txt");
    redo(&project, &run);
    assert_state(
        "Reapply the work of run 1",
        "A B PROMPT.md mine.txt notes.txt",
    );
}

#[test]
fn undo_passes_over_a_commit_that_the_user_has_dropped() {
    let project = Project::new("");
    let run = land_two(&project);
    project.sh(&format!("git reset -q --hard HEAD~; {COMMIT}"));
    undo(&project, &run).unwrap();
    assert_eq!(
        project.sh("git diff --name-only HEAD~3; git status --short"),
        "mine.txt"
    );
}

#[test]
fn undo_changes_nothing_if_the_user_has_built_on_the_work() {
    for (action, reason) in [
        (
            "echo mine >A",
            "your uncommitted changes to `A` are in the way",
        ),
        (
            "echo mine >A; git commit -qam mine",
            "your later commits conflict with undoing",
        ),
    ] {
        let project = Project::new("");
        let run = land_two(&project);
        let look = "git rev-parse HEAD; git status --porcelain; cat A B";
        let before = project.sh(&format!("{action}; {look}"));
        assert_has(&undo(&project, &run).unwrap_err().message, reason);
        assert_eq!(project.sh(look), before);
    }
}

#[test]
fn undo_takes_a_patch_out_and_keeps_later_edits_to_the_same_file() {
    let project = Project::new("").without_commits();
    let expected = project.sh("cat notes.txt; echo mine");
    let mut run = project.start();
    run.attempt(&format!("{EDIT}; touch new.txt"));
    run.deliver_changes();
    project.sh("grep 'by the agent' notes.txt; echo mine >>notes.txt");
    undo(&project, &run).unwrap();
    assert_eq!(project.sh("cat notes.txt"), expected);
    assert_eq!(project.status(), " M notes.txt");
}

#[test]
fn lines_of_the_users_that_a_patch_replaces_are_shelved_and_come_back() {
    let project = Project::new("echo mine >notes.txt").without_commits();
    let mut run = project.start();
    run.attempt("echo theirs >notes.txt");
    assert!(matches!(
        run.deliver_changes(),
        PatchDelivery::Delivered {
            replaced: Some(_),
            ..
        }
    ));
    assert_eq!(project.sh("cat notes.txt"), "theirs");
    assert_eq!(run.shelved("patch-*-yours/notes.txt"), "mine");
    undo(&project, &run).unwrap();
    assert_eq!(project.sh("cat notes.txt"), "mine");
}
