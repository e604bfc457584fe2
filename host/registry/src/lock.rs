//! A lock file: plugins, each pinned by its digest.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use ralph_model::text::headline;
use ralph_model::{Diagnostic, Manifest};
use ralph_runtime::Plugin;
use serde::{Deserialize, Serialize};

use crate::Source;
use crate::files::{self, FORMAT};

#[derive(Debug, Serialize, Deserialize)]
pub struct Lock {
    format: u32,
    #[serde(default)]
    pub plugins: BTreeMap<String, Pin>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    pub version: String,
    pub digest: Digest,
    #[serde(flatten)]
    pub source: Source,
}

impl Lock {
    /// Empty if there is no such file.
    pub(crate) fn read(path: &Path) -> Result<Self, Diagnostic> {
        const HINT: &str = "Correct it, or delete it and add the plugins again.";
        let lock = files::read_toml(path, HINT)?.unwrap_or(Self {
            format: FORMAT,
            plugins: BTreeMap::new(),
        });
        match lock.plugins.keys().find(|it| !Manifest::is_name(it)) {
            Some(name) => Err(Diagnostic::new(
                format!(
                    "`{}` has `{}`, which is no plugin's name",
                    path.display(),
                    headline(name, 80)
                ),
                HINT,
            )),
            None => Ok(lock),
        }
    }

    pub(crate) fn write(&self, path: &Path) -> Result<(), Diagnostic> {
        files::write(
            path,
            format!(
                "# Written by `ralph plugin`. `ralph plugin sync` installs what it lists.\n{}",
                files::to_toml(self)
            ),
        )
    }
}

/// A SHA-256, written as `sha256:` and 64 hexadecimal digits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Digest(String);

impl Digest {
    pub fn of(plugin: &Plugin) -> Self {
        Self(plugin.digest().to_owned())
    }

    pub(crate) fn file_name(&self) -> String {
        format!("{}.wasm", self.0)
    }

    /// `what` is said to have other bytes, if it has.
    pub(crate) fn check(&self, bytes: &[u8], what: &str, hint: &str) -> Result<(), Diagnostic> {
        match Self(ralph_model::digest(bytes)) {
            found if found == *self => Ok(()),
            found => Err(Diagnostic::new(
                format!("{what} has been changed: its digest is {found}, and should be {self}"),
                hint,
            )),
        }
    }
}

impl FromStr for Digest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits = text
            .strip_prefix("sha256:")
            .unwrap_or(text)
            .to_ascii_lowercase();
        let is_whole = digits.len() == 64 && digits.bytes().all(|it| it.is_ascii_hexdigit());
        is_whole
            .then_some(Self(digits))
            .ok_or("a digest is `sha256:` and 64 hexadecimal digits")
    }
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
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
