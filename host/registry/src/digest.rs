//! The digest by which lock files and registries name a plugin's exact bytes.

use std::fmt;
use std::str::FromStr;

use ralph_runtime::Plugin;
use serde::{Deserialize, Serialize};

/// A SHA-256, written as `sha256:` and 64 hexadecimal digits.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Digest(String);

/// The error for text that is not a digest.
#[derive(Debug, thiserror::Error)]
#[error("a digest is `sha256:` and 64 hexadecimal digits")]
pub struct InvalidDigest;

/// The error for bytes that are not the expected ones. Its message follows their name.
#[derive(Debug, thiserror::Error)]
#[error("has been changed: its digest is {found}, and should be {expected}")]
pub struct DigestMismatch {
    found: Digest,
    expected: Digest,
}

impl Digest {
    /// Returns the digest of a plugin's file.
    pub fn of(plugin: &Plugin) -> Self {
        Self(plugin.digest().to_owned())
    }

    /// Returns the 64 digits.
    pub fn hex(&self) -> &str {
        &self.0
    }

    /// Returns the name that the plugin's file has in the store and in a registry.
    pub(crate) fn file_name(&self) -> String {
        format!("{}.wasm", self.0)
    }

    /// Checks that `bytes` have this digest.
    pub(crate) fn check(&self, bytes: &[u8]) -> Result<(), DigestMismatch> {
        let found = Self(ralph_model::digest(bytes));
        if found == *self {
            return Ok(());
        }
        let expected = self.clone();
        Err(DigestMismatch { found, expected })
    }
}

impl FromStr for Digest {
    type Err = InvalidDigest;

    fn from_str(text: &str) -> Result<Self, InvalidDigest> {
        let digits = text.strip_prefix("sha256:").unwrap_or(text);
        if digits.len() != 64 || !digits.bytes().all(|it| it.is_ascii_hexdigit()) {
            return Err(InvalidDigest);
        }
        Ok(Self(digits.to_ascii_lowercase()))
    }
}

impl TryFrom<String> for Digest {
    type Error = InvalidDigest;

    fn try_from(text: String) -> Result<Self, InvalidDigest> {
        text.parse()
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "sha256:{}", self.0)
    }
}
