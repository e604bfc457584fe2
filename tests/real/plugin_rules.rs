//! An organisation's rules for the weakest sandbox, and for a guard from a registry.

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

#[test]
fn doctor_reports_a_required_guard_and_sync_installs_it() {
    let env = Env::new();
    let key = env.new_registry("corp");
    env.pack("guard", "licences", "1.0.0", "");
    env.run("registry approve ../licences.wasm --reviewer security --dir ../corp")
        .exits(0);
    env.run("registry sign --dir ../corp").exits(0);
    let url = env.root.join("corp").display().to_string();
    let rules =
        format!("guards.licences = {{}}\nregistries.corp = {{ url = '{url}', key = '{key}' }}");
    let env = ruled(env, &rules);
    env.run("doctor")
        .says("require the guard `licences`, which is not installed")
        .says("ralph plugin sync");
    env.refuses("plugin sync", "has not been granted");
    env.run("plugin sync --yes").exits(0);
    env.run("doctor")
        .says("the guard `licences`, which the rules require, is there");
}
