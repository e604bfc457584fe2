//! Prompts and output of many megabytes, which `ralph` must treat only as data.

use crate::support::Env;

#[test]
fn broken_bytes_escape_sequences_and_an_endless_line_harm_nothing() {
    let env = Env::new();
    env.agent(
        r"loop) printf 'caf\351 \033]0;title\007\033[2J\n'
        head -c 40000000 /dev/zero | tr '\0' x; echo; echo RALPH_COMPLETE ;;",
    );
    let shown = env
        .ralph(["run", "task"])
        .exits(0)
        .says("caf\u{fffd}")
        .stdout
        + &env.ralph(["logs", "task"]).stdout;
    assert!(!shown.contains('\x1b') && shown.len() < 10_000);
    assert!(
        std::fs::metadata(env.run_dir().join("attempts/1/stdout"))
            .unwrap()
            .len()
            > 40_000_000
    );
}

#[test]
fn a_prompt_of_megabytes_arrives_whole_and_nothing_in_it_runs() {
    let env = Env::new();
    let task = "it's `touch ran` $(touch ran) {{ 1 }} - [ ] é\n".repeat(120_000);
    env.write("../task.md", &task);
    env.fake_claude("result RALPH_COMPLETE 0");
    for (agent, note) in [("custom", "prompt-loop"), ("claude", "prompt")] {
        env.ralph(["run", "-f", "../task.md", "--agent", agent])
            .exits(0);
        assert!(
            env.note(note).contains(task.trim()) && !env.has("ran"),
            "{agent}"
        );
    }
}
