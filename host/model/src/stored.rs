//! Values of any size in a journal, whose records have to stay small.

use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A JSON value in the journal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stored {
    /// A small value, which lies in its record.
    Value(Value),
    /// A large value, which lies beside the journal under this digest.
    Blob(String),
}

impl Stored {
    /// The most bytes that a value in a record may have.
    const INLINE_LIMIT: usize = 1024;
    /// The most brackets that a value in a record may have. The JSON reader refuses a record that
    /// is nested deeply.
    const INLINE_BRACKETS: usize = 100;

    /// Stores a value: inline if it is small, and otherwise through `put_blob`.
    pub fn new(
        value: &impl Serialize,
        put_blob: impl FnOnce(&[u8]) -> io::Result<String>,
    ) -> io::Result<Self> {
        let bytes = serde_json::to_vec(value)?;
        let brackets = || bytes.iter().filter(|byte| b"[{".contains(byte)).count();
        if bytes.len() > Self::INLINE_LIMIT || brackets() > Self::INLINE_BRACKETS {
            return put_blob(&bytes).map(Self::Blob);
        }
        Ok(Self::Value(serde_json::to_value(value)?))
    }

    /// Reads the value back. `blob` returns the bytes that are stored under a digest.
    pub fn load<T: DeserializeOwned>(
        &self,
        blob: impl Fn(&str) -> io::Result<Vec<u8>>,
    ) -> io::Result<T> {
        Ok(match self {
            Self::Value(value) => T::deserialize(value)?,
            Self::Blob(digest) => serde_json::from_slice(&blob(digest)?)?,
        })
    }
}
