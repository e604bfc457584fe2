//! Vetted registries: keeping one, installing from one, and all that must be refused.

use crate::support::{Env, require_python};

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
fn a_web_server_and_a_git_repository_can_serve_one() {
    require_python();
    let (keeper, key) = with_registry();
    keeper.sh("cd ../corp; git init -q; git add -A; git commit -qm index");
    let server = keeper.web_server();
    for url in [
        format!("http://{}/corp", server.address),
        format!("git+file://{}/corp", keeper.root.display()),
    ] {
        let env = Env::new();
        env.run(&format!("registry add theirs {url} --key {key}"))
            .exits(0);
        env.run(ADD).exits(0);
        assert_eq!(env.installed(), "way@1.0.0");
    }
}
