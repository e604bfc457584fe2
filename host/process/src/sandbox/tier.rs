//! The means of confinement, and which of them this machine has.

use std::fmt;
use std::path::{Path, PathBuf};

use ralph_model::{Problem, SandboxMode, SandboxSettings};
use serde::{Deserialize, Serialize};

use crate::system;

/// The versions of Landlock that first govern each of these.
pub(crate) const TRUNCATE_ABI: u8 = 3;
pub(crate) const TCP_ABI: u8 = 4;
pub(crate) const SCOPES_ABI: u8 = 6;
pub(crate) const SOCKETS_ABI: u8 = 9;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tier {
    /// With the program's path. Landlock, where there is any, applies inside it too.
    Bubblewrap(PathBuf),
    Landlock,
    Seatbelt,
    /// This machine has no means. Protected files are still put back, and variables withheld.
    Unavailable,
    /// The user turned it off.
    Off,
}

impl Tier {
    pub(super) fn choose(settings: &SandboxSettings, work_tree: &Path) -> Result<Self, Problem> {
        match settings.mode {
            SandboxMode::Off => Ok(Self::Off),
            SandboxMode::Landlock if system::has_landlock() => Ok(Self::Landlock),
            SandboxMode::Landlock => Err(Problem::new(
                "this machine has no Landlock",
                "It needs Linux 5.19 or later, with Landlock enabled. `--sandbox auto` takes what there is.",
            )),
            SandboxMode::Auto | SandboxMode::Strict => {
                let fallback =
                    || if system::has_landlock() { Self::Landlock } else { Self::Unavailable };
                Ok(system::strongest(work_tree, settings.network.is_some())
                    .unwrap_or_else(|_| fallback()))
            }
        }
    }

    pub fn confines(&self) -> bool {
        !matches!(self, Self::Unavailable | Self::Off)
    }

    /// How to get a stronger one, if there is any.
    pub fn remedy(&self) -> Option<String> {
        matches!(self, Self::Landlock | Self::Unavailable | Self::Off)
            .then(|| system::obstacle().unwrap_or_else(|| "Use the mode `auto`.".to_owned()))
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
