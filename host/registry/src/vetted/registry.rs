//! A registry as its users see it: fetching its documents, and what they say once verified.

use jiff::Timestamp;
use ralph_model::DOCUMENT_LIMIT;
use ralph_runtime::Plugin;

use super::format::{
    Address, Approval, Documents, INDEX, Index, PREVIOUS_SIGNATURE, Revocation, Root, SIGNATURE,
    root_file,
};
use super::verify::{follow_roots, read_index};
use crate::digest::Digest;
use crate::error::{Defect, RegistryError, Result};
use crate::fetch::Location;
use crate::logins::Logins;

/// The most roots that are fetched, so that a server cannot keep a client busy for ever.
const ROOTS_LIMIT: u32 = 1000;
/// The most bytes in a root or a signature.
const SMALL_LIMIT: u64 = 1 << 20;

/// A registry whose documents have been verified.
#[derive(Debug, Clone)]
pub struct Registry {
    /// The name that this machine has for the registry, which need not be its own.
    pub name: String,
    pub(crate) address: Address,
    pub(crate) documents: Documents,
    /// The latest root.
    root: Root,
    index: Index,
}

impl Registry {
    /// Fetches the roots, the index and their signatures. Any that is missing is left out.
    pub(crate) fn fetch_documents(location: &Location, logins: &Logins) -> Result<Documents> {
        let mut documents = Documents::new();
        let mut fetch = |name: String, limit| -> Result<bool> {
            let Some(bytes) = location.get(&name, limit, logins)? else {
                return Ok(false);
            };
            documents.insert(name, String::from_utf8_lossy(&bytes).into_owned());
            Ok(true)
        };
        for version in 1..=ROOTS_LIMIT {
            if !fetch(root_file(version), SMALL_LIMIT)? {
                break;
            }
            fetch(root_file(version) + SIGNATURE, SMALL_LIMIT)?;
            if version > 1 {
                fetch(root_file(version) + PREVIOUS_SIGNATURE, SMALL_LIMIT)?;
            }
        }
        fetch(INDEX.to_owned(), DOCUMENT_LIMIT)?;
        fetch(format!("{INDEX}{SIGNATURE}"), SMALL_LIMIT)?;
        Ok(documents)
    }

    /// Verifies the chain of signatures from the pinned key to the index. It checks no date, so
    /// that an old copy still serves to load plugins.
    pub(crate) fn verify(
        name: &str,
        address: &Address,
        documents: Documents,
    ) -> Result<Self, RegistryError> {
        let root = follow_roots(&documents, &address.key).map_err(|defect| defect.of(name))?;
        Ok(Self {
            name: name.to_owned(),
            address: address.clone(),
            index: read_index(&documents, &root).map_err(|defect| defect.of(name))?,
            root,
            documents,
        })
    }

    /// Checks that the documents have not expired.
    pub(crate) fn check_expiry(&self) -> Result<(), RegistryError> {
        for (document, expires, command) in [
            ("root", self.root.expires, "rotate"),
            ("index", self.index.expires, "sign"),
        ] {
            if expires <= Timestamp::now() {
                let name = self.name.clone();
                return Err(RegistryError::Expired(document, name, expires, command));
            }
        }
        Ok(())
    }

    /// Says how these documents take back what the `known` copy said, if they do.
    pub(crate) fn rollback_from(&self, known: &Self) -> Option<Defect> {
        let is_unchanged = |file: &str| self.documents.get(file) == known.documents.get(file);
        if !is_unchanged(&root_file(known.root.version)) {
            Some(Defect::RootRolledBack(known.root.version))
        } else if self.root.index_key != known.root.index_key {
            // A new key starts afresh, which undoes a huge serial signed by a thief of the old one.
            None
        } else if self.serial() < known.serial() {
            Some(Defect::IndexRolledBack(self.serial(), known.serial()))
        } else if self.serial() == known.serial() && !is_unchanged(INDEX) {
            Some(Defect::IndexReplaced(self.serial()))
        } else {
            None
        }
    }

    /// Lists the approvals that have not been revoked.
    pub fn approvals(&self) -> impl Iterator<Item = &Approval> {
        let all = self.index.plugins.iter();
        all.filter(|it| self.revocation(&it.digest).is_none())
    }

    /// Finds the approval of a plugin's bytes, unless they have been revoked.
    pub(crate) fn approval(&self, plugin: &Plugin) -> Option<&Approval> {
        let digest = Digest::of(plugin);
        self.approvals().find(|it| it.digest == digest)
    }

    /// Lists every approved version of the plugin `name`, even those that have been revoked.
    pub(crate) fn versions_of(&self, name: &str) -> impl Iterator<Item = &Approval> {
        self.index.plugins.iter().filter(move |it| it.name == name)
    }

    /// Returns the size that the index lists for a plugin's file.
    pub(crate) fn size_of(&self, digest: &Digest) -> Option<u64> {
        Some(
            self.index
                .plugins
                .iter()
                .find(|it| it.digest == *digest)?
                .size,
        )
    }

    pub(crate) fn revocations(&self) -> &[Revocation] {
        &self.index.revoked
    }

    /// Returns a key by which the later of two copies of one registry is the greater.
    pub(crate) fn recency(&self) -> (u32, u64) {
        (self.root.version, self.serial())
    }

    pub(crate) fn revocation(&self, digest: &Digest) -> Option<&Revocation> {
        self.index.revoked.iter().find(|it| it.digest == *digest)
    }

    /// Returns the index's serial, which rises with each signing.
    pub fn serial(&self) -> u64 {
        self.index.serial
    }

    /// Returns the time at which the index or the root expires, whichever is first.
    pub fn expires(&self) -> Timestamp {
        self.index.expires.min(self.root.expires)
    }

    /// Returns how long ago the index was signed.
    pub(crate) fn age_ms(&self) -> u64 {
        let age = Timestamp::now().duration_since(self.index.signed);
        age.as_millis().try_into().unwrap_or(0)
    }
}
