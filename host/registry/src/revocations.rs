//! The record of every revocation that this machine has seen.
//!
//! A registry's copy is not enough for that: a later index may lack a revocation, and the registry
//! may be removed, be pinned by a new key, or be named only by one project's lock file.

use std::collections::BTreeMap;
use std::path::Path;

use ralph_model::DOCUMENT_LIMIT;
use ralph_model::text::headline;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::error::{Error, RegistryError, Result};
use crate::files::{self, FORMAT};
use crate::vetted::Registry;

const FILE: &str = "revoked.toml";

/// The content of [`FILE`].
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Revocations {
    format: u32,
    /// By registry's name, the reason for each digest.
    #[serde(default)]
    revoked: BTreeMap<String, BTreeMap<Digest, String>>,
}

impl Revocations {
    /// Reads the record in the plugins' `directory`.
    pub(crate) fn read(directory: &Path) -> Result<Self> {
        const HINT: &str = "Delete it, and run `ralph registry refresh` and `ralph plugin sync`.";
        Ok(files::read_toml(&directory.join(FILE), HINT)?.unwrap_or_default())
    }

    /// Lists the registries that have revoked `digest`, each with its reason.
    pub(crate) fn of(&self, digest: &Digest) -> impl Iterator<Item = (&String, &String)> {
        let all = self.revoked.iter();
        all.filter_map(move |(registry, reasons)| Some((registry, reasons.get(digest)?)))
    }

    /// Adds a registry's revocations, and saves the record if any is new.
    pub(crate) fn remember(&mut self, registry: &Registry, directory: &Path) -> Result<()> {
        if registry.revocations().is_empty() {
            return Ok(());
        }
        let reasons = self.revoked.entry(registry.name.clone()).or_default();
        let known = reasons.len();
        for revocation in registry.revocations() {
            reasons.insert(revocation.digest.clone(), headline(&revocation.reason, 300));
        }
        if reasons.len() == known {
            return Ok(());
        }
        let text = self.render()?;
        // A record that is too large to read back would stop every run.
        if text.len() as u64 > DOCUMENT_LIMIT {
            self.revoked = Self::read(directory)?.revoked;
            return Err(RegistryError::TooManyRevocations(registry.name.clone()).into());
        }
        Ok(files::write(&directory.join(FILE), text)?)
    }

    /// Takes a registry's revocations out of the record.
    pub(crate) fn forget(&mut self, registry: &str, directory: &Path) -> Result<()> {
        if self.revoked.remove(registry).is_none() {
            return Err(RegistryError::NothingRevoked(registry.to_owned()).into());
        }
        Ok(files::write(&directory.join(FILE), self.render()?)?)
    }

    fn render(&mut self) -> Result<String> {
        self.format = FORMAT;
        toml::to_string(self).map_err(Error::other)
    }
}
