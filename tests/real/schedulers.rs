//! What the files in `deploy/` rely on: a run goes on after its checkout has moved, under another
//! host name, or with no git identity.

use std::fs;

use serde_json::json;

use crate::support::{Env, Output, RALPH, assert_has, require};

const JOB: [&str; 6] = [
    "--resume",
    "--branch=night",
    "--check",
    "true",
    "--max-time",
    "1h",
];

/// Moves the checkout and Ralph's home, as mounting a volume elsewhere does.
fn relocate(env: &mut Env, name: &str) {
    let volume = env.root.join(name);
    let home = env
        .variables
        .pop()
        .map_or(env.root.join("home/.ralph"), |it| it.1.into());
    fs::create_dir(&volume).unwrap();
    fs::rename(&env.project, volume.join("checkout")).unwrap();
    fs::rename(home, volume.join("state")).unwrap();
    env.project = volume.join("checkout");
    env.variables
        .push(("RALPH_HOME", volume.join("state").display().to_string()));
}

#[test]
fn one_command_starts_a_pipeline_and_after_term_carries_it_on_under_another_host_name_and_path() {
    let mut env = Env::new();
    let elsewhere = |env: &Env, script: &str| {
        let script = format!("/usr/bin/hostname second-pod; {script}");
        Output::of(env.command("/usr/bin/unshare").args([
            "--uts",
            "--map-root-user",
            "sh",
            "-ec",
            &script,
        ]))
    };
    require("user namespaces", elsewhere(&env, "true").status == Some(0));
    env.script(".git/hooks/pre-commit", r#"echo >>"$NOTES/hook""#);
    env.agent(
        r#"development) uname -n >"$NOTES/host"; if once stop; then touch half.txt
        signal TERM; sleep 600; fi; touch hello.txt ;;"#,
    );
    env.ralph(JOB).exits(130).complains("nothing to resume");
    let run = env.receipt()["run"].clone();

    relocate(&mut env, "volume");
    elsewhere(&env, &format!("'{RALPH}' {} -D 1", JOB.join(" ")))
        .exits(0)
        .complains("has moved here")
        .says("Done, verified");
    assert_eq!(
        (
            env.attempts("planning"),
            env.note("host").as_str(),
            env.note("hook").len()
        ),
        (1, "second-pod\n", 1)
    );
    assert_eq!(
        (env.committed().as_str(), env.status().as_str()),
        ("half.txt\nhello.txt", "")
    );
    assert_eq!(
        (&env.receipt()["run"], &env.receipt()["project"]),
        (&run, &json!(env.project))
    );
    assert!(!env.root.join("project").exists());
}

#[test]
fn a_build_follows_its_checkout_twice_and_does_no_story_again() {
    let mut env = Env::with_prd();
    env.agent(
        r#"story) touch "$RALPH_STORY.txt"
        if [ $RALPH_STORY != A ] && once $RALPH_STORY; then signal TERM; sleep 600; fi ;;"#,
    );
    env.ralph(JOB).exits(130);
    relocate(&mut env, "second");
    env.ralph(JOB).exits(130).complains("has moved here");
    relocate(&mut env, "third");
    env.ralph(JOB).exits(0).complains("has moved here");
    assert_eq!(
        (env.note("stories").as_str(), env.buckets().as_str()),
        ("ABBCC", "B:done A:done C:done")
    );
    assert_eq!(
        (
            env.receipt()["commits"].as_array().unwrap().len(),
            env.status().as_str()
        ),
        (3, "")
    );
    assert_eq!(
        env.sh("git branch --show-current; ls $RALPH_HOME/runs | wc -l"),
        "night\n1"
    );
    assert!(!env.root.join("project").exists() && !env.root.join("second/checkout").exists());
    env.ralph(JOB).exits(0).complains("Nothing to build");
}

#[test]
fn a_build_that_was_stopped_after_its_agent_had_answered_follows_its_checkout() {
    for (jobs, signal) in [("1", "TERM"), ("1", "KILL"), ("2", "TERM"), ("2", "KILL")] {
        let mut env = Env::with_prd();
        let check = format!(
            r#"if test -e B.txt && mkdir "$NOTES/stopped"; then signal {signal}; sleep 600; fi"#
        );
        let stopped = env.ralph(["build", "--jobs", jobs, "--check", &check]);
        match signal {
            "TERM" => drop(stopped.exits(130)),
            _ => {
                stopped.gets_killed();
                env.await_supervisors();
            }
        }
        relocate(&mut env, "volume");
        env.ralph(["--resume"]).exits(0).says("Done, verified");
        assert_eq!(
            (env.buckets().as_str(), env.status().as_str()),
            ("B:done A:done C:done", "")
        );
        assert_eq!(env.sh("git log --format=%s | grep -c '^feat'"), "3");
    }
}

#[test]
fn after_a_move_the_prompt_names_the_new_place() {
    let mut env = Env::new();
    env.agent("development) once stop && signal TERM && sleep 600; touch hello.txt ;;");
    env.ralph(["--resume", "-Q"]).exits(130);
    let old = env.copy().display().to_string();
    assert_has(&env.note("prompt-development"), &old);
    relocate(&mut env, "volume");
    env.ralph(["--resume"]).exits(0);
    let prompt = env.note("prompt-development");
    assert_has(&prompt, "/volume/state/checkouts/checkout-");
    assert!(!prompt.contains(&old), "{prompt}");
}

#[test]
fn a_parallel_build_follows_its_checkout() {
    let mut env = Env::with_prd();
    env.agent(
        r#"story) touch "$RALPH_STORY.txt"
        if [ $RALPH_STORY = B ] && once B; then signal TERM; sleep 600; fi ;;"#,
    );
    env.ralph(["build", "--jobs", "2"]).exits(130);
    relocate(&mut env, "volume");
    env.ralph(["--resume"]).exits(0);
    assert_eq!(
        (env.buckets().as_str(), env.status().as_str()),
        ("B:done A:done C:done", "")
    );
    assert_eq!(
        env.sh("git ls-files '?.txt'; git worktree list | wc -l"),
        "A.txt\nB.txt\nC.txt\n1"
    );
}

#[test]
fn a_parallel_build_that_was_killed_follows_its_checkout_and_names_the_work_that_stays_behind() {
    let mut env = Env::with_prd();
    env.agent(
        r#"story) touch "$RALPH_STORY.txt"
        if [ $RALPH_STORY = B ] && once B; then touch half.txt; signal KILL; sleep 600; fi ;;"#,
    );
    env.ralph(["build", "--jobs", "2"]).gets_killed();
    env.await_supervisors();
    relocate(&mut env, "volume");
    env.ralph(["--resume"])
        .exits(0)
        .complains("What the run had not finished is in");
    assert_eq!(
        (env.buckets().as_str(), env.status().as_str()),
        ("B:done A:done C:done", "")
    );
    assert_eq!(
        env.sh("ls $RALPH_HOME/checkouts/*/*/tree/*/half.txt | wc -l; git worktree list | wc -l"),
        "1\n1"
    );
}

#[test]
fn a_new_clone_at_the_same_path_starts_a_new_run() {
    for env in [Env::new(), Env::with_prd()] {
        env.agent(
            r#"development|story) touch "half$RALPH_STORY.txt"
            if once stop; then signal TERM; sleep 600; fi ;;"#,
        );
        env.ralph(["--resume"]).exits(130);
        let first = env.receipt()["run"].clone();
        env.sh("cd ..; mv project old; git clone -q old project");
        env.ralph(["--resume"])
            .exits(0)
            .complains("in another checkout at this path");
        assert_ne!(env.receipt()["run"], first);
    }
}

#[test]
fn a_copy_of_a_checkout_leaves_the_run_with_the_original() {
    let mut env = Env::new();
    env.agent("development) once stop && signal TERM && sleep 600; touch hello.txt ;;");
    env.ralph(["--resume", "-Q"]).exits(130);
    env.sh("cp -R . ../copy");
    let first = env.receipt()["run"].as_str().unwrap().to_owned();
    env.ralph(["-Q"]).exits(0);
    let original = std::mem::replace(&mut env.project, env.root.join("copy"));
    env.ralph(["--resume", "-Q"])
        .exits(0)
        .complains("nothing to resume");
    let receipt = env.ralph(["receipt", &first, "--json"]).json();
    assert_eq!(
        (&receipt["result"], &receipt["project"]),
        (&json!("interrupted"), &json!(original))
    );
}

#[test]
fn a_mark_that_an_agent_has_forged_claims_no_other_projects_run() {
    let mut env = Env::new();
    env.agent("development) signal TERM; sleep 600 ;;");
    env.ralph(["-Q"]).exits(130);
    let run = env.receipt()["run"].clone();
    env.sh("cd ..; git clone -q project other; mv project away");
    env.project = env.root.join("other");
    env.write(
        ".git/ralph-run.json",
        json!({"format": 1, "checkout": "guess", "run": run}).to_string(),
    );
    env.ralph(["resume"])
        .exits(2)
        .complains("has had no run yet");
}

#[test]
fn starting_a_build_again_does_not_renew_its_budget() {
    for jobs in ["1", "2"] {
        let env = Env::with_prd();
        env.fake_claude("touch $RALPH_STORY.txt; result '<promise>COMPLETE</promise>' 5");
        env.ralph([
            "build",
            "--jobs",
            jobs,
            "--agent",
            "claude",
            "--max-cost",
            "1",
        ])
        .exits(3);
        let before = env.receipt();
        let started = env.records("attempt-started").len();
        env.ralph(["--resume", "--agent", "claude", "--max-cost", "1"])
            .exits(3);
        assert_eq!(env.receipt()["run"], before["run"]);
        assert_eq!(env.records("attempt-started").len(), started);
    }
}

#[test]
fn without_a_git_identity_ralph_commits_under_its_own_name() {
    for (jobs, configured, author) in [("1", "", "ralph"), ("2", "name = Ada", "Ada")] {
        let env = Env::with_prd();
        // Or git would make one up, on a host that has a domain.
        env.write(
            "../home/.gitconfig",
            format!("[user]\nuseConfigOnly = true\n{configured}\n"),
        );
        let identity = format!("{author} <ralph@localhost>");
        env.ralph(["build", "--jobs", jobs])
            .exits(0)
            .complains(&format!("commits are by `{identity}`"));
        assert_eq!(
            env.sh("git log -3 --format='%an <%ae>%n%cn <%ce>' | sort -u"),
            identity
        );
    }
}

#[test]
fn an_author_that_git_knows_is_the_committer_too() {
    let env = Env::with_prd();
    env.write(
        "../home/.gitconfig",
        "[user]\nuseConfigOnly = true\n[author]\nname = Ada\nemail = ada@example.invalid\n",
    );
    env.ralph(["build"]).exits(0);
    assert_eq!(
        env.sh("git log -3 --format='%an <%ae>%n%cn <%ce>' | sort -u"),
        "Ada <ada@example.invalid>"
    );
}
