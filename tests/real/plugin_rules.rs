//! An organisation's rule for the weakest sandbox.

use crate::support::Env;
use crate::support::tiers::{LANDLOCK, in_tiers};

fn ruled(mut env: Env, rules: &str) -> Env {
    env.write("../rules.toml", rules);
    env.variables.push((
        "RALPH_RULES",
        env.root.join("rules.toml").display().to_string(),
    ));
    env
}

#[test]
fn a_minimum_sandbox_is_held_to() {
    in_tiers(&[LANDLOCK], |env, _| {
        let env = ruled(env, "min_sandbox = 'landlock'");
        env.run("-Q --sandbox off")
            .exits(2)
            .complains("requires at least the sandbox `landlock`");
        env.write("../rules.toml", "min_sandbox = 'bubblewrap'");
        env.run("-Q")
            .exits(2)
            .complains("requires at least the sandbox `bubblewrap`");
        env.run("sandbox true").exits(2);
        env.write("../rules.toml", "min_sandbox = 'landlock'");
        env.run("-Q").exits(0);
    });
}
