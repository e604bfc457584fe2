//! Tests of finding forges, and of the bundled plugins against scripted servers.

mod client;
mod github;
mod gitlab;
mod site;

use std::sync::{Arc, LazyLock};

use ralph_config::Flags;
use ralph_model::forge::Forge;
use ralph_runtime::{Catalog, Runtime};
use ralph_testkit::{WebRequest, WebResponse, WebServer};
use serde_json::Value;

use super::Forges;
use crate::service::testing::Fixture;

const TOKEN: &str = "forge-token-7f3a91";

/// The bundled plugins. Their compiled code is cached beside the test program.
static RUNTIME: LazyLock<Arc<Runtime>> = LazyLock::new(|| {
    let program = std::env::current_exe().unwrap();
    let cache = program.with_file_name("compile-cache");
    Arc::new(Runtime::new(Catalog::bundled().unwrap(), cache, |_, _| {}).unwrap())
});

/// Connects to a repository on a scripted server.
fn connect(plugin: &str, repository: &str, server: &WebServer) -> Arc<dyn Forge> {
    let mut fixture = Fixture::new();
    fixture.app.runtime = Arc::clone(&RUNTIME);
    let configuration = fixture.app.configuration(&Flags::default()).unwrap();
    let variables = ["GITHUB_TOKEN", "GITLAB_TOKEN", "GITEA_TOKEN"].map(|name| (name, TOKEN));
    let forges = Forges::new(&fixture.app, &configuration, Some(plugin)).with_variables(&variables);
    let address = format!("{}/{repository}.git", server.url);
    forges.open(&address).unwrap().forge
}

/// Starts a server that answers each request whose line, with `prefix` left out and without the
/// query, is a key of `routes`. Anything else is not found.
fn serve(prefix: &'static str, routes: Value) -> WebServer {
    WebServer::start(move |request| match routes.get(route(request, prefix)) {
        Some(body) => WebResponse::new(200, body),
        None => WebResponse::new(404, "{}"),
    })
}

fn route(request: &WebRequest, prefix: &str) -> String {
    let line = request.line().replacen(prefix, "", 1);
    line.split('?').next().unwrap().to_owned()
}
