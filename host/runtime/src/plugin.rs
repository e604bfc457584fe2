//! One plugin's file, and what can be read from it without compiling it.

use std::borrow::Cow;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use ralph_model::{Interface, Manifest, PLUGIN_LIMIT, PluginInfo, digest};
use semver::Version;
use wasm_encoder::{ComponentSection, CustomSection};
use wasmparser::{Chunk, Encoding, Payload};

use crate::manifest::{self, ManifestError};

/// The version of the plugin interface: the package in `wit/`.
pub const INTERFACE_VERSION: Version = Version::new(1, 1, 0);
/// The start of the name of each import and export from that package.
const PACKAGE: &str = "ralph:plugin/";
const BUILD_HINT: &str = "Name a `.wasm` file that `ralph plugin build` or `pack` has made.";

/// A WebAssembly component with a valid manifest.
#[derive(Clone)]
pub struct Plugin {
    /// What the plugin says about itself, with its grants.
    pub manifest: Manifest,
    /// The plugin interfaces that it exports, in order.
    pub interfaces: Vec<Interface>,
    /// The full name of each of the component's imports.
    pub imports: Vec<String>,
    /// The full name of each of the component's exports.
    pub exports: Vec<String>,
    /// Whether it has taken the place of a bundled plugin. The catalog sets this.
    pub(crate) replaces_bundled: bool,
    /// Where it came from, as shown to the user.
    source: String,
    /// The component, which its presets share. Only a bundled one is borrowed.
    bytes: Arc<Cow<'static, [u8]>>,
    digest: OnceLock<String>,
}

/// Why a plugin could not be read.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ReadError {
    /// The file could not be read.
    #[error(transparent)]
    #[diagnostic(help("Name a `.wasm` file."))]
    Unreadable(#[from] io::Error),
    /// The bytes are no plugin that this host can use.
    #[error("`{origin}` is not a usable plugin")]
    #[diagnostic(forward(defect))]
    Unusable {
        /// Where the bytes came from.
        origin: String,
        /// What is wrong with them.
        #[source]
        defect: Defect,
    },
}

ralph_model::into_diagnostic!(ReadError);

/// What is wrong with a file that should be a plugin.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Defect {
    /// The file is over [`PLUGIN_LIMIT`].
    #[error("it is over the limit of {} MiB", PLUGIN_LIMIT >> 20)]
    #[diagnostic(help("{BUILD_HINT}"))]
    TooLarge,
    /// The file is cut short, a core module, or not WebAssembly.
    #[error("it is not a whole WebAssembly component")]
    #[diagnostic(help("{BUILD_HINT}"))]
    NotAComponent,
    /// The component needs this version of the interface, which is too new.
    #[error(
        "it was built for version {0} of the plugin interface, which is newer than this ralph's \
         {INTERFACE_VERSION}"
    )]
    #[diagnostic(help("Upgrade ralph, or take an older version of the plugin."))]
    NewerInterface(Version),
    /// The manifest is missing or invalid.
    #[error(transparent)]
    #[diagnostic(help(
        "Its author mends that in `plugin.toml`, and embeds that with `ralph plugin pack`."
    ))]
    Manifest(#[from] ManifestError),
    /// The component exports nothing that the host could call.
    #[error("it exports no interface of `ralph:plugin`")]
    #[diagnostic(help("Build it for one of the worlds in `wit/`."))]
    NoInterface,
}

impl Plugin {
    /// The source of the plugins that are built into `ralph`.
    pub const BUNDLED: &str = "bundled";

    /// Reads a plugin from a component's bytes. `source` says where they came from.
    pub fn read(bytes: impl Into<Cow<'static, [u8]>>, source: &str) -> Result<Self, ReadError> {
        Self::validate(bytes.into(), source).map_err(|defect| ReadError::Unusable {
            origin: source.to_owned(),
            defect,
        })
    }

    fn validate(bytes: Cow<'static, [u8]>, source: &str) -> Result<Self, Defect> {
        let outline = Outline::of(&bytes)?;
        let needed = interface_version(&outline.imports, &outline.exports);
        if needed > INTERFACE_VERSION {
            return Err(Defect::NewerInterface(needed));
        }
        let manifest = match &outline.manifests[..] {
            [section] => manifest::parse(&bytes[section.content.clone()]),
            [] => Err(ManifestError::Missing),
            _ => Err(ManifestError::Several),
        }?;
        let exported = outline.exports.iter().filter_map(|it| split_name(it));
        let mut interfaces: Vec<Interface> = exported
            .filter_map(|(name, _)| serde_json::from_value(name.into()).ok())
            .collect();
        interfaces.sort();
        if interfaces.is_empty() {
            return Err(Defect::NoInterface);
        }
        Ok(Self {
            manifest,
            interfaces,
            imports: outline.imports,
            exports: outline.exports,
            replaces_bundled: false,
            source: source.to_owned(),
            bytes: Arc::new(bytes),
            digest: OnceLock::new(),
        })
    }

    /// Reads a plugin from a file.
    pub fn open(file: &Path) -> Result<Self, ReadError> {
        Self::read(Self::bytes_of(file)?, &file.to_string_lossy())
    }

    /// Reads a component's file. Of one that is over the limit, it reads only enough to show that.
    pub fn bytes_of(file: &Path) -> Result<Vec<u8>, ReadError> {
        let mut bytes = Vec::new();
        let mut file = fs_err::File::open(file)?.take(PLUGIN_LIMIT + 1);
        file.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Makes a plugin by embedding `manifest` in a component, in place of any that it had.
    pub fn pack(component: &[u8], manifest: &Manifest, source: &str) -> Result<Self, ReadError> {
        let mut bytes = component.to_vec();
        // If this fails, `read` says why.
        if let Ok(outline) = Outline::of(component) {
            for old in outline.manifests.into_iter().rev() {
                bytes.drain(old.whole);
            }
            let section = CustomSection {
                name: Manifest::SECTION.into(),
                data: serde_json::to_vec(manifest).unwrap_or_default().into(),
            };
            section.append_to_component(&mut bytes);
        }
        Self::read(bytes, source)
    }

    /// Returns an adapter for each preset: the same component, with that preset's manifest.
    pub(crate) fn presets(&self) -> impl Iterator<Item = Self> {
        self.manifest.preset_manifests().map(|manifest| {
            let mut preset = self.clone();
            preset.manifest = manifest;
            preset.interfaces.retain(|it| *it == Interface::Adapter);
            preset
        })
    }

    /// Returns the component's bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Returns the SHA-256 of the component, in hexadecimal.
    pub fn digest(&self) -> &str {
        self.digest.get_or_init(|| digest(self.bytes()))
    }

    /// Returns the version of `wit/` that the plugin was built for.
    pub fn interface_version(&self) -> Version {
        interface_version(&self.imports, &self.exports)
    }

    /// Whether the plugin is built into `ralph`.
    pub fn is_bundled(&self) -> bool {
        matches!(*self.bytes, Cow::Borrowed(_))
    }

    /// Describes the plugin, for the journal and for lists.
    pub fn info(&self) -> PluginInfo {
        PluginInfo {
            name: self.manifest.name.clone(),
            version: self.manifest.version.clone(),
            interfaces: self.interfaces.clone(),
            digest: format!("sha256:{}", self.digest()),
            source: self.source.clone(),
            replaces_bundled: self.replaces_bundled,
        }
    }
}

/// The manifests, imports and exports of the outermost component in a file.
#[derive(Default)]
struct Outline {
    manifests: Vec<Section>,
    imports: Vec<String>,
    exports: Vec<String>,
}

/// Where a custom section lies in the file, with its header and without.
struct Section {
    whole: Range<usize>,
    content: Range<usize>,
}

impl Outline {
    fn of(bytes: &[u8]) -> Result<Self, Defect> {
        if bytes.len() as u64 > PLUGIN_LIMIT {
            return Err(Defect::TooLarge);
        }
        let mut outline = Self::default();
        let mut parser = wasmparser::Parser::new(0);
        let mut end = 0;
        loop {
            let rest = bytes.get(end..).ok_or(Defect::NotAComponent)?;
            let Ok(Chunk::Parsed { consumed, payload }) = parser.parse(rest, /* eof */ true) else {
                return Err(Defect::NotAComponent);
            };
            let start = end;
            end += consumed;
            match payload {
                Payload::Version {
                    encoding: Encoding::Module,
                    ..
                } => {
                    return Err(Defect::NotAComponent);
                }
                Payload::End(_) => return Ok(outline),
                // Every start of `ralph` comes here for every plugin, so their code is skipped.
                Payload::ModuleSection {
                    unchecked_range, ..
                }
                | Payload::ComponentSection {
                    unchecked_range, ..
                } => end = unchecked_range.end,
                Payload::CustomSection(section) if section.name() == Manifest::SECTION => {
                    outline.manifests.push(Section {
                        whole: start..end,
                        content: section.data_offset()..end,
                    });
                }
                Payload::ComponentImportSection(imports) => {
                    let names = imports.into_iter().flatten().map(|it| it.name.name);
                    outline.imports.extend(names.map(String::from));
                }
                Payload::ComponentExportSection(exports) => {
                    let names = exports.into_iter().flatten().map(|it| it.name.name);
                    outline.exports.extend(names.map(String::from));
                }
                _ => {}
            }
        }
    }
}

/// Splits a name such as `ralph:plugin/router@1.0.0` into the interface and its version. Returns
/// `None` for a name from another package.
fn split_name(name: &str) -> Option<(&str, Version)> {
    let (interface, version) = name.strip_prefix(PACKAGE)?.split_once('@')?;
    Some((interface, version.parse().ok()?))
}

/// Returns the newest version of the plugin interface among these names.
fn interface_version(imports: &[String], exports: &[String]) -> Version {
    let ralph_imports = imports
        .iter()
        .chain(exports)
        .filter_map(|it| split_name(it));
    let newest = ralph_imports.map(|(_, version)| version).max();
    newest.unwrap_or(INTERFACE_VERSION)
}
