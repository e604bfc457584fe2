//! Which guarantees hold, on this machine and with these settings.

use ralph_model::Problem;
use ralph_model::text::list;
use serde::Serialize;

use super::policy::Policy;
use super::tier::{SCOPES_ABI, SOCKETS_ABI, TCP_ABI, TRUNCATE_ABI, Tier};
use crate::system;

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

pub(super) fn assess(tier: &Tier, policy: &Policy) -> Vec<Guarantee> {
    let (abi, is_landlock, is_open) =
        (system::landlock_abi(), *tier == Tier::Landlock, !tier.confines());
    let lacks_socket_rules = *tier != Tier::Seatbelt && abi < SOCKETS_ABI;
    let concealed: Vec<_> =
        policy.concealable().filter(|it| !(is_landlock && policy.may_write(it))).collect();
    let exposed = list(
        policy.hidden.iter().filter(|it| !concealed.contains(it)).map(|it| it.to_string_lossy()),
    );
    let lifted = list(policy.unprotected.iter().map(|it| it.to_string_lossy()));
    let listed = policy.hosts.is_some();
    vec![
        judge(
            "writes",
            "only the project, a temporary folder, package caches, the agent's state and what you add",
            &[
                (is_open, "agents can write whatever you can"),
                (
                    is_landlock && abi < TRUNCATE_ABI,
                    "any file of yours can be emptied, or have its permissions or times changed",
                ),
                (is_landlock, "the permissions and times of any file of yours can be changed"),
            ],
        ),
        judge(
            "planted code",
            if is_landlock {
                "undone and reported"
            } else {
                "prevented, or else undone and reported"
            },
            &[
                (*tier == Tier::Off, "hooks and settings can be changed"),
                (
                    is_open,
                    "changes to hooks and settings are undone, but an agent could defeat that",
                ),
                (!lifted.is_empty(), &format!("you have allowed changes to {lifted}")),
            ],
        ),
        judge(
            "secrets",
            "keys, credentials and other agents' logins are hidden, and secret variables withheld",
            &[
                (is_open, "agents can read whatever you can"),
                (
                    !exposed.is_empty(),
                    &format!("what lies in a writable folder can be read: {exposed}"),
                ),
            ],
        ),
        judge(
            "other processes",
            if lacks_socket_rules {
                "out of reach; before Linux 7.1, that takes refusing every Unix socket"
            } else {
                "no signals or tracing, and none of the host's sockets"
            },
            &[
                (is_open, "they can be signalled, and their sockets used"),
                (
                    lacks_socket_rules && !policy.sockets.is_empty(),
                    "before Linux 7.1, allowing one socket allows them all",
                ),
                (is_landlock && abi < SCOPES_ABI, "before Linux 6.12, they can be sent signals"),
            ],
        ),
        judge(
            "network",
            if listed { "only the listed hosts and the agent's provider" } else { Guarantee::OPEN },
            &[
                (
                    listed && (is_open || (is_landlock && abi < TCP_ABI)),
                    "nothing makes a program keep to the list",
                ),
                (
                    listed && is_landlock,
                    "a program that avoids the proxy is held to its port, on any host; a test's own server needs its port listed",
                ),
            ],
        ),
    ]
}

/// The first gap that applies is the one to tell of.
fn judge(name: &'static str, in_force: &str, gaps: &[(bool, &str)]) -> Guarantee {
    let gap = gaps.iter().find_map(|(applies, gap)| applies.then_some(*gap));
    Guarantee { name, holds: gap.is_none(), detail: gap.unwrap_or(in_force).to_owned() }
}

pub(super) fn require_all(tier: &Tier, guarantees: &[Guarantee]) -> Result<(), Problem> {
    let gaps: String = guarantees
        .iter()
        .filter(|it| !it.holds)
        .flat_map(|it| ["\n  ", it.name, ": ", &it.detail])
        .collect();
    if gaps.is_empty() {
        return Ok(());
    }
    let remedy = tier.remedy().unwrap_or_else(|| "Change the sandbox's settings.".to_owned());
    Err(Problem::new(
        format!(
            "the sandbox is strict, and not every guarantee holds with the tier `{tier}`:{gaps}"
        ),
        format!("{remedy} `--sandbox auto` runs with what there is."),
    ))
}
