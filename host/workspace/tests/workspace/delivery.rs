//! How a run's work reaches a checkout in which the user goes on working.

use ralph_model::checkout::{
    CommitDelivery, Commits, Destination, Isolation, PatchDelivery, Shelves, Snapshots,
};

use crate::support::{BACKLOG, COMMIT, EDIT, GREET, Project, Run, assert_has};

// Commits.

#[test]
fn what_the_user_saves_or_configures_meanwhile_stays_and_is_not_committed() {
    let project = Project::new("");
    let mut run = project.start();
    run.attempt(GREET);
    project.sh("echo draft >draft.txt; echo mine >>notes.txt
        git remote add backup ../backup.git; hook pre-push 'exit 0'");
    run.land();
    assert_eq!(project.committed(), "hello.txt");
    assert_eq!(project.status(), " M notes.txt\n?? draft.txt");
    assert_eq!(
        project.sh("cat draft.txt; grep -v ^line notes.txt"),
        "draft\nmine"
    );
    assert_eq!(
        project.sh("test -x .git/hooks/pre-push; git remote"),
        "backup"
    );
    assert_eq!(
        project.sh("git for-each-ref --format='%(refname)'"),
        "refs/heads/main"
    );
}

#[test]
fn the_work_goes_on_top_of_a_commit_that_the_user_makes_meanwhile() {
    let project = Project::new("");
    let mut run = project.start();
    run.attempt(GREET);
    let mine = project.sh(&format!("{COMMIT}; git rev-parse HEAD"));
    run.land();
    assert_eq!(project.subjects(), "work\nmine\nstart");
    assert_eq!(project.sh("git rev-parse HEAD~"), mine);
    assert_eq!(project.status(), "");
    assert_eq!(run.deliveries.commits.len(), 1);
}

#[test]
fn work_that_is_given_up_leaves_what_the_user_did_meanwhile() {
    let project = Project::new("");
    let mut run = project.start();
    let start = run.tree.snapshot().unwrap();
    run.attempt("touch broken; commit_all broken; touch loose");
    let mine = project.sh(&format!("{COMMIT}; git rev-parse HEAD"));
    project.sh("echo draft >draft.txt; echo mine >>notes.txt");
    let reference = run.tree.withdraw_commits("failed").unwrap().unwrap();
    let shelf = run.tree.shelve_since("failed", &start).unwrap().unwrap();
    assert_eq!(shelf.paths, ["broken", "loose"]);
    assert_eq!(run.deliver_changes(), PatchDelivery::NothingToDeliver);
    assert_eq!(
        project.sh(&format!("git log -1 --format=%s {reference}")),
        "broken"
    );
    assert_eq!(project.sh("git rev-parse HEAD"), mine);
    assert_eq!(project.status(), " M notes.txt\n?? draft.txt");
}

#[test]
fn the_work_waits_rather_than_touch_what_is_the_users() {
    let in_the_way = |name| format!("your uncommitted changes to `{name}` are in the way");
    for (action, reason) in [
        ("echo mine >>notes.txt", in_the_way("notes.txt")),
        ("echo mine >hello.txt", in_the_way("hello.txt")),
        // Git itself overwrites an ignored file without asking.
        (
            "echo mine >hello.txt; echo hello.txt >.gitignore",
            in_the_way("hello.txt"),
        ),
        (
            "echo mine >notes.txt; git commit -qam mine",
            "`main` has commits that the run's work does not fit or pass on".to_owned(),
        ),
    ] {
        let project = Project::new("");
        let mut run = project.start();
        run.attempt(&format!("{EDIT}; {GREET}"));
        let look = "git log --format=%s; git status --porcelain; cat *.txt; ls .git/*_HEAD || true";
        let look = format!("{{ {look}; }} | grep -v ORIG_HEAD");
        let before = project.sh(&format!("{action}; {look}"));
        assert_eq!(run.wait(), reason);
        assert_eq!(project.sh(&look), before, "{action}");
        assert_eq!(project.sh("git log --format=%s main..ralph/1"), "work");
    }
}

#[test]
fn a_commit_to_a_file_that_the_user_was_editing_has_only_the_runs_lines_and_waits() {
    let project = Project::new("echo mine >>notes.txt");
    let mut run = project.start();
    run.attempt(EDIT);
    run.wait();
    let lines = project.sh("git diff -U0 main ralph/1 | grep '^[-+][a-z]'");
    assert_eq!(lines, "-line 2\n+by the agent");
    project.sh("git stash -q");
    assert_eq!(
        run.branch.deliver(&run.tree.head().unwrap()).unwrap(),
        CommitDelivery::Delivered
    );
    assert_eq!(
        project.sh("git stash pop >/dev/null; grep -v ^line notes.txt"),
        "by the agent\nmine"
    );
    assert_eq!(project.sh("git branch"), "* main");
}

#[test]
fn the_users_rebase_is_left_in_progress_and_the_work_waits() {
    let project = Project::new(
        "git switch -qc upstream; echo theirs >notes.txt; git commit -qam theirs
        git switch -q main; echo ours >notes.txt; git commit -qam ours",
    );
    let mut run = project.start();
    run.attempt(GREET);
    project.sh("git rebase upstream || echo half resolved >notes.txt");
    assert_eq!(run.wait(), "a rebase is in progress in your checkout");
    assert_eq!(
        project.sh("test -d .git/rebase-merge; cat notes.txt"),
        "half resolved"
    );
    assert_eq!(project.status(), "UU notes.txt");
    project.sh("git add notes.txt; GIT_EDITOR=true git rebase --continue");
    assert_eq!(project.subjects(), "ours\ntheirs\nstart");
}

#[test]
fn the_work_lands_on_the_branch_where_the_run_began_after_the_user_switches_away() {
    let project = Project::new("");
    let mut run = project.start();
    project.sh(&format!(
        "git switch -qc side; {COMMIT}; echo mine >>notes.txt"
    ));
    for _ in 0..2 {
        run.attempt("echo more >>work.txt");
        run.land();
    }
    assert!(!run.branch.is_checked_out().unwrap());
    assert_eq!(project.sh("git log --format=%s main"), "work\nwork\nstart");
    assert_eq!(
        project.sh("git branch --show-current; git stash list"),
        "side"
    );
    assert_eq!(project.subjects(), "mine\nstart");
    assert_eq!(project.status(), " M notes.txt");
}

#[test]
fn the_users_index_lock_is_left_alone() {
    let project = Project::new("");
    let mut run = project.start();
    run.attempt(GREET);
    project.sh("echo mine >.git/index.lock");
    assert_eq!(run.try_to_land(), CommitDelivery::Locked);
    assert_eq!(
        project.sh("cat .git/index.lock; rm .git/index.lock"),
        "mine"
    );
    let commit = run.tree.head().unwrap();
    assert_eq!(
        run.branch.deliver(&commit).unwrap(),
        CommitDelivery::Delivered
    );
    assert_eq!(project.subjects(), "work\nstart");
    assert_eq!(project.status(), "");
}

#[test]
fn a_change_of_mode_or_of_type_is_delivered() {
    for (work, result) in [
        ("chmod +x docs/a", "test -x docs/a"),
        ("mv docs data; ln -s data docs", "test -L docs -a -f data/a"),
    ] {
        let project = Project::new("mkdir docs; echo text >docs/a; commit_all docs");
        let mut run = project.start();
        run.attempt(work);
        run.land();
        project.sh(result);
        assert_eq!(project.status(), "", "{work}");
    }
}

#[test]
fn a_link_out_of_the_project_or_a_file_in_place_of_ignored_files_is_never_delivered() {
    let project = Project::new(
        "echo table >.gitignore; mkdir data; touch data/schema; commit_all data
        echo rows >data/table",
    );
    let mut run = project.start();
    let start = run.tree.snapshot().unwrap();
    let leads_out = "`link` is a link that is absolute or leads out";
    let takes_place = "`data` takes the place of a folder that git ignores";
    for (work, obstacle) in [
        ("ln -s $OUTSIDE/home link", leads_out),
        ("ln -s ../home link", leads_out),
        ("rm -r data; ln -s vendor data", takes_place),
        ("rm -r data; echo file >data", takes_place),
    ] {
        run.attempt(work);
        assert_has(&run.tree.obstacle().unwrap().unwrap(), obstacle);
        assert!(matches!(
            run.deliver_changes(),
            PatchDelivery::Obstructed(_)
        ));
        assert_eq!(project.sh("git status --porcelain; cat data/table"), "rows");
        run.tree.shelve_since("refused", &start).unwrap();
    }
    run.attempt("mkdir docs; ln -s ../notes.txt docs/inside");
    assert_eq!(run.tree.obstacle().unwrap(), None);
    run.land();
    assert_eq!(project.committed(), "docs/inside");
}

#[test]
fn an_ignored_directory_is_never_replaced() {
    for replacing in ["ln -s vendor data", "echo file >data"] {
        // With its slash, the pattern covers only a directory.
        let project = Project::new(
            "echo data/ >.gitignore; commit_all ignore; mkdir data; echo rows >data/table",
        );
        let mut run = project.start();
        run.attempt(&format!("rm -r data; {replacing}; {GREET}"));
        run.land();
        run.deliver_changes();
        assert_eq!(project.committed(), "hello.txt", "{replacing}");
        assert_eq!(project.sh("cat data/table"), "rows", "{replacing}");
    }
}

#[test]
fn ignored_files_that_the_run_made_are_kept_but_not_delivered() {
    for apart_on in [None, Some("work")] {
        let mut project =
            Project::new("echo '*.key' >.gitignore; commit_all ignore; git branch work");
        project.apart_on = apart_on;
        let mut run = project.start();
        run.attempt(&format!("{GREET}; echo only copy >signing.key"));
        run.land();
        let undelivered = run.tree.keep_undelivered("undelivered").unwrap();
        assert_eq!(undelivered.ignored.unwrap().paths, ["signing.key"]);
        assert_eq!(run.shelved("undelivered-ignored/signing.key"), "only copy");
        project.sh("test ! -e signing.key");
    }
}

// The backlog.

/// Commits a story's work with a new content of the backlog, which the user's file has already.
fn land_story(project: &Project, run: &mut Run<'_>) -> CommitDelivery {
    run.attempt(GREET);
    project.sh("echo done >backlog");
    run.propose("story").unwrap();
    run.tree.amend_backlog(Some(b"done\n")).unwrap();
    let commit = run.accept();
    run.branch.deliver(&commit).unwrap()
}

#[test]
fn the_backlog_goes_into_the_commit_and_is_not_in_its_way() {
    let project = Project::new("echo open >backlog; commit_all backlog").with_backlog();
    let mut run = project.start();
    assert!(run.tree.commits_backlog());
    assert_eq!(land_story(&project, &mut run), CommitDelivery::Delivered);
    assert_eq!(project.committed(), format!("{BACKLOG}\nhello.txt"));
    assert_eq!(project.status(), "");
    project.sh("echo in progress >backlog");
    run.branch.reset_backlog().unwrap();
    assert_eq!(project.sh("cat backlog"), "done");
}

#[test]
fn an_untracked_backlog_stays_untracked() {
    let project = Project::new("echo open >backlog").with_backlog();
    let mut run = project.start();
    assert!(!run.tree.commits_backlog());
    run.attempt(&format!("{GREET}; echo done >backlog; commit_all all"));
    run.land();
    assert_eq!(project.committed(), "hello.txt");
    assert_eq!(project.status(), format!("?? {BACKLOG}"));
}

#[test]
fn a_staged_version_of_the_backlog_is_not_replaced() {
    let project = Project::new("echo open >backlog; commit_all backlog").with_backlog();
    let mut run = project.start();
    project.sh("echo by the user >backlog; git add backlog");
    assert!(matches!(
        land_story(&project, &mut run),
        CommitDelivery::Obstructed(_)
    ));
    assert_eq!(project.sh("git show :backlog"), "by the user");
}

// Uncommitted changes.

/// Calls `test` with a run that has changed three files and makes no commits, in git and outside.
fn without_commits(test: impl Fn(&Project, &mut Run<'_>)) {
    for setup in ["commit_all old", "rm -rf .git"] {
        let project = Project::new(&format!("echo old >old.txt; {setup}")).without_commits();
        let history = "test ! -e .git || git log --format=%s";
        let before = project.sh(history);
        let mut run = project.start();
        run.attempt(&format!("{EDIT}; rm old.txt; echo new >new.txt"));
        test(&project, &mut run);
        assert_eq!(project.sh(history), before);
    }
}

#[test]
fn changes_are_merged_with_what_the_user_saved_meanwhile() {
    without_commits(|project, run| {
        project.sh("echo mine >>notes.txt; echo draft >draft.txt");
        assert!(matches!(
            run.deliver_changes(),
            PatchDelivery::Delivered { replaced: None, .. }
        ));
        assert_eq!(project.sh("grep -v ^line notes.txt"), "by the agent\nmine");
        assert_eq!(
            project.sh("test ! -e old.txt; cat new.txt draft.txt"),
            "new\ndraft"
        );

        let since = run.tree.snapshot().unwrap();
        run.tree.follow_user(&since).unwrap();
        assert_eq!(run.sh("cat *.txt"), project.sh("cat *.txt"));
        assert_eq!(run.deliver_changes(), PatchDelivery::NothingToDeliver);
    });
}

#[test]
fn changes_that_conflict_leave_all_the_users_files_and_are_shelved() {
    without_commits(|project, run| {
        let before = project.sh("edit notes.txt 's/^line 2$/mine/'; cat *.txt");
        let reason = "they conflict with yours in `notes.txt`".to_owned();
        assert_eq!(run.deliver_changes(), PatchDelivery::Obstructed(reason));
        assert_eq!(project.sh("cat *.txt"), before);
        run.tree.keep_undelivered("undelivered").unwrap();
        assert_has(&run.shelved("undelivered-*/notes.txt"), "by the agent");
    });
}

// Work that the user takes out again.

#[test]
fn a_commit_counts_as_reverted_only_if_its_change_is_gone() {
    for (action, is_reverted) in [
        ("git reset -q --hard HEAD~", true),
        ("git revert --no-edit HEAD", true),
        ("git commit -q --amend -m reworded", false),
        ("git reset -q HEAD~", false),
        ("echo more >>hello.txt; git commit -qam more", false),
    ] {
        let project = Project::new("");
        let mut run = project.start();
        run.attempt(GREET);
        run.land();
        let commit = run.tree.head().unwrap();
        project.sh(action);
        let reverted = run
            .branch
            .taken_back(std::slice::from_ref(&commit))
            .unwrap();
        assert_eq!(reverted.contains(&commit), is_reverted, "{action}");

        run.attempt("touch later.txt");
        run.land();
        assert_eq!(project.committed(), "later.txt", "{action}");
        assert_eq!(project.directory.join("hello.txt").exists(), !is_reverted);
    }
}

#[test]
fn uncommitted_changes_that_the_user_reverts_are_noticed_and_shelved() {
    for action in ["git checkout -q notes.txt", "git stash -qu"] {
        let project = Project::new("").without_commits();
        let mut run = project.start();
        run.attempt(EDIT);
        run.deliver_changes();
        assert_eq!(run.tree.changes_taken_back().unwrap(), [""; 0]);
        project.sh(action);
        assert_eq!(run.tree.changes_taken_back().unwrap(), ["notes.txt"]);
        run.tree.keep_undelivered("undelivered").unwrap();
        assert_has(&run.shelved("undelivered-*/notes.txt"), "by the agent");
    }
}
