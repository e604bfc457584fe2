//! `--branch` and `--pr`, with a remote on disk and stand-ins for the forges' programs.

use crate::support::{Env, PRD, assert_has};

/// Adds a remote, and a forge's program that notes its arguments and lists what `$NOTES/open` has.
fn with_forge(env: Env, program: &str) -> Env {
    env.sh(
        "git init -q --bare ../remote.git; git remote add origin ../remote.git
        git push -q origin main; echo [] >$NOTES/open",
    );
    env.script(".git/hooks/pre-push", "exit 1");
    let script = r#"echo "$*" >>"$NOTES/forge"
        case $2 in list) cat "$NOTES/open" ;; create) echo https://example.org/1 ;; esac"#;
    env.script(env.root.join("bin").join(program), script);
    env
}

#[test]
fn a_build_works_on_the_prds_branch_and_reads_that_branchs_statuses() {
    let env = Env::new();
    env.write(
        PRD,
        r#"{"branchName": "ralph/greet", "userStories": [
        {"id": "A", "title": "a", "passes": false}, {"id": "B", "title": "b", "passes": false}]}"#,
    );
    env.sh("git add -A; git commit -qm prd");
    env.agent(r#"story) touch "$RALPH_STORY.txt"; claim ;;"#);
    env.ralph(["build", "1", "--branch"])
        .complains("now on the branch `ralph/greet`");
    env.sh("git switch -q main");
    assert!(!env.has("A.txt"));
    env.ralph(["resume"]).exits(0).says("Paused");
    env.ralph(["build", "--branch"]).exits(0);
    assert_eq!(
        (env.note("stories"), env.sh("git branch --show-current")),
        ("AB".to_owned(), "ralph/greet".to_owned())
    );
}

#[test]
fn a_branch_that_cannot_be_used_changes_nothing() {
    let env = Env::new();
    env.sh(
        "git switch -qc other; echo theirs >notes.txt; git commit -qam other
        git switch -q main; echo mine >notes.txt",
    );
    env.ralph(["--branch", "other"])
        .exits(2)
        .complains("would be overwritten");
    env.ralph(["--branch", "a b"])
        .exits(2)
        .complains("cannot be named");
    env.ralph(["--pr"]).exits(2).complains("no remote");
    env.sh("git remote add origin https://gitlab.example.org/a/b.git");
    env.ralph(["--pr"]).exits(2).complains("needs `glab`");
    env.ralph(["--pr", "--branch", "main"])
        .exits(2)
        .complains("straight to `main`");
    assert_eq!(
        (
            env.sh("git branch --show-current"),
            env.read("notes.txt"),
            env.attempts("planning")
        ),
        ("main".to_owned(), "mine\n".to_owned(), 0)
    );
}

#[test]
fn a_finished_run_is_pushed_and_its_receipt_is_the_request() {
    let env = with_forge(Env::new(), "gh");
    env.agent(
        r#"development) echo hi >hello.txt
        submit '{"status": "completed", "summary": "``` Closes #1"}' ;;"#,
    );
    env.sh("echo mine >>notes.txt; echo draft >draft.txt");
    env.ralph(["-Q", "--pr"])
        .exits(0)
        .complains("https://example.org/1");
    assert_eq!(env.status(), " M notes.txt\n?? draft.txt");
    let branch = env.sh("git branch --show-current");
    let asked = env.note("forge");
    let pushed = env.sh(&format!(
        "git -C ../remote.git diff --name-only main {branch}"
    ));
    assert_eq!(pushed, "hello.txt");
    assert_eq!(
        env.sh(&format!(
            "git -C ../remote.git log --format=%s {branch} ^main"
        )),
        "feat: greet"
    );
    assert_has(
        &asked,
        &format!("pr create --head={branch} --title=feat: greet --body=````text\nDone, unverified"),
    );
    assert!(branch.starts_with("ralph/") && asked.contains("````\n --base=main"));
}

#[test]
fn an_unfinished_run_opens_a_draft_which_finishing_makes_ready() {
    for (program, open, ready) in [
        ("gh", r#"[{"number": 7}]"#, "pr ready 7"),
        ("glab", r#"[{"iid": 7}]"#, "mr update --ready 7"),
    ] {
        let env = with_forge(Env::new(), program);
        env.agent("loop) echo more >>hello.txt; once first || echo RALPH_COMPLETE ;;");
        env.ralph(["run", "Greet.", "-n", "1", "--branch=greet", "--pr"])
            .exits(3);
        assert_has(&env.note("forge"), "--draft");
        env.write("../notes/open", open);
        env.ralph(["resume", "-n", "2"]).exits(0);
        assert_has(&env.note("forge"), ready);
        assert_eq!(env.note("forge").matches(" create ").count(), 1);
        assert_eq!(
            env.sh("git -C ../remote.git rev-parse greet"),
            env.sh("git rev-parse HEAD")
        );
    }
}

#[test]
fn a_push_that_fails_keeps_the_work_and_fails_the_command() {
    let env = with_forge(Env::new(), "gh");
    env.script(
        "../remote.git/hooks/pre-receive",
        "echo not today >&2; exit 1",
    );
    env.ralph(["-Q", "--pr"])
        .exits(1)
        .complains("not today")
        .complains("push it yourself");
    assert_eq!(env.committed(), "hello.txt");
}
