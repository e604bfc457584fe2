//! Which forge an address is, and which token goes there.

use std::collections::BTreeMap;

use ralph_config::ForgeSettings;
use ralph_model::{Diagnostic, ForgeHosting};

use super::RUNTIME;
use crate::forge::address::Address;
use crate::forge::programs::token_in;
use crate::forge::site::{Finder, UserPrograms};

/// A user who has logged in to two hosts with `gh`, and whose `glab` has one token for any host.
struct Logins;

impl UserPrograms for Logins {
    fn login(&self, hosting: &ForgeHosting, host: &str) -> Option<String> {
        let has_one = match hosting.login.first()?.as_str() {
            "gh" => ["github.com", "ghe.example"].contains(&host),
            _ => true,
        };
        has_one.then(|| "login".to_owned())
    }

    fn ssh_host(&self, name: &str) -> Option<String> {
        Some(
            if name == "work" {
                "ssh.github.com"
            } else {
                name
            }
            .to_owned(),
        )
    }
}

/// Returns the plugin, the API, the repository and the token's variable, or else the error.
/// `setup` has words such as `--NAME` for `--forge`, and `VARIABLE` or `VARIABLE=VALUE`.
fn find(address: &str, setup: &str) -> String {
    let settings = "
        'work.example' = { plugin = 'gitea', api_key_env = 'WORK_TOKEN' }
        'sub.example' = { plugin = 'gitlab', base_url = 'https://sub.example/lab/api/v4/' }
        'port.example:8443' = { plugin = 'gitea' }
        'own.example' = { plugin = 'gitea', api_key_env = 'FORGEJO_TOKEN' }";
    let settings: BTreeMap<String, ForgeSettings> = toml::from_str(settings).unwrap();
    let words = || setup.split(' ');
    let finder = Finder {
        manifests: RUNTIME.catalog().plugins().map(|it| &it.manifest).collect(),
        settings: &settings,
        named: words().find_map(|word| word.strip_prefix("--")),
        variable: &|name| {
            let mut pairs = words().map(|word| word.split_once('=').unwrap_or((word, "set")));
            Some(pairs.find(|it| it.0 == name)?.1.to_owned())
        },
        programs: &Logins,
    };
    let describe = || -> Result<String, Diagnostic> {
        let site = finder.find(Address::parse(address)?)?;
        let token = finder.token(&site)?;
        let source = token.variable.unwrap_or(token.value);
        let plugin = &site.manifest.name;
        Ok(format!(
            "{plugin} {} {} {source}",
            site.api, site.repository
        ))
    };
    describe().unwrap_or_else(|error| error.in_sentences())
}

#[test]
fn every_spelling_of_a_remote_finds_its_repository() {
    for address in [
        "https://github.com/o/r",
        "https://GitHub.com/o/r.git/",
        "https://me:secret@www.github.com:443/o/r.git",
        "http://github.com/o/r.git",
        "git@github.com:o/r.git",
        "github.com:/o/r",
        "git://github.com/o/r.git",
        "ssh://git@ssh.github.com:443/o/r.git",
        "git@work:o/r.git",
    ] {
        let expected = "github https://api.github.com o/r GITHUB_TOKEN";
        assert_eq!(find(address, "GITHUB_TOKEN"), expected, "{address}");
    }
}

#[test]
fn a_host_gets_the_token_that_is_for_it() {
    let cases = "
        git@github.com:o/r | | github https://api.github.com o/r login
        git@ghe.example:o/r | GITHUB_TOKEN | github https://ghe.example/api/v3 o/r login
        git@ghe.example:o/r | GH_ENTERPRISE_TOKEN | github https://ghe.example/api/v3 o/r login
        git@a.ghe.com:o/r | GH_TOKEN | github https://api.a.ghe.com o/r GH_TOKEN
        git@x.example:o/r | --github GH_ENTERPRISE_TOKEN \
            | github https://x.example/api/v3 o/r GH_ENTERPRISE_TOKEN
        https://x.example/o/r | GITHUB_TOKEN GITHUB_SERVER_URL=https://x.example \
            | github https://x.example/api/v3 o/r GITHUB_TOKEN
        git@gitlab.com:g/sub/r.git | GITLAB_TOKEN \
            | gitlab https://gitlab.com/api/v4 g/sub/r GITLAB_TOKEN
        ssh://git@x.example:2222/g/r | GITLAB_TOKEN GITLAB_HOST=x.example \
            | gitlab https://x.example/api/v4 g/r GITLAB_TOKEN
        https://sub.example/lab/g/s/r | GITLAB_TOKEN \
            | gitlab https://sub.example/lab/api/v4 g/s/r GITLAB_TOKEN
        git@sub.example:lab/r | GITLAB_TOKEN \
            | gitlab https://sub.example/lab/api/v4 lab/r GITLAB_TOKEN
        https://codeberg.org/o/r | GITEA_TOKEN | gitea https://codeberg.org/api/v1 o/r GITEA_TOKEN
        https://x.example:3000/git/o/r | --gitea GITEA_TOKEN \
            | gitea https://x.example:3000/git/api/v1 o/r GITEA_TOKEN
        http://[::1]:3000/o/r | --gitea GITEA_TOKEN | gitea http://[::1]:3000/api/v1 o/r GITEA_TOKEN
        git@port.example:o/r | GITEA_TOKEN | gitea https://port.example:8443/api/v1 o/r GITEA_TOKEN
        git@work.example:o/r | GITEA_TOKEN WORK_TOKEN \
            | gitea https://work.example/api/v1 o/r WORK_TOKEN";
    for case in cases.trim().lines() {
        let parts = Vec::from_iter(case.split('|').map(str::trim));
        assert_eq!(find(parts[0], parts[1]), parts[2], "{case}");
    }
}

#[test]
fn a_remote_cannot_draw_a_token_to_another_host() {
    let cases = "
        https://github.com.x.example/o/r | GITHUB_TOKEN | cannot tell which forge
        https://github.com@x.example/o/r | GITHUB_TOKEN | `[forges.\"x.example\"]`
        https://x.example/github.com/r | GITHUB_TOKEN GH_ENTERPRISE_TOKEN | cannot tell
        https://github.com:8443/o/r | GITHUB_TOKEN | cannot tell
        https://gitlab.x.example/o/r | GITLAB_TOKEN | cannot tell
        http://127.0.0.1:1/o/r | GITHUB_TOKEN GITEA_TOKEN | cannot tell
        https://port.example/o/r | GITEA_TOKEN | cannot tell
        https://x.example/o/r | --github GITHUB_TOKEN | Set `GH_ENTERPRISE_TOKEN` or
        https://x.example/o/r | --gitlab GITLAB_TOKEN GITLAB_HOST=y.example | no token
        https://codeberg.org/o/r | GITEA_TOKEN GITEA_SERVER_URL=https://y.example | no token
        https://codeberg.org/o/r | FORGEJO_TOKEN | Set `GITEA_TOKEN`.
        https://work.example/o/r | GITEA_TOKEN | Set `WORK_TOKEN`.
        https://github.com/o/r | --gitea GITEA_TOKEN | is `github`, not `gitea`
        http://x.example/o/r | --gitea GITEA_TOKEN | plain HTTP
        https://x.example/o/r | --hub | no forge named `hub`
        https://github.com/o | GITHUB_TOKEN | does not name a repository
        https://github.com/o/r/x | GITHUB_TOKEN | does not name a repository
        git@github.com:o/..%2F..%2Fuser | GITHUB_TOKEN | not that of a repository
        ssh://-oProxyCommand=x/o/r | | not that of a repository
        ../remote:1.git | --gitea GITEA_TOKEN | not that of a repository
        file:///srv/o/r.git | --gitea GITEA_TOKEN | not that of a repository";
    for case in cases.trim().lines() {
        let parts = Vec::from_iter(case.split('|').map(str::trim));
        let found = find(parts[0], parts[1]);
        assert!(found.contains(parts[2]), "{case}: {found}");
    }
}

#[test]
fn a_login_is_a_bare_token_or_a_credential_helpers_answer() {
    for (printed, token) in [
        ("gho_1\n", Some("gho_1")),
        (
            "capability[]=authtype\npassword=a=b\nusername=me\n",
            Some("a=b"),
        ),
        ("\n", None),
        ("You are not logged in.\n", None),
    ] {
        assert_eq!(token_in(printed), token);
    }
}
