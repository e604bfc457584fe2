//! A vetted registry: static files, signed with minisign. `docs/registries.md` has their format.
//!
//! It is the core of TUF. A root names the keys and is signed offline, each by the one before; the
//! index lists approvals and revocations, and is signed often.

mod publisher;
mod verify;

use std::collections::BTreeMap;

use jiff::Timestamp;
use semver::Version;
use serde::{Deserialize, Serialize};

pub use self::publisher::{Keys, Publisher};
pub use self::verify::Registry;
use crate::{Ceiling, Digest};

const ROOT_TYPE: &str = "ralph-registry-root";
const INDEX_TYPE: &str = "ralph-registry-index";
const INDEX: &str = "index.json";
/// Follows a file's name, for its signature; and for that by the root key before.
const SIGNED: &str = ".minisig";
const HANDED_ON: &str = ".previous.minisig";

/// A registry's signed files, by name.
pub(crate) type Documents = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Address {
    pub url: String,
    /// A root key of its, now or earlier.
    pub key: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Root {
    r#type: String,
    format: u32,
    registry: String,
    version: u32,
    expires: Timestamp,
    root_key: String,
    index_key: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Index {
    r#type: String,
    format: u32,
    registry: String,
    root_version: u32,
    serial: u64,
    signed: Timestamp,
    expires: Timestamp,
    plugins: Vec<Approval>,
    revoked: Vec<Revocation>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Approval {
    pub name: String,
    pub version: Version,
    pub description: String,
    pub digest: Digest,
    pub size: u64,
    /// The version of the plugin interface that it needs.
    pub interface: Version,
    pub reviewer: String,
    pub reviewed: Timestamp,
    /// The most that it may be granted.
    pub ceiling: Ceiling,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Revocation {
    pub digest: Digest,
    pub reason: String,
}

fn root_file(version: u32) -> String {
    format!("root.{version}.json")
}

pub(crate) fn plugin_file(digest: &Digest) -> String {
    format!("plugins/{}", digest.file_name())
}
