//! The registries that this machine knows, and its copies of their signed documents.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ralph_model::Manifest;
use ralph_model::text::list;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::error::{FetchError, FileError, PluginError, RegistryError, Result};
use crate::files::{self, FORMAT};
use crate::revocations::Revocations;
use crate::rules::Rules;
use crate::vetted::{Address, Documents, Registry};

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
    /// Every revocation that has been seen, from these registries or any other.
    seen: Revocations,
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
            seen: Revocations::read(directory)?,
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
            } else if let Some(registry) = latest_copy(directory, name, address) {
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
        if let Some(registry) = latest_copy(&self.directory, name, address) {
            self.seen.remember(&registry, &self.directory)?;
            self.fetched.insert(name.to_owned(), registry);
        }
        self.addresses.insert(name.to_owned(), address.clone());
        Ok(())
    }

    /// Replaces a registry's copy with newly fetched documents, if they verify and are fresh.
    pub(crate) fn update(&mut self, name: &str, documents: Documents) -> Result<()> {
        let registry = Registry::verify(name, self.address(name)?, documents)?;
        self.remember(name)?;
        let known = self.fetched.get(name);
        if let Some(defect) = known.and_then(|it| registry.rollback_from(it)) {
            return Err(defect.of(name).into());
        }
        // A revocation holds even if the index that has it has expired.
        self.seen.remember(&registry, &self.directory)?;
        registry.check_expiry()?;
        write_copy(&self.directory, &registry)?;
        self.fetched.insert(name.to_owned(), registry);
        Ok(())
    }

    /// Puts the revocations in a registry's copy on record, before the copy ceases to count.
    pub(crate) fn remember(&mut self, name: &str) -> Result<()> {
        match self.fetched.get(name) {
            Some(registry) => self.seen.remember(registry, &self.directory),
            None => Ok(()),
        }
    }

    /// Takes a registry's revocations off the record.
    pub(crate) fn forget(&mut self, name: &str) -> Result<()> {
        self.seen.forget(name, &self.directory)
    }

    /// Lists the registries that have revoked `digest`, each with its reason.
    pub(crate) fn revocations(&self, digest: &Digest) -> impl Iterator<Item = (&String, &String)> {
        let copies = self.fetched.iter();
        let listed =
            copies.filter_map(|(name, copy)| Some((name, &copy.revocation(digest)?.reason)));
        listed.chain(self.seen.of(digest))
    }

    /// Finds the one registry that lists the plugin `name`. An empty `among` stands for all.
    pub(crate) fn claimant(&self, name: &str, among: &[String]) -> Result<&Registry, PluginError> {
        let mut claimants = Vec::from_iter(self.fetched.values());
        claimants.retain(|it| among.is_empty() || among.contains(&it.name));
        claimants.retain(|it| it.versions_of(name).next().is_some());
        let owned_name = name.to_owned();
        match claimants[..] {
            [found] => Ok(found),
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
fn copy_file(directory: &Path, name: &str, address: &Address) -> PathBuf {
    let key = ralph_model::digest(address.key.trim());
    directory.join(format!("registries/{name}-{}.toml", &key[..12]))
}

/// Reads a copy's documents, without verifying them. `hint` is for a file that does not parse.
fn read_copy(file: &Path, hint: &'static str) -> Result<Option<Documents>> {
    Ok(files::read_toml::<RegistryCopy>(file, hint)?.map(|it| it.documents))
}

/// Finds the latest copy in `directory` that a registry's key verifies. It may have been made under
/// another name, or under another of the registry's root keys.
fn latest_copy(directory: &Path, name: &str, address: &Address) -> Option<Registry> {
    let entries = directory.join("registries").read_dir().ok()?;
    let copies = entries.flatten().filter_map(|entry| {
        let documents = read_copy(&entry.path(), "").ok()??;
        Registry::verify(name, address, documents).ok()
    });
    copies.max_by_key(Registry::recency)
}

/// Reads a registry's documents from a mirror.
pub(crate) fn read_mirror(mirror: &Path, name: &str, address: &Address) -> Result<Documents> {
    if let Some(registry) = latest_copy(mirror, name, address) {
        return Ok(registry.documents);
    }
    // A copy that does not verify is returned all the same, so that its defect is reported.
    let documents = read_copy(
        &copy_file(mirror, name, address),
        "Export the mirror again.",
    )?;
    let wanted = copy_file(Path::new(""), name, address);
    Ok(documents.ok_or_else(|| FetchError::NotInMirror(wanted.display().to_string()))?)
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
