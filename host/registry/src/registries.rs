//! The registries that this machine knows, and its copies of their signed documents.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ralph_model::Manifest;
use ralph_model::text::list;
use semver::VersionReq;
use serde::{Deserialize, Serialize};

use crate::error::{FileError, PluginError, RegistryError, Result};
use crate::files::{self, FORMAT};
use crate::rules::Rules;
use crate::vetted::{Address, Approval, Documents, Registry};

/// The file that lists the registries that the user has added.
const ADDED_FILE: &str = "registries.toml";

/// The registries in force: those that the user has added, and those that the rules name.
#[derive(Default)]
pub(crate) struct Registries {
    /// The plugins' directory in Ralph's home.
    directory: PathBuf,
    /// Every registry in force, by name.
    pub addresses: BTreeMap<String, Address>,
    /// The last fetched copy of each that has one. Copies are verified again whenever read.
    pub fetched: BTreeMap<String, Registry>,
}

/// The content of [`ADDED_FILE`].
#[derive(Serialize, Deserialize)]
struct Added {
    format: u32,
    registries: BTreeMap<String, Address>,
}

/// One registry's documents, in one file so that they change together.
#[derive(Serialize, Deserialize)]
struct RegistryCopy {
    format: u32,
    documents: Documents,
}

impl Registries {
    /// Reads the list of registries and their copies. It leaves out those that `rules` forbid.
    pub(crate) fn open(directory: &Path, rules: &Rules) -> Result<Self> {
        const HINT: &str = "Delete it, and run `ralph registry refresh`.";
        let mut this = Self {
            directory: directory.to_owned(),
            ..Self::default()
        };
        let mut addresses = this.added()?;
        addresses.retain(|name, _| Manifest::is_name(name) && rules.forbidding(name).is_none());
        addresses.extend(rules.registries());
        for (name, address) in &addresses {
            let file = copy_file(directory, name, address);
            if let Some(documents) = read_copy(&file, HINT)? {
                let registry = Registry::verify(name, address, documents)
                    .map_err(|error| FileError::BadCopy(file, error.into(), HINT))?;
                this.fetched.insert(name.clone(), registry);
            }
        }
        Ok(Self { addresses, ..this })
    }

    /// Reads the registries that the user has added.
    pub(crate) fn added(&self) -> Result<BTreeMap<String, Address>> {
        let file = self.directory.join(ADDED_FILE);
        let added: Option<Added> = files::read_toml(&file, "Correct it, or delete it.")?;
        Ok(added.map(|it| it.registries).unwrap_or_default())
    }

    pub(crate) fn save_added(&self, registries: BTreeMap<String, Address>) -> Result<()> {
        let added = Added {
            format: FORMAT,
            registries,
        };
        Ok(files::write_toml(&self.directory.join(ADDED_FILE), &added)?)
    }

    /// Returns the address of the registry `name`.
    pub(crate) fn address(&self, name: &str) -> Result<&Address, RegistryError> {
        self.addresses.get(name).ok_or_else(|| {
            let hint = if self.addresses.is_empty() {
                "`ralph registry add` adds one.".to_owned()
            } else {
                format!("The registries are {}.", list(self.addresses.keys()))
            };
            RegistryError::Unknown(name.to_owned(), hint)
        })
    }

    /// Puts a registry in force for this process. A copy left from before it was removed counts
    /// again, so that removing and adding a registry cannot roll it back.
    pub(crate) fn insert(&mut self, name: &str, address: &Address) -> Result<()> {
        let file = copy_file(&self.directory, name, address);
        if let Some(documents) = read_copy(&file, "Delete it.")?
            && let Ok(registry) = Registry::verify(name, address, documents)
        {
            self.fetched.insert(name.to_owned(), registry);
        }
        self.addresses.insert(name.to_owned(), address.clone());
        Ok(())
    }

    /// Replaces a registry's copy with newly fetched documents, if they verify and are fresh.
    pub(crate) fn update(&mut self, name: &str, documents: Documents) -> Result<()> {
        let registry = Registry::verify(name, self.address(name)?, documents)?;
        registry.check_freshness(self.fetched.get(name))?;
        write_copy(&self.directory, &registry)?;
        self.fetched.insert(name.to_owned(), registry);
        Ok(())
    }

    /// Chooses the version of the plugin `name` to install. An empty `registry` stands for any.
    pub(crate) fn choose(
        &self,
        name: &str,
        registry: &str,
        range: &VersionReq,
    ) -> Result<(&Registry, &Approval), PluginError> {
        let mut claimants = Vec::from_iter(self.fetched.values());
        claimants.retain(|it| registry.is_empty() || it.name == registry);
        claimants.retain(|it| it.versions_of(name).next().is_some());
        let owned_name = name.to_owned();
        match claimants[..] {
            [found] => Ok((found, found.best_version(name, range)?)),
            [] if self.addresses.is_empty() => Err(PluginError::NoRegistry(owned_name)),
            [] => Err(PluginError::Unlisted(owned_name)),
            _ => {
                let names = list(claimants.iter().map(|it| &it.name));
                Err(PluginError::Ambiguous(owned_name, names))
            }
        }
    }
}

/// Returns the path of a registry's copy in `directory`, which is Ralph's own or a mirror. The key
/// is part of it, since another key makes it another registry.
pub(crate) fn copy_file(directory: &Path, name: &str, address: &Address) -> PathBuf {
    let key = ralph_model::digest(address.key.trim());
    directory.join(format!("registries/{name}-{}.toml", &key[..12]))
}

/// Reads a copy's documents, without verifying them. `hint` is for a file that does not parse.
pub(crate) fn read_copy(file: &Path, hint: &'static str) -> Result<Option<Documents>> {
    Ok(files::read_toml::<RegistryCopy>(file, hint)?.map(|it| it.documents))
}

/// Writes a registry's copy into `directory`.
pub(crate) fn write_copy(directory: &Path, registry: &Registry) -> Result<()> {
    let copy = RegistryCopy {
        format: FORMAT,
        documents: registry.documents.clone(),
    };
    let file = copy_file(directory, &registry.name, &registry.address);
    Ok(files::write_toml(&file, &copy)?)
}
