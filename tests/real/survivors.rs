//! Everything that an attempt started ends with it.

use std::io::Read;

use crate::support::{Env, Output};

/// A script that leaves three processes: one in a session of its own, an orphan, and one that
/// ignores signals. Each holds the pipe `held` open, and the script's output too.
const STRAYS: &str = "exec 9>\"$NOTES/held\"; setsid sleep 600 & \
    (env -i sh -c 'sleep 600 &' &); (trap '' TERM HUP; exec sleep 600) &";

/// Starts `ralph`, and returns its output once no process holds the pipe `held`.
fn outlive(env: &Env, run: impl FnOnce() -> std::process::Child) -> Output {
    let pipe = env.pipe("held");
    let child = run();
    std::fs::File::open(pipe)
        .unwrap()
        .read_to_end(&mut Vec::new())
        .unwrap();
    Output::wait(child)
}

#[test]
fn no_orphan_survives_however_the_attempt_or_ralph_ends() {
    for (ending, status) in [
        ("echo RALPH_COMPLETE", Some(0)),
        ("sleep 600", Some(3)),
        ("signal TERM; sleep 600", Some(130)),
        ("signal HUP; sleep 600", Some(130)),
        ("signal KILL", None),
    ] {
        let env = Env::new();
        env.agent(&format!(
            "loop) {}\n{ending} ;;",
            STRAYS.replace("env -i", "env -i PATH=$PATH")
        ));
        let idle = if ending == "sleep 600" { "1" } else { "600" };
        let args = ["run", "task", "-n", "1", "--idle-timeout", idle];
        assert_eq!(outlive(&env, || env.spawn(args)).status, status, "{ending}");
        if status == Some(0) {
            assert_eq!(env.sh("ls ../tmp"), "", "temporary directories are removed");
        }
        assert_eq!(
            env.attempts("loop"),
            1,
            "an interrupt starts no other round"
        );
    }
}

#[test]
fn what_a_check_starts_ends_with_it() {
    let env = Env::new();
    let check = format!(
        r#"mkdir "$NOTES/first" || exit 0; {}"#,
        STRAYS.replace("env -i", "")
    );
    outlive(&env, || env.spawn(["run", "task", "--check", &check])).exits(0);
}

#[test]
fn under_nohup_a_closed_terminal_stops_nothing() {
    let env = Env::new();
    env.agent("loop) signal HUP; echo RALPH_COMPLETE ;;");
    let script = format!("trap '' HUP; exec '{}' run task", crate::support::RALPH);
    Output::wait(env.start(env.command("sh").args(["-c", &script]))).exits(0);
}

#[test]
fn the_machine_is_kept_awake_for_as_long_as_the_run_lasts() {
    let env = Env::new();
    let held = env.pipe("held");
    env.script(
        "../bin/systemd-inhibit",
        r#"exec >"$NOTES/held"; echo "$1"; cat"#,
    );
    let run = env.spawn(["run", "task"]);
    assert_eq!(env.read(held), "--what=idle\n");
    Output::wait(run).exits(0);
}
