//! `ralph answer` for a loop, which has no story to name.

use crate::support::Env;

#[test]
fn a_question_stops_a_loop_until_it_is_answered() {
    let env = Env::new();
    env.agent(
        r#"loop) if grep -q '> Blue' "$prompt"; then echo RALPH_COMPLETE
        else echo '<question>Which?</question>'; fi ;;"#,
    );
    env.ralph(["run", "task"])
        .exits(3)
        .complains("the agent asks: Which?");
    env.ralph(["answer", "Blue"]).exits(0);
    env.ralph(["resume"]).exits(0);
}
