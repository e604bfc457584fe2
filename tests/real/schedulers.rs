//! What the files in `deploy/` rely on.

use std::fs;

use serde_json::json;

use crate::support::{Env, Output, RALPH, require};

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
    env.agent(r#"development) uname -n >"$NOTES/host"; if once stop; then touch half.txt; signal TERM; sleep 600; fi; touch hello.txt ;;"#);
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
