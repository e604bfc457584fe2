//! The web tools, against servers on loopback.

use serde_json::json;

use crate::support::mcp::{Mcp, Site};
use crate::support::{Env, assert_has};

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

fn with_settings(settings: &str) -> Env {
    let env = Env::new();
    env.write("../home/.config/ralph-workflow-mcp.toml", settings);
    env
}

#[test]
fn a_page_is_read_in_its_character_set_and_within_limits() {
    let site = Site::serving(|path| {
        match path {
        "/moved" => redirect("/article"),
        "/article" => page("text/html", b"<meta charset=iso-8859-1><title>Caf\xe9</title><script>hidden()</script><p>Cr\xe8me &amp; <a href=next>more</a>"),
        "/drawn" => page("text/html", format!("<script>{}</script><svg>{}</svg><p>a &amp; b", "if(a<b&&c<d){}".repeat(300), "<circle/>".repeat(300))),
"/russian" => page("text/plain; charset=KOI8-R", b"\xcd\xc9\xd2"),
        "/deep" => page("text/html", "<span><div></span>".repeat(1000) + "bottom"),
        "/large" => page("text/plain", "x".repeat(400_000)),
        "/image" => page("image/png", b"\x89PNG\0"),
        "/circle" => redirect("/circle"),
        _ => b"404 Not Found\r\ncontent-length: 0\r\n\r\n".into(),
    }
    });
    let mcp = Mcp::start(with_settings(
        "web_visit = { allow_private_networks = true, max_bytes = 300000 }",
    ));
    let at = |path: &str| json!({"url": format!("http://{}{path}", site.address), "with_links": true, "output_path": "notes.txt"});
    let article = mcp.json("visit_url", at("/moved"));
    assert_eq!(
        (&article["title"], &article["text"]),
        (&json!("Café"), &json!("Crème & more"))
    );
    assert_eq!(
        (&article["effective_url"], &article["links"][0]),
        (&at("/article")["url"], &at("/next")["url"])
    );
    assert_eq!(mcp.json("visit_url", at("/russian"))["text"], "мир");
    assert_eq!(mcp.json("visit_url", at("/drawn"))["text"], "a & b");
    assert_eq!(mcp.json("visit_url", at("/deep"))["text"], "bottom");
    assert_eq!(mcp.json("visit_url", at("/large"))["truncated"], true);
    mcp.refuses("visit_url", at("/image"), "unsupported_content");
    mcp.refuses("visit_url", at("/circle"), "redirects more than");
    mcp.refuses("visit_url", at("/none"), r#""http_status":404"#);
    mcp.refuses("visit_url", json!({"url": "file:///none"}), "invalid_url");
    mcp.refuses("download_url", at("/large"), "too_large");
    assert_eq!(mcp.env.status(), "");
    assert_eq!(mcp.json("download_url", at("/image"))["bytes_written"], 5);
}

#[test]
fn a_silent_server_is_given_up_on() {
    let site = Site::serving(|_| Vec::new());
    let mcp = Mcp::start(with_settings(
        "web_visit = { allow_private_networks = true, timeout_ms = 100 }",
    ));
    mcp.refuses(
        "visit_url",
        json!({"url": format!("http://{}/", site.address)}),
        r#""status":"timeout""#,
    );
}

#[test]
fn a_private_or_unlisted_address_is_refused_by_any_name_and_after_a_redirect() {
    let inner = Site::serving(|_| page("text/plain", "private"));
    let target = format!("http://{}/", inner.address);
    let outer = Site::serving({
        let target = target.clone();
        move |_| redirect(&target)
    });
    let by_redirect = format!("http://{}/", outer.address);
    let mcp = Mcp::start(with_settings(&format!(
        "web_visit.private_hosts = ['{}']",
        outer.address
    )));
    for url in ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"]
        .map(|it| target.replace("127.0.0.1", it))
        .iter()
        .chain([&by_redirect])
    {
        mcp.refuses("visit_url", json!({"url": url}), "private address");
    }

    let env = with_settings(&format!(
        "web_visit.allow_private_networks = true\nweb_search.backends.ddgs = {{ backend = 'ddgs', url = '{target}' }}"
    ));
    env.allow(&format!("network = ['{}']", outer.address));
    let mcp = Mcp::start(env);
    mcp.refuses(
        "download_url",
        json!({"url": by_redirect, "output_path": "a"}),
        "not in `sandbox.network`",
    );
    mcp.refuses(
        "web_search",
        json!({"query": "q"}),
        "not in `sandbox.network`",
    );
    assert_eq!(
        (
            outer.requests.lock().unwrap().len(),
            inner.requests.lock().unwrap().len()
        ),
        (2, 0)
    );
}

#[test]
fn a_search_service_that_turns_it_away_is_explained() {
    for (service, status, advice) in [
        ("searxng", 403, "Add `json` to `search.formats`"),
        ("ddgs", 202, "turns programs away"),
    ] {
        let site =
            Site::serving(move |_| format!("{status} No\r\ncontent-length: 0\r\n\r\n").into());
        let env = with_settings(&format!(
            "[web_search.backends.ddgs]\nbackend = '{service}'\nurl = 'http://{}/'",
            site.address
        ));
        Mcp::start(env).refuses("web_search", json!({"query": "a"}), advice);
    }
}

#[test]
fn each_search_service_is_asked_in_its_own_way_after_one_that_fails() {
    let hit = |snippet: &str| json!([{"title": "A\ntitle", "url": "https://example.org/a?b", snippet: "Some words"}]);
    let duck = r#"<div class="result result--ad"><a class=result__a href=/ad>Ad</a></div><div class=result>
        <a class=result__a href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fexample.org%2Fa%3Fb">A title</a><a class=result__snippet>Some <b>words</b></a></div>"#;
    let site = Site::serving(move |path| match path {
        "/ddgs" => page("text/html", duck),
        "/searxng/search" | "/tavily" => page(
            "application/json",
            json!({"results": hit("content")}).to_string(),
        ),
        "/brave" => page(
            "application/json",
            json!({"web": {"results": hit("description")}}).to_string(),
        ),
        "/exa" => page(
            "application/json",
            json!({"results": hit("text")}).to_string(),
        ),
        _ => b"202 Accepted\r\ncontent-length: 0\r\n\r\n".into(),
    });
    for (service, wanted) in [
        ("ddgs", ["POST /ddgs", "q=a+%26+b"]),
        (
            "searxng",
            ["GET /searxng/search?q=a%20%26%20b", "format=json"],
        ),
        (
            "tavily",
            ["authorization: Bearer the-key", r#""max_results":3"#],
        ),
        ("brave", ["x-subscription-token: the-key", "count=3"]),
        ("exa", ["x-api-key: the-key", r#""numResults":3"#]),
    ] {
        let mut env = with_settings(&format!(
            "[web_search]\nfallback = ['other']\nbackends.ddgs = {{ backend = 'ddgs', url = 'http://{0}/busy' }}\n\
             backends.other = {{ backend = '{service}', url = 'http://{0}/{service}', api_key_env = 'SEARCH_KEY' }}",
            site.address
        ));
        env.variables.push(("SEARCH_KEY", "the-key".to_owned()));
        let found = Mcp::start(env).text("web_search", json!({"query": "a & b", "limit": 3}));
        assert_eq!(
            found,
            "Title: A title\nURL: https://example.org/a?b\nSnippet: Some words"
        );
        let requests = std::mem::take(&mut *site.requests.lock().unwrap());
        assert_has(&requests[0], "POST /busy");
        wanted.iter().for_each(|it| assert_has(&requests[1], it));
    }
}
