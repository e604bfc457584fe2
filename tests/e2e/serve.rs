//! What `ralph serve` refuses before it sends anything. `tests/real/serve.rs` has the rest.

use std::net::TcpListener;

use crate::support::Env;

#[test]
fn it_says_what_is_wrong_with_its_repositories_or_its_port() {
    let mut env = Env::empty();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let url = format!("http://ada:hunter22@{address}/o/r.git");
    let listed = format!("[serve]\nrepositories = [{url:?}]\n");
    env.write(".agent/ralph-workflow.toml", listed);
    env.ralph(["serve"])
        .exits(2)
        .complains("it belongs in your own")
        .complains("there is no repository to serve");

    let output = env.ralph(["serve", &url]).exits(2);
    assert!(!output.stderr.contains("hunter22"));
    output.complains(&format!("cannot serve `http://{address}/o/r.git`"));

    env.variables.push(("GITEA_TOKEN", "only-for-tests".into()));
    env.ralph(["serve", &url, "--forge=gitea", "--listen", &address])
        .exits(2)
        .complains(&format!("cannot listen on `{address}`"));
}
