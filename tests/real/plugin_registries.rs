//! A vetted registry that is served over HTTP or by git.

use crate::support::{Env, require_python};

const ADD: &str = "plugin add way --yes";

/// Makes a machine that has added the registry `../corp`, which has `way` 1.0.0. Returns its key
/// too.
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
    let (maintainer, key) = with_registry();
    maintainer.sh("cd ../corp; git init -q; git add -A; git commit -qm index");
    let server = maintainer.web_server();
    for url in [
        format!("http://{}/corp", server.address),
        format!("git+file://{}/corp", maintainer.root.display()),
    ] {
        let env = Env::new();
        env.run(&format!("registry add theirs {url} --key {key}"))
            .exits(0);
        env.run(ADD).exits(0);
        assert_eq!(env.installed(), "way@1.0.0");
    }
}
