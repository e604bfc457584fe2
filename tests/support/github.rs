//! An emulator of GitHub's REST API on loopback. It has no git, no GraphQL and no commit statuses.

use serde_json::{Value, json};

use super::Env;
use super::servers::{ServerProcess, call, free_port, server_tool};

const USERS: [&str; 3] = ["owner", "bot", "stranger"];

/// The emulator, with the users that a test's Gitea has.
pub struct GitHubEmulator {
    /// The address of its API, such as `http://127.0.0.1:4000`.
    pub url: String,
    _process: ServerProcess,
    _env: Env,
}

impl GitHubEmulator {
    /// Starts an emulator with nothing on it but its users.
    pub fn start() -> Self {
        let env = Env::empty();
        let mut seed = json!({"github": {"users": USERS.map(|login| json!({"login": login}))}});
        for login in USERS {
            seed["tokens"][Self::token(login)] =
                json!({"login": login, "scopes": ["repo", "user"]});
        }
        env.write("seed.json", seed.to_string());
        let port = free_port();
        let mut command = env.command(server_tool("node22/bin/node").to_str().unwrap());
        command.arg(server_tool("github/node_modules/emulate/dist/index.js"));
        command.args("start --service github --host 127.0.0.1 --seed seed.json".split(' '));
        command.args(["--port", &port.to_string()]);
        Self {
            url: format!("http://127.0.0.1:{port}"),
            _process: ServerProcess::start(&mut command, port, &env.root.join("emulator.log")),
            _env: env,
        }
    }

    /// Returns a user's token.
    pub fn token(user: &str) -> String {
        format!("token-of-the-{user}-0")
    }

    /// Makes a request such as `GET /user` as a user, with `body` unless that is null. It must
    /// succeed.
    #[track_caller]
    pub fn api(&self, user: &str, request: &str, body: Value) -> Value {
        let request = request.replacen(' ', &format!(" {}", self.url), 1);
        call(&request, Some(&Self::token(user)), &body)
    }

    /// Makes the public repository `owner/NAME` with one commit, to which `bot` may write.
    pub fn create_repository(&self, name: &str) {
        let repository = json!({"name": name, "auto_init": true});
        self.api("owner", "POST /user/repos", repository);
        let request = format!("PUT /repos/owner/{name}/collaborators/bot");
        self.api("owner", &request, json!({"permission": "push"}));
    }
}
