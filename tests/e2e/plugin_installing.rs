//! `ralph plugin add` and its kin, from files, web servers and OCI registries; and the lock file.

use std::fs;

use crate::support::Env;
use crate::support::plugins::fixture;

const GRANTS: &str = "[grants]\nprograms = ['acme']\nsecrets = ['ACME_KEY']\n";

/// Another machine, with the same project.
fn colleague(env: &Env) -> Env {
    let other = Env::new();
    other.write(".agent/plugins.lock", env.read(".agent/plugins.lock"));
    other
}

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
fn a_projects_plugin_beats_the_users_and_loads_only_there() {
    let env = Env::new();
    env.pack("router", "way", "1.0.0", "");
    env.install(&env.root.join("way.wasm"));
    env.pack("router", "way", "2.0.0", "");
    env.run("plugin add ../way.wasm").exits(0);
    assert_eq!(env.installed(), "way@2.0.0");
    env.sh("mv .agent ../elsewhere");
    assert_eq!(env.installed(), "way@1.0.0");
}

#[test]
fn what_is_no_plugin_is_refused_with_its_own_reason() {
    let (env, whole) = (Env::new(), fs::read(fixture("router")).unwrap());
    let replaced = |from: &str, to: &str| {
        let mut bytes = whole.clone();
        for at in
            Vec::from_iter((0..bytes.len()).filter(|at| bytes[*at..].starts_with(from.as_bytes())))
        {
            bytes[at..at + to.len()].copy_from_slice(to.as_bytes());
        }
        bytes
    };
    env.install(&fixture("guard"));
    for (bytes, words) in [
        (b"text".to_vec(), "not a whole WebAssembly component"),
        (
            b"\0asm\x01\0\0\0".to_vec(),
            "not a whole WebAssembly component",
        ),
        (whole[..5000].to_vec(), "not a whole WebAssembly component"),
        (whole[..8].to_vec(), "no `ralph-manifest`"),
        (
            replaced(r#""name":"kept-router""#, r#""name";"kept-router""#),
            "its manifest is broken",
        ),
        (
            replaced(r#""name":"kept-router""#, r#""name":"../../evil1""#),
            "its name, `../../evil1`, must be",
        ),
        (
            replaced("@1.0.0", "@1.7.0"),
            "version 1.7.0 of the plugin interface, which is newer",
        ),
    ] {
        env.write("../bad.wasm", bytes);
        env.refuses("plugin add ../bad.wasm --yes", words);
    }
    env.refuses(
        "plugin add ../../etc/passwd --yes",
        "neither a file nor a plugin's name",
    );
    env.refuses("plugin add missing.wasm", "there is no such plugin at");
    env.write(".agent/plugins.lock", format!("format = 1\n[plugins.'../x']\nversion = '1.0.0'\ndigest = '{}'\nsource = 'file'\npath = 'x'", "0".repeat(64)));
    env.refuses("plugin sync", "which is no plugin's name");
}

#[test]
fn a_changed_byte_stops_a_run_and_sync_mends_it() {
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

    env.flip_a_byte("../way.wasm");
    colleague(&env).refuses("plugin sync --yes", "has been changed: its digest is");
    env.refuses(
        &format!("plugin add ../way.wasm --digest sha256:{}", "0".repeat(64)),
        "has been changed",
    );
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
