//! Translates sandbox rules into a Seatbelt profile, for the `sandbox-exec` of macOS.

use std::ffi::OsString;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::rules::SandboxRules;
use crate::files::list_dir;
use crate::paths::TMP;

/// The part of the profile that every process gets.
const BASE: &str = include_str!("seatbelt.sb");
/// The Keychain's directory. An agent that may write it keeps its login there, and so gets
/// [`KEYCHAIN_SERVICES`].
const KEYCHAINS: &str = "Library/Keychains";
/// The rules that open the Keychain's services.
const KEYCHAIN_SERVICES: &str = r#"(allow mach-lookup
  (global-name "com.apple.securityd.xpc") (global-name "com.apple.securityd"))
(allow ipc-posix-shm (ipc-posix-name "com.apple.AppleDatabaseChanged"))"#;
/// The network rules where there is no list of hosts.
const OPEN_NETWORK: &str = r#"(allow network-outbound
  (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))"#;
/// The network rules under a list of hosts: loopback, for the proxy and a test's own servers.
/// Seatbelt cannot tell those from the user's.
const LOOPBACK: &str = r#"(allow network-outbound (remote ip "localhost:*"))
(allow network-bind network-inbound (local ip "*:*"))"#;
/// The start of the rule for a hidden path.
const HIDE: &str = "deny file-read-data file-write*";
/// The start of the rule for a readable path.
const READ: &str = "allow file-read* file-read-data";
/// The start of the rule for a writable path, in which Unix sockets can be used too.
const WRITE: &str =
    "allow file-read* file-read-data file-write* network-bind network-inbound network-outbound";

/// Returns the arguments of `sandbox-exec`, up to the program. Paths are parameters, so that no
/// name can become part of the profile. The last rule that fits decides.
pub(crate) fn arguments(rules: &SandboxRules) -> Vec<OsString> {
    let mut profile = vec![BASE.to_owned()];
    let mut arguments = Vec::new();
    let mut add = |rule: &str, filter: &str, path: &Path| {
        let name = format!("P{}", arguments.len() / 2);
        let filter = filter.replace("PATH", &format!("(param \"{name}\")"));
        profile.push(format!("({rule} {filter})"));
        let definition = OsString::from_iter([format!("{name}=").as_ref(), path.as_os_str()]);
        arguments.extend(["-D".into(), definition]);
    };
    let writable = rules.writable.iter().map(|it| (it, WRITE));
    let readable = rules.readable.iter().map(|it| (it, READ));
    let hidden = rules.concealable().map(|it| (it, HIDE));
    let mut layers: Vec<_> = writable.chain(readable).chain(hidden).collect();
    layers.sort();
    for (path, rule) in layers {
        add(rule, "(subpath PATH)", path);
        // Many tools list each directory above the one that they work in.
        if rules.closed.contains(path) {
            let directories = "(require-all (subpath PATH) (vnode-type DIRECTORY))";
            add(READ, directories, path);
        }
    }
    for path in rules.frozen() {
        add("deny file-write*", "(subpath PATH)", path);
        for directory in rules.movable_above(path) {
            add("deny file-write-unlink", "(literal PATH)", directory);
        }
    }
    if rules.may_write(&TMP) {
        for socket in sockets_in(&TMP, 2) {
            add("deny network-outbound", "(literal PATH)", &socket);
        }
    }
    for socket in &rules.sockets {
        add("allow network-outbound", "(subpath PATH)", socket);
    }

    if rules.writable.iter().any(|it| it.ends_with(KEYCHAINS)) {
        profile.push(KEYCHAIN_SERVICES.to_owned());
    }
    match rules.hosts {
        Some(_) => profile.push(LOOPBACK.to_owned()),
        None => profile.push(OPEN_NETWORK.to_owned()),
    }
    [vec!["-p".into(), profile.join("\n").into()], arguments].concat()
}

/// Finds the sockets of the user's programs, such as `ssh-agent` and tmux, down to a depth.
fn sockets_in(directory: &Path, depth: u32) -> Vec<PathBuf> {
    let entries = list_dir(directory);
    let sockets = |entry: std::fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_socket() => vec![entry.path()],
        Ok(kind) if kind.is_dir() && depth > 0 => sockets_in(&entry.path(), depth - 1),
        _ => Vec::new(),
    };
    entries.flat_map(sockets).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox::protect::protected::Protected;

    fn generated(rules: &SandboxRules) -> String {
        let arguments: Vec<_> = arguments(rules)
            .into_iter()
            .map(|it| it.into_string().unwrap())
            .collect();
        let profile = &arguments[1];
        assert_eq!(profile.matches('(').count(), profile.matches(')').count());
        assert!(!profile.contains("/Users"), "paths are parameters");
        let parameters = arguments[2..]
            .chunks(2)
            .map(|it| it[1].split_once('=').unwrap());
        parameters.fold(
            profile.strip_prefix(BASE).unwrap().to_owned(),
            |text, (name, path)| text.replace(&format!("(param \"{name}\")"), path),
        )
    }

    #[test]
    fn an_inner_rule_comes_after_the_one_that_it_overrides_and_names_the_same_operation() {
        let rules = SandboxRules {
            writable: vec!["/Users/a/p\")".into(), "/Users/a/.agent".into()],
            readable: vec!["/Users/a/.ralph/shelves".into()],
            hidden: vec!["/Users/a".into(), "/Users/a/.ralph".into()],
            closed: vec!["/Users/a".into()],
            protected: vec![vec![
                Protected::new("/Users/a/p\")/.git/hooks").frozen(true),
            ]],
            settings: vec![Protected::new("/Users/a/.agent/settings.json")],
            hosts: Some(vec!["pypi.org:443".parse().unwrap()]),
            ..SandboxRules::default()
        };
        assert!(BASE.contains("(deny default)"));
        assert_eq!(
            generated(&rules),
            format!(
                r#"
(deny file-read-data file-write* (subpath /Users/a))
({READ} (require-all (subpath /Users/a) (vnode-type DIRECTORY)))
({WRITE} (subpath /Users/a/.agent))
(deny file-read-data file-write* (subpath /Users/a/.ralph))
({READ} (subpath /Users/a/.ralph/shelves))
({WRITE} (subpath /Users/a/p")))
(deny file-write* (subpath /Users/a/p")/.git/hooks))
(deny file-write-unlink (literal /Users/a/p")/.git))
(deny file-write* (subpath /Users/a/.agent/settings.json))
{LOOPBACK}"#
            )
        );
        assert!(
            [READ, WRITE]
                .iter()
                .all(|it| it.contains(" file-read-data"))
        );
    }

    #[test]
    fn only_an_agent_that_keeps_its_login_there_reaches_the_keychain() {
        let agent = SandboxRules {
            writable: vec!["/Users/a/Library/Keychains".into()],
            ..SandboxRules::default()
        };
        assert!(generated(&agent).contains("com.apple.securityd"));
        let check = generated(&SandboxRules::default()) + BASE;
        assert!(!check.contains("com.apple.securityd") && check.contains(OPEN_NETWORK));
    }

    #[test]
    fn the_users_sockets_in_a_shared_directory_are_found() {
        let directory = tempfile::tempdir().unwrap();
        std::fs::create_dir(directory.path().join("ssh-a")).unwrap();
        std::fs::write(directory.path().join("plain"), "").unwrap();
        let socket = directory.path().join("ssh-a/agent");
        let _server = std::os::unix::net::UnixListener::bind(&socket).unwrap();
        assert_eq!(sockets_in(directory.path(), 2), [socket]);
    }
}
