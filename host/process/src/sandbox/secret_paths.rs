//! Where keys, credentials, browser profiles and logins are kept.

use std::path::{Path, PathBuf};

use ralph_model::url_password;

use super::environment::{Change, set};
use super::paths::expand;
use super::policy::Policy;

/// One a line. Those under `~/.config` and `~/.local/share` are looked for in their XDG places too.
const SECRETS: &str = include_str!("secret_paths.txt");
/// Builds need these, so each is hidden only if it holds a credential.
const SETTINGS: [&str; 14] = [
    "$NPM_CONFIG_USERCONFIG",
    "$npm_config_userconfig",
    "~/.npmrc",
    "$PIP_CONFIG_FILE",
    "~/.config/uv/uv.toml",
    "~/.bundle/config",
    "~/.bunfig.toml",
    "~/.cargo/config.toml",
    "~/.config/pip/pip.conf",
    "~/.gradle/gradle.properties",
    "~/.m2/settings.xml",
    "~/.nuget/NuGet/NuGet.Config",
    "~/.pip/pip.conf",
    "~/.yarnrc.yml",
];
/// Of those, the places of npm's, of which it reads the first that is named.
const NPM_PLACES: usize = 3;

pub(super) fn usual() -> Vec<PathBuf> {
    let listed = SECRETS.lines().filter(|it| it.starts_with(['~', '$', '/'])).flat_map(|it| {
        let moved =
            it.replace("~/.config", "$XDG_CONFIG_HOME").replace("~/.local/share", "$XDG_DATA_HOME");
        [expand(it.as_ref()), expand(moved.as_ref()).filter(|_| moved != it)]
    });
    let settings = SETTINGS.iter().filter_map(|it| expand(it.as_ref()));
    let has_credential = |path: &PathBuf| {
        std::fs::read_to_string(path).is_ok_and(|it| it.lines().any(is_credential))
    };
    listed.flatten().chain(settings.filter(has_credential)).collect()
}

fn is_credential(line: &str) -> bool {
    let line = line.trim().to_ascii_lowercase();
    // The name of a key, and then a value that is no variable.
    let is_set = |(at, word): (usize, &str)| {
        let rest = line[at + word.len()..]
            .trim_start_matches(|it: char| it.is_alphanumeric() || "_\" ".contains(it));
        rest.strip_prefix(['=', ':', '>']).is_some_and(|value| {
            !value.trim_start_matches([' ', '"']).starts_with(['$', '<']) && !value.is_empty()
        })
    };
    let words = ["_auth", "apikey", "authident", "password", "secret", "token"];
    !line.starts_with(['#', ';'])
        && (url_password(&line).is_some()
            || words.iter().any(|it| line.match_indices(it).any(is_set)))
}

/// Where npm's settings are hidden, gives it a copy without the credentials: most packages need
/// none, but many a network has no other registry.
pub(super) fn npm_settings(policy: &Policy, temp: &Path) -> Option<[Change; 2]> {
    let path = SETTINGS[..NPM_PLACES].iter().find_map(|it| expand(it.as_ref()));
    let path = path.filter(|it| policy.hidden.contains(it) && !policy.readable.contains(it))?;
    let (text, copy) = (std::fs::read_to_string(path).ok()?, temp.join("npmrc"));
    let kept: String =
        text.lines().filter(|it| !is_credential(it)).flat_map(|it| [it, "\n"]).collect();
    // Only ever a new file, since an earlier process could have left a link here.
    let _ = std::fs::File::create_new(&copy)
        .and_then(|mut it| std::io::Write::write_all(&mut it, kept.as_bytes()));
    Some([set("NPM_CONFIG_USERCONFIG", copy), ("npm_config_userconfig".into(), None)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_a_key_with_a_value() {
        for line in [
            "//a.org/:_authToken=abc",
            "npmAuthToken: abc",
            "token = \"abc\"",
            "<password>abc</password>",
            "<add key=\"ClearTextPassword\" value=\"a\"/>",
            "index-url = https://me:abc@a.org",
        ] {
            assert!(is_credential(line), "{line}");
        }
        for line in [
            "global-credential-providers = [\"cargo:token\"]",
            "<password>${env.PASSWORD}</password>",
            "# token = abc",
            "registry=https://a.org",
        ] {
            assert!(!is_credential(line), "{line}");
        }
    }
}
