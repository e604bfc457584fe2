//! The installed plugins' files, and the record of what the user has consented to.
//!
//! **Invariant:** a plugin is in the store only once the user has agreed to what it asks for.

use std::path::PathBuf;

use ralph_model::{Interface, PLUGIN_LIMIT};
use ralph_runtime::Plugin;
use serde::{Deserialize, Serialize};

use crate::error::{PluginError, Result};
use crate::fetch;
use crate::files::{self, FORMAT};
use crate::lock::{Candidate, Pin};
use crate::privileges::{Ceiling, Privilege, privileges};

/// The only place from which plugins that are not bundled load.
#[derive(Default)]
pub struct Store {
    /// The plugins' directory in Ralph's home, where no agent can write.
    pub(crate) directory: PathBuf,
    /// The project, to which the paths in its lock file are relative.
    pub(crate) project: PathBuf,
}

/// Whether the user has agreed to what a plugin asks for.
#[derive(Debug, PartialEq)]
pub enum Consent {
    /// The user has agreed to these bytes, or to a version that asked for as much.
    Given,
    /// The user has agreed to an earlier version, which lacked these privileges and interfaces.
    Outgrown(Vec<Privilege>, Vec<Interface>),
    /// The user has agreed to no version.
    Lacking,
}

/// What the user has agreed to, for a plugin of one name from one origin.
#[derive(Serialize, Deserialize)]
struct Agreement {
    format: u32,
    interfaces: Vec<Interface>,
    grants: Ceiling,
}

impl Store {
    /// Whether the bytes that a pin names have been installed.
    pub fn has(&self, pin: &Pin) -> bool {
        self.plugin_file(pin).exists()
    }

    /// Compares what a plugin asks for with what the user has agreed to.
    pub fn consent(&self, Candidate { plugin, pin }: &Candidate) -> Consent {
        if self.has(pin) {
            return Consent::Given;
        }
        let file = self.agreement_file(&plugin.manifest.name, pin);
        let Ok(Some(agreed)) = files::read_toml::<Agreement>(&file, "") else {
            return Consent::Lacking;
        };
        let mut new_privileges = privileges(&plugin.manifest);
        new_privileges.retain(|it| !agreed.grants.allows(it));
        let mut new_interfaces = plugin.interfaces.clone();
        new_interfaces.retain(|it| !agreed.interfaces.contains(it));
        if new_privileges.is_empty() && new_interfaces.is_empty() {
            Consent::Given
        } else {
            Consent::Outgrown(new_privileges, new_interfaces)
        }
    }

    /// Stores a plugin that the user has agreed to, and records that agreement.
    pub fn keep(&self, Candidate { plugin, pin }: &Candidate) -> Result<()> {
        let agreement = Agreement {
            format: FORMAT,
            interfaces: plugin.interfaces.clone(),
            grants: Ceiling::of(&privileges(&plugin.manifest)),
        };
        files::write_toml(&self.agreement_file(&plugin.manifest.name, pin), &agreement)?;
        Ok(files::write(&self.plugin_file(pin), plugin.bytes())?)
    }

    /// Removes a plugin and its agreement, so that no project loads it until the user agrees again.
    pub fn forget(&self, name: &str, pin: &Pin) -> Result<()> {
        for file in [self.agreement_file(name, pin), self.plugin_file(pin)] {
            if file.exists() {
                fs_err::remove_file(file)?;
            }
        }
        Ok(())
    }

    /// Reads an installed plugin, and checks it against its pin.
    pub(crate) fn load(&self, name: &str, pin: &Pin) -> Result<Plugin> {
        let bytes = fetch::file(&self.plugin_file(pin), PLUGIN_LIMIT)?
            .ok_or_else(|| PluginError::NotInstalled(name.to_owned()))?;
        let changed = |mismatch| PluginError::ChangedInStore(name.to_owned(), mismatch);
        pin.digest.check(&bytes).map_err(changed)?;
        pin.read_plugin(name, bytes)
    }

    fn plugin_file(&self, pin: &Pin) -> PathBuf {
        self.directory.join("store").join(pin.digest.file_name())
    }

    fn agreement_file(&self, name: &str, pin: &Pin) -> PathBuf {
        let origin = ralph_model::digest(pin.source.origin(&self.project));
        let file = format!("agreed/{name}-{}.toml", &origin[..16]);
        self.directory.join(file)
    }
}
