//! Only the run's own changes are committed, and nothing of the user's is lost.

use crate::support::{Env, Output, assert_has};

const USER_AT_WORK: &str = "echo a >staged.txt; echo b >gone.txt; git add -A; git commit -qm more
    echo mine >>notes.txt; echo draft >draft.txt; echo one >>staged.txt; git add staged.txt; echo two >>staged.txt; rm gone.txt";
const USER_STATUS: &str = " D gone.txt\n M notes.txt\nMM staged.txt\n?? draft.txt";

#[test]
fn the_users_uncommitted_work_stays_as_it_was_whatever_the_agent_does_with_git() {
    for habit in [
        "true",
        "git add -A",
        "git add -A; git commit -qm wip",
        "git add -A; git commit -q --amend -m wip",
        "git reset -q",
    ] {
        let env = Env::new();
        env.sh(USER_AT_WORK);
        env.agent(&format!("development) echo hello >hello.txt; {habit} ;;"));
        env.ralph(["-Q", "--check", "true"]).exits(0);
        assert_eq!(
            (env.subjects().as_str(), env.committed().as_str()),
            ("feat: greet\nmore\nstart", "hello.txt"),
            "{habit}"
        );
        assert_eq!(
            (
                env.status().as_str(),
                env.sh("git show :staged.txt").as_str()
            ),
            (USER_STATUS, "a\none"),
            "{habit}"
        );
        assert_has(
            &env.review(),
            "present during the checks: `draft.txt`, `gone.txt`, `notes.txt`, `staged.txt`",
        );
        assert_eq!(
            env.review().contains("the branch was moved back"),
            habit.contains("commit"),
            "{habit}"
        );
    }
}

#[test]
fn an_agents_own_clean_commit_is_kept() {
    let env = Env::new();
    env.write("draft.txt", "mine");
    env.agent(
        "development) echo hello >hello.txt; git add hello.txt; git commit -qm 'by the agent' ;;",
    );
    env.ralph(["-Q", "--check", "true"]).exits(0);
    assert_eq!(env.subjects(), "by the agent\nstart");
    assert_eq!(env.receipt()["commits"][0]["subject"], "by the agent");
    assert_eq!(env.receipt()["changed_files"][0]["path"], "hello.txt");
}

#[test]
fn in_place_where_both_changed_a_file_only_the_runs_part_is_committed() {
    let env = Env::new().in_place();
    env.sh("echo staged >>notes.txt; git add notes.txt; echo unstaged >>notes.txt");
    env.agent(r#"development) sed '1s/$/!/' notes.txt >new; mv new notes.txt ;;"#);
    env.ralph(["-D", "2"]).exits(0);
    let changed_lines = |command: &str| env.sh(&format!("git {command} -U0 | grep '^[-+][a-z]'"));
    assert_eq!(changed_lines("diff HEAD~2 HEAD"), "-line 1\n+line 1!!");
    assert_eq!(changed_lines("diff --cached"), "+staged");
    assert_eq!(changed_lines("diff"), "+unstaged");
}

#[test]
fn a_conflict_is_left_uncommitted_and_named() {
    let env = Env::new();
    env.sh("echo mine >>notes.txt");
    env.agent("development) echo hello >hello.txt; echo agent >>notes.txt ;;");
    env.ralph([])
        .exits(3)
        .complains("changes to `notes.txt` could not be committed");
    assert_eq!(
        (env.committed().as_str(), env.status().as_str()),
        ("hello.txt", " M notes.txt")
    );
    assert_has(&env.read("notes.txt"), "line 12\nmine\nagent\n");
}

#[test]
fn in_place_work_of_the_users_that_the_agent_destroys_is_saved() {
    let env = Env::new().in_place();
    env.sh("echo mine >>notes.txt; echo draft >draft.txt");
    env.agent("development) git reset -q --hard; git clean -qfd; echo hello >hello.txt ;;");
    env.ralph(["-Q"]).exits(0);
    assert_has(
        &env.review(),
        "discarded your uncommitted changes to `draft.txt`, `notes.txt`",
    );
    let shelf = env.run_dir().join("shelves/attempt-3-yours");
    assert_eq!(env.read(shelf.join("draft.txt")), "draft\n");
    assert_has(&env.read(shelf.join("notes.txt")), "mine");
}

#[test]
fn the_users_ignored_files_are_not_committed_when_the_agent_uncovers_them() {
    for habit in [
        "echo >.gitignore",
        "git add -f .env private; git commit -qm all",
    ] {
        let env = Env::new();
        env.sh("printf '.env\\nprivate/\\n' >.gitignore; git add -A; git commit -qm ignore; mkdir private; echo k >.env; echo k >private/key");
        env.agent(&format!("development) echo hello >hello.txt; {habit} ;;"));
        env.ralph(["-Q"]).exits(0);
        assert_eq!(
            env.sh("git ls-files"),
            ".gitignore\nPROMPT.md\nhello.txt\nnotes.txt",
            "{habit}"
        );
        assert_eq!(env.read("private/key"), "k\n");
    }
}

#[test]
fn edits_in_a_phase_that_may_not_edit_are_shelved() {
    let env = Env::new();
    env.write("draft.txt", "mine\n");
    env.agent("planning) echo early >early.txt; git add early.txt; git commit -qm early; rm notes.txt; echo x >>draft.txt ;;
        development_analysis) echo meddled >hello.txt ;;");
    env.ralph(["-Q"]).exits(0);
    assert_eq!(
        (env.subjects().as_str(), env.status().as_str()),
        ("feat: greet\nstart", "?? draft.txt")
    );
    assert_eq!(
        (
            env.read("draft.txt").as_str(),
            env.read("hello.txt").as_str()
        ),
        ("mine\n", "hello\n")
    );
    assert_has(
        &env.review(),
        "edited during `planning`, which may not edit: `draft.txt`, `early.txt`, `notes.txt`",
    );
    assert_eq!(
        env.read(env.run_dir().join("shelves/attempt-1/early.txt")),
        "early\n"
    );
}

#[test]
fn in_place_a_branch_switch_and_a_rewritten_history_are_reported() {
    for (habit, remark, subjects) in [
        (
            "git switch -qc side",
            "switched from `main` to `side`",
            "feat: greet\nstart",
        ),
        (
            "git commit -q --amend -m reworded",
            "rewrote the branch's history",
            "feat: greet\nreworded",
        ),
    ] {
        let env = Env::new().in_place();
        env.agent(&format!("development) {habit}; echo hello >hello.txt ;;"));
        env.ralph(["-Q"]).exits(0);
        assert_has(&env.review(), remark);
        assert_eq!(env.subjects(), subjects);
    }
}

#[test]
fn odd_names_modes_links_and_deletions_are_committed_exactly() {
    let env = Env::new();
    env.agent(r#"development) touch -- '-a *b' "$(printf 'new\nline')" ':(top)x' "$(printf 'caf\351')"
        ln -s PROMPT.md link; touch run.sh; chmod +x run.sh; rm notes.txt; mkdir notes.txt; touch notes.txt/inner ;;"#);
    env.write("-a user b", "mine");
    env.ralph(["-Q"]).exits(0);
    assert_eq!(env.status(), "?? \"-a user b\"");
    assert_eq!(
        env.sh("git ls-files -s link run.sh | cut -c1-6"),
        "120000\n100755"
    );
    assert_eq!(env.receipt()["changed_files"].as_array().unwrap().len(), 8);
}

#[test]
fn in_place_an_edit_of_the_users_that_the_agent_writes_over_is_saved() {
    let env = Env::new().in_place();
    env.sh("echo mine >>notes.txt");
    env.agent("development) git checkout -q notes.txt; edit notes.txt '1s/$/!/' ;;");
    env.ralph(["-Q"]).exits(0);
    assert_has(
        &env.review(),
        "altered or discarded your uncommitted changes to `notes.txt`",
    );
    assert_has(
        &env.read(env.run_dir().join("shelves/attempt-3-yours/notes.txt")),
        "mine",
    );
}

#[test]
fn a_commit_that_the_user_makes_during_planning_stays() {
    let env = Env::new();
    let (ready, go) = (env.pipe("ready"), env.pipe("go"));
    env.write("draft.txt", "mine");
    env.agent(r#"planning) : >"$NOTES/ready"; cat "$NOTES/go" ;;"#);
    let run = env.spawn(["-Q"]);
    env.read(ready);
    env.sh("echo more >>draft.txt; git add draft.txt; git commit -qm own");
    env.write(go, "");
    Output::wait(run).exits(0);
    assert_eq!(
        (env.subjects().as_str(), env.status().as_str()),
        ("feat: greet\nown\nstart", "")
    );
    assert_eq!(env.receipt()["commits"].as_array().unwrap().len(), 1);
}

#[test]
fn in_place_commits_that_the_agent_only_merged_are_not_taken_for_its_own() {
    let env = Env::new().in_place();
    env.sh(
        "git switch -qc side; touch side.txt; git add -A; git commit -qm side; git switch -q main",
    );
    env.agent("development) git merge -q side; touch broken ;;");
    env.ralph(["-Q", "--check", "test ! -e broken"]).exits(1);
    assert_eq!(env.subjects(), "side\nstart");
}

#[test]
fn a_lock_file_that_the_work_brings_about_is_committed_and_a_binary_by_product_is_not() {
    let env = Env::new();
    env.agent(r"development) echo hello >hello.txt; printf '\0agent' >cache.bin ;;");
    env.ralph([
        "-Q",
        "--check",
        r"printf '\0check' >cache.bin; if test -e hello.txt; then touch Cargo.lock; fi",
    ])
    .exits(0);
    assert_eq!(
        (env.committed().as_str(), env.status().as_str()),
        ("Cargo.lock\nhello.txt", "")
    );
}

#[test]
fn a_new_file_that_git_ignores_is_pointed_out() {
    let env = Env::new();
    env.sh("echo '*.dat' >.gitignore; git add -A; git commit -qm ignore; touch old.dat");
    env.agent("development) touch hello.txt needed.dat ;;");
    env.ralph(["-Q"]).exits(0);
    assert_has(
        &env.review(),
        "a fresh checkout will lack them: `needed.dat`.",
    );
}
