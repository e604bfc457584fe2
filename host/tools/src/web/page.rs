//! From a response's bytes to readable text.

use dom_query::Document;
use dom_smoothie::{Config, Readability, TextMode};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use url::Url;

const MOST_LINKS: usize = 200;
/// Parsing costs the square of the depth.
const MOST_DEPTH: usize = 256;
const MOST_ELEMENTS: usize = 30_000;
/// These have no end, or need none.
const UNNESTED: &str = "area base br col dd dt embed hr img input li link meta option p path source td th tr track wbr";

#[derive(Default)]
pub(super) struct Page {
    pub title: String,
    pub text: String,
    pub links: Vec<String>,
}

/// `None` if it is not text.
pub(super) fn read(bytes: &[u8], content_type: &str, url: &Url) -> Option<Page> {
    let (content_type, text) = (content_type.to_ascii_lowercase(), decode(bytes, content_type));
    let is_text = content_type.is_empty()
        || ["text/", "json", "xml", "javascript", "yaml", "toml"]
            .iter()
            .any(|it| content_type.contains(it));
    if !is_text || text.contains('\0') {
        return None;
    }
    let is_html = content_type.contains("html")
        || (content_type.is_empty() && text.trim_start().starts_with('<'));
    Some(match is_html {
        false => Page { text, ..Page::default() },
        true if is_too_deep(&text) => Page { text: without_tags(&text), ..Page::default() },
        true => from_html(&text, url),
    })
}

pub(super) fn decode(bytes: &[u8], content_type: &str) -> String {
    let named = |text: &str| {
        let text = text.to_ascii_lowercase();
        let label = text.split_once("charset=")?.1.trim_start_matches(['"', '\'', ' ']);
        Encoding::for_label(label.split(['"', '\'', ';', ' ', '>', '/']).next()?.as_bytes())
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

fn from_html(html: &str, url: &Url) -> Page {
    let document = Document::from(html);
    let (title, mut links) = (document.select_single("title").text().trim().to_owned(), Vec::new());
    for link in document.select("a[href]").iter().filter_map(|it| url.join(&it.attr("href")?).ok())
    {
        if links.len() < MOST_LINKS
            && link.scheme().starts_with("http")
            && !links.contains(&link.to_string())
        {
            links.push(link.into());
        }
    }
    document.select("script, style, noscript, template, svg").remove();
    let whole = document.select("body").formatted_text().to_string();
    let config = Config {
        text_mode: TextMode::Formatted,
        max_elements_to_parse: MOST_ELEMENTS,
        ..Config::default()
    };
    let article = Readability::with_document(document, Some(url.as_str()), Some(config))
        .and_then(|mut it| it.parse());
    let article =
        article.map(|it| it.text_content.trim().to_owned()).ok().filter(|it| !it.is_empty());
    Page { title, text: article.unwrap_or(whole), links }
}

pub(super) fn is_too_deep(html: &str) -> bool {
    let mut open: Vec<&str> = Vec::new();
    for tag in html.split('<').skip(1) {
        let name = tag
            .trim_start_matches('/')
            .split(|it: char| !it.is_ascii_alphanumeric() && it != '-')
            .next()
            .unwrap_or_default();
        if tag.starts_with('/') {
            open.truncate(
                open.iter().rposition(|it| it.eq_ignore_ascii_case(name)).unwrap_or(open.len()),
            );
        } else if name.starts_with(|it: char| it.is_ascii_alphabetic())
            && !UNNESTED.split(' ').any(|it| it.eq_ignore_ascii_case(name))
        {
            open.push(name);
        }
        if open.len() > MOST_DEPTH {
            return true;
        }
    }
    false
}

fn without_tags(html: &str) -> String {
    let is_code = |tag: &&str| tag.starts_with("script") || tag.starts_with("style");
    let texts = html
        .split('<')
        .filter(|it| !is_code(it))
        .map(|it| it.split_once('>').map_or(it, |it| it.1));
    Vec::from_iter(texts.flat_map(str::split_whitespace)).join(" ")
}
