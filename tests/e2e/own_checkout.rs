//! A run works in a checkout of its own: what that starts with, and what it protects.

use crate::support::backlogs::{
    COMMIT, COMMITTING_LOOP, LOOP, PIPELINE, SLOW_STORY, assert_nothing_waits, assert_waiting,
    backlog, in_any_tier, is_shelved, run_while_user, set_work,
};
use crate::support::pauses::{Run, run, stories_in};
use crate::support::{Env, PRD, assert_has};

// What the user does during a run.

#[test]
fn files_that_the_user_saves_meanwhile_are_not_committed() {
    in_any_tier(|env| {
        backlog(&env, "A", "true", "pause agent; echo more >>work.txt");
        for (round, args) in ["build", PIPELINE, COMMITTING_LOOP].into_iter().enumerate() {
            let saving = format!("echo draft {round} >draft.txt; echo edit {round} >>notes.txt");
            run_while_user(&env, args, &saving).exits(0);
            assert_eq!(
                env.committed().replace(PRD, "").trim(),
                "work.txt",
                "{args}"
            );
            assert_eq!(env.status(), " M notes.txt\n?? draft.txt", "{args}");
            assert_eq!(env.read("draft.txt"), format!("draft {round}\n"));
            assert_has(&env.read("notes.txt"), &format!("edit {round}"));
            assert_nothing_waits(&env);
        }
    });
}

#[test]
fn a_story_that_fails_leaves_what_the_user_saved_meanwhile() {
    in_any_tier(|env| {
        backlog(&env, "A", "test ! -e A.txt", SLOW_STORY);
        run_while_user(
            &env,
            "build",
            "echo draft >draft.txt; echo mine >>notes.txt",
        )
        .exits(3);
        assert_eq!(env.read("draft.txt"), "draft\n");
        assert_has(&env.read("notes.txt"), "mine");
        assert!(!env.has("A.txt"));
        assert_eq!(env.buckets(), "A:attention");
    });
}

#[test]
fn a_story_goes_on_top_of_a_commit_that_the_user_makes_meanwhile() {
    in_any_tier(|env| {
        backlog(&env, "A", "true", SLOW_STORY);
        run_while_user(&env, "build", COMMIT).exits(0);
        assert_eq!(env.subjects(), "feat: write A\nmine\nstart");
        assert_eq!(env.sh("git rev-parse HEAD~"), env.read("../mine").trim());
        assert_eq!(env.receipt()["commits"].as_array().unwrap().len(), 1);
        assert_eq!(env.status(), "");
        assert_nothing_waits(&env);
    });
}

#[test]
fn a_story_that_fails_leaves_the_users_commit_on_the_branch() {
    in_any_tier(|env| {
        let work = "pause agent; touch broken; git add broken; git commit -qm broken; claim";
        backlog(&env, "A", "test ! -e broken", work);
        run_while_user(&env, "build", COMMIT).exits(3);
        assert_eq!(env.subjects(), "mine\nstart");
        assert_eq!(env.sh("git rev-parse HEAD"), env.read("../mine").trim());
        assert_eq!(env.read("mine.txt"), "mine\n");
    });
}

#[test]
fn the_users_rebase_is_left_in_progress_and_the_story_waits() {
    in_any_tier(|env| {
        // The PRD is ignored, since git will not rebase while a tracked file is changed.
        env.write(".gitignore", ".agents\n");
        backlog(&env, "A", "true", SLOW_STORY);
        env.sh(
            "git switch -qc upstream; echo theirs >notes.txt; git commit -qam theirs
            git switch -q main; echo ours >notes.txt; git commit -qam ours",
        );
        let rebasing = "git rebase upstream || echo half resolved >notes.txt";
        let output = run_while_user(&env, "build", rebasing);
        assert!(env.has(".git/rebase-merge"), "the rebase was aborted");
        assert_eq!(env.read("notes.txt"), "half resolved\n");
        assert_eq!(env.status(), "UU notes.txt");
        output.exits(0);
        assert_waiting(&env, "A");

        env.sh("git add notes.txt; GIT_EDITOR=true git rebase --continue");
        assert_eq!(env.subjects(), "ours\ntheirs\nstart");
    });
}

#[test]
fn a_remote_and_a_hook_that_the_user_adds_meanwhile_stay() {
    in_any_tier(|env| {
        backlog(&env, "A", "true", SLOW_STORY);
        let adding = "git remote add backup ../backup.git
            echo 'exit 0' >.git/hooks/pre-push; chmod +x .git/hooks/pre-push";
        run_while_user(&env, "build", adding).exits(0);
        assert_eq!(env.sh("git remote"), "backup");
        assert_eq!(
            env.sh("test -x .git/hooks/pre-push; cat .git/hooks/pre-push"),
            "exit 0"
        );
        assert_eq!(stories_in(&env, "main"), "A");
    });
}

#[test]
fn stories_land_on_the_branch_where_the_run_began_after_the_user_switches_away() {
    in_any_tier(|env| {
        backlog(&env, "A BA CB", "true", SLOW_STORY);
        let switching = format!("git switch -qc side; {COMMIT}; echo mine >>notes.txt");
        run_while_user(&env, "build", &switching).exits(0);
        assert_eq!(stories_in(&env, "main"), "ABC");
        assert_eq!(
            env.sh(&format!("git show main:{PRD} | grep -c '\"done\"'")),
            "3"
        );
        assert_eq!(env.sh("git branch --show-current"), "side");
        assert_eq!(env.subjects(), "mine\nstart");
        assert_eq!(env.sh("git stash list"), "");
        assert_eq!(
            env.sh("git status --porcelain -uall -- ':!.agents'"),
            " M notes.txt"
        );
        assert!(!env.read(PRD).contains("in_progress"));
        assert_nothing_waits(&env);
    });
}

#[test]
fn a_run_outlives_the_users_pruning_of_the_commit_that_it_began_on() {
    in_any_tier(|env| {
        let work = format!("{SLOW_STORY}; git log -p >$NOTES/history");
        env.write("old.txt", "soon pruned\n");
        backlog(&env, "A", "true", &work);
        let pruning = "git rm -q old.txt; git commit -q --amend -m rewritten
            git reflog expire --expire=now --all; git gc -q --prune=now";
        run_while_user(&env, "build", pruning).exits(0);
        assert_has(&env.note("history"), "soon pruned");
        assert_eq!(stories_in(&env, "--branches"), "A");
        assert_has(&env.subjects(), "rewritten");
        assert!(!env.has("old.txt"));
        env.sh("git fsck --no-dangling");
    });
}

// What an agent does in its checkout.

/// Gives the user work of every kind that exists only once.
fn with_only_copies(env: &Env) {
    env.sh("printf '.env\\ndata/\\n' >.gitignore; echo KEY= >.env.example; git add -A; git commit -qm settings
        git switch -qc idea; echo idea >idea.txt; git add idea.txt; git commit -qm idea; git switch -q main
        echo stashed >>notes.txt; git stash -q
        echo staged >>notes.txt; git add notes.txt; echo unstaged >>notes.txt; echo draft >draft.txt
        echo KEY=mine >.env; mkdir data; echo rows >data/table");
}

/// All that `with_only_copies` made, with an error message in the place of what is gone.
fn only_copies(env: &Env) -> String {
    env.sh("exec 2>&1; set +e; cat .env data/table draft.txt notes.txt
        git diff --cached; git stash show -p; git show idea; git branch --show-current; true")
}

/// An agent runs `mistake`. The user loses nothing, and the next run has a sound checkout again.
#[track_caller]
fn check_mistake(mistake: &str) {
    in_any_tier(|env| {
        with_only_copies(&env);
        let before = only_copies(&env);
        let mistake = mistake.replace("USERS", env.project.to_str().unwrap());
        set_work(&env, &format!("{mistake}; echo tried >$NOTES/tried"));
        run(&env, COMMITTING_LOOP);
        assert_eq!(env.note("tried"), "tried\n");
        assert_eq!(only_copies(&env), before);

        set_work(
            &env,
            "cat .env data/table draft.txt >$NOTES/seen; echo hello >hello.txt",
        );
        run(&env, COMMITTING_LOOP).exits(0);
        assert_eq!(env.note("seen"), "KEY=mine\nrows\ndraft\n");
        assert_eq!(env.committed(), "hello.txt");
        assert_eq!(only_copies(&env), before);
    });
}

#[test]
fn an_agent_that_overwrites_ignored_files_changes_only_its_copies() {
    check_mistake("cp .env.example .env; echo more >>data/table");
}

#[test]
fn an_agents_git_clean_removes_only_its_copies() {
    check_mistake("git clean -qfdx; git reset -q --hard");
}

#[test]
fn an_agent_cannot_clear_the_users_stash() {
    check_mistake("git stash clear");
}

#[test]
fn an_agent_cannot_delete_the_users_branch() {
    check_mistake("git branch -D idea");
}

#[test]
fn an_agent_cannot_delete_the_users_repository() {
    check_mistake("rm -rf .git");
}

#[test]
fn an_agent_that_names_the_users_folder_cannot_write_there() {
    check_mistake("echo KEY= >USERS/.env; rm -rf USERS/data; git -C USERS stash clear");
}

#[test]
fn the_checkout_starts_as_the_users_is_each_time_and_is_reused() {
    in_any_tier(|env| {
        with_only_copies(&env);
        env.sh("chmod 600 .env; ln -s table data/link; git config user.name Grace");
        let look = "{ cat notes.txt .env *.md draft* data/*; ls -l .env | cut -c1-10; git config user.name; }";
        set_work(
            &env,
            &format!("{look} >$NOTES/seen; echo x >data/left; echo more >>work.txt"),
        );
        let mut checkouts = Vec::new();
        for change in [
            "true",
            "echo KEY=new >.env; rm data/link; mv draft.txt draft-2.txt",
        ] {
            env.sh(change);
            let expected = env.sh(look);
            run(&env, COMMITTING_LOOP).exits(0);
            assert_eq!(env.note("seen").trim_end(), expected);
            assert!(!env.has("data/left"));
            checkouts.push(env.sh("ls ~/.ralph/checkouts"));
        }
        assert_ne!(checkouts[0], "");
        assert_eq!(checkouts[0], checkouts[1]);
        assert_eq!(env.sh("git worktree list | wc -l"), "1");
    });
}

#[test]
fn a_run_with_worktree_has_the_ignored_dependencies_and_leaves_the_users_branch() {
    in_any_tier(|env| {
        env.write(".gitignore", "node_modules/\n");
        env.write("node_modules/dep/index.js", "");
        backlog(&env, "A", "test -e node_modules/dep/index.js", SLOW_STORY);
        run(&env, "build --worktree --branch=letters").exits(0);
        assert_eq!(env.attempts("story"), 1);
        assert_eq!(stories_in(&env, "letters"), "A");
        assert_eq!(
            env.sh("git branch --show-current; git log --format=%s"),
            "main\nstart"
        );
        assert_eq!(env.status(), "");
    });
}

#[test]
fn the_set_up_command_runs_in_the_copy_and_what_it_makes_is_not_delivered() {
    in_any_tier(|env| {
        env.write(".gitignore", ".env\n");
        env.write(".env", "KEY=mine\n");
        let settings = "[worktree]\ncopy = ['.env']\nsetup = 'cp .env generated'\n";
        env.write(".agent/ralph-workflow.toml", settings);
        backlog(&env, "A", "grep mine generated", SLOW_STORY);
        run(&env, "build").exits(0);
        assert_eq!(env.committed(), format!("{PRD}\nA.txt"));
        assert!(!env.has("generated"));
    });
}

#[test]
fn ignored_data_over_the_limit_is_named_and_can_be_read_but_not_written() {
    in_any_tier(|env| {
        let rows = "row\n".repeat(500_000);
        env.write(".gitignore", "corpus/\n.env\n");
        env.write("corpus/rows", &rows);
        env.write(".env", "KEY=mine\n");
        env.write(
            ".agent/ralph-workflow.toml",
            "[worktree]\ncopy_limit = '1MB'\n",
        );
        let work = "wc -l <corpus/rows >$NOTES/rows
            for it in corpus/rows .env; do (echo more >>$it) && echo $it >>$NOTES/written; done";
        backlog(&env, "A", "true", &format!("{work}; {SLOW_STORY}"));
        let mut run = Run::start(&env, "build");
        let pause = run.pause();
        assert_eq!(env.note("rows").trim(), "500000");
        assert_eq!(env.note("written"), ".env\n");
        assert_has(&run.printed(), "corpus");
        pause.go_on();
        run.finish().exits(0);
        assert!(env.read("corpus/rows") == rows);
        assert_eq!(env.read(".env"), "KEY=mine\n");
        assert_eq!(env.committed(), format!("{PRD}\nA.txt"));
    });
}

// The preflight.

/// Every kind of run stops before its first agent, and names what `gate` lacks.
#[track_caller]
fn check_preflight(env: &Env, gate: &str, missing: &str) {
    env.general("checks = ['sh gate.sh']");
    backlog(env, "A", gate, "touch work.txt");
    for args in [
        PIPELINE,
        LOOP,
        "build",
        "build --jobs 2",
        "build --worktree",
    ] {
        let output = run(env, args).exits(2);
        assert_has(&(output.stdout + &output.stderr), missing);
        assert_eq!(env.note("phases"), "", "{args}");
    }
}

#[test]
fn the_preflight_stops_a_run_whose_check_lacks_a_program() {
    in_any_tier(|env| check_preflight(&env, "absent-linter --strict", "absent-linter"));
}

#[test]
fn the_preflight_lets_a_run_mend_a_check_that_merely_fails() {
    in_any_tier(|env| {
        backlog(
            &env,
            "A",
            "test -e A.txt || { echo expected A.txt; false; }",
            SLOW_STORY,
        );
        run(&env, "build").exits(0);
        assert_eq!(env.receipt()["checks"][0]["passed_at_start"], false);
        assert_eq!(env.receipt()["verified"], true);
    });
}

// More of what agents and users do with git.

#[test]
fn the_copy_has_the_users_excludes_attributes_and_sparse_patterns() {
    in_any_tier(|env| {
        env.sh("mkdir far; echo far >far/away; git add -A; git commit -qm far; git sparse-checkout set near
            echo mine.local >>.git/info/exclude; touch mine.local; echo '*.txt mark' >.git/info/attributes");
        let look =
            "{ git status --short; git check-attr mark a.txt; git sparse-checkout list; ls; }";
        set_work(&env, &format!("{look} >$NOTES/seen; echo more >>work.txt"));
        for _ in 0..2 {
            let expected = env.sh(look);
            run(&env, COMMITTING_LOOP).exits(0);
            assert_eq!(env.note("seen").trim_end(), expected);
            assert_eq!(env.committed(), "work.txt");
        }
    });
}

#[test]
fn a_linked_worktree_of_the_users_is_copied_with_its_submodule() {
    in_any_tier(|mut env| {
        env.sh(
            "git init -q ../lib; git -C ../lib commit -q --allow-empty -m library
            git submodule add -q $PWD/../lib lib; git commit -qm lib
            git worktree add -q ../linked; git -C ../linked submodule update -q --init",
        );
        env.project = env.root.join("linked");
        set_work(&env, "git -C lib commit -q --allow-empty -m inner");
        run(&env, COMMITTING_LOOP).exits(0);
        assert_eq!(
            env.sh("git -C lib log --format=%s $(git rev-parse HEAD:lib)"),
            "inner\nlibrary"
        );
        assert_eq!(
            env.sh("git -C lib log --format=%s; git log --format=%s -1 main"),
            "library\nlib"
        );
    });
}

#[test]
fn an_agents_switch_or_rewriting_never_reaches_the_users_branches() {
    for (habit, remark) in [
        ("git switch -qc side", "Its work goes to `main`"),
        (
            "git commit -q --amend --allow-empty -m reworded",
            "rewrote the branch's history",
        ),
        ("git reset -q --hard; git clean -qfd", "got that back"),
    ] {
        let env = Env::new();
        env.sh(
            "git commit -q --allow-empty -m second; echo mine >>notes.txt; echo draft >draft.txt",
        );
        set_work(&env, &format!("{habit}; echo hello >hello.txt"));
        env.ralph(["-Q", "--check", "grep mine notes.txt && cat draft.txt"])
            .exits(0);
        assert_has(&env.review(), remark);
        assert_eq!(
            env.sh("git log --branches --format='%D %s'"),
            "HEAD -> main feat: greet\n second\n start"
        );
        assert_eq!(env.status(), " M notes.txt\n?? draft.txt");
    }
}

#[test]
fn a_commit_to_a_file_that_the_user_was_editing_has_only_the_runs_lines_and_waits() {
    let env = Env::new();
    env.sh("echo mine >>notes.txt");
    set_work(&env, "edit notes.txt 's/^line 2$/by the agent/'");
    run(&env, PIPELINE).exits(0);
    let merge = assert_waiting(&env, "");
    assert_eq!(
        env.sh("git diff -U0 main $(git branch --list 'ralph/*') | grep '^[-+][a-z]'"),
        "-line 2\n+by the agent"
    );
    env.sh(&format!("git stash -q; {merge}; git stash pop -q"));
    assert_eq!(env.sh("grep -v ^line notes.txt"), "by the agent\nmine");
}

#[test]
fn lines_of_the_users_that_a_run_without_commits_replaces_are_kept() {
    let env = Env::new();
    env.write("notes.txt", "mine\n");
    set_work(&env, "echo theirs >notes.txt");
    run(&env, LOOP).exits(0);
    assert_eq!(env.read("notes.txt"), "theirs\n");
    assert_has(&env.review(), "changed lines that you had not committed");
    assert!(is_shelved(&env, "mine"));
    run(&env, "undo --yes").exits(0);
    assert_eq!(env.read("notes.txt"), "mine\n");
}

#[test]
fn a_stopped_run_is_rebuilt_from_its_snapshot_after_another_has_had_its_checkout() {
    in_any_tier(|env| {
        env.sh("echo mine >>notes.txt");
        env.agent(
            "development) echo half >>hello.txt; once stop && signal TERM && sleep 600; true ;;
            loop) touch other.txt; echo RALPH_COMPLETE ;;",
        );
        env.ralph([PIPELINE]).exits(130);
        let first = env.receipt()["run"].as_str().unwrap().to_owned();
        run(&env, COMMITTING_LOOP).exits(0);
        run(&env, &format!("resume {first}")).exits(0);
        assert_eq!(env.sh("ls ~/.ralph/checkouts/*"), "1\npool");
        let receipt = run(&env, &format!("receipt {first}")).stdout;
        assert!(!receipt.contains("not in your checkout"), "{receipt}");
        assert_eq!(
            env.sh("git show HEAD:hello.txt; git ls-files other.txt"),
            "half\nhalf\nother.txt"
        );
        assert_eq!(env.status(), " M notes.txt");
    });
}

#[test]
fn a_story_goes_through_the_phases_that_a_project_adds() {
    let env = Env::new();
    let manual = env.read(crate::support::tests_dir().join("../docs/policies.md"));
    let example = manual
        .split("<<'TOML'\n")
        .nth(1)
        .unwrap()
        .split("TOML\n")
        .next()
        .unwrap();
    env.write(".agent/story.toml", example);
    backlog(&env, "A BA", "true", "");
    env.agent(
        r#"story) echo x >>"$RALPH_STORY.txt" ;;
        *review*) cp "$prompt" "$NOTES/review"
            if once "$RALPH_STORY"; then submit '{"status": "request_changes", "summary": "More.", "what_came_up_short": ["x"], "how_to_fix": ["y"]}'
            else submit '{"status": "completed", "summary": "Fine."}'; fi ;;"#,
    );
    run(&env, "build").exits(0);
    assert_eq!(env.sh("cat A.txt B.txt"), "x\nx\nx\nx");
    assert_eq!(env.subjects(), "feat: write B\nfeat: write A\nstart");
    let review = env.note("review");
    assert!(
        review.contains("The story B: Write B") && review.contains("B.txt"),
        "{review}"
    );
    assert!(!review.contains("A.txt"), "{review}");
}

#[test]
fn the_users_lines_are_not_committed_under_a_name_that_an_agent_gives_their_file() {
    let work = "git mv notes.txt moved.txt; mv private.txt public.txt; touch A.txt";
    let env = Env::new();
    backlog(&env, "A", "true", work);
    env.sh("echo mine >>notes.txt; echo mine too >private.txt");
    run(&env, "build").exits(0);
    assert_waiting(&env, "A");
    let branch = "$(git branch --list 'ralph/*')";
    assert_eq!(
        env.sh(&format!(
            "git grep -c -e mine -e line {branch} -- '*.txt' | cut -d: -f2-"
        )),
        "moved.txt:12"
    );
    assert_eq!(
        env.sh("grep -h mine notes.txt private.txt"),
        "mine\nmine too"
    );

    let env = Env::new();
    set_work(&env, work);
    env.sh("echo mine >>notes.txt; echo mine too >private.txt");
    run(&env, LOOP).exits(0);
    assert_eq!(
        env.sh("grep mine *.txt"),
        "moved.txt:mine\npublic.txt:mine too"
    );
}

const RETITLE: &str =
    "sed 's/Write B/By the user/' .agents/tasks/prd.json >../prd; cp ../prd .agents/tasks/prd.json";

#[test]
fn undo_keeps_what_the_user_changed_in_the_backlog_during_the_run() {
    for set_up in [
        "true",
        "git rm -qr --cached .agents; git commit -qm untrack",
    ] {
        let env = Env::new();
        backlog(&env, "A BA", "true", SLOW_STORY);
        env.sh(set_up);
        run_while_user(&env, "build 1", RETITLE).exits(0);
        run(&env, "undo --yes").exits(0);
        assert_has(&env.read(PRD), "By the user");
        assert_eq!(env.buckets(), "A:ready B:blocked", "{set_up}");
    }
}

#[test]
fn an_edit_of_the_backlog_that_the_user_takes_out_of_a_commit_is_not_committed() {
    let env = Env::new();
    backlog(&env, "A BA", "true", SLOW_STORY);
    env.sh(&format!("{RETITLE}; git commit -qam wip"));
    run_while_user(&env, "build 1", "git reset -q HEAD~").exits(0);
    assert_eq!(env.subjects(), "feat: write A\nstart");
    assert!(!env.sh("git show").contains("By the user"));
    assert_has(&env.read(PRD), "By the user");
}

#[test]
fn a_staged_version_of_the_backlog_is_not_replaced() {
    let env = Env::new();
    backlog(&env, "A BA", "true", SLOW_STORY);
    let staging = format!("cp {PRD} ../before; {RETITLE}; git add {PRD}; cp ../before {PRD}");
    run_while_user(&env, "build 1", &staging).exits(0);
    assert_has(&env.sh(&format!("git show :{PRD}")), "By the user");
    assert_waiting(&env, "A");
}

#[test]
fn undo_passes_over_a_commit_that_the_user_has_dropped() {
    let env = Env::new();
    backlog(&env, "A BA", "true", SLOW_STORY);
    run(&env, "build").exits(0);
    env.sh(&format!("git reset -q --hard HEAD~; {COMMIT}"));
    run(&env, "undo --yes").exits(0);
    assert_eq!(
        env.sh("git diff --name-only HEAD~3; git status --short"),
        "mine.txt"
    );
}
