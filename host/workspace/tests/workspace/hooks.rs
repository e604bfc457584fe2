//! Commits are made under the user's hooks and signing.

use ralph_model::Diagnostic;
use ralph_model::checkout::{Commits, Proposal};

use crate::support::{DEADLINE, GREET, Project, assert_has};

#[test]
fn a_refusal_of_the_files_is_told_from_one_of_the_message() {
    let project = Project::new(
        r#"hook pre-commit '! test -e broken'
        hook commit-msg 'grep -q ^ABC-1 "$1" || { echo name a ticket; exit 1; }'"#,
    );
    let mut run = project.start();
    run.attempt(&format!("{GREET}; touch broken"));
    let refused = run.propose("ABC-1 greet").unwrap();
    assert!(matches!(&refused, Proposal::Refused(it) if it.starts_with("Git refused the commit")));
    run.attempt("rm broken");
    let refused = run.propose("greet").unwrap();
    assert!(matches!(&refused, Proposal::MessageRefused(it) if it.contains("name a ticket")));
    assert_eq!(run.propose("ABC-1 greet").unwrap(), Proposal::Made);
    assert_eq!(
        run.sh("git log -1 --format=%B"),
        "ABC-1 greet\n\nRalph-Step: 1/commit"
    );
}

#[test]
fn a_hook_cannot_slip_the_users_work_into_a_commit() {
    let project = Project::new("echo mine >draft.txt; hook pre-commit 'git add -A'");
    for mut run in [project.start(), project.start_in_place()] {
        run.attempt(GREET);
        let error = Diagnostic::from(run.propose("work").unwrap_err());
        let message = "a git hook added your uncommitted work to the commit: `draft.txt`";
        assert_eq!(error.message, message);
        assert_eq!(run.sh("git log --format=%s"), "start");
        assert_eq!(
            run.sh("git status --porcelain"),
            "?? draft.txt\n?? hello.txt"
        );
    }
}

#[test]
fn a_commit_that_skipped_the_hooks_is_shown_to_them() {
    for hook in ["pre-commit", "commit-msg"] {
        let project = Project::new(&format!(r#"hook {hook} '! grep -s BAD "${{1:-A.txt}}"'"#));
        let mut run = project.start();
        run.attempt("echo BAD >A.txt; git add A.txt; git commit -qnm BAD");
        let tip = run.sh("git rev-parse HEAD");
        let objection = run.tree.replay_through_hooks(DEADLINE).unwrap();
        assert_eq!(objection.as_deref(), Some("BAD"), "{hook}");
        assert_eq!(run.sh("git rev-parse HEAD"), tip);
    }
}

#[test]
fn an_agents_commits_that_the_hooks_pass_land_as_they_are() {
    let project =
        Project::new(r#"hook pre-commit "git diff --cached --name-only >>$OUTSIDE/hooked""#);
    let mut run = project.start();
    run.attempt("for it in one two; do touch $it; git add $it; git commit -qnm $it; done");
    let tip = run.sh("git rev-parse HEAD");
    for _ in 0..2 {
        assert_eq!(run.tree.replay_through_hooks(DEADLINE).unwrap(), None);
    }
    run.land();
    assert_eq!(project.sh("git rev-parse HEAD"), tip);
    assert_eq!(project.subjects(), "two\none\nstart");
    assert_eq!(project.sh("cat ../hooked"), "one\ntwo");
}

/// Sets up a program that signs as `gpg` does, unless the file `locked` exists.
const SIGNING: &str = r#"hook sign "cat >/dev/null; test ! -e $OUTSIDE/locked || exit 1
        printf '\n[GNUPG:] SIG_CREATED \n' >&2; echo SIGNED"
    mv .git/hooks/sign ..; git config gpg.program $OUTSIDE/sign; git config commit.gpgsign true"#;

#[test]
fn accepted_commits_are_signed_and_keep_their_authors() {
    let project = Project::new(&format!("{SIGNING}; touch ../locked"));
    let mut run = project.start();
    run.attempt("touch first; git add first; git commit -qm first --author 'Bot <b@example.com>'");
    run.attempt(GREET);
    run.propose("work").unwrap();
    let error = Diagnostic::from(run.tree.accept_commits().unwrap_err());
    assert_has(&error.message, "failed to sign the commit");

    project.sh("rm ../locked");
    run.land();
    assert_eq!(
        project.sh("git log --format='%an %s'"),
        "Ada work\nBot first\nAda start"
    );
    assert_eq!(
        project.sh("git log --format=raw | grep -c 'gpgsig SIGNED'"),
        "2"
    );
    assert_eq!(
        run.deliveries.commits[1].0.as_str(),
        project.sh("git rev-parse HEAD")
    );
}
