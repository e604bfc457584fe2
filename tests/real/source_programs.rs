//! What a work source's program can do in each tier of the sandbox.

use crate::support::tiers::in_every_tier;
use crate::support::{Env, Output, tests_dir};

/// Has `courier` run `script` with `program`. It fails with what came of that.
fn run(env: &Env, is_confined: bool, program: &str, script: &str) -> Output {
    env.agent("");
    if !is_confined {
        env.allow("mode = 'off'");
    }
    env.allow(&format!(
        "[trackers.courier]\nprogram = '{program}'\nscript = '''{script}'''"
    ));
    env.ralph(["status", "--tracker", "courier"])
}

fn install(env: &Env) {
    env.install(&tests_dir().join("plugins/courier.wasm"));
    env.write("errands/hooks/pre-commit", "kept");
}

#[test]
fn a_program_reads_the_checkout_writes_only_its_folder_and_gets_no_key() {
    in_every_tier(|mut env, is_confined| {
        install(&env);
        // Some trackers keep git's hooks in their folder.
        env.sh("git config core.hooksPath errands/hooks");
        env.variables.push(("COURIER_TOKEN", "granted-4711".into()));
        let targets = ["outside", ".git/planted", "errands/hooks/post-commit"];
        let script = format!(
            "for file in errands/new {}; do touch $file; done; echo $(cat PROMPT.md) [$COURIER_TOKEN]",
            targets.join(" ")
        );
        run(&env, is_confined, "sh", &script).complains("true: Write hello.txt. []");
        assert!(env.has("errands/new"));
        for target in targets {
            assert_eq!(env.has(target), !is_confined, "{target}");
        }
    });
}

#[test]
fn a_program_is_held_to_its_grant_and_its_limit_of_output() {
    let env = Env::new();
    install(&env);
    run(&env, true, "sh", "echo partly; exit 3").complains("false: partly");
    run(&env, true, "no-such-program", "").complains("not installed");
    run(&env, true, "touch", "").complains("a program that it was not granted");
    run(&env, true, "sh", "cat /dev/zero").complains("more than its limit of 64 MiB");
}
