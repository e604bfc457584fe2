//! Where keys, credentials, browser profiles and logins are kept.

use std::path::{Path, PathBuf};

use ralph_model::url_password;

use super::environment::{Change, set};
use super::paths::expand;
use super::policy::Policy;

/// One a line. Those under `~/.config` and `~/.local/share` are looked for in their XDG places too.
const SECRETS: &str = include_str!("secret_paths.txt");
/// Builds need these, so each is hidden only if it holds a credential.
const SETTINGS: [&str; 10] = [
    NPM_SETTINGS,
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
const NPM_SETTINGS: &str = "~/.npmrc";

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
    !line.starts_with(['#', ';'])
        && (url_password(&line).is_some()
            || ["_auth", "apikey", "authident", "password", "secret", "token"]
                .iter()
                .any(|it| line.contains(it)))
}

/// Where npm's settings are hidden, gives it a copy without the credentials: most packages need
/// none, but many a network has no other registry.
pub(super) fn npm_settings(policy: &Policy, temp: &Path) -> Option<Change> {
    let path = expand(NPM_SETTINGS.as_ref())
        .filter(|it| policy.hidden.contains(it) && !policy.readable.contains(it))?;
    let (text, copy) = (std::fs::read_to_string(path).ok()?, temp.join("npmrc"));
    let kept: String =
        text.lines().filter(|it| !is_credential(it)).flat_map(|it| [it, "\n"]).collect();
    // Only ever a new file, since an earlier process could have left a link here.
    let _ = std::fs::File::create_new(&copy)
        .and_then(|mut it| std::io::Write::write_all(&mut it, kept.as_bytes()));
    let is_own = ["NPM_CONFIG_USERCONFIG", "npm_config_userconfig"]
        .iter()
        .any(|it| std::env::var_os(it).is_some());
    (!is_own).then(|| set("NPM_CONFIG_USERCONFIG", copy))
}
