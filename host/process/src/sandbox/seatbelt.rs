//! The profile for macOS's `sandbox-exec`.

use std::ffi::OsString;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::policy::Policy;
use super::shared_tmp::TMP;

const BASE: &str = include_str!("seatbelt.sb");
/// Whoever may write this directory keeps a login in the Keychain.
const KEYCHAINS: &str = "Library/Keychains";
const KEYCHAIN_SERVICES: &str = r#"(allow mach-lookup (global-name "com.apple.securityd.xpc") (global-name "com.apple.securityd"))
(allow ipc-posix-shm (ipc-posix-name "com.apple.AppleDatabaseChanged"))"#;
const OPEN_NETWORK: &str = r#"(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))"#;
/// For the proxy and a test's own servers. Seatbelt cannot tell those from the user's.
const LOOPBACK: &str = r#"(allow network-outbound (remote ip "localhost:*"))
(allow network-bind network-inbound (local ip "*:*"))"#;
const READ: &str = "allow file-read* file-read-data";
const WRITE: &str =
    "allow file-read* file-read-data file-write* network-bind network-inbound network-outbound";

/// The arguments of `sandbox-exec`, up to the program. Paths are parameters, so that no name can
/// become part of the profile. The last rule that fits decides.
pub(crate) fn arguments(policy: &Policy) -> Vec<OsString> {
    let (mut rules, mut arguments) = (vec![BASE.to_owned()], Vec::new());
    let mut add = |rule: &str, filter: &str, path: &Path| {
        let name = format!("P{}", arguments.len() / 2);
        rules.push(format!(
            "({rule} {})",
            filter.replace("PATH", &format!("(param \"{name}\")"))
        ));
        arguments.extend([
            "-D".into(),
            OsString::from_iter([format!("{name}=").as_ref(), path.as_os_str()]),
        ]);
    };
    let writable = policy.writable.iter().map(|it| (it, WRITE));
    let readable = policy.readable.iter().map(|it| (it, READ));
    let hidden = policy
        .concealable()
        .map(|it| (it, "deny file-read-data file-write*"));
    let mut layers: Vec<_> = writable.chain(readable).chain(hidden).collect();
    layers.sort();
    for (path, rule) in layers {
        add(rule, "(subpath PATH)", path);
        // Many tools list each directory above the one that they work in.
        if policy.closed.contains(path) {
            add(
                READ,
                "(require-all (subpath PATH) (vnode-type DIRECTORY))",
                path,
            );
        }
    }
    for path in policy.frozen() {
        add("deny file-write*", "(subpath PATH)", path);
        for directory in policy.movable_above(path) {
            add("deny file-write-unlink", "(literal PATH)", directory);
        }
    }
    if policy.may_write(&TMP) {
        sockets_in(&TMP, 2)
            .iter()
            .for_each(|it| add("deny network-outbound", "(literal PATH)", it));
    }
    policy
        .sockets
        .iter()
        .for_each(|it| add("allow network-outbound", "(subpath PATH)", it));

    if policy.writable.iter().any(|it| it.ends_with(KEYCHAINS)) {
        rules.push(KEYCHAIN_SERVICES.to_owned());
    }
    rules.push(
        if policy.hosts.is_none() {
            OPEN_NETWORK
        } else {
            LOOPBACK
        }
        .to_owned(),
    );
    [vec!["-p".into(), rules.join("\n").into()], arguments].concat()
}

/// The sockets of the user's programs, such as `ssh-agent` and tmux, down to a depth.
fn sockets_in(directory: &Path, depth: u32) -> Vec<PathBuf> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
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
    use crate::Protected;

    fn generated(policy: &Policy) -> String {
        let arguments: Vec<_> = arguments(policy)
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
        let policy = Policy {
            writable: vec!["/Users/a/p\")".into(), "/Users/a/.claude".into()],
            readable: vec!["/Users/a/.ralph/shelves".into()],
            hidden: vec!["/Users/a".into(), "/Users/a/.ralph".into()],
            closed: vec!["/Users/a".into()],
            protected: vec![vec![
                Protected::new("/Users/a/p\")/.git/hooks").frozen(true),
            ]],
            settings: vec![Protected::new("/Users/a/.claude/settings.json")],
            hosts: Some(vec!["pypi.org:443".parse().unwrap()]),
            ..Policy::default()
        };
        assert!(BASE.contains("(deny default)"));
        assert_eq!(
            generated(&policy),
            format!(
                r#"
(deny file-read-data file-write* (subpath /Users/a))
({READ} (require-all (subpath /Users/a) (vnode-type DIRECTORY)))
({WRITE} (subpath /Users/a/.claude))
(deny file-read-data file-write* (subpath /Users/a/.ralph))
({READ} (subpath /Users/a/.ralph/shelves))
({WRITE} (subpath /Users/a/p")))
(deny file-write* (subpath /Users/a/p")/.git/hooks))
(deny file-write-unlink (literal /Users/a/p")/.git))
(deny file-write* (subpath /Users/a/.claude/settings.json))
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
        let agent = Policy {
            writable: vec!["/Users/a/Library/Keychains".into()],
            ..Policy::default()
        };
        assert!(generated(&agent).contains("com.apple.securityd"));
        let check = generated(&Policy::default()) + BASE;
        assert!(!check.contains("com.apple.securityd") && check.contains(OPEN_NETWORK));
    }

    #[test]
    fn the_users_sockets_in_a_shared_folder_are_found() {
        let directory = tempfile::tempdir().unwrap();
        std::fs::create_dir(directory.path().join("ssh-a")).unwrap();
        std::fs::write(directory.path().join("plain"), "").unwrap();
        let socket = directory.path().join("ssh-a/agent");
        let _server = std::os::unix::net::UnixListener::bind(&socket).unwrap();
        assert_eq!(sockets_in(directory.path(), 2), [socket]);
    }
}
