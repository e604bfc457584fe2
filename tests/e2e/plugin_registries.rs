//! `ralph registry`, and the `ralph plugin` commands that use a registry. `ralph-registry` has the
//! tests of signatures, and of all that must be refused.

use crate::support::Env;

#[test]
fn a_registry_is_made_used_and_has_a_plugin_revoked() {
    const REVOKED: &str = "has revoked the plugin `way` 1.0.0: leaks";
    let env = Env::new();
    let key = env.new_registry("corp");
    env.release("corp", "way", "1.0.0", "");
    env.run(&format!("registry add corp ../corp --key {key}"))
        .exits(0);
    env.run("plugin search HELPS")
        .exits(0)
        .says("way   1.0.0    corp      security");
    env.run("plugin info way@1")
        .exits(0)
        .says("in `corp`, by security")
        .says("It is not installed.");
    assert_eq!(env.installed(), "");
    env.run("plugin add way@1 --registry corp --yes")
        .exits(0)
        .says("in `corp`, by security");
    env.run("registry rotate --index-only --dir ../corp")
        .exits(0)
        .says(&key);
    env.run("plugin update").exits(0).says("nothing newer");
    let info = env.run("plugin info way --json").json();
    assert_eq!(info["approval"]["reviewer"], "security");

    let colleague = Env::new();
    colleague.write(".agent/plugins.lock", env.read(".agent/plugins.lock"));
    let info = colleague.run("plugin info way --json").exits(0).json();
    assert_eq!(info["installed"], false);
    env.run("plugin sync --export ../mirror").exits(0);
    let sync = format!("plugin sync --yes --mirror {}/mirror", env.root.display());
    colleague
        .run(&sync)
        .exits(0)
        .says("by security")
        .complains("ralph registry add");

    env.run("registry revoke way@1.0.0 --reason leaks --dir ../corp")
        .exits(0);
    env.run("registry sign --dir ../corp")
        .exits(0)
        .says("1 approval and 1 revocation");
    env.run("registry refresh").exits(0).complains(REVOKED);
    env.run("-Q").exits(2).complains(REVOKED);
    assert_eq!(env.attempts("planning"), 0);
    colleague.refuses("plugin sync", REVOKED);
    colleague.run("-Q").exits(2).complains(REVOKED);
    env.refuses("plugin add ../way.wasm --global --yes", REVOKED);

    env.pack("agent", "acme", "1.0.0", "grants.secrets = ['*']");
    let approve = "registry approve ../acme.wasm --reviewer security --dir ../corp";
    env.run(&format!("{approve} --grant secrets=ACME_*"))
        .exits(0)
        .complains("nobody can install it");
    env.refuses(
        "registry rotate --dir ../corp --keys ../corp/keys",
        "would be published",
    );
    env.run("registry sign --dir ../corp --expires 1ms")
        .exits(0);
    env.run("registry refresh").exits(2).complains("expired at");
    env.run("registry remove corp").exits(0);
    env.run("registry list")
        .exits(0)
        .says("There is no registry");
    assert_eq!(env.installed(), "");
    env.run("registry forget corp").exits(0);
    assert_eq!(env.installed(), "way@1.0.0");
}
