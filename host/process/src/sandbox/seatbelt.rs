//! The profile for macOS's `sandbox-exec`.

use std::ffi::OsString;
use std::path::Path;

use super::policy::Policy;

const BASE: &str = include_str!("seatbelt.sb");
/// Whoever may write this folder keeps a login in the Keychain.
const KEYCHAINS: &str = "Library/Keychains";
const KEYCHAIN_SERVICES: &str = r#"(allow mach-lookup (global-name "com.apple.SecurityServer") (global-name "com.apple.securityd.xpc") (global-name "com.apple.securityd"))
(allow ipc-posix-shm (ipc-posix-name "com.apple.AppleDatabaseChanged"))"#;
const OPEN_NETWORK: &str = r#"(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))"#;

/// The arguments of `sandbox-exec`, up to the program. Paths are parameters, so that no name can
/// become part of the profile. The last rule that fits decides.
pub(crate) fn arguments(policy: &Policy, proxy_port: Option<u16>) -> Vec<OsString> {
    let (mut rules, mut arguments) = (vec![BASE.to_owned()], Vec::new());
    let mut add = |rule: &str, filter: &str, path: &Path| {
        let name = format!("P{}", arguments.len() / 2);
        rules.push(format!("({rule} ({filter} (param \"{name}\")))"));
        arguments.extend([
            "-D".into(),
            OsString::from_iter([format!("{name}=").as_ref(), path.as_os_str()]),
        ]);
    };
    // The host's own sockets are seldom in a folder that the sandbox can write.
    let writable = policy.writable.iter().map(|it| {
        (it, "allow file-read* file-write* network-bind network-inbound network-outbound")
    });
    let readable = policy.readable.iter().map(|it| (it, "allow file-read*"));
    let hidden = policy.concealable().map(|it| (it, "deny file-read-data file-write*"));
    let mut layers: Vec<_> = writable.chain(readable).chain(hidden).collect();
    layers.sort();
    layers.into_iter().for_each(|(path, rule)| add(rule, "subpath", path));
    for path in policy.frozen() {
        add("deny file-write*", "subpath", path);
        policy
            .movable_above(path)
            .into_iter()
            .for_each(|it| add("deny file-write-unlink", "literal", it));
    }
    policy.sockets.iter().for_each(|it| add("allow network-outbound", "subpath", it));

    if policy.writable.iter().any(|it| it.ends_with(KEYCHAINS)) {
        rules.push(KEYCHAIN_SERVICES.to_owned());
    }
    if policy.hosts.is_none() {
        rules.push(OPEN_NETWORK.to_owned());
    }
    for port in proxy_port.into_iter().chain(policy.loopback_ports()) {
        rules.push(format!("(allow network-outbound (remote tcp \"localhost:{port}\"))"));
    }
    [vec!["-p".into(), rules.join("\n").into()], arguments].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Protected;

    fn generated(policy: &Policy, proxy_port: Option<u16>) -> String {
        let arguments: Vec<_> =
            arguments(policy, proxy_port).into_iter().map(|it| it.into_string().unwrap()).collect();
        let profile = &arguments[1];
        assert_eq!(profile.matches('(').count(), profile.matches(')').count());
        assert!(!profile.contains("/Users"), "paths are parameters");
        let parameters = arguments[2..].chunks(2).map(|it| it[1].split_once('=').unwrap());
        parameters.fold(profile.strip_prefix(BASE).unwrap().to_owned(), |text, (name, path)| {
            text.replace(&format!("(param \"{name}\")"), path)
        })
    }

    #[test]
    fn an_inner_rule_comes_after_the_one_that_it_overrides() {
        let policy = Policy {
            writable: vec!["/Users/a/p\")".into(), "/Users/a/.ralph/memory".into()],
            hidden: vec!["/Users/a/.ralph".into()],
            protected: vec![vec![Protected::new("/Users/a/p\")/.git/hooks").frozen(true)]],
            hosts: Some(vec!["localhost:5432".parse().unwrap(), "pypi.org:443".parse().unwrap()]),
            ..Policy::default()
        };
        assert!(BASE.contains("(deny default)"));
        assert_eq!(
            generated(&policy, Some(7000)),
            r#"
(deny file-read-data file-write* (subpath /Users/a/.ralph))
(allow file-read* file-write* network-bind network-inbound network-outbound (subpath /Users/a/.ralph/memory))
(allow file-read* file-write* network-bind network-inbound network-outbound (subpath /Users/a/p")))
(deny file-write* (subpath /Users/a/p")/.git/hooks))
(deny file-write-unlink (literal /Users/a/p")/.git))
(allow network-outbound (remote tcp "localhost:7000"))
(allow network-outbound (remote tcp "localhost:5432"))"#
        );
    }

    #[test]
    fn only_an_agent_that_keeps_its_login_there_reaches_the_keychain() {
        let agent =
            Policy { writable: vec!["/Users/a/Library/Keychains".into()], ..Policy::default() };
        assert!(generated(&agent, None).contains("com.apple.SecurityServer"));
        let check = generated(&Policy::default(), None) + BASE;
        assert!(!check.contains("com.apple.SecurityServer") && check.contains(OPEN_NETWORK));
    }
}
