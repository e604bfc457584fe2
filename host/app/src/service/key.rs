//! Puts a key in place of `{key}` in a plugin's request, and masks it in whatever comes back.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ralph_process::secrets::Masker;
use ralph_runtime::ServiceRequest;

const PLACEHOLDER: &str = "{key}";
/// What is escaped in a value of a URL's query.
const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
/// What is escaped in a path. Some services' keys have several segments, or a colon.
const IN_PATH: &AsciiSet = &IN_QUERY
    .remove(b'/')
    .remove(b':')
    .remove(b'@')
    .remove(b'=')
    .remove(b'+');

/// Whether a request has a place for a key.
pub(super) fn is_wanted(request: &ServiceRequest) -> bool {
    let mut values = request.headers.iter().map(|(_, value)| value);
    request.url.contains(PLACEHOLDER) || values.any(|value| value.contains(PLACEHOLDER))
}

/// Fills `key` into the headers' values and the URL's path. Returns the part of it that a URL got.
///
/// The query gets no key, since services take the text of a message from there.
pub(super) fn fill(request: &mut ServiceRequest, key: &str) -> Result<Option<String>, String> {
    for (_, value) in &mut request.headers {
        *value = value.replace(PLACEHOLDER, key);
    }
    let Some((before, after)) = request.url.split_once(PLACEHOLDER) else {
        return Ok(None);
    };
    let is_past_host = before.matches('/').count() > 2;
    if !is_past_host || before.contains(['?', '#']) || after.contains(PLACEHOLDER) {
        return Err("a URL can have `{key}` only in its path, and only once".to_owned());
    }
    // A service hands out a webhook as one URL, and people store it so.
    let part = key.strip_prefix(before).unwrap_or(key);
    if part.contains("://") {
        return Err(format!(
            "the key is a URL that does not begin with `{before}`"
        ));
    }
    request.url = format!("{before}{}{after}", utf8_percent_encode(part, IN_PATH));
    Ok(Some(part.to_owned()))
}

/// Makes a masker for these keys, in each spelling in which a server may repeat one.
pub(super) fn masker<'a>(keys: impl Iterator<Item = &'a String>) -> Masker {
    // A masker would take what begins with a slash for a file's path.
    let keys = keys.map(|key| key.trim_start_matches('/'));
    Masker::of(keys.flat_map(|key| {
        [
            key.to_owned(),
            key.replace('/', "\\/"),
            utf8_percent_encode(key, IN_PATH).to_string(),
            utf8_percent_encode(key, IN_QUERY).to_string(),
        ]
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(url: &str, key: &str) -> Result<String, String> {
        let mut request = ServiceRequest {
            url: url.to_owned(),
            ..ServiceRequest::default()
        };
        fill(&mut request, key).map(|_| request.url)
    }

    #[test]
    fn a_key_stays_within_the_path() {
        for (path, key, expected) in [
            ("/bot{key}/send?a=1", "12:Ab-c", "/bot12:Ab-c/send?a=1"),
            ("/hooks/{key}", "T1/B2/x", "/hooks/T1/B2/x"),
            (
                "/hooks/{key}",
                "https://a.example/hooks/T1/x",
                "/hooks/T1/x",
            ),
            ("/{key}", "a?b#c d%", "/a%3Fb%23c%20d%25"),
            ("/%7Bkey%7D", "secret", "/%7Bkey%7D"),
        ] {
            let url = filled(&format!("https://a.example{path}"), key).unwrap();
            assert_eq!(url, format!("https://a.example{expected}"));
        }
        for url in [
            "https://a.example/send?text={key}",
            "https://a.example/{key}?text={key}",
            "https://a.example/#{key}",
            "https://{key}@a.example/",
            "https://a.example{key}",
        ] {
            assert!(filled(url, "secret").is_err(), "{url}");
        }
        let error = filled("https://a.example/{key}", "https://b.example/secret").unwrap_err();
        assert!(!error.contains("secret"), "{error}");
    }

    #[test]
    fn a_key_is_masked_however_a_server_spells_it() {
        let masker = masker(["/T01/B02:x y9".to_owned()].iter());
        for text in [
            "T01/B02:x y9",
            r"T01\/B02:x y9",
            "T01/B02:x%20y9",
            "T01%2FB02%3Ax%20y9",
        ] {
            assert_eq!(masker.whole(text), "[masked KEY]");
        }
    }
}
