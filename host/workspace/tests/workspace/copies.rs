//! A run works in a copy of the user's checkout: what that starts with, and what it protects.

use ralph_model::Diagnostic;
use ralph_model::checkout::{CheckoutStart, Commits, Isolation, Snapshots};
use ralph_workspace::{WorkerCopies, repair_snapshots};

use crate::support::{COMMIT, EDIT, GREET, Project, assert_has};

/// Gives the user work of every kind that exists only once.
const IRREPLACEABLE: &str = r"printf '.env\ndata/\n' >.gitignore; commit_all settings
    git switch -qc idea; echo idea >idea.txt; commit_all idea; git switch -q main
    echo stashed >>notes.txt; git stash -q
    echo staged >>notes.txt; git add notes.txt; echo unstaged >>notes.txt; echo draft >draft.txt
    echo KEY=mine >.env; mkdir data; echo rows >data/table";

/// Prints all that [`IRREPLACEABLE`] has made.
const SHOW_IRREPLACEABLE: &str = "cat .env data/table draft.txt notes.txt
    git diff --cached; git stash show -p; git show idea; git branch --show-current";

#[test]
fn an_agents_mistake_costs_the_user_nothing_and_the_next_run_has_a_sound_copy() {
    let project = Project::new(IRREPLACEABLE);
    let before = project.sh(SHOW_IRREPLACEABLE);
    for mistake in [
        "echo KEY= >.env; echo more >>data/table",
        "git clean -qfdx; git reset -q --hard",
        "git stash clear",
        "git branch -D idea",
        "rm -rf .git",
        "true",
    ] {
        let mut run = project.start();
        assert_eq!(
            run.sh("cat .env data/table draft.txt"),
            "KEY=mine\nrows\ndraft"
        );
        let remarks = run.attempt(&format!("{mistake}; echo more >>work.txt"));
        assert_eq!(remarks.contains("made anew"), mistake == "rm -rf .git");
        run.land();
        run.tree.snapshot().unwrap();
        assert_eq!(project.committed(), "work.txt", "{mistake}");
        assert_eq!(project.sh(SHOW_IRREPLACEABLE), before, "{mistake}");
    }
}

#[test]
fn the_copy_starts_as_the_users_checkout_is_each_time_and_is_reused() {
    let project = Project::new(IRREPLACEABLE);
    let look = "cat notes.txt .env *.md draft* data/*; ls -l .env | cut -c1-10
        git config user.name; git status --porcelain";
    for change in [
        "chmod 600 .env; ln -s table data/link; git config user.name Grace",
        "echo KEY=new >.env; rm data/link; mv draft.txt draft-2.txt",
    ] {
        project.sh(change);
        let mut run = project.start();
        assert_eq!(run.sh(look), project.sh(look));
        run.attempt("echo x >data/left; echo more >>work.txt");
        run.land();
        run.tree.snapshot().unwrap();
        assert_eq!(
            project.sh("test ! -e data/left; ls ../home/checkouts/*"),
            "1\npool"
        );
    }
    assert_eq!(project.sh("git worktree list | wc -l").trim(), "1");
}

#[test]
fn the_copy_has_the_users_excludes_attributes_and_sparse_patterns() {
    let project = Project::new(
        "mkdir far; echo far >far/away; commit_all far; git sparse-checkout set near
        echo mine.local >>.git/info/exclude; touch mine.local
        echo '*.txt mark' >.git/info/attributes",
    );
    let look = "git status --short; git check-attr mark a.txt; git sparse-checkout list; ls";
    for _ in 0..2 {
        let mut run = project.start();
        assert_eq!(run.sh(look), project.sh(look));
        run.attempt("echo more >>work.txt");
        run.land();
        run.tree.snapshot().unwrap();
        assert_eq!(project.committed(), "work.txt");
    }
}

#[test]
fn git_does_not_show_a_draft_that_a_kill_has_left() {
    let mut project = Project::new("");
    project.workflow.own_files = vec![".ralph/progress.md".into()];
    let _run = project.start();
    project.sh("mkdir -p .ralph; touch .ralph/.0123abcd.ralph-draft");
    assert_eq!(project.status(), "");
}

#[test]
fn an_agents_switch_or_rewriting_never_reaches_the_users_branches() {
    for (habit, remark) in [
        ("git switch -qc side", "Its work goes to `main`"),
        (
            "git commit -q --amend --allow-empty -m new",
            "rewrote the branch's history",
        ),
        ("git reset -q --hard; git clean -qfd", "got that back"),
    ] {
        let project = Project::new(
            "git commit -q --allow-empty -m second; echo mine >>notes.txt; echo draft >draft.txt",
        );
        let mut run = project.start();
        assert_has(&run.attempt(&format!("{habit}; {GREET}")), remark);
        run.sh("grep mine notes.txt; cat draft.txt");
        run.land();
        let branches = project.sh("git log --branches --format='%D %s'");
        assert_eq!(branches, "HEAD -> main work\n second\n start");
        assert_eq!(project.status(), " M notes.txt\n?? draft.txt");
    }
}

#[test]
fn a_run_outlives_the_users_pruning_of_the_commit_that_it_began_on() {
    let project =
        Project::new("echo soon pruned >old.txt; git add -A; git commit -q --amend -m start");
    let mut run = project.start();
    project.sh("git rm -q old.txt; git commit -q --amend -m rewritten
        git reflog expire --expire=now --all; git gc -q --prune=now");
    assert_has(&run.sh("git log -p"), "soon pruned");
    run.attempt(GREET);
    run.land();
    assert_eq!(project.subjects(), "work\nrewritten");
    project.sh("test ! -e old.txt; git fsck --no-dangling");
}

#[test]
fn a_run_apart_has_the_ignored_dependencies_and_leaves_the_users_checkout() {
    let mut project = Project::new(
        "echo node_modules/ >.gitignore; commit_all ignore; git branch letters
        mkdir node_modules; touch node_modules/dep.js; echo mine >>notes.txt; touch draft",
    );
    project.apart_on = Some("letters");
    let mut run = project.start();
    assert_eq!(
        run.sh("git status --porcelain --ignored"),
        "!! node_modules/"
    );
    run.attempt(GREET);
    run.land();
    assert_eq!(project.sh("git diff --name-only main letters"), "hello.txt");
    assert_eq!(project.sh("git branch --show-current"), "main");
    assert_eq!(project.status(), " M notes.txt\n?? draft");
}

#[test]
fn the_set_up_command_runs_in_the_copy_and_what_it_makes_is_not_delivered() {
    let mut project = Project::new("echo .env >.gitignore; commit_all ignore; echo KEY=mine >.env");
    project.workflow.worktree.setup = Some("cp .env generated; echo x >>notes.txt".to_owned());
    let mut run = project.start();
    assert_eq!(run.sh("cat generated"), "KEY=mine");
    run.attempt(GREET);
    run.land();
    assert_eq!(project.committed(), "hello.txt");
    assert_eq!(project.status(), "");
}

#[test]
fn a_set_up_command_that_fails_is_an_error_with_its_output() {
    let mut project = Project::new("");
    project.workflow.worktree.setup = Some("echo no luck; false".to_owned());
    let error: Diagnostic = project
        .open(project.new_run_dir(), false, None)
        .err()
        .unwrap();
    assert_has(&error.message, "`echo no luck; false`, failed:\nno luck");
    assert_eq!(error.hint.unwrap(), "Correct `setup` under `[worktree]`.");
}

#[test]
fn a_stopped_run_is_rebuilt_from_its_snapshot_after_another_has_had_its_copy() {
    let project = Project::new("echo mine >>notes.txt");
    let mut first = project.start();
    first.attempt("echo half >hello.txt");
    let snapshot = first.tree.snapshot().unwrap();
    let directory = first.directory.clone();
    drop(first);
    let mut second = project.start();
    second.attempt("touch other.txt");
    second.land();
    second.tree.snapshot().unwrap();
    drop(second);

    let mut resumed = project.open(directory, false, Some(&snapshot)).unwrap();
    resumed.follow_user(&snapshot);
    resumed.attempt("echo half >>hello.txt");
    resumed.land();
    assert_eq!(project.sh("ls ../home/checkouts/*"), "1\npool");
    let files = project.sh("git show HEAD:hello.txt; git ls-files other.txt");
    assert_eq!(files, "half\nhalf\nother.txt");
    assert_eq!(project.status(), " M notes.txt");
    let undelivered = resumed.tree.keep_undelivered("undelivered").unwrap();
    assert_eq!((undelivered.changes, undelivered.ignored), (None, None));
}

#[test]
fn a_snapshot_that_a_power_cut_has_emptied_gets_the_one_before_it() {
    let project = Project::new("");
    let mut run = project.start();
    let ids = ["first", "second"].map(|text| {
        run.attempt(&format!("echo {text} >work.txt"));
        run.tree.snapshot().unwrap()
    });
    let (directory, name) = ids[1].as_str().split_at(2);
    let object = format!("../home/runs/1/snapshots/objects/{directory}/{name}");
    project.sh(&format!("rm -f {object}; touch {object}"));
    for has_lost in [true, false] {
        assert_eq!(
            repair_snapshots(&run.directory, &[ids.to_vec()]).unwrap(),
            has_lost
        );
    }
    run.tree.roll_back(&ids[1]).unwrap();
    assert_eq!(run.sh("cat work.txt"), "first");
}

#[test]
fn the_users_lines_are_not_committed_under_a_name_that_an_agent_gives_their_file() {
    let at_work = "echo mine >>notes.txt; echo mine too >private.txt";
    let renaming = "git mv notes.txt moved.txt; mv private.txt public.txt";
    let project = Project::new(at_work);
    let mut run = project.start();
    run.attempt(renaming);
    run.wait();
    let counts = project.sh("git grep -c -e mine -e line ralph/1 -- '*.txt'");
    assert_eq!(counts, "ralph/1:moved.txt:12");
    assert_eq!(
        project.sh("grep -h mine notes.txt private.txt"),
        "mine\nmine too"
    );

    let project = Project::new(at_work).without_commits();
    let mut run = project.start();
    run.attempt(renaming);
    run.deliver_changes();
    assert_eq!(
        project.sh("grep mine *.txt"),
        "moved.txt:mine\npublic.txt:mine too"
    );
}

#[test]
fn a_workers_copy_goes_to_the_next_worker_with_the_users_edits_and_what_has_landed() {
    let project = Project::new("echo draft >draft.txt");
    let mut run = project.start();
    run.tree.snapshot().unwrap();
    let workers = WorkerCopies::new(run.copies.clone().unwrap(), &run.tree);
    let start = CheckoutStart::Fresh(run.tree.head().unwrap());
    let lead = std::mem::replace(&mut run.tree, workers.open(1, &start).unwrap());
    let place = run.tree.project().to_owned();
    run.attempt(GREET);
    run.land();
    run.tree.snapshot().unwrap();
    run.tree = lead;
    workers.release(1);

    project.sh(COMMIT);
    let tip = ralph_model::CommitId::new(project.sh("git rev-parse HEAD"));
    let second = workers.open(2, &CheckoutStart::Fresh(tip.clone())).unwrap();
    assert_eq!(second.project(), place);
    assert_eq!(second.base_commit(), Some(tip));
    run.tree = second;
    assert_eq!(
        run.sh("cat hello.txt mine.txt draft.txt"),
        "hello\nmine\ndraft"
    );
}

#[test]
fn a_conflict_gets_markers_and_stands_until_they_are_gone() {
    let project = Project::new("echo draft >draft.txt");
    let mut run = project.start();
    run.attempt(&format!("{EDIT}; {GREET}"));
    project.sh("edit notes.txt 's/^line 2$/landed/'; git commit -qam landed");
    let tip = ralph_model::CommitId::new(project.sh("git rev-parse HEAD"));
    let before = run.sh("git status --porcelain; git diff");
    assert!(!run.tree.try_rebase(&tip).unwrap());
    assert_eq!(run.sh("git status --porcelain; git diff"), before);

    let kept = run.tree.rebase_with_markers("story", &tip).unwrap();
    assert_has(&project.sh(&format!("git show {kept}")), "+by the agent");
    assert_has(&run.sh("cat notes.txt"), "<<<<<<< this story\nby the agent");
    assert_eq!(run.tree.unresolved_conflicts().unwrap(), ["notes.txt"]);
    run.attempt("edit notes.txt '/^[<=>]/d'");
    assert_eq!(run.tree.unresolved_conflicts().unwrap(), [""; 0]);
    run.land();
    assert_eq!(project.committed(), "hello.txt\nnotes.txt");
    assert_eq!(run.sh("git status --porcelain"), "?? draft.txt");
}
