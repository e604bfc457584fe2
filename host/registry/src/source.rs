//! Where a plugin comes from.

use std::fmt;
use std::path::{Path, PathBuf};

use ralph_model::text::headline;
use ralph_model::{Diagnostic, Manifest};
use semver::VersionReq;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "source", rename_all = "lowercase")]
pub enum Source {
    /// From the project, if it lies there.
    File {
        path: PathBuf,
    },
    Url {
        url: String,
    },
    Oci {
        reference: String,
    },
    /// With `url` and `key`, a machine that does not know the registry can check it. They are empty until it is resolved.
    Registry {
        registry: String,
        url: String,
        key: String,
        range: VersionReq,
    },
}

impl Source {
    /// From what a person has typed. For a registry's plugin, it gives the name too.
    pub fn parse(text: &str, registry: Option<&str>) -> Result<(Self, Option<String>), Diagnostic> {
        let host = text
            .split_once('/')
            .map(|it| it.0)
            .filter(|it| !it.starts_with('.') && (it.contains(['.', ':']) || *it == "localhost"));
        let source = match text.split_once("://") {
            Some(("oci", reference)) => Self::Oci {
                reference: reference.to_owned(),
            },
            Some(_) => Self::Url {
                url: text.to_owned(),
            },
            None if text.ends_with(".wasm")
                || (text.contains(['/', '.']) && Path::new(text).is_file()) =>
            {
                Self::File {
                    path: whole_path(text)?,
                }
            }
            None if host.is_some() => Self::Oci {
                reference: text.to_owned(),
            },
            None => return Self::in_registry(text, registry.unwrap_or_default()),
        };
        match registry {
            Some(_) => Err(Diagnostic::new(
                format!("`{source}` is no name in a registry"),
                "Leave out `--registry`.",
            )),
            None => Ok((source, None)),
        }
    }

    fn in_registry(text: &str, registry: &str) -> Result<(Self, Option<String>), Diagnostic> {
        let (name, range) = text.split_once('@').unwrap_or((text, "*"));
        if !Manifest::is_name(name) {
            return Err(Diagnostic::new(
                format!(
                    "`{}` is neither a file nor a plugin's name, which has only lower-case letters, digits and hyphens",
                    headline(name, 80)
                ),
                "Give a `.wasm` file, an `https://` or `oci://` address, or `NAME[@RANGE]`.",
            ));
        }
        let range = range.parse().map_err(|error| {
            Diagnostic::new(
                format!("`{}` is no range of versions: {error}", headline(range, 80)),
                "Use such as `1.2`, `=1.2.3` or `>=1, <3`.",
            )
        })?;
        Ok((
            Self::Registry {
                registry: registry.to_owned(),
                url: String::new(),
                key: String::new(),
                range,
            },
            Some(name.to_owned()),
        ))
    }

    /// The same for every version that comes from the same hands.
    pub(crate) fn origin(&self, project: &Path) -> String {
        match self {
            Self::File { path } => project.join(path).display().to_string(),
            Self::Url { url } | Self::Registry { url, .. } => url.clone(),
            Self::Oci { reference } => reference
                .parse::<oci_client::Reference>()
                .map_or(reference.clone(), |it| {
                    format!("oci://{}/{}", it.registry(), it.repository())
                }),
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

/// With no `..`, so that it shows whether the file lies in the project.
fn whole_path(text: &str) -> std::io::Result<PathBuf> {
    let path = std::path::absolute(text)?;
    let directory = path.parent().and_then(|it| it.canonicalize().ok());
    Ok(directory
        .zip(path.file_name())
        .map_or(path.clone(), |(directory, name)| directory.join(name)))
}
