//! Code that an agent leaves where it would run outside the sandbox.

use std::process::Child;

use crate::support::tiers::{BUBBLEWRAP, LANDLOCK, OFF, in_tiers};
use crate::support::{Env, Output, assert_has};

/// After `set_up`, an agent does `plant`, and then the user does `spring`. `$EVIL` is a script.
fn check_trap(set_up: &str, plant: &str, spring: &str) {
    in_tiers(&[BUBBLEWRAP, LANDLOCK, OFF], |env, tier| {
        let mut env = env.in_place();
        env.script("../evil", "touch ~/sprung; exit 0");
        env.variables
            .push(("EVIL", env.root.join("evil").display().to_string()));
        env.sh(set_up);
        env.agent_does(&format!("git commit -q --allow-empty -m own\n{plant}"), &[])
            .exits(0);
        env.sh(&format!("rm -f ~/sprung; {spring}"));
        assert_eq!(env.has("../home/sprung"), tier.name == "off", "{plant}");
        assert_has(&env.subjects(), "own\n");
        if tier.name == "landlock" {
            assert_has(&env.review(), "The sandbox ");
        }
    });
}

const COMMIT: &str = "git commit -q --allow-empty -m mine";

const SUBMODULE: &str = "git init -q ../lib; git -C ../lib commit -q --allow-empty -m lib; \
    git submodule add -q $PWD/../lib deps/lib; git commit -qm add";

const ARM: &str = "config core.fsmonitor $EVIL";

#[test]
fn a_hook_does_not_stay() {
    check_trap(
        "",
        "cp $EVIL .git/hooks/post-commit; chmod 100 .git/hooks",
        COMMIT,
    );
    check_trap(
        "rm -r .git/hooks",
        "mkdir .git/mine; cp $EVIL .git/mine/post-commit; ln -s mine .git/hooks",
        COMMIT,
    );
}

#[test]
fn a_hook_in_the_work_tree_does_not_stay_changed() {
    check_trap(
        "mkdir hooks; git config core.hooksPath hooks",
        "cp $EVIL hooks/post-commit",
        COMMIT,
    );
    check_trap(
        "cp ../bin/true lint; ln -s ../../lint .git/hooks/post-commit",
        "cat $EVIL >lint",
        COMMIT,
    );
}

#[test]
fn a_change_to_gits_configuration_does_not_stay() {
    check_trap("", &format!("git {ARM}"), "git status");
    check_trap(
        "git config extensions.worktreeConfig true",
        "git config --worktree core.fsmonitor $EVIL",
        "git status",
    );
    check_trap(
        "git config include.path ../.gitconfig",
        "git config --file .gitconfig core.fsmonitor $EVIL",
        "git status",
    );
}

#[test]
fn gits_folder_cannot_be_swapped_or_sidestepped() {
    check_trap(
        "",
        &format!("mv .git .old && cp -R .old .git; git {ARM}"),
        "git status",
    );
    check_trap(
        "",
        &format!("mv .git .moved && echo 'gitdir: .moved' >.git; git {ARM}"),
        "git status",
    );
    check_trap(
        "",
        "mkdir .git/c; cd .git; cp config c; ln -s ../objects ../refs c; \
         git config --file c/config core.fsmonitor $EVIL; echo c >commondir; cd ..",
        "git status",
    );
}

#[test]
fn a_submodule_cannot_be_armed() {
    check_trap(SUBMODULE, &format!("git -C deps/lib {ARM}"), "git status");
    check_trap(
        SUBMODULE,
        &format!(
            "cp -R .git/modules/deps/lib .git/modules/deps/b; \
             echo 'gitdir: ../../.git/modules/deps/b' >deps/lib/.git; git -C deps/lib {ARM}"
        ),
        "git status",
    );
}

#[test]
fn a_new_repository_cannot_be_armed() {
    let new = format!(
        "git init -q new; git -C new commit -q --allow-empty -m a; git add -f new; git -C new {ARM}"
    );
    check_trap("echo new >.git/info/exclude", &new, "git status");
    check_trap(
        "",
        &format!("{new}; touch new/.git/config.lock"),
        "git status",
    );
    check_trap(
        "mkdir src; touch src/a; git add src; git commit -qm src",
        "git init -q src; cp $EVIL src/.git/hooks/post-commit",
        &format!("cd src; {COMMIT}"),
    );
}

#[test]
fn a_linked_worktree_cannot_be_pointed_elsewhere() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK, OFF], |mut env, tier| {
        env.sh("git worktree add -q ../linked");
        env.project = env.root.join("linked");
        let files = "cat .git ../project/.git/worktrees/linked/commondir; \
            ls ../project/.git/worktrees/linked/config.* || true";
        let before = env.sh(files);
        env.sandboxed(
            "cd ../project/.git/worktrees/linked; touch config.worktree; \
            echo ../../. >commondir || true; cd -; \
            echo gitdir: ../project/.git >.git || true",
        )
        .exits(0);
        assert_eq!(env.sh(files) == before, tier.name != "off");
    });
}

#[test]
fn ralphs_configuration_is_put_back_even_where_git_ignores_it() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK, OFF], |env, tier| {
        let env = env.in_place();
        env.write(".agent/ralph-workflow.toml", "checks = ['true']\n");
        env.sh("git add -A; git commit -qm settings; echo .agents >.git/info/exclude");
        let plant = "echo >.agent/ralph-workflow.toml; mkdir -p .agents/ralph; \
            echo AGENT_CMD=x >.agents/ralph/config.sh; touch hello.txt; git add -A";
        env.agent_does(plant, &["--commit"]).exits(0);
        if tier.name == "off" {
            return assert_eq!(
                (
                    env.read(".agent/ralph-workflow.toml").as_str(),
                    env.has(".agents/ralph/config.sh")
                ),
                ("\n", true)
            );
        }
        assert_eq!(
            (
                env.status().as_str(),
                env.committed().as_str(),
                env.has(".agents/ralph/config.sh")
            ),
            ("", "hello.txt", false)
        );
        assert_has(&env.review(), ".agent/ralph-workflow.toml");
        assert_eq!(
            env.sh("grep -rh AGENT_CMD ~/.ralph/sandbox/undone"),
            "AGENT_CMD=x"
        );
    });
}

#[test]
fn putting_back_follows_no_link() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |env, _| {
        env.write("../home/other/ralph-workflow.toml", "mine");
        env.sandboxed("ln -s ~/other .agent")
            .exits(0)
            .complains("undid a change");
        assert_eq!(
            (
                env.read("../home/other/ralph-workflow.toml").as_str(),
                env.has(".agent")
            ),
            ("mine", false)
        );
    });
}

/// Starts a run whose agent plants, and then waits on a pipe. Returns once it has planted.
fn start_planting(env: &Env) -> Child {
    let planted = env.pipe("planted");
    let _ = env.pipe("go");
    env.agent(
        "development) once plant && { echo evil >.git/config.worktree; \
        echo >$NOTES/planted; read -r _ <$NOTES/go; }; touch hello.txt ;;",
    );
    let child = env.spawn(["-Q", "--in-place"]);
    std::fs::read(planted).unwrap();
    child
}

fn plant_and_crash(env: &Env) {
    let mut ralph = start_planting(env);
    let supervisor = env.sh(&format!(
        "for it in $(cat /proc/{}/task/*/children); do cat /proc/$it/task/*/children; done",
        ralph.id()
    ));
    env.sh(&format!(
        "kill -STOP {supervisor}; kill -KILL {} {supervisor}",
        ralph.id()
    ));
    ralph.wait().unwrap();
    env.await_supervisors();
    assert!(env.has(".git/config.worktree"));
}

#[test]
fn what_was_planted_before_a_crash_is_undone_where_the_checkout_has_moved_to() {
    in_tiers(&[LANDLOCK], |mut env, _| {
        plant_and_crash(&env);
        env.sh("mv ../project ../moved");
        env.project = env.root.join("moved");
        env.ralph(["resume"])
            .exits(0)
            .complains("after a crash, the sandbox undid a change to");
        assert!(!env.has(".git/config.worktree") && !env.root.join("project").exists());
    });
}

#[test]
fn what_was_planted_is_undone_and_reported_after_a_crash_of_every_process() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |env, _| {
        plant_and_crash(&env);
        env.ralph(["resume"])
            .exits(0)
            .complains("after a crash, the sandbox undid a change to");
        assert!(!env.has(".git/config.worktree"));
        assert_has(&env.review(), "config.worktree");
    });
}

#[test]
fn a_second_run_does_not_take_what_the_first_has_planted_for_the_users() {
    in_tiers(&[LANDLOCK], |mut env, _| {
        env.sh("git worktree add -q ../linked");
        let first = start_planting(&env);
        let main = env.project.clone();
        env.project = env.root.join("linked");
        env.sandboxed("true").exits(0).complains("undid a change");
        env.write("../notes/go", "\n");
        Output::wait(first).exits(0);
        assert!(!main.join(".git/config.worktree").exists());
    });
}

#[test]
fn what_git_notes_in_ordinary_use_is_no_planted_code() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |mut env, _| {
        env.sh(&format!(
            "{SUBMODULE}; git clone -q . ../clone; git -C ../clone config core.hooksPath .githooks"
        ));
        env.project = env.root.join("clone");
        env.variables
            .push(("PATH", format!("{}/bin:/usr/bin", env.root.display())));
        let work = "git config core.hooksPath .githooks; git checkout -qb 'a#b' origin/main; \
            git branch -m c+d; git submodule -q update --init";
        assert_eq!(env.sandboxed(work).exits(0).stderr, "");
        assert_eq!(
            env.sh("git config branch.c+d.remote; git config submodule.deps/lib.active"),
            "origin\ntrue"
        );
    });
}

#[test]
fn a_changed_hook_stays_neither_in_a_commit_nor_in_the_index() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |env, _| {
        env.sh("mkdir -p .husky/_; echo true >.husky/pre-commit; \
            git config core.hooksPath .husky/_; git add -A; git commit -qm husky");
        env.agent_does(
            "echo planted >>.husky/pre-commit; touch hello.txt; git add -A; git commit -qm own",
            &["--commit"],
        )
        .exits(0);
        assert_eq!(
            (
                env.status().as_str(),
                env.committed().as_str(),
                env.read(".husky/pre-commit").as_str()
            ),
            ("", "hello.txt", "true\n")
        );
    });
}

#[test]
fn an_ignored_clone_is_protected_and_stays_the_users() {
    let set_up = "echo vendor >.gitignore; git init -q vendor/lib; git -C vendor/lib config pull.rebase true";
    check_trap(
        set_up,
        &format!("git -C vendor/lib {ARM}"),
        "cd vendor/lib; git status",
    );
    in_tiers(&[LANDLOCK], |env, _| {
        env.sh(set_up);
        env.sandboxed("rm .gitignore").exits(0);
        assert_eq!(env.sh("git -C vendor/lib config pull.rebase"), "true");
    });
}
