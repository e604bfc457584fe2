//! Vetted registries: keeping one, installing from one, and all that must be refused.

use crate::support::Env;

const ADD: &str = "plugin add way --yes";

/// With the registry `../corp`, which has `way` 1.0.0.
fn with_registry() -> (Env, String) {
    let env = Env::new();
    let key = env.new_registry("corp");
    env.release("corp", "way", "1.0.0", "");
    env.run(&format!("registry add corp ../corp --key {key}"))
        .exits(0);
    (env, key)
}

#[test]
fn a_name_with_a_range_is_installed_and_updated_within_it() {
    let (env, _) = with_registry();
    env.release("corp", "way", "2.0.0", "");
    env.run("plugin search HELPS")
        .exits(0)
        .says("way   2.0.0    corp      security");
    env.run("plugin add way@1 --yes")
        .exits(0)
        .says("in `corp`, by security");
    env.release("corp", "way", "1.2.0", "");
    env.run("plugin update").exits(0);
    assert_eq!(env.installed(), "way@1.2.0");
    assert_eq!(
        env.run("plugin info way --json").json()["approval"]["reviewer"],
        "security"
    );
    env.refuses("plugin add way@3", "no version of `way` is in the range");
    env.refuses("plugin add other", "no registry has a plugin `other`");
    env.pack("router", "way", "1.2.0", "options = []");
    env.run("registry approve ../way.wasm --reviewer security --dir ../corp")
        .exits(2)
        .complains("approved with other bytes");
    env.run("registry remove corp").exits(0);
    env.run("registry list")
        .exits(0)
        .says("There is no registry");
}

#[test]
fn a_changed_byte_and_a_cut_file_are_refused() {
    let (env, _) = with_registry();
    let file = env.sh("ls ../corp/plugins/*");
    env.flip_a_byte(&file);
    env.refuses(ADD, "the file from `registry corp` has been changed");
    env.sh(&format!("head -c 5000 ../way.wasm >{file}"));
    env.refuses(ADD, "was cut short at 5000 of");
    env.sh("sed -i s/security/somebody/ ../corp/index.json");
    env.refuses(
        ADD,
        "has an index that is missing, has been changed, or is signed with a wrong key",
    );
}

#[test]
fn a_wrong_key_is_refused() {
    let (env, key) = with_registry();
    env.new_registry("fake");
    env.release("fake", "way", "9.0.0", "");
    env.refuses(
        &format!("registry add fake ../fake --key {key}"),
        "is not signed by the key that is pinned",
    );
    env.sh("cp -r ../fake/index.json* ../fake/plugins ../corp");
    env.refuses(ADD, "signed with a wrong key");
    env.sh("rm ../home/.ralph/registry-keys/corp/index.*");
    env.run("registry sign --dir ../corp")
        .exits(2)
        .complains("index key is not in");
}

#[test]
fn an_expired_index_is_refused_and_what_is_installed_still_runs() {
    let (env, _) = with_registry();
    env.run(ADD).exits(0);
    // Times are kept in whole seconds, so this one is over at once.
    env.run("registry sign --dir ../corp --expires 1ms")
        .exits(0);
    env.refuses(
        "plugin update",
        "the index of the registry `corp` expired at",
    );
    assert_eq!(env.installed(), "way@1.0.0");
}

#[test]
fn an_older_index_is_refused() {
    let (env, _) = with_registry();
    env.sh("cp -r ../corp ../old");
    env.release("corp", "way", "1.1.0", "");
    env.run("registry refresh").exits(0);
    env.sh("cp ../old/index.json* ../corp");
    env.refuses(ADD, "serves an older index");
    // As a job would that starts from a checkout with an old index.
    env.run("registry sign --dir ../corp").exits(0);
    env.run(ADD).exits(0);

    let sign_as_the_same_serial = || {
        env.sh(r#"sed -i 's/"serial": [0-9]*/"serial": 9000000000000000/' ../corp/index.json"#);
        env.run("registry sign --dir ../corp").exits(0);
    };
    sign_as_the_same_serial();
    env.run("registry refresh").exits(0);
    sign_as_the_same_serial();
    env.refuses(ADD, "another index under the serial");
}

#[test]
fn a_revoked_digest_stops_loading_wherever_it_came_from() {
    let (env, _) = with_registry();
    env.run("plugin add ../way.wasm --yes").exits(0);
    env.run("registry revoke way@1.0.0 --reason leaks --dir ../corp")
        .exits(0);
    env.run("registry sign --dir ../corp").exits(0);
    const REVOKED: &str = "has revoked the plugin `way` 1.0.0: leaks";
    env.run("registry refresh").exits(0).complains(REVOKED);
    env.run("-Q").exits(2).complains(REVOKED);
    assert_eq!(
        (env.attempts("planning"), env.installed()),
        (0, String::new())
    );
    for line in [
        ADD,
        "plugin add ../way.wasm --global --yes",
        "plugin sync --yes",
    ] {
        env.refuses(line, REVOKED);
    }
    env.release("corp", "way", "1.0.1", "");
    env.run(ADD).exits(0);
    env.run("-Q").exits(0);
}

#[test]
fn a_revocation_reaches_a_plugin_from_a_file_that_is_about_to_be_added_and_a_mirror() {
    let (env, key) = with_registry();
    env.run(ADD).exits(0);
    env.run("plugin sync --export ../mirror").exits(0);
    env.run("registry revoke way --reason leaks --dir ../corp")
        .exits(0);
    env.run("registry sign --dir ../corp").exits(0);
    env.refuses("plugin add ../way.wasm --global --yes", "has revoked");

    let offline = Env::new();
    offline.write(
        "../home/.config/ralph-rules.toml",
        format!("only_registries = true\nregistries.corp = {{ url = '/nowhere', key = '{key}' }}"),
    );
    offline.write(".agent/plugins.lock", env.read(".agent/plugins.lock"));
    offline
        .run(&format!(
            "plugin sync --yes --mirror {}/mirror",
            env.root.display()
        ))
        .exits(0);
    assert_eq!(offline.installed(), "way@1.0.0");
}

#[test]
fn rotations_are_followed_one_by_one_and_none_can_be_skipped() {
    let (env, key) = with_registry();
    env.sh("cp -r ../corp ../first");
    env.run("registry rotate --dir ../corp").exits(0);
    env.run("registry rotate --index-only --dir ../corp")
        .exits(0);
    env.sh("mv ../corp/root.2.json ..");
    env.refuses(ADD, "skips a key rotation: `root.2.json` is missing");
    env.sh("cp ../corp/root.3.json ../corp/root.2.json; mv ../corp/root.2.json.previous.minisig ..; cp ../corp/root.3.json.previous.minisig ../corp/root.2.json.previous.minisig");
    env.refuses(
        ADD,
        "skips a key rotation: `root.2.json` is not signed by the root key before it",
    );
    env.sh("mv ../root.2.json* ../corp");
    env.run(ADD).exits(0);
    Env::new()
        .run(&format!(
            "registry add corp {}/corp --key {key}",
            env.root.display()
        ))
        .exits(0);

    // A thief of the first index key cannot take anyone back.
    env.sh("rm -r ../corp; mv ../first ../corp");
    env.refuses("plugin update", "no longer has the root 3");
}

#[test]
fn a_name_that_two_registries_claim_is_refused_until_one_is_named() {
    let (env, _) = with_registry();
    let key = env.new_registry("public");
    env.release("public", "way", "9.0.0", "");
    env.run(&format!("registry add public ../public --key {key}"))
        .exits(0);
    env.refuses(ADD, "claimed by the registries `corp`, `public`");
    env.run("plugin add way --registry corp --yes").exits(0);
    env.run("plugin update").exits(0).says("nothing newer");
}

#[test]
fn a_name_that_is_a_path_is_refused() {
    let (env, key) = with_registry();
    env.refuses(
        "plugin add ../way --yes",
        "neither a file nor a plugin's name",
    );
    env.refuses(
        &format!("registry add ../up ../corp --key {key}"),
        "a registry cannot be named `../up`",
    );
    env.sh(r#"sed -i 's|name = "way"|name = "../way"|' ../corp/approvals.toml"#);
    env.run("registry sign --dir ../corp").exits(0);
    env.refuses(ADD, "lists `../way`, which is no plugin's name");
}

#[test]
fn a_grant_above_the_approvals_ceiling_is_refused() {
    let (env, _) = with_registry();
    env.pack(
        "agent",
        "acme",
        "1.0.0",
        "grants = { programs = ['acme'], secrets = ['*'] }",
    );
    env.run("registry approve ../acme.wasm --reviewer security --grant programs=acme --grant secrets=ACME_* --dir ../corp").exits(0).complains("nobody can install it");
    env.run("registry sign --dir ../corp").exits(0);
    env.refuses(
        "plugin add acme --yes",
        r#"secret variable "*", which is above the ceiling"#,
    );
}

#[test]
fn a_colleague_who_has_not_added_the_registry_still_gets_no_revoked_plugin() {
    let (env, _) = with_registry();
    env.run(ADD).exits(0);
    let colleague = || {
        let other = Env::new();
        other.write(".agent/plugins.lock", env.read(".agent/plugins.lock"));
        other
    };
    colleague()
        .run("plugin sync --yes")
        .exits(0)
        .says("by security")
        .complains("ralph registry add");
    env.run("registry revoke way --reason leaks --dir ../corp")
        .exits(0);
    env.run("registry sign --dir ../corp")
        .exits(0)
        .says("1 approval and 1 revocation");
    colleague().refuses("plugin sync --yes", "has revoked");
}

#[test]
fn a_keepers_slips_are_caught() {
    let (env, _) = with_registry();
    env.run("registry rotate --dir ../corp --keys ../project/../corp/keys")
        .exits(2)
        .complains("would be published");
    env.run("registry add other ../corp --key RWnonsense")
        .exits(2)
        .complains("no root key");
    env.sh("printf '[[revoke]]\\n' >>../corp/approvals.toml");
    env.run("registry sign --dir ../corp")
        .exits(2)
        .complains("unknown field `revoke`");
}
