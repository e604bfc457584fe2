//! The web tools, against servers on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::{Tools, assert_has};

/// A web server on loopback.
struct Site {
    address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Site {
    /// Starts a server. `answer` gets the path, and returns what follows `HTTP/1.1 `. If that is
    /// empty, the client is kept waiting.
    fn serving(answer: impl Fn(&str) -> Vec<u8> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&requests);
        std::thread::spawn(move || {
            let mut waiting = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(&stream);
                let mut request = String::new();
                while reader.read_line(&mut request).unwrap_or(0) > "\r\n".len() {}
                let length = request
                    .lines()
                    .find_map(|it| it.strip_prefix("content-length: "));
                let mut body = reader.take(length.map_or(0, |it| it.parse().unwrap()));
                body.read_to_string(&mut request).unwrap();
                let reply = answer(request.split([' ', '?']).nth(1).unwrap_or_default());
                log.lock().unwrap().push(request);
                if reply.is_empty() {
                    waiting.push(stream);
                } else {
                    let _ = stream.write_all(&[b"HTTP/1.1 ", &reply[..]].concat());
                }
            }
        });
        Self { address, requests }
    }

    /// Returns the requests since this was last called.
    fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn page(content_type: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    [
        format!("200 OK\r\nconnection: close\r\ncontent-type: {content_type}\r\n\r\n").as_bytes(),
        body.as_ref(),
    ]
    .concat()
}

fn redirect(target: &str) -> Vec<u8> {
    format!("302 Found\r\nlocation: {target}\r\ncontent-length: 0\r\n\r\n").into()
}

fn empty(status: &str) -> Vec<u8> {
    format!("{status}\r\ncontent-length: 0\r\n\r\n").into()
}

fn pages(path: &str) -> Vec<u8> {
    match path {
        "/moved" => redirect("/article"),
        "/article" => page(
            "text/html",
            b"<meta charset=iso-8859-1><title>Caf\xe9</title><script>hidden()</script>\
              <p>Cr\xe8me &amp; <a href=next>more</a>",
        ),
        "/drawn" => {
            let script = "if(a<b&&c<d){}".repeat(300);
            let circles = "<circle/>".repeat(300);
            page(
                "text/html",
                format!("<script>{script}</script><svg>{circles}</svg><p>a &amp; b"),
            )
        }
        "/russian" => page("text/plain; charset=KOI8-R", b"\xcd\xc9\xd2"),
        "/deep" => page("text/html", "<span><div></span>".repeat(1000) + "bottom"),
        "/large" => page("text/plain", "x".repeat(400_000)),
        "/image" => page("image/png", b"\x89PNG\0"),
        "/circle" => redirect("/circle"),
        _ => empty("404 Not Found"),
    }
}

#[test]
fn a_page_is_read_in_its_character_set_and_within_limits() {
    let site = Site::serving(pages);
    let settings = "web_visit = { allow_private_networks = true, max_bytes = 300000 }";
    let tools = Tools::with(settings, None);
    let at = |path: &str| {
        let url = format!("http://{}{path}", site.address);
        json!({"url": url, "with_links": true, "output_path": "notes.txt"})
    };
    let article = tools.json("visit_url", at("/moved"));
    assert_eq!(article["title"], "Café");
    assert_eq!(article["text"], "Crème & more");
    assert_eq!(article["effective_url"], at("/article")["url"]);
    assert_eq!(article["links"][0], at("/next")["url"]);
    assert_eq!(tools.json("visit_url", at("/russian"))["text"], "мир");
    assert_eq!(tools.json("visit_url", at("/drawn"))["text"], "a & b");
    assert_eq!(tools.json("visit_url", at("/deep"))["text"], "bottom");
    assert_eq!(tools.json("visit_url", at("/large"))["truncated"], true);
    tools.refuses("visit_url", at("/image"), "unsupported_content");
    tools.refuses("visit_url", at("/circle"), "redirects more than");
    tools.refuses("visit_url", at("/none"), r#""http_status":404"#);
    tools.refuses("visit_url", json!({"url": "file:///none"}), "invalid_url");
    tools.refuses("download_url", at("/large"), "too_large");
    assert_eq!(tools.project.read("notes.txt").lines().count(), 12);
    assert_eq!(tools.project.path.read_dir().unwrap().count(), 2);
    assert_eq!(tools.json("download_url", at("/image"))["bytes_written"], 5);
}

#[test]
fn a_silent_server_is_given_up_on() {
    let site = Site::serving(|_| Vec::new());
    let settings = "web_visit = { allow_private_networks = true, timeout_ms = 100 }";
    let arguments = json!({"url": format!("http://{}/", site.address)});
    Tools::with(settings, None).refuses("visit_url", arguments, r#""status":"timeout""#);
}

#[test]
fn a_private_or_unlisted_address_is_refused_by_any_name_and_after_a_redirect() {
    let inner = Site::serving(|_| page("text/plain", "private"));
    let target = format!("http://{}/", inner.address);
    let to_target = redirect(&target);
    let outer = Site::serving(move |_| to_target.clone());
    let by_redirect = format!("http://{}/", outer.address);
    let settings = format!("web_visit.private_hosts = ['{}']", outer.address);
    let tools = Tools::with(&settings, None);
    let names = ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"];
    let urls = names.map(|name| target.replace("127.0.0.1", name));
    for url in urls.iter().chain([&by_redirect]) {
        tools.refuses("visit_url", json!({ "url": url }), "private address");
    }

    let settings = format!(
        "web_visit.allow_private_networks = true\n\
         web_search.backends.ddgs = {{ backend = 'ddgs', url = '{target}' }}"
    );
    let tools = Tools::with(&settings, Some(&outer.address));
    let unlisted = "not in `sandbox.network`";
    let download = json!({"url": by_redirect, "output_path": "a"});
    tools.refuses("download_url", download, unlisted);
    tools.refuses("web_search", json!({"query": "q"}), unlisted);
    assert_eq!(outer.take_requests().len(), 2);
    assert_eq!(inner.take_requests().len(), 0);
}

#[test]
fn a_search_service_that_turns_it_away_is_explained() {
    for (service, status, advice) in [
        ("searxng", "403 No", "Add `json` to `search.formats`"),
        ("ddgs", "202 No", "turns programs away"),
    ] {
        let site = Site::serving(move |_| empty(status));
        let settings = format!(
            "web_search.backends.ddgs = {{ backend = '{service}', url = 'http://{}/' }}",
            site.address
        );
        Tools::with(&settings, None).refuses("web_search", json!({"query": "a"}), advice);
    }
}

fn search_services(path: &str) -> Vec<u8> {
    const DUCKDUCKGO: &str = r#"
        <div class="result result--ad"><a class=result__a href=/ad>Ad</a></div>
        <div class=result><a class=result__a
            href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fexample.org%2Fa%3Fb">A title</a>
        <a class=result__snippet>Some <b>words</b></a></div>"#;
    let results = |snippet: &str| {
        let url = "https://example.org/a?b";
        json!({"results": [{"title": "A\ntitle", "url": url, snippet: "Some words"}]})
    };
    let body = match path {
        "/ddgs" => return page("text/html", DUCKDUCKGO),
        "/searxng/search" | "/tavily" => results("content"),
        "/brave" => json!({"web": results("description")}),
        "/exa" => results("text"),
        _ => return empty("202 Accepted"),
    };
    page("application/json", body.to_string())
}

#[test]
fn each_search_service_is_asked_in_its_own_way_after_one_that_fails() {
    let site = Site::serving(search_services);
    // Cargo sets the variable that stands for the key to `ralph-tools`.
    for (service, wanted) in [
        ("ddgs", ["POST /ddgs", "q=a+%26+b"]),
        (
            "searxng",
            ["GET /searxng/search?q=a%20%26%20b", "format=json"],
        ),
        (
            "tavily",
            ["authorization: Bearer ralph-tools", r#""max_results":3"#],
        ),
        ("brave", ["x-subscription-token: ralph-tools", "count=3"]),
        ("exa", ["x-api-key: ralph-tools", r#""numResults":3"#]),
    ] {
        let address = &site.address;
        let settings = format!(
            "[web_search]\nfallback = ['other']\n\
             backends.ddgs = {{ backend = 'ddgs', url = 'http://{address}/busy' }}\n\
             [web_search.backends.other]\nbackend = '{service}'\n\
             url = 'http://{address}/{service}'\napi_key_env = 'CARGO_PKG_NAME'"
        );
        let tools = Tools::with(&settings, None);
        let found = tools.text("web_search", json!({"query": "a & b", "limit": 3}));
        let expected = "Title: A title\nURL: https://example.org/a?b\nSnippet: Some words";
        assert_eq!(found, expected);
        let requests = site.take_requests();
        assert_has(&requests[0], "POST /busy");
        for words in wanted {
            assert_has(&requests[1], words);
        }
    }
}
