//! A work source's folder is the source's own: no change there is the run's work.

use ralph_model::checkout::{CommitDelivery, Commits, Destination};

use crate::support::{GREET, Project, assert_has};

const BOARD: &str = "mkdir backlog; echo open >backlog/a; commit_all board; echo open >backlog/b";
const EDIT_BOARD: &str = "echo agent | tee backlog/a backlog/b >backlog/c";

#[test]
fn the_folder_stays_out_of_commits_and_blocks_no_delivery() {
    for (setup, agent) in [
        ("", ""),
        ("", "commit_all all"),
        ("hook pre-commit 'git add backlog'", ""),
    ] {
        for is_in_place in [false, true] {
            let project = Project::new(&format!("{BOARD}\n{setup}")).with_source();
            let mut run = match is_in_place {
                true => project.start_in_place(),
                false => project.start(),
            };
            run.attempt(&format!("{GREET}; {EDIT_BOARD}\n{agent}"));
            project.sh("echo source | tee backlog/a >backlog/b");
            run.propose("work").unwrap();
            run.tree.amend_backlog(None).unwrap();
            let tip = run.accept();
            if !is_in_place {
                assert_eq!(run.branch.deliver(&tip).unwrap(), CommitDelivery::Delivered);
            }
            assert_eq!(project.committed(), "hello.txt", "{setup}{agent}");
            assert_eq!(project.sh("git show HEAD:backlog/a"), "open");
            assert_eq!(project.sh("cat backlog/a backlog/b"), "source\nsource");
        }
    }
}

#[test]
fn the_user_can_commit_the_folder_during_a_run() {
    let project = Project::new(BOARD).with_source();
    let mut run = project.start();
    run.attempt(&format!("{GREET}; {EDIT_BOARD}"));
    project.sh("echo source | tee backlog/a >backlog/c; commit_all mine");
    run.land();
    assert_eq!(project.subjects(), "work\nmine\nboard\nstart");
    assert_eq!(project.committed(), "hello.txt");
    assert_eq!(project.status(), "");
}

#[test]
fn an_uncommitted_item_that_an_agent_removes_in_place_is_kept_on_a_shelf() {
    let project = Project::new(BOARD).with_source();
    let mut run = project.start_in_place();
    assert_has(&run.attempt("git clean -fdq"), "`backlog/b`");
    assert_eq!(run.shelved("attempt-1-yours/backlog/b"), "open");
}
