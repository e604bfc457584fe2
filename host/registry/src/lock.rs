//! A lock file: plugins, each pinned by its digest.

use std::collections::BTreeMap;
use std::path::Path;

use ralph_model::Manifest;
use ralph_runtime::Plugin;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::error::{Error, FileError, PluginError, Result};
use crate::files::{self, FORMAT};
use crate::source::Source;

const HEADER: &str = "# Written by `ralph plugin`. `ralph plugin sync` installs what it lists.";

/// The content of a lock file.
#[derive(Debug, Serialize, Deserialize)]
pub struct Lock {
    format: u32,
    /// The pins, by plugin name.
    #[serde(default)]
    pub plugins: BTreeMap<String, Pin>,
}

/// A lock file's entry for one plugin.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    /// The version in the plugin's manifest. Only people use it.
    pub version: String,
    /// The only bytes that may load under this name.
    pub digest: Digest,
    /// Where to fetch those bytes, and later versions.
    #[serde(flatten)]
    pub source: Source,
}

/// A plugin that has been fetched and vetted, and is not installed yet.
pub struct Candidate {
    /// The plugin itself.
    pub plugin: Plugin,
    /// The entry that a lock file would have for it.
    pub pin: Pin,
}

impl Lock {
    /// Reads a lock file. One that does not exist is empty.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        const HINT: &str = "Correct it, or delete it and add the plugins again.";
        let lock = files::read_toml(path, HINT)?.unwrap_or(Self {
            format: FORMAT,
            plugins: BTreeMap::new(),
        });
        match lock.plugins.keys().find(|it| !Manifest::is_name(it)) {
            Some(name) => Err(FileError::BadPinName(path.to_owned(), name.clone(), HINT).into()),
            None => Ok(lock),
        }
    }

    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        let text = toml::to_string(self).map_err(Error::other)?;
        Ok(files::write(path, format!("{HEADER}\n{text}"))?)
    }
}

impl Pin {
    /// Reads the plugin in `bytes`, whose digest the caller has checked. It must be named `name`.
    pub(crate) fn read_plugin(&self, name: &str, bytes: Vec<u8>) -> Result<Plugin> {
        let plugin = Plugin::read(bytes, &self.source.to_string())?;
        if plugin.manifest.name != name {
            return Err(PluginError::PinnedAsAnother(name.to_owned(), plugin.manifest.name).into());
        }
        Ok(plugin)
    }
}
