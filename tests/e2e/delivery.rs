//! How a run's work reaches the user's checkout, how it is undone, and runs in place.

use std::fs::File;
use std::time::{Duration, SystemTime};

use crate::support::backlogs::{
    COMMIT, COMMITTING_LOOP, LOOP, PIPELINE, SLOW_EDIT, SLOW_STORY, assert_nothing_waits,
    assert_waiting, backlog, in_any_tier, is_shelved, run_while_user, set_work,
};
use crate::support::pauses::{Event, Run, run, stories_in, write_prd};
use crate::support::{Env, PRD, assert_has};

// Delivery of commits.

#[test]
fn stories_wait_behind_an_uncommitted_edit_and_the_receipts_command_merges_them() {
    in_any_tier(|env| {
        backlog(
            &env,
            "A BA",
            "true",
            &format!(r#"{SLOW_EDIT}; touch "$RALPH_STORY.txt""#),
        );
        let edited = env.read("notes.txt") + "mine\n";
        run_while_user(&env, "build", "echo mine >>notes.txt").exits(0);
        assert_eq!(env.read("notes.txt"), edited);
        assert_eq!(env.subjects(), "start");
        let merge = assert_waiting(&env, "AB");

        env.sh(&format!("git commit -qm mine notes.txt; {merge}"));
        assert_eq!(env.sh("grep -v ^line notes.txt"), "by the agent\nmine");
        assert_eq!(env.buckets(), "A:done B:done");
        assert_eq!(env.status(), "");
    });
}

#[test]
fn a_story_waits_rather_than_overwrite_a_new_file_of_the_users() {
    // Git itself overwrites an ignored file without asking.
    for ignoring in ["true", "echo A.txt >>.git/info/exclude"] {
        in_any_tier(|env| {
            backlog(&env, "A", "true", SLOW_STORY);
            run_while_user(&env, "build", &format!("echo mine >A.txt; {ignoring}")).exits(0);
            assert_eq!(env.read("A.txt"), "mine\n");
            assert_waiting(&env, "A");
        });
    }
}

#[test]
fn a_story_waits_if_it_conflicts_with_a_commit_of_the_users() {
    in_any_tier(|env| {
        backlog(&env, "A", "true", SLOW_EDIT);
        let committing = "echo mine >notes.txt; git commit -qm mine notes.txt";
        run_while_user(&env, "build", committing).exits(0);
        assert_eq!(env.subjects(), "mine\nstart");
        assert_eq!(env.read("notes.txt"), "mine\n");
        assert!(!env.has(".git/MERGE_HEAD"));
        assert_waiting(&env, "A");
    });
}

#[test]
fn a_story_waits_if_it_fails_the_checks_on_top_of_a_commit_of_the_users() {
    in_any_tier(|env| {
        backlog(
            &env,
            "A",
            "test ! -e A.txt || test ! -e mine.txt",
            SLOW_STORY,
        );
        run_while_user(&env, "build", COMMIT).exits(0);
        assert_eq!(env.subjects(), "mine\nstart");
        assert_waiting(&env, "A");
    });
}

#[test]
fn a_change_of_mode_or_of_type_is_delivered() {
    for (work, result) in [
        ("chmod +x docs/a", "test -x docs/a"),
        ("mv docs data; ln -s data docs", "test -L docs -a -f data/a"),
    ] {
        let env = Env::new();
        env.write("docs/a", "text\n");
        backlog(&env, "A", "true", work);
        run(&env, "build").exits(0);
        env.sh(result);
        assert_eq!(env.status(), "", "{work}");
    }
}

#[test]
fn a_pipelines_commit_waits_too() {
    in_any_tier(|env| {
        set_work(&env, SLOW_EDIT);
        run_while_user(&env, PIPELINE, "echo mine >notes.txt").exits(0);
        assert_eq!(env.read("notes.txt"), "mine\n");
        assert_eq!(env.subjects(), "start");
        assert_waiting(&env, "");
    });
}

#[test]
fn delivery_waits_for_the_users_index_lock() {
    /// How long the user's git holds the lock once the story is finished.
    const HELD_FOR: Duration = Duration::from_millis(1500);
    in_any_tier(|env| {
        backlog(&env, "A", "test ! -e A.txt || pause check", "touch A.txt");
        let mut run = Run::start(&env, "build");
        let pause = run.pause();
        env.write(".git/index.lock", "the user's");
        pause.go_on();
        while let Some(event) = run.event_within(HELD_FOR) {
            match event {
                Event::Paused(pause) => pause.go_on(),
                Event::Ended(_) => panic!("the run did not wait:\n{}", run.printed()),
            }
        }
        assert_eq!(env.read(".git/index.lock"), "the user's");
        env.sh("rm .git/index.lock");
        run.finish().exits(0);
        assert_eq!(stories_in(&env, "main"), "A");
        assert_eq!(env.status(), "");
        assert_nothing_waits(&env);
    });
}

#[test]
fn a_link_that_leads_out_of_the_project_is_never_delivered() {
    in_any_tier(|env| {
        let work = r#"mkdir -p docs; case $RALPH_STORY in
            A) ln -sf "$HOME/.gitconfig" docs/absolute ;;
            B) ln -sf ../../home docs/relative ;;
            C) ln -sf ../notes.txt docs/inside ;;
            *) ln -sf ../../home docs/patched ;;
            esac"#;
        // `C` goes first, so that it does not wait behind the others.
        backlog(&env, "C A B", "true", work);
        run(&env, "build");
        assert_eq!(
            env.sh("git log --format= --name-only main -- docs"),
            "docs/inside"
        );
        run(&env, LOOP);
        assert_ne!(env.attempts("loop"), 0);
        assert_eq!(env.sh("ls docs"), "inside");
    });
}

#[test]
fn an_ignored_folder_is_never_replaced() {
    for replacing in ["ln -s vendor data", "echo file >data"] {
        in_any_tier(|env| {
            // With its slash, the pattern covers only a folder.
            env.write(".gitignore", "data/\n");
            env.write("data/table", "rows\n");
            env.write("vendor/table", "other rows\n");
            backlog(
                &env,
                "A",
                "true",
                &format!("rm -rf data; {replacing}; touch A.txt"),
            );
            for args in ["build", LOOP] {
                run(&env, args);
                assert_eq!(
                    env.sh("git log --format=%s main -- data"),
                    "",
                    "{replacing}"
                );
                assert_eq!(env.read("data/table"), "rows\n", "{replacing}");
            }
            assert_eq!(env.sh("sort -u $NOTES/phases"), "loop\nstory");
        });
    }
}

#[test]
fn ignored_files_that_the_run_made_are_named_and_kept_but_not_delivered() {
    in_any_tier(|env| {
        env.write(".gitignore", "*.key\n");
        backlog(
            &env,
            "A",
            "true",
            "echo only copy >signing.key; echo more >>work.txt",
        );
        for args in ["build", PIPELINE] {
            run(&env, args).exits(0);
            assert!(!env.has("signing.key"), "{args}");
            assert_has(&env.review(), "signing.key");
            assert!(is_shelved(&env, "only copy"), "{args}");
        }
    });
}

#[test]
fn statuses_and_notes_reach_the_users_checkout_while_the_work_is_elsewhere() {
    in_any_tier(|env| {
        let work = r#"touch "$RALPH_STORY.txt"; echo "$RALPH_STORY was here" >>"$PROGRESS_PATH"; pause agent"#;
        backlog(&env, "A BA", "true", work);
        let mut run = Run::start(&env, "build");
        let first = run.pause();
        assert_eq!(env.buckets(), "A:active B:blocked");
        assert_eq!(env.status(), format!(" M {PRD}"));
        first.go_on();
        let second = run.pause();
        assert_eq!(env.buckets(), "A:done B:active");
        assert_eq!(stories_in(&env, "main"), "A");
        assert_has(&env.read(".ralph/progress.md"), "A was here");
        second.go_on();
        run.finish().exits(0);

        let statuses = |commit: &str| {
            env.sh(&format!(
                "echo $(git show {commit}:{PRD} | grep status | cut -d'\"' -f4)"
            ))
        };
        assert_eq!(statuses("HEAD~"), "done open");
        assert_eq!(statuses("HEAD"), "done done");
        assert_eq!(env.status(), "");
        assert_has(&env.read(".ralph/progress.md"), "B was here");
        assert_has(&env.read(".ralph/activity.log"), "story=B");
        assert_eq!(env.sh("ls .ralph/runs | wc -l"), "4");
    });
}

#[test]
fn an_untracked_prd_gets_its_statuses_and_stays_untracked() {
    in_any_tier(|env| {
        write_prd(&env, "A BA", &["true"]);
        run(&env, "build").exits(0);
        assert_eq!(stories_in(&env, "main"), "AB");
        assert_eq!(env.buckets(), "A:done B:done");
        assert_eq!(env.status(), format!("?? {PRD}"));
    });
}

#[test]
fn a_pipelines_handoffs_reach_the_users_checkout() {
    in_any_tier(|env| {
        run(&env, PIPELINE).exits(0);
        assert_has(&env.read(".agent/PLAN.md"), "Write hello.txt.");
        assert_has(&env.read(".agent/DEVELOPMENT_RESULT.md"), "Greeted.");
        assert_eq!(env.committed(), "hello.txt");
        assert_eq!(env.status(), "");
    });
}

#[test]
fn the_branch_flag_leaves_the_user_on_that_branch_with_the_work_and_their_edits() {
    in_any_tier(|env| {
        backlog(&env, "A", "true", SLOW_STORY);
        env.sh("echo mine >>notes.txt");
        run_while_user(&env, "build --branch=letters", "echo draft >draft.txt").exits(0);
        assert_eq!(env.sh("git branch --show-current"), "letters");
        assert_eq!(stories_in(&env, "letters"), "A");
        assert_eq!(stories_in(&env, "main"), "");
        assert_eq!(env.status(), " M notes.txt\n?? draft.txt");
    });
}

#[test]
fn a_pull_request_has_the_runs_work_and_none_of_the_users() {
    in_any_tier(|env| {
        backlog(&env, "A", "true", SLOW_STORY);
        env.sh("git init -q --bare ../remote.git; git remote add origin ../remote.git; git push -q origin main");
        let forge = r#"echo "$*" >>"$NOTES/forge"
            case $2 in list) echo [] ;; create) echo https://example.org/1 ;; esac"#;
        env.script("../bin/gh", forge);
        run_while_user(&env, "build --pr --branch=letters", "echo draft >draft.txt").exits(0);
        assert_has(&env.note("forge"), "pr create --head=letters");
        let pushed = env.sh("git -C ../remote.git diff --name-only main letters");
        assert_eq!(pushed, format!("{PRD}\nA.txt"));
        assert_eq!(
            env.sh("git -C ../remote.git rev-parse letters"),
            env.sh("git rev-parse HEAD")
        );
    });
}

// Delivery without commits.

/// Gives `test` each kind of run that makes no commits, with an agent that changes three files.
fn without_commits(test: impl Fn(&Env, &str)) {
    for (set_up, args) in [
        ("true", "build --no-commit"),
        ("true", LOOP),
        ("rm -rf .git", "build"),
    ] {
        in_any_tier(|env| {
            env.write("old.txt", "old\n");
            backlog(
                &env,
                "A",
                "true",
                &format!("{SLOW_EDIT}; rm old.txt; echo new >new.txt"),
            );
            env.sh(set_up);
            let history = "git log --format=%s 2>/dev/null || true; ls -d .git 2>/dev/null || true";
            let before = env.sh(history);
            test(&env, args);
            assert_eq!(env.sh(history), before, "{args}");
        });
    }
}

#[test]
fn a_run_without_commits_is_merged_with_what_the_user_saved_meanwhile() {
    without_commits(|env, args| {
        // The user's editor saves the whole file, as it was when they opened it.
        env.write("../saved", env.read("notes.txt") + "mine\n");
        run_while_user(env, args, "cp ../saved notes.txt; echo draft >draft.txt").exits(0);
        assert_eq!(
            env.sh("grep -v ^line notes.txt"),
            "by the agent\nmine",
            "{args}"
        );
        assert_eq!(env.sh("cat new.txt draft.txt"), "new\ndraft", "{args}");
        assert!(!env.has("old.txt"), "{args}");
    });
}

#[test]
fn a_patch_that_conflicts_leaves_the_users_file_and_shelves_the_runs() {
    without_commits(|env, args| {
        let saved = env.read("notes.txt").replace("line 2\n", "mine\n");
        env.write("../saved", &saved);
        run_while_user(env, args, "cp ../saved notes.txt").exits(3);
        assert_eq!(env.read("notes.txt"), saved, "{args}");
        assert!(is_shelved(env, "by the agent"), "{args}");
    });
}

// Taking work back.

/// `B` takes long enough for the user to do something about `A`.
const SLOW_B: &str = r#"test $RALPH_STORY != B || pause agent; echo done >"$RALPH_STORY.txt""#;

#[test]
fn a_story_whose_commit_the_user_takes_back_is_open_again() {
    for (args, taking_back) in [
        ("build", "git reset -q --hard HEAD~"),
        (
            "build",
            "git checkout -q .agents; git revert --no-edit HEAD",
        ),
        ("build --jobs 2", "git reset -q --hard HEAD~"),
    ] {
        let env = Env::new();
        backlog(&env, "A BA", "true", SLOW_B);
        run_while_user(&env, args, taking_back).exits(3);
        assert_eq!(env.buckets(), "A:ready B:done", "{args}: {taking_back}");
        assert!(env.has("B.txt") && !env.has("A.txt"));
        assert_eq!(env.receipt()["commits"].as_array().unwrap().len(), 1);
        assert_has(&env.review(), "You took back");

        run(&env, "build").exits(0);
        assert!(env.has("A.txt"));
    }
}

#[test]
fn rewriting_a_commit_or_building_on_it_takes_nothing_back() {
    for rewriting in [
        "git commit -q --amend -m reworded",
        "git reset -q HEAD~",
        "echo more >>A.txt; git commit -qm more A.txt",
    ] {
        let env = Env::new();
        backlog(&env, "A BA", "true", SLOW_B);
        run_while_user(&env, "build", rewriting).exits(0);
        assert_eq!(env.buckets(), "A:done B:done", "{rewriting}");
        assert_eq!(env.attempts("story"), 2);
    }
}

#[test]
fn deleting_the_waiting_branch_reopens_the_stories_of_an_untracked_prd() {
    for (merging, attempts) in [
        ("true", 2),
        ("git merge -q --squash $branch; git commit -qm all", 1),
    ] {
        let env = Env::new();
        env.write(".gitignore", ".agents\n");
        backlog(&env, "A", "true", SLOW_STORY);
        run_while_user(&env, "build", "echo mine >A.txt").exits(0);
        let branch = env.receipt()["waiting"]["branch"].clone();
        env.sh(&format!(
            "rm A.txt; branch={branch}; {merging}; git branch -qD $branch"
        ));

        run(&env, "build").exits(0);
        assert_eq!(env.attempts("story"), attempts, "{merging}");
        assert_eq!(env.sh("git ls-files A.txt; git branch"), "A.txt\n* main");
    }
}

#[test]
fn a_loop_whose_changes_the_user_takes_back_is_not_verified() {
    for taking_back in ["git checkout -q notes.txt", "git stash -qu"] {
        let env = Env::new();
        let first = "edit notes.txt 's/^line 2$/by the agent/'";
        env.agent(&format!(
            "loop) if once a; then {first}; else pause agent; touch b; echo RALPH_COMPLETE; fi ;;"
        ));
        run_while_user(&env, "run task -n 3 --check true", taking_back).exits(3);
        assert_eq!(env.status(), "?? b");
        assert_eq!(env.receipt()["verified"], false);
        assert_has(
            env.receipt()["reason"].as_str().unwrap(),
            "you took back the run's changes to `notes.txt`",
        );
        assert_has(&env.undelivered("notes.txt"), "by the agent");
    }
}

// Undoing a run.

#[test]
fn undo_takes_the_commits_out_and_keeps_later_edits() {
    in_any_tier(|env| {
        backlog(&env, "A BA", "true", SLOW_STORY);
        run(&env, "build").exits(0);
        env.sh("echo mine >>notes.txt; echo staged >staged.txt; git add staged.txt; echo draft >draft.txt");
        let users = " M notes.txt\nA  staged.txt\n?? draft.txt";

        run(&env, "undo --yes").exits(0);
        assert_eq!(env.subjects(), "start");
        assert_eq!(env.status(), users);
        assert_eq!(env.buckets(), "A:ready B:blocked");

        run(&env, "undo --yes").exits(0);
        assert_eq!(stories_in(&env, "main"), "AB");
        assert_eq!(env.status(), users);
        assert_eq!(
            env.sh("grep -hv ^line notes.txt staged.txt draft.txt"),
            "mine\nstaged\ndraft"
        );
    });
}

#[test]
fn undo_reverts_the_run_if_the_user_has_committed_since() {
    in_any_tier(|env| {
        backlog(&env, "A", "true", SLOW_STORY);
        run(&env, "build").exits(0);
        env.sh(&format!("{COMMIT}; echo later >>notes.txt"));
        let assert_users_work_stays = || {
            assert_has(&env.sh("git rev-list main"), env.read("../mine").trim());
            assert_eq!(env.read("mine.txt"), "mine\n");
            assert_has(&env.read("notes.txt"), "later");
            assert_eq!(env.status(), " M notes.txt");
        };

        run(&env, "undo --yes").exits(0);
        assert_users_work_stays();
        assert!(!env.has("A.txt"));
        assert_eq!(env.buckets(), "A:ready");

        run(&env, "undo --yes").exits(0);
        assert_users_work_stays();
        assert!(env.has("A.txt"));
        assert_eq!(env.buckets(), "A:done");
    });
}

#[test]
fn undo_takes_a_patch_out_and_keeps_later_edits_to_the_same_file() {
    in_any_tier(|env| {
        set_work(&env, &format!("{SLOW_EDIT}; touch new.txt"));
        let expected = env.read("notes.txt") + "mine\n";
        run(&env, LOOP).exits(0);
        env.sh("grep 'by the agent' notes.txt; echo mine >>notes.txt");
        run(&env, "undo --yes").exits(0);
        assert_eq!(env.read("notes.txt"), expected);
        assert_eq!(env.status(), " M notes.txt");
    });
}

// Runs in place.

const IN_PLACE_WARNING: &str = "count as the run's";

/// The run warns at its start, and its agent writes straight to the user's files.
#[track_caller]
fn check_in_place(env: &Env, args: &str) {
    env.sh("echo KEY=mine >.env");
    let mut run = Run::start(env, args);
    let pause = run.pause();
    assert_has(&run.printed(), IN_PLACE_WARNING);
    assert_eq!(env.read(".env"), "KEY=new\n", "{args}");
    env.sh("echo meanwhile >>notes.txt");
    pause.go_on();
    run.finish().exits(0);
    assert_eq!(
        env.committed().replace(PRD, "").trim(),
        "notes.txt\nwork.txt",
        "{args}"
    );
    assert_eq!(
        env.sh("ls ~/.ralph/checkouts 2>/dev/null || true"),
        "",
        "{args}"
    );
}

fn backlog_that_changes_an_ignored_file(env: &Env) {
    env.write(".gitignore", ".env\n");
    backlog(
        env,
        "A",
        "true",
        "echo KEY=new >.env; echo more >>work.txt; pause agent",
    );
}

#[test]
fn the_in_place_flag_works_in_the_users_checkout_and_says_so() {
    in_any_tier(|env| {
        backlog_that_changes_an_ignored_file(&env);
        for args in ["build", PIPELINE, COMMITTING_LOOP] {
            check_in_place(&env, &format!("{args} --in-place"));
        }
        let output = run(&env, COMMITTING_LOOP).exits(0);
        assert!(!(output.stdout + &output.stderr).contains(IN_PLACE_WARNING));
    });
}

#[test]
fn the_in_place_key_works_in_the_users_checkout_and_says_so() {
    in_any_tier(|env| {
        env.general("in_place = true");
        run(&env, "trust --yes").exits(0);
        backlog_that_changes_an_ignored_file(&env);
        check_in_place(&env, "build");
    });
}

#[test]
fn what_a_run_in_place_shelved_is_not_pruned_without_notice() {
    in_any_tier(|env| {
        env.general("in_place = true");
        run(&env, "trust --yes").exits(0);
        backlog(&env, "A", "test ! -e A.txt", SLOW_STORY);
        run_while_user(&env, "build", "echo only copy >draft.txt").exits(3);
        assert!(is_shelved(&env, "only copy"));
        let old = env.run_dir();
        let journal = File::options()
            .append(true)
            .open(old.join("journal.jsonl"))
            .unwrap();
        journal
            .set_modified(SystemTime::now() - Duration::from_hours(24 * 400))
            .unwrap();
        env.sh("rm ~/.ralph/pruned");

        let output = run(&env, LOOP).exits(0);
        let is_kept = !env
            .sh(&format!("grep -rl 'only copy' {old:?}/shelves || true"))
            .is_empty();
        let id = old.file_name().unwrap().to_str().unwrap();
        let is_named = (output.stdout + &output.stderr).contains(id);
        assert!(is_kept || is_named, "the shelf was pruned in silence");
    });
}
