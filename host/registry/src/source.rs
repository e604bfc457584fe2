//! Where a plugin comes from.

use std::fmt;
use std::path::{Path, PathBuf};

use ralph_model::Manifest;
use semver::VersionReq;
use serde::{Deserialize, Serialize};

use crate::error::{Result, SourceError};
use crate::logins::refuse_login_in;

/// The place from which a plugin is fetched, as a lock file records it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "source", rename_all = "lowercase")]
pub enum Source {
    /// A local file.
    File {
        /// The file's path: relative to the project if it lies there, or else absolute.
        path: PathBuf,
    },
    /// A file on a web server.
    Url {
        /// The file's address.
        url: String,
    },
    /// An artifact in an OCI registry.
    Oci {
        /// The artifact's reference, without `oci://`.
        reference: String,
    },
    /// A vetted registry.
    Registry {
        /// The registry's name. Until the source is resolved, it may be empty for any registry.
        registry: String,
        /// The registry's address, for machines that have not added it. Empty until resolved.
        url: String,
        /// The registry's root key, for machines that have not added it. Empty until resolved.
        key: String,
        /// The versions that an update may take.
        range: VersionReq,
    },
}

impl Source {
    /// Parses what a person has typed, with the value of `--registry`. For a plugin in a registry,
    /// it returns the plugin's name too.
    pub fn parse(text: &str, registry: Option<&str>) -> Result<(Self, Option<String>)> {
        let is_file =
            text.ends_with(".wasm") || text.contains(['/', '.']) && Path::new(text).is_file();
        let starts_with_host = text.split_once('/').is_some_and(|(first, _)| {
            !first.starts_with('.') && (first.contains(['.', ':']) || first == "localhost")
        });
        let oci = |reference: &str| Self::Oci {
            reference: reference.to_owned(),
        };
        let source = match text.split_once("://") {
            Some(("oci", reference)) => oci(reference),
            Some(_) => Self::Url { url: text.into() },
            None if is_file => Self::File {
                path: absolute(text)?,
            },
            None if starts_with_host => oci(text),
            None => return Self::in_registry(text, registry.unwrap_or_default()),
        };
        if !matches!(source, Self::File { .. }) {
            refuse_login_in(text)?;
        }
        match registry {
            Some(_) => Err(SourceError::NotInRegistry(source.to_string()).into()),
            None => Ok((source, None)),
        }
    }

    /// Parses `NAME` or `NAME@RANGE`.
    fn in_registry(text: &str, registry: &str) -> Result<(Self, Option<String>)> {
        let (name, range) = text.split_once('@').unwrap_or((text, "*"));
        if !Manifest::is_name(name) {
            return Err(SourceError::BadName(name.to_owned()).into());
        }
        let invalid = |error| SourceError::BadRange(range.to_owned(), error);
        let source = Self::Registry {
            registry: registry.to_owned(),
            url: String::new(),
            key: String::new(),
            range: range.parse().map_err(invalid)?,
        };
        Ok((source, Some(name.to_owned())))
    }

    /// Returns text that is the same for every version from the same publisher. The user's consent
    /// is recorded under it.
    pub(crate) fn origin(&self, project: &Path) -> String {
        match self {
            Self::File { path } => project.join(path).display().to_string(),
            Self::Url { url } | Self::Registry { url, .. } => url.clone(),
            Self::Oci { reference } => match reference.parse::<oci_client::Reference>() {
                Ok(parsed) => format!("oci://{}/{}", parsed.registry(), parsed.repository()),
                Err(_) => reference.clone(),
            },
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { path } => write!(formatter, "{}", path.display()),
            Self::Url { url } => formatter.write_str(url),
            Self::Oci { reference } => write!(formatter, "oci://{reference}"),
            Self::Registry { registry, .. } => write!(formatter, "registry {registry}"),
        }
    }
}

/// Makes a file's path absolute and free of `..`, so that it shows whether it lies in the project.
fn absolute(text: &str) -> std::io::Result<PathBuf> {
    let path = std::path::absolute(text)?;
    let resolve = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    Ok(resolve().unwrap_or(path))
}
