//! The one way to start a process: which tier it gets, and what the user is told.

use std::process::Stdio;

use crate::support::tiers::{BUBBLEWRAP, LANDLOCK, OLD_LANDLOCK, in_tiers, require_tiers};
use crate::support::{Env, Output, RALPH, assert_has};

#[test]
fn a_bubblewrap_that_fails_its_probe_is_passed_over_and_the_doctor_says_why() {
    in_tiers(&[LANDLOCK], |env, _| {
        env.ralph(["doctor"])
            .says("tier: landlock")
            .says("Install bubblewrap.");
        env.script(
            "../bin/bwrap",
            "echo 'bwrap: setting up uid map: Permission denied' >&2; sleep 6000 & exit 1",
        );
        env.ralph(["doctor"])
            .says("tier: landlock")
            .says("setting up uid map")
            .says("secrets: your home folder is closed");
        env.agent_does("", &[])
            .exits(0)
            .says("Sandbox  landlock; guarded: planted code")
            .says("Gap      writes: ");
        env.agent_does("", &["--json"])
            .exits(0)
            .complains("a gap in the sandbox, for writes");
    });
}

#[test]
fn strict_refuses_where_a_guarantee_does_not_hold() {
    in_tiers(&[OLD_LANDLOCK], |mut env, _| {
        env.ralph(["-Q", "--sandbox", "strict"])
            .exits(2)
            .complains("they can be sent signals")
            .complains("Install bubblewrap.");
        env.variables = vec![("RALPH_LANDLOCK_ABI", "0".into())];
        env.ralph(["-Q", "--sandbox", "landlock"])
            .exits(2)
            .complains("has no Landlock");
        assert_eq!(env.note("phases"), "");
    });
}

#[test]
fn strict_keeps_agents_out_of_the_users_caches() {
    in_tiers(&[BUBBLEWRAP], |env, _| {
        env.sh("mkdir -p ~/.npm ~/.cargo/registry");
        let script = r#"touch ~/.npm/$1 ~/.cargo/registry/$1
            mkdir -p "$npm_config_cache/a" "$CARGO_HOME/registry"; echo $npm_config_cache"#;
        env.ralph([
            "sandbox",
            "--sandbox",
            "strict",
            "sh",
            "-c",
            script,
            "sh",
            "strict",
        ])
        .says(".ralph/sandbox/caches/");
        env.ralph([
            "sandbox",
            "--sandbox",
            "strict",
            "git",
            "config",
            "a.b",
            "c",
        ])
        .complains("refused a change to");
        env.sandboxed("touch ~/.npm/auto ~/.cargo/registry/auto")
            .exits(0);
        assert_eq!(
            env.sh(
                "ls ~/.npm ~/.cargo/registry ~/.ralph/sandbox/caches/*/npm_config_cache | grep \
            -v : | tr -s '\n' ' '"
            ),
            "auto auto a"
        );
        env.agent_does("", &["--sandbox", "strict"]).exits(0).says(
            "Sandbox  bubblewrap; guarded: writes, planted code, secrets, \
            other processes; the network is open",
        );
    });
}

#[test]
fn the_sandbox_command_passes_on_input_output_and_status() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |env, _| {
        env.write("sub/input", "typed");
        let input = Stdio::from(std::fs::File::open(env.project.join("sub/input")).unwrap());
        let mut command = env.command(RALPH);
        command.args([
            "sandbox",
            "--",
            "sh",
            "-c",
            "cat; ls; touch ../made; echo err >&2; exit 7",
        ]);
        let output = Output::of(command.current_dir(env.project.join("sub")).stdin(input)).exits(7);
        assert_eq!(
            (
                output.stdout.as_str(),
                output.stderr.as_str(),
                env.has("made")
            ),
            ("typedinput\n", "err\n", true)
        );
        env.ralph(["sandbox", "--", "no-such-program"])
            .exits(2)
            .complains("failed to start `no-such-program`");
        env.ralph(["sandbox", "--agent", "cluade", "true"])
            .exits(2)
            .complains("`claude`");
    });
}

#[test]
fn the_line_that_a_refusal_gives_is_enough_to_allow_it() {
    let actions = [
        "mkdir -p ../tool/cache",
        "touch ~/'my notes/a'",
        "cat ~/.aws/config",
        "cat ~/'my notes/old'",
        "ls ~/data/a",
        "touch .git/hooks/new",
    ];
    for tier in require_tiers(&[BUBBLEWRAP, LANDLOCK]) {
        // Landlock lets a new hook through, and it is undone afterwards.
        for action in &actions[..if tier.name == "landlock" { 5 } else { 6 }] {
            let env = Env::new().within(tier);
            env.sh("mkdir -p ../tool ~/.aws ~/'my notes' ~/data/a; \
                touch ~/.aws/config ~/'my notes/old'; \
                echo '[sandbox]' >~/.config/ralph-workflow.toml");
            let refused = env.sandboxed(action);
            assert_ne!(refused.status, Some(0), "{action}");
            env.allow(
                refused
                    .stderr
                    .split("To allow it, put `")
                    .nth(1)
                    .unwrap()
                    .split('`')
                    .next()
                    .unwrap(),
            );
            assert_eq!(env.sandboxed(action).exits(0).stderr, "");
            assert_eq!(env.promises("planted code"), !action.contains("hooks"));
        }
    }
}

#[test]
fn what_an_agent_was_refused_is_in_the_receipt_and_its_other_faults_are_not() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |env, _| {
        env.agent_does(
            "cat /no/such/file; echo expected Permission denied for ~/.gitconfig; \
             echo 'GET https://a.org/b: Permission denied'; sh -c ./notes.txt",
            &[],
        )
        .exits(0);
        assert!(!env.review().contains("sandbox"), "{}", env.review());
        env.sh("mkdir ../tool");
        env.agent_does(&format!("mkdir {}/tool/new", env.root.display()), &[])
            .exits(0);
        assert_has(
            &env.review(),
            &format!(
                "`write = [\"{}/tool\"]` under `[sandbox]`",
                env.root.display()
            ),
        );
    });
}

#[test]
fn a_check_that_the_sandbox_breaks_stops_the_run_before_it_spends_anything() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |env, _| {
        env.sh("mkdir ../tool; touch ~/.toolrc");
        let tool = env.root.join("tool");
        let write = format!("mkdir {}/cache", tool.display());
        env.ralph(["-Q", "--check", &write])
            .exits(2)
            .complains(&format!("write = [{tool:?}]"));
        env.ralph(["-Q", "--check", "cat ~/.toolrc"])
            .exits(2)
            .complains("/.toolrc\"]` under `[sandbox]`");
        for said in [
            "PermissionError: [Errno 13] Permission denied",
            "Error: listen EPERM",
            "java.io.IOException: Read-only file system",
        ] {
            let check = format!("echo '{said}'; exit 1");
            env.ralph(["-Q", "--check", &check])
                .exits(2)
                .complains(said)
                .complains("`ralph doctor --checks`");
        }
        assert_eq!(env.note("phases"), "");

        // Neither a test's name nor the fault that the task is about stops it.
        for (task, said) in [
            ("Greet.", "FAILED test_EACCES_is_reported"),
            ("Mend the EACCES.", "Error: EACCES"),
        ] {
            env.sh("rm -f mended; echo touch mended >../action.sh");
            let check = format!("test -e mended || {{ echo '{said}'; exit 1; }}");
            env.ralph(["run", task, "-n", "1", "--check", &check])
                .exits(0);
        }
    });
}

#[test]
fn the_doctor_runs_the_checks_as_a_run_would_and_with_consent_as_the_user_would() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |env, _| {
        env.sh("echo a >~/.toolrc");
        env.general("checks = ['test -e notes.txt && touch made', 'echo >>$NOTES/ran; cat ~/.toolrc', 'false']");
        env.ralph(["doctor", "--checks"])
            .exits(1)
            .says("passes as a run would")
            .says("With `--yes`");
        assert_eq!(env.note("ran"), "\n");
        env.ralph(["doctor", "--checks", "--yes"])
            .exits(1)
            .says(
                "passes in your checkout without the sandbox, and fails as a run would run it, \
                since the sandbox refused reading",
            )
            .says(&format!("read = [{:?}]", env.root.join("home/.toolrc")))
            .says("`false` fails both with and without the sandbox");
        assert!(!env.has("made") && env.note("phases").is_empty());
        assert_eq!(
            env.sh(
                "ls ~/.ralph/runs ~/.ralph/tmp 2>/dev/null | grep -v : || true; \
            git for-each-ref refs/ralph"
            ),
            ""
        );
        env.allow("read = ['~/.toolrc']");
        env.ralph(["doctor", "--checks"]).exits(0);
    });
}
