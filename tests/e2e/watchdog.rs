//! The watchdog's flags, and an agent's standard input. Tests that wait are in `tests/real`.

use crate::support::{Env, assert_has};

#[test]
fn an_agent_that_reads_its_input_to_the_end_does_not_wait_and_has_no_terminal() {
    let env = Env::new();
    env.agent("loop) cat; if (: </dev/tty) 2>/dev/null; then exit 1; fi; echo RALPH_COMPLETE ;;");
    env.ralph_at_terminal("run task -n 1", "").exits(0);
}

#[test]
fn the_settings_in_force_are_shown_flags_beat_files_and_a_bad_one_is_refused() {
    let env = Env::new();
    env.fake_claude("result RALPH_COMPLETE 0");
    env.general(
        "agent = 'claude'\nmax_time = '8h'\nmax_tokens = 7\nagent_idle_timeout_seconds = 10",
    );
    let said = env
        .ralph([
            "run",
            "task",
            "--max-iterations=3",
            "--idle-timeout=90s",
            "--max-time",
            "2h",
        ])
        .exits(0)
        .stdout;
    assert_has(
        &said,
        "Caps     iteration 3, 7 tokens, 2 h\nWatchdog ends an agent after 1 min 30 s idle",
    );
    for (flag, error) in [
        ("--max-time=soon", "not a length of time"),
        ("--idle-timeout=0", "more than zero"),
        ("--max-cost=nan", "not an amount"),
        ("--max-cots=1", "unexpected"),
    ] {
        env.ralph(["run", "task", flag]).exits(2).complains(error);
    }
}
