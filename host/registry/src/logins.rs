//! The user's logins for web servers that hold a registry or a plugin.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use url::Url;

use crate::error::{FetchError, Result};

/// Logins, each for one host. The default has none. It is not `Debug`, so that no log can show it.
#[derive(Default)]
pub struct Logins {
    /// The host and port that `RALPH_REGISTRY_HOST` names, with the value of its `Authorization`.
    named: Option<(String, String)>,
    netrc: Option<PathBuf>,
}

impl Logins {
    /// Finds the logins in the `RALPH_REGISTRY_*` variables, and the place of the user's `.netrc`.
    /// `variable` returns an environment variable, unless it is unset or empty.
    pub fn new(variable: impl Fn(&str) -> Option<String>) -> Self {
        let part = |name| variable(&format!("RALPH_REGISTRY_{name}"));
        let token = part("TOKEN").map(|it| format!("Bearer {}", it.trim()));
        let header = token.or_else(|| Some(basic(&part("USER")?, &part("PASSWORD")?)));
        let in_home = || Some(Path::new(&variable("HOME")?).join(".netrc"));
        Self {
            named: part("HOST").zip(header),
            netrc: variable("NETRC").map(PathBuf::from).or_else(in_home),
        }
    }

    /// Returns the value of `Authorization` for a URL, if there is a login for its host.
    pub(crate) fn header(&self, url: &Url) -> Result<Option<String>> {
        if let Some((host, header)) = &self.named {
            let host = host.trim().trim_start_matches("https://");
            let named = Url::parse(&format!("{}://{host}", url.scheme()));
            if named.is_ok_and(|it| it.origin() == url.origin()) {
                return Ok(Some(header.clone()));
            }
        }
        let Some(file) = self.netrc.as_ref().filter(|it| it.is_file()) else {
            return Ok(None);
        };
        let text = fs_err::read(file)?;
        let host = url.host_str().unwrap_or_default();
        Ok(netrc_login(&String::from_utf8_lossy(&text), host))
    }
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))
}

/// Finds a host's login in the text of a `.netrc`. It ignores the entry `default`, which would go
/// to any host that a cloned lock file names.
fn netrc_login(text: &str, host: &str) -> Option<String> {
    let mut rest = text.trim_start_matches('\u{feff}');
    let mut is_wanted = false;
    let mut user = String::new();
    let mut password = None;
    while let Some(keyword) = next_word(&mut rest) {
        match keyword.to_ascii_lowercase().as_str() {
            "machine" | "default" if is_wanted => break,
            "machine" => is_wanted = next_word(&mut rest)?.eq_ignore_ascii_case(host),
            "login" if is_wanted => user = next_word(&mut rest)?,
            "password" if is_wanted => password = next_word(&mut rest),
            "login" | "password" | "account" => drop(next_word(&mut rest)),
            // A macro lasts until an empty line.
            "macdef" => {
                let mut lines = rest.split_inclusive('\n');
                let name = lines.next().unwrap_or_default();
                let body = lines.take_while(|it| !it.trim().is_empty());
                rest = &rest[name.len() + body.map(str::len).sum::<usize>()..];
            }
            _ if keyword.starts_with('#') => rest = rest.trim_start_matches(|it| it != '\n'),
            _ => {}
        }
    }
    Some(basic(&user, &password?))
}

/// Takes the next word off `rest`. One in double quotes can hold spaces, and `\` escapes.
fn next_word(rest: &mut &str) -> Option<String> {
    *rest = rest.trim_start();
    let Some(quoted) = rest.strip_prefix('"') else {
        let word = rest.split_whitespace().next()?;
        *rest = &rest[word.len()..];
        return Some(word.to_owned());
    };
    let mut characters = quoted.chars();
    let mut word = String::new();
    while let Some(character) = characters.next().filter(|it| *it != '"') {
        match character {
            '\\' => word.extend(characters.next()),
            other => word.push(other),
        }
    }
    *rest = characters.as_str();
    Some(word)
}

/// Returns the user and password in an address, with their `@`. The user of an SSH address, such
/// as `git`, is no secret and does not count.
pub(crate) fn login_in(address: &str) -> Option<&str> {
    let (scheme, rest) = match address.split_once("://") {
        Some(parts) => parts,
        // In `NAME@RANGE` or `NAME@DIGEST`, no path follows the `@`.
        None => ("", address.split_once('/')?.0),
    };
    let authority = rest.split('/').next()?;
    let login = &authority[..=authority.rfind('@')?];
    (!scheme.ends_with("ssh") || login.contains(':')).then_some(login)
}

/// Refuses an address that holds a login, without repeating it.
pub(crate) fn refuse_login_in(address: &str) -> Result<(), FetchError> {
    match login_in(address) {
        Some(_) => Err(FetchError::PasswordInAddress),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_netrc_gives_only_the_hosts_own_login() {
        for text in [
            "machine a.test login me password pass",
            "\u{feff}machine A.TEST\r\n\tpassword pass\r\n\tlogin me\r\n",
            "machine b.test login machine password a.test\nmachine a.test login me password pass",
            "# machine a.test password old\nmachine a.test login \"me\" password \"p\\ass\"",
            "macdef x\nmachine a.test password no\n\nmachine a.test login me password pass",
            "machine a.test login me password pass\ndefault login any password thing",
        ] {
            let found = netrc_login(text, "a.test");
            assert_eq!(found, Some(basic("me", "pass")), "{text}");
        }
        let odd = netrc_login("machine a login \"m e\" password #1", "a");
        assert_eq!(odd, Some(basic("m e", "#1")));
        for text in [
            "default login me password pass",
            "machine a.test.example login me password pass",
            "machine a.test login me\nmachine b.test password pass",
            "machine",
            "macdef",
        ] {
            assert_eq!(netrc_login(text, "a.test"), None, "{text}");
        }
    }
}
