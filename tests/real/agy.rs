//! Antigravity, as a stand-in that does what the real program is documented to do.

use crate::support::assert_has;
use crate::support::stand_ins::install_agy;
use crate::support::tiers::{BUBBLEWRAP, LANDLOCK, in_tiers};

const MODEL: &str = "agy/Gemini 3.5 Flash (Medium)";

#[test]
fn it_works_in_a_terminal_and_gets_a_long_prompt_through_a_file() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |env, _| {
        install_agy(
            &env,
            r#"file=${prompt#*file }; cp "${file%%. Read*}" "$NOTES/prompt"; echo hello >hello.txt
printf '\033[2KThinking\r\033[1mRALPH_COMPLETE\033[0m\n'"#,
        );
        let task = "Greet every guest. ".repeat(16_000);
        env.write("../task.md", &task);
        env.ralph([
            "run",
            "-f",
            "../task.md",
            "--agent",
            MODEL,
            "--check",
            "test -e hello.txt || test ! -e $NOTES/args",
        ])
        .exits(0)
        .says("Done, verified");
        assert_has(&env.note("args"), "--model\nGemini 3.5 Flash (Medium)\n");
        assert!(env.note("prompt").contains(task.trim()));
    });
}
