//! From a response's bytes to readable text.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use dom_query::Document;
use dom_smoothie::{Config, Readability, TextMode};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use html5ever::tendril::TendrilSink;
use url::Url;

const MOST_LINKS: usize = 200;
/// The cost of finding an article grows steeply with both.
const MOST_DEPTH: usize = 100;
const MOST_ELEMENTS: usize = 30_000;
/// Parsing costs the square of the depth. What has been read by then is all that counts.
const PARSE_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub(super) struct Page {
    pub title: String,
    pub text: String,
    pub links: Vec<String>,
    pub is_cut: bool,
}

/// `None` if it is not text.
pub(super) fn read(bytes: &[u8], content_type: &str, url: &Url) -> Option<Page> {
    let (content_type, text) = (
        content_type.to_ascii_lowercase(),
        decode(bytes, content_type),
    );
    let is_text = content_type.is_empty()
        || ["text/", "json", "xml", "javascript", "yaml", "toml"]
            .iter()
            .any(|it| content_type.contains(it));
    if !is_text || text.contains('\0') {
        return None;
    }
    let is_html = content_type.contains("html")
        || (content_type.is_empty() && text.trim_start().starts_with('<'));
    if !is_html {
        return Some(Page {
            text,
            ..Page::default()
        });
    }
    // Nothing can stop the search for the article, so it is left to itself if it is late.
    let ((tell, pages), url) = (mpsc::channel(), url.clone());
    std::thread::Builder::new()
        .spawn(move || from_html(&text, &url, |page| _ = tell.send(page)))
        .ok()?;
    let whole = pages.recv().ok()?;
    Some(pages.recv_timeout(PARSE_LIMIT).unwrap_or(whole))
}

/// Says too whether the time was up before the end.
pub(super) fn parse(mut html: &str) -> (Document, bool) {
    let (started, mut parser) = (
        Instant::now(),
        html5ever::parse_document(Document::default(), html5ever::ParseOpts::default()),
    );
    while !html.is_empty() && started.elapsed() < PARSE_LIMIT {
        let piece = ralph_model::text::head(html, 512);
        parser.process(piece.into());
        html = &html[piece.len()..];
    }
    (parser.finish(), !html.is_empty())
}

pub(super) fn decode(bytes: &[u8], content_type: &str) -> String {
    let named = |text: &str| {
        let text = text.to_ascii_lowercase();
        let label = text
            .split_once("charset=")?
            .1
            .trim_start_matches(['"', '\'', ' ']);
        Encoding::for_label(
            label
                .split(['"', '\'', ';', ' ', '>', '/'])
                .next()?
                .as_bytes(),
        )
    };
    let in_page = || {
        named(&String::from_utf8_lossy(&bytes[..bytes.len().min(2048)]))
            .filter(|_| content_type.contains("html"))
    };
    // A text that was cut may end in the middle of a character.
    let likely = if str::from_utf8(bytes).is_err_and(|it| it.error_len().is_some()) {
        WINDOWS_1252
    } else {
        UTF_8
    };
    named(content_type)
        .or_else(|| in_page().map(Encoding::output_encoding))
        .unwrap_or(likely)
        .decode(bytes)
        .0
        .into_owned()
}

/// Tells the whole page's text, and then the article's if it finds one.
fn from_html(html: &str, url: &Url, tell: impl Fn(Page)) {
    let (document, is_cut) = parse(html);
    let (title, mut links) = (
        document.select_single("title").text().trim().to_owned(),
        Vec::new(),
    );
    for link in document
        .select("a[href]")
        .iter()
        .filter_map(|it| url.join(&it.attr("href")?).ok())
    {
        if links.len() < MOST_LINKS
            && link.scheme().starts_with("http")
            && !links.contains(&link.to_string())
        {
            links.push(link.into());
        }
    }
    document
        .select("script, style, noscript, template, svg")
        .remove();
    let page = Page {
        title,
        text: document.select("body").formatted_text().trim().to_owned(),
        links,
        is_cut,
    };
    tell(page.clone());
    if document
        .root()
        .descendants_it()
        .any(|it| it.ancestors_it(None).nth(MOST_DEPTH).is_some())
    {
        return;
    }
    let config = Config {
        text_mode: TextMode::Formatted,
        max_elements_to_parse: MOST_ELEMENTS,
        ..Config::default()
    };
    let article = Readability::with_document(document, Some(url.as_str()), Some(config))
        .and_then(|mut it| it.parse());
    let article = article
        .map(|it| it.text_content.trim().to_owned())
        .ok()
        .filter(|it| !it.is_empty());
    article.into_iter().for_each(|text| {
        tell(Page {
            text,
            ..page.clone()
        })
    });
}
