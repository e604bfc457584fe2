//! Tests of the dashboard's server, on loopback, for a project that has no run of Ralph's.

#![allow(clippy::unwrap_used, reason = "a test's helpers may panic")]

mod client;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_dashboard::{Backend, Dashboard, Server};
use ralph_journal::RunDir;
use ralph_model::{Backlog, BacklogOrigin, Diagnostic, Message};
use serde_json::{Value, json};
use tempfile::TempDir;

use self::client::Client;

const LIST: &str = "home/dashboard.json";

/// A backend for a project with no runs and no backlog.
struct NoBackend;

impl Backend for NoBackend {
    fn is_running(&self, _: &RunDir) -> bool {
        unreachable!()
    }
    fn open_questions(&self, _: &RunDir) -> Result<Vec<(Option<String>, String)>, Diagnostic> {
        unreachable!()
    }
    fn read_backlog(
        &self,
        _: &Path,
        _: Option<&BacklogOrigin>,
    ) -> Result<Option<(BacklogOrigin, Backlog)>, Diagnostic> {
        Ok(None)
    }
    fn diff(&self, _: &Path, _: &str, _: usize) -> Result<Option<Vec<u8>>, Diagnostic> {
        unreachable!()
    }
    fn stop(&self, _: &RunDir) -> Result<String, Diagnostic> {
        unreachable!()
    }
    fn send(&self, _: &RunDir, _: Message) -> Result<String, Diagnostic> {
        unreachable!()
    }
    fn reopen(&self, _: &Path, _: &BacklogOrigin, _: &str) -> Result<String, Diagnostic> {
        unreachable!()
    }
}

/// A directory with Ralph's `home` and one `project`.
struct Fixture(TempDir);

impl Fixture {
    fn new() -> Self {
        let this = Self(tempfile::tempdir().unwrap());
        fs::create_dir_all(this.path("project/.ralph/runs")).unwrap();
        this
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    fn open(&self) -> Result<Dashboard, Diagnostic> {
        Ok(Dashboard::open(&self.path("home"), NoBackend)?)
    }

    /// Binds a server that has the project on its list.
    fn bind(&self) -> Server {
        let dashboard = self.open().unwrap();
        dashboard.add_project(&self.path("project")).unwrap();
        Server::bind(dashboard, "127.0.0.1", 0).unwrap()
    }
}

/// Serves on a thread, until the tests end.
fn serve(server: Server) -> Client {
    let client = Client::of(&server.url());
    std::thread::spawn(|| server.serve());
    client
}

#[test]
fn other_sites_are_kept_out() {
    let fixture = Fixture::new();
    let client = serve(fixture.bind());
    let head = client.call("GET /", "").head;
    assert!(head.contains("content-security-policy: default-src 'none'; script-src 'self';"));
    for request in ["GET /", "GET /api/projects", "GET /api/live"] {
        for header in ["Host: rebound.example", "Origin: http://localhost:1"] {
            let response = client.send(request, &[header, &client.bearer()], "");
            assert_eq!(response.status, 403, "{request} with {header}");
        }
    }
}

#[test]
fn acting_needs_the_token_in_a_header() {
    let fixture = Fixture::new();
    let client = serve(fixture.bind());
    let project = client.project();
    for request in [
        format!("GET /api/folders?path={}", fixture.path("").display()),
        "POST /api/projects?".to_owned(),
        format!("POST {project}/reopen?"),
        format!("POST {project}/runs/1/stop?"),
        format!("DELETE {project}?"),
    ] {
        let status = |request: &str, headers: &[&str]| client.send(request, headers, "{}").status;
        let in_address = format!("{request}&token={}", client.token);
        assert_eq!(status(&request, &[]), 401, "{request}");
        assert_eq!(status(&request, &["Authorization: Bearer wrong"]), 401);
        assert_eq!(status(&in_address, &[]), 401, "{request}");
        assert_ne!(status(&request, &[&client.bearer()]), 401, "{request}");
    }
}

#[test]
fn reading_needs_the_token_too_and_the_cookie_only_reads() {
    let fixture = Fixture::new();
    let client = serve(fixture.bind());
    for route in ["/", "/app.js", "/api/projects", "/api/live"] {
        assert_eq!(client.send(&format!("GET {route}"), &[], "").status, 401);
    }
    let page = client.send(&format!("GET /?token={}", client.token), &[], "");
    assert_eq!(page.status, 200);
    let (_, cookie) = page.head.split_once("set-cookie: ").unwrap();
    let cookie = format!("Cookie: {}", cookie.split(';').next().unwrap());
    assert!(!cookie.contains(&client.token));
    assert_eq!(client.send("GET /api/projects", &[&cookie], "").status, 200);
    assert_eq!(client.send("GET /api/folders", &[&cookie], "").status, 401);
}

#[test]
fn a_ticket_is_exchanged_for_the_token_only_once() {
    let fixture = Fixture::new();
    let server = fixture.bind();
    let url = server.url_for_one_use().unwrap();
    let client = serve(server);
    let request = format!("GET /{}", url.rsplit('/').next().unwrap());
    assert!(!url.contains(&client.token));
    assert!(client.send(&request, &[], "").head.contains(&client.token));
    assert!(!client.send(&request, &[], "").head.contains(&client.token));
}

#[test]
fn a_refusal_has_its_status_its_message_and_its_hint() {
    let fixture = Fixture::new();
    let client = serve(fixture.bind());
    let check = |request: &str, status, message, hint| {
        let response = client.call(request, "{}");
        let body: Value = serde_json::from_str(&response.body).unwrap();
        assert_eq!(response.status, status);
        assert_eq!(body, json!({"message": message, "remedy": hint}));
    };
    let gone = "It may have been removed, or pruned.";
    check("GET /api/projects/x", 404, "there is no such project", gone);
    check(
        "POST /api/projects",
        400,
        "there is no path",
        "Send a JSON object with `path`.",
    );
    let request = format!("GET {}/runs?limit=x", client.project());
    check(
        &request,
        400,
        "`limit` is no number",
        "Give a whole number, from 0.",
    );
}

#[test]
fn the_list_of_projects_keeps_what_another_tool_wrote() {
    let fixture = Fixture::new();
    let old = json!({"id": "old", "path": fixture.path("gone"), "name": "gone", "addedAt": "then"});
    fixture.write(
        LIST,
        &json!({"version": 1, "theme": "x", "projects": [old]}).to_string(),
    );
    let projects = serve(fixture.bind()).get("/api/projects");
    let describe = |it: &Value| format!("{} {}", it["name"], it["is_missing"]);
    let found = Vec::from_iter(projects.as_array().unwrap().iter().map(describe));
    assert_eq!(found, [r#""gone" true"#, r#""project" false"#]);
    let list: Value = serde_json::from_slice(&fs::read(fixture.path(LIST)).unwrap()).unwrap();
    assert_eq!(list["theme"], "x");
    assert_eq!(list["projects"][0], old);
    let id = list["projects"][1]["id"].as_str().unwrap();
    assert_eq!(
        Vec::from_iter(id.split('-').map(str::len)),
        [8, 4, 4, 4, 12]
    );
}

#[test]
fn a_plain_directory_and_a_broken_list_are_refused() {
    let fixture = Fixture::new();
    fixture.write("plain/file", "");
    let added = fixture.open().unwrap().add_project(&fixture.path("plain"));
    assert!(added.unwrap_err().to_string().ends_with("is no project"));
    fixture.write(LIST, "{");
    let message = fixture.open().err().unwrap().message;
    assert!(message.contains("dashboard.json` cannot be read: EOF"));
    assert_eq!(fs::read_to_string(fixture.path(LIST)).unwrap(), "{");
}

#[test]
fn a_project_cannot_have_a_file_shown_that_lies_outside() {
    let fixture = Fixture::new();
    fixture.write("home/secret", "not for the page\n");
    fixture.write("project/.ralph/runs/run-2.log", "for the page\n");
    let link = |target, path| symlink(target, fixture.path("project/.ralph").join(path)).unwrap();
    link("../../home/secret", "progress.md");
    link("../../../home/secret", "runs/run-1.log");
    let client = serve(fixture.bind());
    let body = |route| {
        client
            .call(&format!("GET {}/{route}", client.project()), "")
            .body
    };
    assert!(body("log?name=iteration/run-2.log").contains("for the page"));
    for route in [
        "notes/progress",
        "log?name=iteration/run-1.log",
        "log?name=iteration/../../../home/secret",
        "log?name=run/../1/stdout",
    ] {
        assert!(!body(route).contains("not for the page"), "{route}");
    }
    let setting = format!("GUARDRAILS_PATH={}", fixture.path("home/secret").display());
    fixture.write("project/.agents/ralph/config.sh", &setting);
    assert_eq!(body("notes/guardrails"), "null");
}

#[test]
fn paging_and_searching_return_each_line_of_a_log_once() {
    let fixture = Fixture::new();
    let mut random = fastrand::Rng::with_seed(11);
    let lines = Vec::from_iter((0..4000).map(|number| {
        let end = if number % 7 == 0 { "Needle" } else { "." };
        format!("{number} {}{end}", "é".repeat(random.usize(..900)))
    }));
    fixture.write("project/.ralph/errors.log", &lines.join("\n"));
    let client = serve(fixture.bind());
    for (search, ending) in [("", ""), ("NEEDLE", "Needle")] {
        let log = format!("{}/log?name=errors&q={search}", client.project());
        let mut found = Vec::new();
        let mut before = u64::MAX;
        while before > 0 {
            let page = client.get(&format!("{log}&before={before}"));
            let page_lines = page["lines"].as_array().unwrap().iter();
            found.splice(..0, page_lines.map(|line| line["text"].clone()));
            before = page["start"].as_u64().unwrap();
        }
        let expected = lines.iter().filter(|line| line.ends_with(ending));
        assert!(found.iter().eq(expected), "{search}");
    }
}

#[test]
fn another_tools_iteration_that_never_ended_is_listed_with_its_log() {
    let fixture = Fixture::new();
    fixture.write("project/.ralph/runs/run-20250101-77-iter-1.log", "half\n");
    let client = serve(fixture.bind());
    let run = client.latest_run();
    assert_eq!(client.get(&run)["reason"], "1 iteration, of which 1 failed");
    let steps = client.get(&format!("{run}/steps"));
    let name = steps["items"][0]["log"].as_str().unwrap();
    let log = client.get(&format!("{}/log?name={name}", client.project()));
    assert_eq!(log["lines"][0]["text"], "half");
}
