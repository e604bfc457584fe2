//! The *tiers*, which are the means of confinement, and the kernel features that they rest on.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The first version of Landlock that governs truncating a file.
pub(crate) const TRUNCATE_ABI: u8 = 3;
/// The first version of Landlock that governs TCP ports.
pub(crate) const TCP_ABI: u8 = 4;
/// The first version of Landlock that governs signals and abstract Unix sockets.
pub(crate) const SCOPES_ABI: u8 = 6;
/// The first version of Landlock that governs Unix sockets with a path.
#[cfg(target_os = "linux")]
pub(crate) const SOCKETS_ABI: u8 = 9;

/// The means by which processes are confined.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tier {
    /// Linux namespaces, set up by the `bwrap` at this path. Landlock, where there is any, applies
    /// inside them too.
    Bubblewrap(PathBuf),
    /// Landlock and seccomp alone, with no namespaces.
    Landlock,
    /// The `sandbox-exec` of macOS.
    Seatbelt,
    /// No means works on this machine, so no agent and no check is run.
    Unavailable,
    /// The sandbox is turned off.
    Off,
}

/// What the kernel offers a sandbox in one project.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Kernel {
    /// The version of Landlock, or zero if it cannot be used.
    pub landlock_abi: u8,
    /// A directory on whose file system Landlock refuses what its rules allow. If there is one,
    /// Landlock is not used.
    #[serde(rename = "unfit_folder")]
    pub unsupported_dir: Option<PathBuf>,
    /// What guards other processes' Unix sockets.
    pub sockets: SocketGuard,
}

/// What keeps a sandbox from the Unix sockets of other processes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum SocketGuard {
    /// Landlock or Seatbelt.
    #[default]
    Kernel,
    /// The socket broker checks each connection, and makes it.
    Broker,
    /// The socket broker checks each connection, but has to leave it to the caller to make.
    BrokerCheckOnly,
    /// No Unix socket can be made, unless the user has allowed one.
    Refusal,
}

impl Tier {
    /// Whether this tier restricts processes at all.
    pub fn confines(&self) -> bool {
        !matches!(self, Self::Unavailable | Self::Off)
    }

    /// Whether processes get a mount namespace, in which paths can be covered and replaced.
    pub(crate) fn has_mounts(&self) -> bool {
        matches!(self, Self::Bubblewrap(_))
    }
}

impl Kernel {
    /// Returns a hint on how to get Landlock.
    pub(super) fn landlock_hint(&self) -> String {
        match &self.unsupported_dir {
            Some(directory) => format!(
                "Landlock fails on the file system of `{}`, as it does on WSL's `/mnt/c` \
                     and Docker Desktop's bind mounts; move that folder to a Linux file \
                     system.",
                directory.display()
            ),
            None => "Landlock needs Linux 5.19 or later, with that module enabled.".to_owned(),
        }
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Bubblewrap(_) => "bubblewrap",
            Self::Landlock => "landlock",
            Self::Seatbelt => "seatbelt",
            Self::Unavailable => "none",
            Self::Off => "off",
        })
    }
}
