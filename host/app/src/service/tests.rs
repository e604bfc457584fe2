//! A real component's requests to a server on loopback, and a work source's folder.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ralph_model::{Diagnostic, SandboxMode, SandboxSettings};
use ralph_registry::{Library, Rules};
use ralph_runtime::ServiceHost;
use serde_json::{Value, json};

use super::Service;
use super::http::SIZE_LIMIT;
use super::testing::{Fixture, Server, assert_has, courier};

const KEY: &str = "T01/B02:secret-77";

/// Makes the host of `courier` that is to send `request`, and has a key for `server` alone.
fn sender(fixture: &Fixture, server: &Server, request: Value) -> Service {
    let settings = json!({"base_url": server.url, "api_key_env": "OWN", "request": request});
    let mut service = Service::for_observer(&fixture.app, &courier(settings)).unwrap();
    service.http.keys.insert("OWN".into(), KEY.into());
    service
}

/// Returns what `courier` reports of its request: the response, or why it got none.
fn report(fixture: &Fixture, service: &Service) -> String {
    let observed = fixture.app.runtime.observe("courier", service, &[]);
    observed.unwrap_err().to_string()
}

fn send(server: &Server, method: &str, path: &str) -> String {
    let fixture = Fixture::new();
    let request = json!({"method": method, "url": format!("{}{path}", server.url)});
    report(&fixture, &sender(&fixture, server, request))
}

#[test]
fn the_server_gets_the_key_and_the_plugin_never_does() {
    let fixture = Fixture::new();
    let server = Server::start();
    server.answer(&format!("201 OK\nX-Echo: {KEY}"), &format!("<{KEY}>"));
    let request = json!({
        "method": "post",
        "url": format!("{}/bot{{key}}/send", server.url),
        "headers": {"Authorization": "Bearer {key}", "Host": "other.example"},
        "body": "text={key}",
    });
    let report = report(&fixture, &sender(&fixture, &server, request));
    assert_has(&report, "201 <[masked KEY]>");
    assert_has(&report, r#"("x-echo", "[masked KEY]")"#);

    let request = server.request();
    assert_has(&request, &format!("POST /bot{KEY}/send HTTP/1.1"));
    assert_has(&request, &format!("authorization: Bearer {KEY}\r\n"));
    assert!(request.ends_with("\r\n\r\ntext={key}"), "{request}");
    assert!(!request.contains("other.example"), "{request}");
}

#[test]
fn no_other_server_gets_a_request_not_even_by_a_redirect() {
    let fixture = Fixture::new();
    let server = Server::start();
    let other = Server::start();
    let request = json!({"method": "GET", "url": format!("{}/{{key}}", other.url)});
    let refused = report(&fixture, &sender(&fixture, &server, request));
    assert_has(&refused, "which it was not granted");

    server.answer(&format!("307 Moved\nLocation: {}", other.url), "");
    assert_has(&send(&server, "GET", "/{key}"), "failed: 307");
    assert_eq!(other.requests(), [""; 0]);
}

#[test]
fn a_missing_key_is_named_and_a_granted_one_does_not_stand_in() {
    let fixture = Fixture::new();
    let server = Server::start();
    let request = json!({"method": "GET", "url": format!("{}/{{key}}", server.url)});
    let mut service = sender(&fixture, &server, request);
    service.http.keys = [("COURIER_TOKEN".into(), KEY.into())].into();
    assert_has(&report(&fixture, &service), "the variable `OWN` is not set");
    service.plugin.settings["api_key_env"] = Value::Null;
    assert_has(&report(&fixture, &service), "there is no key for that host");
    assert_eq!(server.requests(), [""; 0]);
}

#[test]
fn only_a_safe_request_is_repeated_and_at_most_twice() {
    for (method, statuses, last) in [
        ("GET", &["503", "429", "200"][..], "200"),
        ("GET", &["500", "502", "503"], "503"),
        ("POST", &["503"], "503"),
        ("DELETE", &["429"], "429"),
    ] {
        let server = Server::start();
        for status in statuses.iter().chain(&["418"]) {
            server.answer(&format!("{status} X\nRetry-After: 0"), "");
        }
        assert_has(&send(&server, method, "/"), &format!("failed: {last}"));
        assert_eq!(server.requests().len(), statuses.len());
    }
}

#[test]
fn a_request_is_held_to_its_limits() {
    let server = Server::start();
    assert_has(&send(&server, "TRACE", "/{key}"), "is no usual method");
    server.answer("200 OK", &"x".repeat(SIZE_LIMIT + 1));
    assert_has(&send(&server, "GET", "/"), "over the limit of 32 MiB");

    let fixture = Fixture::new();
    let request = json!({"method": "GET", "url": format!("{}/{{key}}", server.url)});
    let mut service = sender(&fixture, &server, request);
    service.http.time_limit = Duration::from_millis(50);
    let unanswered = report(&fixture, &service);
    assert_has(&unanswered, "it took over");
    assert!(!unanswered.contains("secret"), "{unanswered}");
}

#[test]
fn an_observer_gets_no_folder_though_the_plugin_is_granted_one() {
    let fixture = Fixture::new();
    let plugin = courier(json!({"behaviour": "read-file"}));
    let service = Service::for_observer(&fixture.app, &plugin).unwrap();
    assert_has(&report(&fixture, &service), "that it does not have");
}

#[test]
fn the_rules_cap_the_host_and_the_key_in_a_plugins_settings() {
    let mut fixture = Fixture::new();
    let rules = "grants.hosts = ['*.corp.example']\ngrants.keys = ['*.corp.example=JIRA']";
    fixture.write(ralph_config::RULES_FILE, rules);
    let app = &mut fixture.app;
    let rules = Rules::read(None, None, &app.project.root).unwrap();
    app.library = Arc::new(Library::open(&app.home, &app.project.root, rules).unwrap());
    let refusal = |url: &str, variable: &str| {
        let plugin = courier(json!({"base_url": url, "api_key_env": variable}));
        let refusal = Service::for_observer(app, &plugin).err();
        refusal.map(|it| it.message).unwrap_or_default()
    };
    assert_eq!(refusal("https://jira.corp.example/api", "JIRA"), "");
    assert_has(
        &refusal("https://a.example/.corp.example", "JIRA"),
        "above the ceiling",
    );
    assert_has(
        &refusal("https://jira.corp.example", "AWS"),
        "above the ceiling",
    );
}

fn source(fixture: &Fixture, folder: &str) -> Result<Service, Diagnostic> {
    let sandbox = SandboxSettings {
        mode: SandboxMode::Off,
        ..SandboxSettings::default()
    };
    let folder = Some(Path::new(folder));
    Service::for_source(&fixture.app, &courier(json!({})), &sandbox, folder)
}

#[test]
fn a_folders_files_keep_their_encoding_and_their_links() {
    let fixture = Fixture::new();
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    fixture.write("work/tasks/b.md", utf16("\u{feff}é: open\r\n"));
    fixture.write("work/tasks/old/c.md", "");
    symlink("b.md", fixture.path("work/tasks/a.md")).unwrap();
    symlink("nowhere", fixture.path("work/tasks/.#b.md")).unwrap();
    let service = source(&fixture, "./work/").unwrap();
    assert_eq!(service.folder().unwrap(), "work");
    assert_eq!(service.list_files("tasks").unwrap(), ["a.md", "b.md"]);
    assert_eq!(service.list_files("missing").unwrap(), [""; 0]);
    assert_eq!(service.read_file("missing/a.md"), Ok(None));
    assert_eq!(
        service.read_file("tasks/a.md").unwrap().unwrap(),
        "é: open\r\n"
    );

    service.write_file("tasks/a.md", "é: done\r\n").unwrap();
    let written = std::fs::read(fixture.path("work/tasks/b.md")).unwrap();
    assert_eq!(written, utf16("\u{feff}é: done\r\n"));
    assert!(fixture.path("work/tasks/a.md").is_symlink());
    service.write_file("new/d.md", "new").unwrap();
    service.write_file("top.md", "").unwrap();
    assert_eq!(service.list_files("").unwrap(), ["top.md"]);
    assert!(service.write_file("tasks/old", "").is_err());
}

#[test]
fn nothing_leads_out_of_a_folder_or_to_a_protected_file() {
    let fixture = Fixture::new();
    for path in ["private", ".agent/sub/.git/config", ".agent/rules.toml"] {
        fixture.write(path, "# kept");
    }
    for (link, target) in [
        ("out", "../private"),
        ("up", ".."),
        ("git", "sub/.git"),
        ("back", "missing/../rules.toml"),
    ] {
        symlink(target, fixture.path(".agent").join(link)).unwrap();
    }
    let service = source(&fixture, ".agent").unwrap();
    let absolute = fixture.path("private").display().to_string();
    let paths = "../private missing/../../private out up/private up/new back sub/.git/config \
                 sub/.GIT/hooks/new git/config rules.toml RULES.toml mcp.toml prompts/new";
    for path in paths.split_whitespace().chain([absolute.as_str()]) {
        assert!(service.read_file(path).is_err(), "{path}");
        assert!(service.write_file(path, "changed").is_err(), "{path}");
        assert!(service.list_files(path).is_err(), "{path}");
    }
    assert_eq!(std::fs::read(fixture.path("private")).unwrap(), b"# kept");

    // Nor does a link that takes the folder's own place.
    std::fs::rename(fixture.path(".agent"), fixture.path("moved")).unwrap();
    symlink(".", fixture.path(".agent")).unwrap();
    assert!(service.read_file("private").is_err());
    assert!(service.run_program("sh", &[]).is_err());
}

#[test]
fn a_folder_has_to_be_an_ordinary_one_inside_the_project() {
    let fixture = Fixture::new();
    fixture.write(".agent/prompts/work.jinja", "");
    fixture.write("sub/.git/hooks/pre-commit", "");
    symlink("..", fixture.path("out")).unwrap();
    symlink("sub/.git/hooks", fixture.path("hooks")).unwrap();
    for (folder, why) in [
        (".", "it is the whole project"),
        ("..", "it lies outside"),
        ("out", "it lies outside"),
        ("hooks", "it belongs to git"),
        (".agent/prompts", "ralph's configuration"),
        ("missing", "there is no such folder"),
    ] {
        assert_has(&source(&fixture, folder).err().unwrap().message, why);
    }
}
