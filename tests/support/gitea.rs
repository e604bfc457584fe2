//! A real Gitea on loopback.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Value, json};

use super::servers::{ServerProcess, call, eventually, free_port, server_tool};
use super::{Env, Output};

const PASSWORD: &str = "only-for-tests";

/// A Gitea with three users. `owner` is its administrator, `bot` may write to each repository that
/// [`Self::create_repository`] makes, and `stranger` may only read it.
pub struct Gitea {
    /// Its address, such as `http://127.0.0.1:4000`.
    pub url: String,
    port: u16,
    tokens: BTreeMap<&'static str, String>,
    process: Option<ServerProcess>,
    /// Where it keeps its data.
    env: Env,
}

impl Gitea {
    /// Starts a server with nothing on it but its users.
    pub fn start() -> Self {
        // Gitea refuses to run as root.
        let env = Env::empty().with_ordinary_user();
        let port = free_port();
        let settings = include_str!("gitea.ini").replace("{port}", &port.to_string());
        env.write("custom/conf/app.ini", settings);
        let mut gitea = Self {
            url: format!("http://127.0.0.1:{port}"),
            port,
            tokens: BTreeMap::new(),
            process: None,
            env,
        };
        gitea.restart();
        let mut create = gitea.command();
        create.args("admin user create --admin --username owner".split(' '));
        create.args(["--email", "owner@example.com", "--password", PASSWORD]);
        Output::of(&mut create).exits(0);
        gitea.log_in("owner");
        for name in ["bot", "stranger"] {
            gitea.add_user(name);
        }
        gitea
    }

    /// Adds a user.
    pub fn add_user(&mut self, name: &'static str) {
        let user = json!({
            "username": name,
            "email": format!("{name}@example.com"),
            "password": PASSWORD,
            "must_change_password": false,
        });
        self.api("owner", "POST /admin/users", user);
        self.log_in(name);
    }

    /// Kills the server. Its data stays.
    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Starts the server anew, at the same address.
    pub fn restart(&mut self) {
        self.stop();
        let log = self.env.root.join("gitea.log");
        let mut command = self.command();
        self.process = Some(ServerProcess::start(command.arg("web"), self.port, &log));
    }

    /// Returns the shell line that starts the server, for a test that stops it and runs it in the
    /// rig.
    pub fn shell_line(&self) -> String {
        let program = server_tool("gitea/bin/gitea");
        let home = self.env.root.join("home");
        let data = &self.env.project;
        format!("HOME={home:?} {program:?} --work-path {data:?} --custom-path {data:?}/custom web")
    }

    /// Returns a user's token.
    pub fn token(&self, user: &str) -> String {
        self.tokens[user].clone()
    }

    /// Makes a request such as `GET /user` as a user, with `body` unless that is null. It must
    /// succeed.
    #[track_caller]
    pub fn api(&self, user: &str, request: &str, body: Value) -> Value {
        let request = request.replacen(' ', &format!(" {}/api/v1", self.url), 1);
        call(&request, Some(&self.tokens[user]), &body)
    }

    /// Makes the empty public repository `owner/NAME`, with the label `ralph`.
    pub fn create_repository(&self, name: &str) {
        let repository = json!({"name": name, "default_branch": "main"});
        self.api("owner", "POST /user/repos", repository);
        let path = format!("/repos/owner/{name}");
        let access = json!({"permission": "write"});
        self.api("owner", &format!("PUT {path}/collaborators/bot"), access);
        let label = json!({"name": "ralph", "color": "#336699"});
        self.api("owner", &format!("POST {path}/labels"), label);
    }

    /// Returns the git address of a repository such as `owner/app`.
    pub fn git_url(&self, repository: &str) -> String {
        format!("{}/{repository}.git", self.url)
    }

    /// The same with a user's password in it, for a test's own pushes.
    pub fn git_url_as(&self, user: &str, repository: &str) -> String {
        format!("{}/{repository}.git", self.url_as(user))
    }

    /// Pushes the `main` of a test's project to the new repository `owner/NAME`, which becomes its
    /// `origin`. The project's commands then work there as `bot`, with no `--forge`.
    pub fn host(&self, env: &mut Env, name: &str) {
        self.create_repository(name);
        let repository = format!("owner/{name}");
        env.sh(&format!(
            "git push -q {} main; git remote add origin {}; git fetch -q origin",
            self.git_url_as("owner", &repository),
            self.git_url(&repository)
        ));
        env.variables.push(("GITEA_SERVER_URL", self.url.clone()));
        env.variables.push(("GITEA_TOKEN", self.token("bot")));
        // The server takes note of a first push in its own time.
        eventually("the first push", || {
            let info = self.api("owner", &format!("GET /repos/{repository}"), Value::Null);
            (info["empty"] == false).then_some(())
        });
    }

    fn url_as(&self, user: &str) -> String {
        self.url.replace("://", &format!("://{user}:{PASSWORD}@"))
    }

    fn log_in(&mut self, user: &'static str) {
        let request = format!("POST {}/api/v1/users/{user}/tokens", self.url_as(user));
        let token = call(&request, None, &json!({"name": "tests", "scopes": ["all"]}));
        let token = token["sha1"].as_str().unwrap().to_owned();
        self.tokens.insert(user, token);
    }

    fn command(&self) -> Command {
        let program = server_tool("gitea/bin/gitea");
        let mut command = self.env.command(program.to_str().unwrap());
        command.arg("--work-path").arg(&self.env.project);
        command
            .arg("--custom-path")
            .arg(self.env.project.join("custom"));

        command
    }
}
