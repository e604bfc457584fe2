//! The means of confinement, and which of them this machine has.

use std::fmt;
use std::path::{Path, PathBuf};

use ralph_model::{Diagnostic, SandboxMode, SandboxSettings};
use serde::{Deserialize, Serialize};

use crate::system;

/// The versions of Landlock that first govern each of these.
pub(crate) const TRUNCATE_ABI: u8 = 3;
pub(crate) const TCP_ABI: u8 = 4;
pub(crate) const SCOPES_ABI: u8 = 6;
#[cfg(target_os = "linux")]
pub(crate) const SOCKETS_ABI: u8 = 9;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tier {
    /// With the program's path. Landlock, where there is any, applies inside it too.
    Bubblewrap(PathBuf),
    Landlock,
    Seatbelt,
    /// This machine has no means, so no agent and no check is run.
    Unavailable,
    /// The user turned it off.
    Off,
}

/// What the kernel offers a sandbox in one project.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Kernel {
    /// Zero without Landlock.
    pub landlock_abi: u8,
    /// A directory on whose file system Landlock refuses what its rules allow, so that it is not used.
    #[serde(rename = "unfit_folder")]
    pub unfit_dir: Option<PathBuf>,
    pub sockets: SocketGuard,
}

/// What keeps a sandbox from the Unix sockets of other processes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum SocketGuard {
    /// Landlock or Seatbelt.
    #[default]
    Kernel,
    /// The keeper checks each connection, and makes it.
    Keeper,
    /// The keeper checks each connection, but has to leave it to the caller.
    KeeperCheckOnly,
    /// No Unix socket can be made, unless the user has allowed one.
    Refusal,
}

impl Tier {
    pub(super) fn choose(
        settings: &SandboxSettings,
        work_tree: &Path,
        kernel: &Kernel,
    ) -> Result<Self, Diagnostic> {
        let has_landlock = kernel.landlock_abi > 0;
        match settings.mode {
            SandboxMode::Off => Ok(Self::Off),
            SandboxMode::Landlock if has_landlock => Ok(Self::Landlock),
            SandboxMode::Landlock => Err(Diagnostic::new(
                "this machine has no Landlock that works here",
                format!(
                    "{} `--sandbox auto` takes what there is.",
                    kernel.landlock_hint()
                ),
            )),
            SandboxMode::Auto | SandboxMode::Strict => {
                let fallback = if has_landlock {
                    Self::Landlock
                } else {
                    Self::Unavailable
                };
                Ok(system::strongest(work_tree, settings.network.is_some()).unwrap_or(fallback))
            }
        }
    }

    pub fn confines(&self) -> bool {
        !matches!(self, Self::Unavailable | Self::Off)
    }

    /// How to get a stronger one, if there is any.
    pub fn hint(&self) -> Option<String> {
        matches!(self, Self::Landlock | Self::Unavailable | Self::Off)
            .then(|| system::obstacle().unwrap_or_else(|| "Use the mode `auto`.".to_owned()))
    }
}

impl Kernel {
    /// How to get Landlock.
    pub(super) fn landlock_hint(&self) -> String {
        match &self.unfit_dir {
            Some(directory) => format!(
                "Landlock fails on the file system of `{}`, as it does on WSL's `/mnt/c` and Docker Desktop's bind mounts; move that folder to a Linux file system.",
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
