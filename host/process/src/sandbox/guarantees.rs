//! Which guarantees hold, on this machine and with these settings.

use std::path::PathBuf;

use ralph_model::Diagnostic;
use ralph_model::text::list;
use serde::Serialize;

use super::policy::Policy;
use super::shared_tmp;
use super::tier::{Kernel, SCOPES_ABI, SocketGuard, TCP_ABI, TRUNCATE_ABI, Tier};

#[derive(Debug, Clone, Serialize)]
pub struct Guarantee {
    pub name: &'static str,
    pub holds: bool,
    /// What is in force or, if it does not hold, what gets through.
    pub detail: String,
}

impl Guarantee {
    /// The detail of the network, where no list is asked for.
    pub const OPEN: &str = "open";
}

/// `policy` is resolved.
pub(super) fn assess(tier: &Tier, kernel: &Kernel, policy: &Policy) -> Vec<Guarantee> {
    let abi = kernel.landlock_abi;
    let is_landlock = *tier == Tier::Landlock;
    let names = |paths: Vec<&PathBuf>| list(paths.iter().map(|it| it.to_string_lossy()));
    let concealed: Vec<_> = policy
        .concealable()
        .filter(|it| !(is_landlock && policy.may_write(it)))
        .collect();
    let exposed = names(
        policy
            .hidden
            .iter()
            .filter(|it| !concealed.contains(it))
            .collect(),
    );
    let unconfined = names(policy.unprotected.iter().collect());
    let is_home_open = policy
        .user_home
        .as_ref()
        .is_none_or(|it| policy.readable.contains(it));
    let shares_tmp = !matches!(tier, Tier::Bubblewrap(_)) && policy.may_write(&shared_tmp::TMP);
    let is_listed = policy.hosts.is_some();
    let judge = |name, in_force: &str, unconfined: &str, gaps: &[(bool, &str)]| {
        let gaps = gaps
            .iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, gap)| *gap);
        let gaps = if tier.confines() {
            Vec::from_iter(gaps).join("; ")
        } else {
            unconfined.to_owned()
        };
        let holds = gaps.is_empty();
        Guarantee {
            name,
            holds,
            detail: if holds { in_force.to_owned() } else { gaps },
        }
    };
    vec![
        judge(
            "writes",
            "only the project, temporary folders, package caches, the agent's state and what you add",
            "agents can write whatever you can",
            &[
                (
                    is_landlock,
                    "the permissions and times of any file of yours can be changed",
                ),
                (
                    is_landlock && abi < TRUNCATE_ABI,
                    "any file of yours can be emptied",
                ),
                (shares_tmp, "`/tmp` is shared with your other programs"),
                (is_landlock, "your terminals and `/dev/shm` can be opened"),
            ],
        ),
        judge(
            "planted code",
            if is_landlock {
                "undone and reported"
            } else {
                "prevented, or else undone and reported"
            },
            "hooks and settings can be changed",
            &[(
                !unconfined.is_empty(),
                &format!("you have allowed changes to {unconfined}"),
            )],
        ),
        judge(
            "secrets",
            "your home folder is closed but for toolchains, and secret variables are withheld",
            "agents can read whatever you can",
            &[
                (
                    is_home_open,
                    "your home folder is open, but for the usual places of keys",
                ),
                (
                    !exposed.is_empty(),
                    &format!("what lies in a writable folder can be read: {exposed}"),
                ),
            ],
        ),
        judge(
            "other processes",
            "no signals or tracing, and none of their sockets",
            "they can be signalled, and their sockets used",
            &[
                (
                    is_landlock && abi < SCOPES_ABI,
                    "before Linux 6.12, they can be sent signals",
                ),
                (
                    kernel.sockets == SocketGuard::KeeperCheckOnly,
                    "without `CAP_SYS_PTRACE`, a program that races the check of an address can reach their sockets",
                ),
                (
                    kernel.sockets == SocketGuard::Refusal && !policy.sockets.is_empty(),
                    "on this machine, allowing one socket allows them all",
                ),
                (
                    *tier == Tier::Seatbelt && shares_tmp,
                    "a socket that they open in `/tmp` after a command has started can be reached",
                ),
            ],
        ),
        judge(
            "network",
            if is_listed {
                "only the listed hosts and the agent's provider"
            } else {
                Guarantee::OPEN
            },
            if is_listed {
                "nothing makes a program keep to the list"
            } else {
                ""
            },
            &[
                (
                    is_listed && is_landlock && abi < TCP_ABI,
                    "nothing makes a program keep to the list",
                ),
                (
                    is_listed && is_landlock && abi >= TCP_ABI,
                    "a program that avoids the proxy is held to its port, on any host; a test's own server needs its port listed",
                ),
                (
                    is_listed && *tier == Tier::Seatbelt,
                    "every service on loopback can be reached",
                ),
            ],
        ),
    ]
}

pub(super) fn require_all(tier: &Tier, guarantees: &[Guarantee]) -> Result<(), Diagnostic> {
    let gaps: String = guarantees
        .iter()
        .filter(|it| !it.holds)
        .flat_map(|it| ["\n  ", it.name, ": ", &it.detail])
        .collect();
    if gaps.is_empty() {
        return Ok(());
    }
    let hint = tier
        .hint()
        .unwrap_or_else(|| "Change the sandbox's settings.".to_owned());
    Err(Diagnostic::new(
        format!(
            "the sandbox is strict, and not every guarantee holds with the tier `{tier}`:{gaps}"
        ),
        format!("{hint} `--sandbox auto` runs with what there is."),
    ))
}
