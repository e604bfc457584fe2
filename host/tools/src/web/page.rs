//! Turns a response's bytes into readable text, in bounded time.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use dom_query::{Document, NodeRef};
use dom_smoothie::{Config, Readability, TextMode};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use html5ever::tendril::TendrilSink;
use url::Url;

/// Words in the content types that are text.
const TEXT_TYPES: [&str; 6] = ["text/", "json", "xml", "javascript", "yaml", "toml"];
const MAX_LINKS: usize = 200;
/// The deepest nesting of a page in which an article is looked for. The cost grows steeply with it.
const MAX_DEPTH: usize = 100;
/// The most elements of a page in which an article is looked for, for the same reason.
const MAX_ELEMENTS: usize = 30_000;
/// The time for parsing, which costs the square of the depth, and again for finding the article.
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// What can be read in a response. Only HTML has a title and links.
#[derive(Clone, Default)]
pub(super) struct Page {
    pub title: String,
    pub text: String,
    pub links: Vec<String>,
    /// Whether the time was up before all of it was parsed.
    pub is_cut: bool,
}

/// Reads a response's body. Returns `None` if it is not text.
pub(super) fn read(bytes: &[u8], content_type: &str, url: &Url) -> Option<Page> {
    let text = decode(bytes, content_type);
    let (is_text, is_html) = match content_type.to_ascii_lowercase().as_str() {
        "" => (true, text.trim_start().starts_with('<')),
        named => (
            TEXT_TYPES.iter().any(|word| named.contains(word)),
            named.contains("html"),
        ),
    };
    if !is_text || text.contains('\0') {
        return None;
    }
    if !is_html {
        return Some(Page {
            text,
            ..Page::default()
        });
    }
    // The thread sends the whole page, and then only its article. Nothing can stop the search for
    // the article, so if that is late, the thread is left to finish by itself.
    let (sender, pages) = mpsc::channel();
    let url = url.clone();
    let work = move || {
        let (document, is_cut) = parse(&text);
        let whole = whole_page(&document, &url, is_cut);
        sender.send(whole.clone()).ok()?;
        let text = article(document, &url)?;
        sender.send(Page { text, ..whole }).ok()
    };
    std::thread::Builder::new().spawn(work).ok()?;
    let whole = pages.recv().ok()?;
    Some(pages.recv_timeout(TIME_LIMIT).unwrap_or(whole))
}

/// Parses as much HTML as the time allows. Also returns whether any was left over.
pub(super) fn parse(mut html: &str) -> (Document, bool) {
    let started = Instant::now();
    let mut parser = html5ever::parse_document(Document::default(), Default::default());
    while !html.is_empty() && started.elapsed() < TIME_LIMIT {
        let piece = ralph_model::text::head(html, 512);
        parser.process(piece.into());
        html = &html[piece.len()..];
    }
    (parser.finish(), !html.is_empty())
}

/// Decodes a body by the character set that its content type or its HTML names, or by a guess.
pub(super) fn decode(bytes: &[u8], content_type: &str) -> String {
    let mut encoding = charset_in(content_type);
    if encoding.is_none() && content_type.contains("html") {
        let start = String::from_utf8_lossy(&bytes[..bytes.len().min(2048)]);
        encoding = charset_in(&start).map(Encoding::output_encoding);
    }
    // A text that was cut may end in the middle of a character, and is still UTF-8.
    let is_invalid = str::from_utf8(bytes).is_err_and(|error| error.error_len().is_some());
    let guess = if is_invalid { WINDOWS_1252 } else { UTF_8 };
    let (text, _, _) = encoding.unwrap_or(guess).decode(bytes);
    text.into_owned()
}

/// Returns the encoding that follows `charset=` in a text.
fn charset_in(text: &str) -> Option<&'static Encoding> {
    let text = text.to_ascii_lowercase();
    let (_, rest) = text.split_once("charset=")?;
    let rest = rest.trim_start_matches(['"', '\'', ' ']);
    let label = rest.split(['"', '\'', ';', ' ', '>', '/']).next()?;
    Encoding::for_label(label.as_bytes())
}

/// Returns all of a document's text. This removes what is not for reading from the document.
fn whole_page(document: &Document, url: &Url, is_cut: bool) -> Page {
    let title = document.select_single("title").text().trim().to_owned();
    let mut links = Vec::new();
    for anchor in document.select("a[href]").iter() {
        if let Some(link) = anchor.attr("href").and_then(|href| url.join(&href).ok())
            && link.scheme().starts_with("http")
            && links.len() < MAX_LINKS
            && !links.contains(&link.to_string())
        {
            links.push(link.into());
        }
    }
    let unreadable = document.select("script, style, noscript, template, svg");
    unreadable.remove();
    Page {
        title,
        text: document.select("body").formatted_text().trim().to_owned(),
        links,
        is_cut,
    }
}

/// Returns the text of a document's main article, without menus and the like, if it has one.
fn article(document: Document, url: &Url) -> Option<String> {
    let is_too_deep = |node: NodeRef| node.ancestors_it(None).nth(MAX_DEPTH).is_some();
    if document.root().descendants_it().any(is_too_deep) {
        return None;
    }
    let config = Config {
        text_mode: TextMode::Formatted,
        max_elements_to_parse: MAX_ELEMENTS,
        ..Config::default()
    };
    let mut reader = Readability::with_document(document, Some(url.as_str()), Some(config)).ok()?;
    let text = reader.parse().ok()?.text_content.trim().to_owned();
    (!text.is_empty()).then_some(text)
}
