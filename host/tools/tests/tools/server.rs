//! The MCP server on HTTP: its guards, its limits and its sessions.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use ralph_tools::mcp::{Endpoint, Upstreams};
use serde_json::{Value, json};

use crate::support::{Project, Tools, assert_has};

const TOKEN: &str = "a-long-enough-token";
const LIST_TOOLS: &str = r#"{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}"#;

struct Server {
    address: String,
    _endpoint: Endpoint,
    project: Project,
}

impl Server {
    fn start(settings: &str, token: Option<&str>) -> Self {
        let project = Project::new();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let toolbox = project.toolbox(settings, None);
        Self {
            address,
            _endpoint: Endpoint::open(listener, token.map(String::from), toolbox).unwrap(),
            project,
        }
    }

    /// Returns the status, and the whole response. Each of `headers` ends its line.
    fn exchange(&self, line: &str, headers: &str, body: &str) -> (u16, String) {
        let mut headers = headers.to_owned();
        let length = body.len().to_string();
        for (name, value) in [("Host", &self.address), ("Content-Length", &length)] {
            if !headers.contains(name) {
                headers += &format!("{name}: {value}\r\n");
            }
        }
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let deadline = Some(Duration::from_secs(60));
        stream.set_read_timeout(deadline).unwrap();
        write!(stream, "{line} HTTP/1.0\r\n{headers}\r\n{body}").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response)
    }

    fn post(&self, headers: &str, body: &str) -> (u16, String) {
        self.exchange("POST /mcp", headers, body)
    }

    fn ask(&self, headers: &str, method: &str, params: Value) -> Value {
        let (_, response) = self.post(headers, &request(method, params));
        let (_, body) = response.split_once("\r\n\r\n").unwrap();
        serde_json::from_str(body).unwrap()
    }

    /// Returns the result of a call.
    fn call(&self, name: &str, arguments: Value) -> Value {
        let params = json!({"name": name, "arguments": arguments});
        self.ask("", "tools/call", params)["result"].take()
    }
}

fn request(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string()
}

#[test]
fn a_stranger_is_kept_out() {
    let server = Server::start("", Some(TOKEN));
    let bearer = format!("Authorization: Bearer {TOKEN}\r\n");
    for (headers, expected) in [
        (String::new(), 401),
        (bearer.replace("token", "tokem"), 401),
        (format!("{bearer}Origin: https://example.org\r\n"), 403),
        (format!("{bearer}Origin: null\r\n"), 403),
        (format!("{bearer}Host: example.org\r\n"), 403),
        (format!("{bearer}Origin: http://localhost:6274\r\n"), 200),
        (bearer.clone(), 200),
    ] {
        let (status, response) = server.post(&headers, LIST_TOOLS);
        assert_eq!(status, expected, "{headers}");
        assert_eq!(response.contains("www-authenticate: Bearer"), status == 401);
    }
    let (_, health) = server.exchange("GET /health", "", "");
    assert_has(&health, r#""status":"healthy""#);
    assert_eq!(server.exchange("GET /other", "", "").0, 404);
}

#[test]
fn a_bad_request_is_answered() {
    let server = Server::start("", None);
    for body in ["{", "[]", &"[".repeat(100_000)] {
        let (status, response) = server.post("", body);
        assert_eq!(status, 400);
        assert_has(&response, "-32700");
    }
    let many_values = json!({"params": vec![0; 100_000]}).to_string();
    assert_eq!(server.post("", &many_values).0, 413);
    assert_eq!(server.post("Content-Length: 5000000000\r\n", "").0, 413);
    let unknown = server.ask("", "tools/call", json!({"name": "teleport"}));
    assert_eq!(unknown["error"]["code"], -32602);
}

#[test]
fn no_edit_is_lost_among_many_clients() {
    let server = &Server::start("", None);
    std::thread::scope(|scope| {
        for client in 0..50 {
            let edit =
                json!({"oldText": "line 12", "newText": format!("client {client}\nline 12")});
            let arguments = json!({"path": "notes.txt", "edits": [edit]});
            scope.spawn(move || server.call("edit_file", arguments));
        }
    });
    let notes = server.project.read("notes.txt");
    assert_eq!(notes.matches("client").count(), 50);
}

#[test]
fn the_tools_for_media_are_listed_for_a_client_that_says_it_sees_it() {
    let server = Server::start("", None);
    let begin_session = |capabilities| {
        let params = json!({
            "protocolVersion": "2024-11-05",
            "capabilities": capabilities,
            "clientInfo": {"name": "t", "version": "1"},
        });
        let (_, response) = server.post("", &request("initialize", params));
        let header = response.lines().find(|it| it.starts_with("mcp-session-id"));
        format!("{}\r\n", header.unwrap())
    };
    let sessions = [json!({"image": {}}), json!({})].map(begin_session);
    let count_tools = |session: String| {
        let listed = server.ask(&session, "tools/list", json!({}));
        listed["result"]["tools"].as_array().unwrap().len()
    };
    assert_eq!(sessions.map(count_tools), [44, 42]);
}

#[test]
fn a_small_image_is_inline_and_other_media_are_resources() {
    let server = Server::start("media.max_inline_bytes = 10", None);
    server.project.write("a.png", b"\x89PNG-1");
    server.project.write("large.png", b"\x89PNG and much more");
    server.project.write("false.png", "text");
    server.project.write("a.pdf", "%PDF");
    let read = |tool, path: &str| server.call(tool, json!({ "path": path }));
    let reference = |tool, path| -> Value {
        serde_json::from_str(read(tool, path)["content"][0]["text"].as_str().unwrap()).unwrap()
    };

    let image = json!([{"type": "image", "mimeType": "image/png", "data": "iVBORy0x"}]);
    assert_eq!(read("read_image", "a.png")["content"], image);
    let large = reference("read_image", "large.png");
    assert_eq!(large["type"], "resource_reference");
    let refused = read("read_image", "false.png");
    assert_eq!(refused["isError"], true);
    assert_has(&refused.to_string(), "whatever its name");
    let uri = &reference("read_media", "a.pdf")["uri"];
    let resource = server.ask("", "resources/read", json!({ "uri": uri }));
    assert_eq!(resource["result"]["contents"][0]["blob"], "JVBERg==");
}

#[test]
fn a_users_server_on_http_is_offered_if_the_network_allows() {
    let server = Server::start("", Some(TOKEN));
    server.project.write("only-here.txt", "inner");
    let settings = format!(
        "[mcp_servers.far]\nurl = 'http://{}/mcp'\nheaders.Authorization = 'Bearer {TOKEN}'",
        server.address
    );
    let connect = |network| {
        let mut tools = Tools::with(&settings, network);
        let toolbox = &mut tools.toolbox;
        let services = Arc::get_mut(&mut toolbox.services).unwrap();
        let started = Upstreams::start(&services.settings, &toolbox.sandbox, &toolbox.project);
        let (upstreams, mut checked) = started.unwrap();
        services.upstreams = upstreams;
        let (_, listed) = checked.remove(0);
        (tools, listed)
    };
    let (tools, listed) = connect(None);
    assert_eq!(listed.unwrap().len(), 42);
    let read = json!({"path": "only-here.txt"});
    assert_eq!(tools.text("ralph_upstream__far__read_file", read), "inner");

    let (_, listed) = connect(Some("allowed.example"));
    assert_has(&listed.unwrap_err().message, "not in `sandbox.network`");
}
