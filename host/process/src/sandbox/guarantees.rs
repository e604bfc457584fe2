//! Reports which of the sandbox's guarantees hold, on this machine and with these settings, and
//! what it cannot offer.

use std::path::PathBuf;

use ralph_model::text::list;
use serde::Serialize;

use super::rules::SandboxRules;
use super::shared_tmp;
use super::tier::{Kernel, SCOPES_ABI, SocketGuard, TCP_ABI, TRUNCATE_ABI, Tier};
use crate::paths::TMP;

/// One of the sandbox's promises, and whether it is kept.
#[derive(Debug, Clone, Serialize)]
pub struct Guarantee {
    /// The subject, such as `writes` or `network`.
    pub name: &'static str,
    /// Whether the promise is kept in full.
    pub holds: bool,
    /// What is in force or, if it does not hold, what gets through.
    pub detail: String,
}

impl Guarantee {
    /// The detail of the `network` guarantee when the settings have no list of hosts.
    pub const OPEN: &str = "open";
}

/// Assesses each guarantee. `rules` have to be resolved.
pub(super) fn assess(tier: &Tier, kernel: &Kernel, rules: &SandboxRules) -> Vec<Guarantee> {
    let subject = Subject {
        tier,
        kernel,
        rules,
    };
    vec![
        subject.writes(),
        subject.planted_code(),
        subject.secrets(),
        subject.other_processes(),
        subject.network(),
    ]
}

/// The sandbox that is being assessed. Each guarantee has a method that lists its gaps.
struct Subject<'a> {
    tier: &'a Tier,
    kernel: &'a Kernel,
    rules: &'a SandboxRules,
}

impl Subject<'_> {
    fn writes(&self) -> Guarantee {
        const IN_FORCE: &str = "only the project, temporary folders, package caches, \
            the agent's state and what you add";
        let mut gaps = Vec::new();
        if self.is_landlock() {
            gaps.push("the permissions and times of any file of yours can be changed");
        }
        if self.is_landlock() && self.kernel.landlock_abi < TRUNCATE_ABI {
            gaps.push("any file of yours can be emptied");
        }
        if self.shares_tmp() {
            gaps.push("`/tmp` is shared with your other programs");
        }
        if self.is_landlock() {
            gaps.push("your terminals and `/dev/shm` can be opened");
        }
        let unconfined = "agents can write whatever you can";
        self.conclude("writes", IN_FORCE, unconfined, &gaps)
    }

    fn planted_code(&self) -> Guarantee {
        let in_force = match self.tier {
            Tier::Landlock => "undone and reported",
            _ => "prevented, or else undone and reported",
        };
        let exempt = names(self.rules.unprotected.iter());
        let gap = format!("you have allowed changes to {exempt}");
        let gaps = (!exempt.is_empty()).then_some(gap.as_str());
        let unconfined = "hooks and settings can be changed";
        self.conclude("planted code", in_force, unconfined, gaps.as_slice())
    }

    fn secrets(&self) -> Guarantee {
        const IN_FORCE: &str =
            "your home folder is closed but for toolchains, and secret variables are withheld";
        let rules = self.rules;
        let mut gaps = Vec::new();
        let home = rules.user_home.as_ref();
        if home.is_none_or(|it| rules.readable.contains(it)) {
            gaps.push("your home folder is open, but for the usual places of keys");
        }
        // Landlock cannot hide anything inside a directory that it lets be written.
        let can_hide = |path: &&PathBuf| !(self.is_landlock() && rules.may_write(path));
        let concealed = Vec::from_iter(rules.concealable().filter(can_hide));
        let exposed = names(rules.hidden.iter().filter(|it| !concealed.contains(it)));
        let gap = format!("what lies in a writable folder can be read: {exposed}");
        if !exposed.is_empty() {
            gaps.push(&gap);
        }
        let unconfined = "agents can read whatever you can";
        self.conclude("secrets", IN_FORCE, unconfined, &gaps)
    }

    fn other_processes(&self) -> Guarantee {
        let mut gaps = Vec::new();
        if self.is_landlock() && self.kernel.landlock_abi < SCOPES_ABI {
            gaps.push("before Linux 6.12, they can be sent signals");
        }
        if self.kernel.sockets == SocketGuard::BrokerCheckOnly {
            gaps.push(
                "without `CAP_SYS_PTRACE`, a program that races the check of an address \
                 can reach their sockets",
            );
        }
        if self.kernel.sockets == SocketGuard::Refusal && !self.rules.sockets.is_empty() {
            gaps.push("on this machine, allowing one socket allows them all");
        }
        if *self.tier == Tier::Seatbelt && self.shares_tmp() {
            gaps.push(
                "a socket that they open in `/tmp` after a command has started can be reached",
            );
        }
        let in_force = "no signals or tracing, and none of their sockets";
        let unconfined = "they can be signalled, and their sockets used";
        self.conclude("other processes", in_force, unconfined, &gaps)
    }

    fn network(&self) -> Guarantee {
        const UNENFORCED: &str = "nothing makes a program keep to the list";
        if self.rules.hosts.is_none() {
            return self.conclude("network", Guarantee::OPEN, "", &[]);
        }
        let gap = match self.tier {
            Tier::Landlock if self.kernel.landlock_abi < TCP_ABI => Some(UNENFORCED),
            Tier::Landlock => Some(
                "a program that avoids the proxy is held to its port, on any host; a \
                     test's own server needs its port listed",
            ),
            Tier::Seatbelt => Some("every service on loopback can be reached"),
            _ => None,
        };
        let in_force = "only the listed hosts and the agent's provider";
        self.conclude("network", in_force, UNENFORCED, gap.as_slice())
    }

    /// Builds a guarantee that holds if it has no gaps. `unconfined` is its gap where nothing
    /// confines.
    fn conclude(
        &self,
        name: &'static str,
        in_force: &str,
        unconfined: &str,
        gaps: &[&str],
    ) -> Guarantee {
        let gaps = if self.tier.confines() {
            gaps.join("; ")
        } else {
            unconfined.to_owned()
        };
        let holds = gaps.is_empty();
        let detail = if holds { in_force.to_owned() } else { gaps };
        Guarantee {
            name,
            holds,
            detail,
        }
    }

    fn is_landlock(&self) -> bool {
        *self.tier == Tier::Landlock
    }

    /// Whether processes write the machine's own `/tmp`.
    fn shares_tmp(&self) -> bool {
        !self.tier.has_mounts() && self.rules.may_write(&TMP)
    }
}

/// Lists paths for a message.
fn names<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> String {
    list(paths.map(|it| it.to_string_lossy()))
}

/// Describes what ordinary tools can do on other machines, and cannot in this sandbox.
pub(super) fn shortcomings(tier: &Tier, kernel: &Kernel, rules: &SandboxRules) -> Vec<String> {
    const NO_SOCKETS: &str = "this machine cannot tell the sandbox's Unix sockets from others, \
        so none can be made; `sandbox.sockets = [\"/\"]` allows them all";
    let mut found = Vec::new();
    if tier.confines() && kernel.sockets == SocketGuard::Refusal && rules.sockets.is_empty() {
        found.push(NO_SOCKETS.to_owned());
    }
    if matches!(tier, Tier::Landlock | Tier::Seatbelt) && !rules.may_write(&TMP) {
        let obstacle = shared_tmp::obstacle(rules).unwrap_or_default();
        let obstacle = obstacle.display();
        found.push(format!(
            "`/tmp` is read-only, since `{obstacle}` lies in it; `TMPDIR` can be written"
        ));
    }
    found
}
