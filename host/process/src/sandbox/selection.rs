//! Chooses the tier that works on this machine, and says how to get a stronger one.

use std::path::Path;

use ralph_model::{SandboxMode, SandboxSettings};

use super::tier::{Kernel, Tier};
use crate::error::SandboxError;
use crate::system;

/// Probes the machine, and returns the tier that the settings ask for, with the kernel's features.
pub(super) fn choose(
    settings: &SandboxSettings,
    work_tree: &Path,
    ralph_home: &Path,
) -> Result<(Tier, Kernel), SandboxError> {
    if settings.mode == SandboxMode::Off {
        return Ok((Tier::Off, Kernel::default()));
    }
    let kernel = system::kernel(&[work_tree, ralph_home]);
    let has_landlock = kernel.landlock_abi > 0;
    let tier = match settings.mode {
        SandboxMode::Landlock if has_landlock => Tier::Landlock,
        SandboxMode::Landlock => {
            let hint = kernel.landlock_hint();
            return Err(SandboxError::NoLandlock { hint });
        }
        _ => match system::strongest(work_tree, settings.network.is_some()) {
            Ok(tier) => tier,
            Err(_) if has_landlock => Tier::Landlock,
            Err(_) => Tier::Unavailable,
        },
    };
    tracing::debug!(%tier, ?kernel, "chose the sandbox's tier");
    Ok((tier, kernel))
}

impl Tier {
    /// Returns a hint on how to get a stronger tier, if there is one.
    pub fn hint(&self) -> Option<String> {
        if matches!(self, Self::Bubblewrap(_) | Self::Seatbelt) {
            return None;
        }
        let error = system::probe_error();
        Some(error.map_or("Use the mode `auto`.".to_owned(), |it| it.to_string()))
    }
}
