//! `ralph plugin add`, `update`, `remove` and `sync`, and what a run makes of the lock file.
//! `ralph-registry` has the tests of what is installed and what is refused.

use crate::support::Env;

const GRANTS: &str = "[grants]\nprograms = ['acme']\nsecrets = ['ACME_KEY']\n";

#[test]
fn it_says_what_a_plugin_may_do_and_asks_once_and_again_only_for_more() {
    let env = Env::new();
    env.pack("agent", "acme", "1.0.0", GRANTS);
    env.refuses("plugin add ../acme.wasm", "add `--yes`");
    env.ralph_at_terminal("plugin add ../acme.wasm", "n\n")
        .exits(2);
    let shown = env
        .ralph_at_terminal("plugin add ../acme.wasm", "y\n")
        .exits(0);
    shown
        .says(r#"start the program "acme""#)
        .says(r#"the secret variable "ACME_KEY""#)
        .says("Commit `.agent/plugins.lock`");

    env.pack("agent", "acme", "1.1.0", GRANTS);
    env.run("plugin update")
        .exits(0)
        .says("from 1.0.0 to 1.1.0")
        .complains("Compiling `acme`");
    env.pack(
        "agent",
        "acme",
        "2.0.0",
        &format!("{GRANTS}hosts = ['acme.example']"),
    );
    env.refuses("plugin update acme", "has not been granted");
    let asked = env
        .run("plugin update --yes")
        .exits(0)
        .says("asks for more")
        .says("acme.example");
    assert!(!asked.stdout.contains("ACME_KEY"));
    assert_eq!(
        env.run("plugin info acme --json").json()["grants"]["hosts"][0],
        "acme.example"
    );

    let lock = env.read(".agent/plugins.lock");
    env.run("plugin remove acme --forget").exits(0);
    assert!(!env.read(".agent/plugins.lock").contains("acme"));
    env.write(".agent/plugins.lock", lock);
    assert_eq!(env.installed(), "");
    env.refuses("plugin sync", "has not been granted");
    env.refuses("plugin remove claude", "A bundled one is part of ralph");
}

#[test]
fn a_changed_byte_stops_a_run_and_sync_repairs_it() {
    let env = Env::new();
    env.pack("router", "way", "1.0.0", "");
    env.run("plugin add ../way.wasm --yes").exits(0);
    env.flip_a_byte(env.sh("ls ../home/.ralph/plugins/store/*"));
    env.run("-Q")
        .exits(2)
        .complains("the installed plugin `way` has been changed")
        .complains("ralph plugin sync");
    env.run("doctor").says("has been changed");
    assert_eq!(
        (env.attempts("planning"), env.installed()),
        (0, String::new())
    );
    env.run("plugin sync").exits(0);
    env.run("-Q").exits(0);

    let add = format!("plugin add ../way.wasm --digest sha256:{:064}", 0);
    env.refuses(&add, "has been changed");
}

#[test]
fn an_agents_edit_of_the_lock_file_is_undone_and_a_broken_one_blocks_no_receipt() {
    let env = Env::new();
    env.pack("router", "way", "1.0.0", "");
    env.run("plugin add ../way.wasm --yes").exits(0);
    env.agent(
        "development) echo hello >hello.txt; echo 'format = 1' >.agent/plugins.lock; true ;;",
    );
    env.run("-Q").exits(0);
    assert_eq!(env.installed(), "way@1.0.0");
    env.write(".agent/plugins.lock", "format = 2");
    env.run("-Q")
        .exits(2)
        .complains("written for a newer ralph");
    env.run("receipt").exits(0);
}
