//! The names and the content of a registry's files.

use std::collections::BTreeMap;

use jiff::Timestamp;
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::logins::login_in;
use crate::privileges::Ceiling;

/// The `type` of a root. A document's type keeps one signed file from passing for another.
pub(super) const ROOT_TYPE: &str = "ralph-registry-root";
pub(super) const INDEX_TYPE: &str = "ralph-registry-index";
pub(super) const INDEX: &str = "index.json";
/// The suffix that makes a file's name that of its signature.
pub(super) const SIGNATURE: &str = ".minisig";
/// The suffix for a root's second signature, by the previous root key.
pub(super) const PREVIOUS_SIGNATURE: &str = ".previous.minisig";

/// The text of a registry's roots, index and signatures, by file name.
pub(crate) type Documents = BTreeMap<String, String>;

/// Where a registry is, and the key by which it is trusted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Address {
    /// A directory, or an `https://` or `git+…://` address.
    pub url: String,
    /// The public key of any of the registry's roots. Later roots are trusted through it.
    pub key: String,
}

impl Address {
    /// Makes an address from a URL and a root key.
    pub fn new(url: &str, key: &str) -> Self {
        Self {
            url: url.to_owned(),
            key: key.to_owned(),
        }
    }

    /// Returns the URL without any login in it, for a lock file or a message.
    pub fn public_url(&self) -> String {
        let login = login_in(&self.url).unwrap_or_default();
        self.url.replacen(login, "", 1)
    }
}

/// The document that names a registry's keys. Each rotation adds one, with the next version.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Root {
    pub r#type: String,
    pub format: u32,
    pub registry: String,
    pub version: u32,
    pub expires: Timestamp,
    pub root_key: String,
    pub index_key: String,
}

/// The document that lists a registry's approvals and revocations.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Index {
    pub r#type: String,
    pub format: u32,
    pub registry: String,
    /// The version of the root whose index key has signed this.
    pub root_version: u32,
    /// A number that rises with each signing, by which a rollback is noticed.
    pub serial: u64,
    pub signed: Timestamp,
    pub expires: Timestamp,
    pub plugins: Vec<Approval>,
    pub revoked: Vec<Revocation>,
}

/// A reviewer's approval of one version of a plugin.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Approval {
    /// The plugin's name.
    pub name: String,
    /// The plugin's version.
    pub version: Version,
    /// The description in the plugin's manifest, for searches.
    pub description: String,
    /// The bytes that were reviewed.
    pub digest: Digest,
    /// The size of the plugin's file in bytes.
    pub size: u64,
    /// The version of the plugin interface that the plugin needs.
    pub interface: Version,
    /// The name of the person who reviewed it.
    pub reviewer: String,
    /// The time of the approval.
    pub reviewed: Timestamp,
    /// The most that the plugin may be granted.
    pub ceiling: Ceiling,
}

/// A registry's order not to load some bytes, wherever they came from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Revocation {
    /// The bytes that must not load.
    pub digest: Digest,
    /// The reason, which users are shown.
    pub reason: String,
}

/// Returns the file name of a root.
pub(super) fn root_file(version: u32) -> String {
    format!("root.{version}.json")
}

/// Returns the path of a plugin's file in a registry or a mirror.
pub(crate) fn plugin_file(digest: &Digest) -> String {
    format!("plugins/{}", digest.file_name())
}
