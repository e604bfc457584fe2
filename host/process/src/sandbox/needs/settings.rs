//! The settings of git and of package managers, which builds need and which can hold credentials.

use std::path::{Path, PathBuf};

use super::Needs;
use crate::sandbox::paths::{expand, usual_places};

const TOOL_SETTINGS: [&str; 29] = [
    "$CARGO_HOME/config.toml",
    "$NPM_CONFIG_USERCONFIG",
    "$PIP_CONFIG_FILE",
    "$npm_config_userconfig",
    "~/.bundle/config",
    "~/.bunfig.toml",
    "~/.cargo/config.toml",
    "~/.condarc",
    "~/.config/git/attributes",
    "~/.config/git/ignore",
    "~/.config/go/env",
    "~/.config/mise/config.toml",
    "~/.config/pip/pip.conf",
    "~/.config/pnpm/rc",
    "~/.config/pypoetry/config.toml",
    "~/.config/uv/uv.toml",
    "~/.editorconfig",
    "~/.gemrc",
    "~/.gradle/gradle.properties",
    "~/.m2/settings.xml",
    "~/.npmrc",
    "~/.nuget/NuGet/NuGet.Config",
    "~/.nvmrc",
    "~/.pip/pip.conf",
    "~/.python-version",
    "~/.ruby-version",
    "~/.tool-versions",
    "~/.yarnrc",
    "~/.yarnrc.yml",
];
const GIT_SETTINGS: [&str; 3] = ["$GIT_CONFIG_GLOBAL", "~/.gitconfig", "~/.config/git/config"];
/// Git's keys that name a file or a folder which it reads.
const GIT_PATH_KEYS: [&str; 7] = [
    "attributesfile",
    "excludesfile",
    "hookspath",
    "ignorerevsfile",
    "sslcainfo",
    "template",
    "templatedir",
];
/// As deep as git follows includes.
const INCLUDE_DEPTH: u32 = 10;

pub(super) fn add_all(needs: &mut Needs, checkout: &Path) {
    for path in TOOL_SETTINGS.into_iter().flat_map(usual_places) {
        if let Ok(text) = std::fs::read_to_string(&path) {
            add(needs, path, &text, without_credentials(&text));
        }
    }
    for path in GIT_SETTINGS.into_iter().flat_map(usual_places) {
        add_git_config(needs, path, 0);
    }
    let own = checkout.join(".git/config");
    add_git_paths(needs, &own, &std::fs::read_to_string(&own).unwrap_or_default(), 0);
}

fn add(needs: &mut Needs, path: PathBuf, text: &str, wanted: String) {
    if wanted == text {
        needs.readable.push(path);
    } else {
        needs.hidden.push(path.clone());
        needs.copies.insert(path, wanted);
    }
}

fn add_git_config(needs: &mut Needs, path: PathBuf, depth: u32) {
    let Ok(text) = std::fs::read_to_string(&path) else { return };
    add_git_paths(needs, &path, &text, depth);
    // `HOME` may be another folder for the process. It has the includes, but not the repository.
    let home = format!("{}/", std::env::home_dir().unwrap_or_default().display());
    let wanted = without_credentials(&text)
        .replace("gitdir:~/", &format!("gitdir:{home}"))
        .replace("gitdir/i:~/", &format!("gitdir/i:{home}"))
        .replace(&format!("path = {home}"), "path = ~/");
    add(needs, path, &text, wanted);
}

/// Adds what a file of git's settings includes or names.
fn add_git_paths(needs: &mut Needs, file: &Path, text: &str, depth: u32) {
    for (key, value) in text.lines().filter_map(|it| it.split_once('=')) {
        let key = key.rsplit(']').next().unwrap_or(key).trim().to_ascii_lowercase();
        let value = value.split(" #").next().unwrap_or(value).trim().trim_matches('"');
        let Some(path) = expand(value.as_ref()) else { continue };
        if key == "path" && depth < INCLUDE_DEPTH {
            add_git_config(needs, file.with_file_name("").join(path), depth + 1);
        } else if GIT_PATH_KEYS.contains(&key.as_str()) && path.is_absolute() {
            needs.readable.push(path);
        }
    }
}

/// A file of settings without the lines that set a credential, and without the logins in its URLs.
pub fn without_credentials(text: &str) -> String {
    let mut kept = String::new();
    let mut setting = String::new();
    for line in text.split_inclusive('\n') {
        setting.push_str(line);
        if !line.trim_end().ends_with('\\') {
            let cleaned = without_logins(&std::mem::take(&mut setting));
            kept.extend((!sets_credential(&cleaned)).then_some(cleaned));
        }
    }
    kept + &setting
}

/// Takes `user:password@` or `token@` out of each web address.
fn without_logins(line: &str) -> String {
    let mut parts = line.split("://");
    let mut cleaned = parts.next().unwrap_or_default().to_owned();
    for rest in parts {
        let authority = rest.split(['/', ' ', '"', '\'', '<']).next().unwrap_or_default();
        let is_web = cleaned.ends_with("http") || cleaned.ends_with("https");
        let login = authority.rfind('@').filter(|_| is_web && !authority.contains('$'));
        cleaned += "://";
        cleaned += &rest[login.map_or(0, |at| at + 1)..];
    }
    cleaned
}

fn sets_credential(line: &str) -> bool {
    if ralph_model::has_known_key(line) {
        return true;
    }
    let line = line.trim().to_ascii_lowercase();
    // The name of a key, and then a value that is no variable.
    let is_set = |(at, word): (usize, &str)| {
        let rest = line[at + word.len()..]
            .trim_start_matches(|it: char| it.is_alphanumeric() || "_\" ".contains(it));
        rest.strip_prefix(['=', ':', '>']).is_some_and(|value| {
            !value.trim_start_matches([' ', '"']).starts_with(['$', '<']) && !value.is_empty()
        })
    };
    let words = [
        "_auth",
        "apikey",
        "authident",
        "extraheader",
        "passphrase",
        "password",
        "secret",
        "smtppass",
        "token",
    ];
    // Bundler names a host's password after the host.
    let is_bundlers = line.starts_with("bundle_")
        && line.split_once(": ").is_some_and(|(key, value)| {
            key.contains("__") && value.contains(':') && !value.contains("://")
        });
    !line.starts_with('[')
        && (is_bundlers || words.iter().any(|it| line.match_indices(it).any(is_set)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_sets_a_credential_is_left_out() {
        for line in [
            "//a.org/:_authToken=abc",
            "npmAuthToken: abc",
            "token = \"abc\"",
            "# token = abc",
            "<password>abc</password>",
            "<add key=\"ClearTextPassword\" value=\"a\"/>",
            "\textraheader = AUTHORIZATION: basic abc",
            "\thelper = \"!f() { \\\n echo password=abc; }; f\"",
            "BUNDLE_GEMS__EXAMPLE__ORG: \"me:abc\"",
            "mine = ghp_0123456789abcdefghijklmnopqrstuvwxyz",
        ] {
            assert_eq!(without_credentials(&format!("a = 1\n{line}\nb = 2\n")), "a = 1\nb = 2\n");
        }
        for line in [
            "global-credential-providers = [\"cargo:token\"]",
            "<password>${env.PASSWORD}</password>",
            "registry=https://a.org/@scope",
            "url = ssh://git@a.org/b",
            "BUNDLE_MIRROR__ALL: \"https://a.org\"",
        ] {
            assert_eq!(without_credentials(line), line);
        }
    }

    #[test]
    fn an_address_keeps_all_but_its_login() {
        for (line, expected) in [
            ("index-url = https://me:abc@a.org/simple", "index-url = https://a.org/simple"),
            ("[url \"https://abc@a.org/\"]", "[url \"https://a.org/\"]"),
            ("url = https://x-access-token:abc@a.org/b", "url = https://a.org/b"),
        ] {
            assert_eq!(without_credentials(line), expected);
        }
    }
}
