//! Takes the credentials out of a tool's settings, in any of the usual formats.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// The endings of the names of keys whose values are credentials.
const ENDINGS: [&str; 8] = [
    "apikey",
    "authident",
    "extraheader",
    "passphrase",
    "password",
    "secret",
    "smtppass",
    "token",
];
/// Short words that mark a credential only as the whole last word of a key's name.
const LAST_WORDS: [&str; 5] = ["auth", "key", "pass", "pat", "pwd"];
/// The prefixes of Bundler's keys that look like a host's, and are not. Bundler names a host's
/// login after the host, as in `BUNDLE_GEMS__EXAMPLE__ORG`.
const BUNDLER_GROUPS: [&str; 3] = ["BUNDLE_BUILD__", "BUNDLE_LOCAL__", "BUNDLE_MIRROR__"];

/// A key, and the start of its value: `a = b`, `"a": "b"`, or Groovy's `a 'b'`.
static SETTING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"([\w.-]+)(?:["']?\s*[=:]\s*["']*\s*| ["'])([^\s"'])"#));
/// The user, with or without a password, in an HTTP URL. A token often takes the user's place.
static WEB_LOGIN: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(https?://)[^/\s"'<$]+@"#));
/// The user and the password in any other URL.
static OTHER_LOGIN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(://)[^/\s"'<$:]*:[^/\s"'<$]+@"#));
/// An XML element that holds only text: its name, and the text.
static XML_ELEMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"<([\w.-]+)>((?s:\s*<!\[CDATA\[.*?\]\]>\s*)|[^<]*)</"));
/// NuGet's API keys and passwords, which are in attributes.
static NUGET_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?is)<apikeys>.*?</apikeys>|<add\s+key="[^"]*password"\s+value="[^%"][^"]*"\s*/>"#)
});

#[expect(clippy::expect_used, reason = "the patterns are constants")]
fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// Returns the text of a settings file without its credentials, and without the logins in its URLs.
/// A value that only refers to a variable stays.
pub fn without_credentials(text: &str) -> String {
    let text = WEB_LOGIN.replace_all(text, "$1");
    let text = OTHER_LOGIN.replace_all(&text, "$1");
    let start = text.trim_start_matches('\u{feff}').trim_start();
    if start.starts_with('<') {
        without_secret_elements(&text)
    } else {
        without_secret_lines(&text)
    }
}

/// Empties the elements that hold a credential.
fn without_secret_elements(xml: &str) -> String {
    let emptied = XML_ELEMENT.replace_all(xml, |found: &Captures| {
        let name = &found[1];
        // In Maven's settings, a `value` is that of a header which logs in to a server.
        let is_secret = name == "value" || names_credential(name);
        if is_secret && !found[2].trim_start().starts_with('$') {
            format!("<{name}></")
        } else {
            found[0].to_owned()
        }
    });
    NUGET_SECRET.replace_all(&emptied, "").into_owned()
}

/// Drops each setting that holds a credential, with the lines that it continues on.
fn without_secret_lines(text: &str) -> String {
    let mut kept = String::new();
    let mut setting = String::new();
    for line in text.split_inclusive('\n') {
        setting.push_str(line);
        let is_open = |quotes| setting.matches(quotes).count() % 2 == 1;
        let is_in_string = is_open("\"\"\"") || is_open("'''");
        if !is_in_string && !line.trim_end().ends_with('\\') {
            let whole = std::mem::take(&mut setting);
            kept.extend((!sets_credential(&whole)).then_some(whole));
        }
    }
    kept.extend((!sets_credential(&setting)).then_some(setting));
    kept
}

/// Whether a setting has a known kind of key in it, or gives a credential's name a value.
fn sets_credential(line: &str) -> bool {
    let is_secret = |setting: Captures| &setting[2] != "$" && names_credential(&setting[1]);
    let is_header = line.trim_start().starts_with('[');
    ralph_model::has_known_key(line) || (!is_header && SETTING.captures_iter(line).any(is_secret))
}

/// Whether the value of a key with this name is a credential.
fn names_credential(key: &str) -> bool {
    if key.starts_with("BUNDLE_") && key.contains("__") {
        return !BUNDLER_GROUPS.iter().any(|it| key.starts_with(it));
    }
    let lower = key.to_ascii_lowercase();
    let ends_in_word = |word: &&str| {
        let Some(before) = lower.strip_suffix(word) else {
            return false;
        };
        let is_camel_case = key[before.len()..].starts_with(|it: char| it.is_ascii_uppercase());
        before.ends_with(['_', '.', '-']) || (is_camel_case && key.contains(char::is_lowercase))
    };
    // These two name a key, and hold none.
    let is_reference = ["signingkey", "always-auth"].contains(&key);
    let has_ending = ENDINGS.iter().any(|it| lower.ends_with(it));
    let has_mention = lower.contains("password") || lower.contains("secret");
    !is_reference && (has_ending || has_mention || LAST_WORDS.iter().any(ends_in_word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_sets_a_credential_is_left_out() {
        for line in [
            "//a.org/:_authToken=abc",
            "//a.org/:_auth=abc",
            "npmAuthToken: abc",
            "token = \"abc\"",
            "# token = abc",
            "\textraheader = AUTHORIZATION: basic abc",
            "\thelper = \"!f() { \\\n echo password=abc; }; f\"",
            "BUNDLE_GEMS__EXAMPLE__ORG: \"me:abc\"",
            "BUNDLE_GEM__FURY__IO: \"abc\"",
            "STRIPE_KEY = \"abc\"",
            "SSH_KEY = \"\"\"x\nabc\n\"\"\"",
            "signingKey=abc",
            "gpr.key=abc",
            "nexusPass=abc",
            "    password 'abc'",
            "mine = ghp_0123456789abcdefghijklmnopqrstuvwxyz",
        ] {
            assert_eq!(
                without_credentials(&format!("a = 1\n{line}\nb = 2\n")),
                "a = 1\nb = 2\n"
            );
        }
        for line in [
            "global-credential-providers = [\"cargo:token\"]",
            "//a.org/:_authToken=${NPM_TOKEN}",
            "registry=https://a.org/@scope",
            "url = ssh://git@a.org/b",
            "\tsigningkey = ABC",
            "monkey = 1",
            "BUNDLE_MIRROR__ALL: \"https://a.org\"",
        ] {
            assert_eq!(without_credentials(line), line);
        }
    }

    #[test]
    fn xml_stays_whole() {
        for (text, expected) in [
            (
                "<s><id>a</id><password>p</password></s>",
                "<s><id>a</id><password></password></s>",
            ),
            (
                "<password>\n<![CDATA[a<b]]>\n</password>",
                "<password></password>",
            ),
            (
                "<name>Token</name><value>a</value>",
                "<name>Token</name><value></value>",
            ),
            (
                "<password>${env.PASSWORD}</password>",
                "<password>${env.PASSWORD}</password>",
            ),
            (
                "<a><add key=\"ClearTextPassword\" value=\"a\"/></a>",
                "<a></a>",
            ),
            (
                "<a><apikeys>\n<add key=\"b\" value=\"c\"/></apikeys></a>",
                "<a></a>",
            ),
        ] {
            assert_eq!(without_credentials(text), expected);
        }
    }

    #[test]
    fn an_address_keeps_all_but_its_login() {
        for (line, expected) in [
            (
                "index-url = https://me:abc@a.org/simple",
                "index-url = https://a.org/simple",
            ),
            ("[url \"https://abc@a.org/\"]", "[url \"https://a.org/\"]"),
            (
                "url = https://x-access-token:abc@a.org/b",
                "url = https://a.org/b",
            ),
            (
                "DATABASE_URL = \"postgres://me:abc@db/x\"",
                "DATABASE_URL = \"postgres://db/x\"",
            ),
        ] {
            assert_eq!(without_credentials(line), expected);
        }
    }
}
