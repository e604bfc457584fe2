//! One plugin's file, and what can be read from it without compiling it.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use ralph_model::text::headline;
use ralph_model::{Diagnostic, Interface, Manifest, PLUGIN_LIMIT, PluginInfo, Preset, digest};
use semver::Version;
use wasm_encoder::{ComponentSection, CustomSection};
use wasmparser::{Chunk, Encoding, Payload};

/// Of the package in `wit/`.
pub const INTERFACE_VERSION: Version = Version::new(1, 1, 0);
const PACKAGE: &str = "ralph:plugin/";
const NO_COMPONENT: &str = "it is not a whole WebAssembly component";

pub struct Plugin {
    pub manifest: Manifest,
    pub interfaces: Vec<Interface>,
    /// Each of its imports and exports, by its full name.
    pub imports: Vec<String>,
    pub exports: Vec<String>,
    pub(crate) replaces_bundled: bool,
    source: String,
    bytes: Arc<Cow<'static, [u8]>>,
    digest: OnceLock<String>,
}

/// What the outermost component has.
#[derive(Default)]
struct Outline {
    /// Each with its whole section, and its content.
    manifests: Vec<(Range<usize>, Range<usize>)>,
    imports: Vec<String>,
    exports: Vec<String>,
}

impl Plugin {
    pub const BUNDLED: &str = "bundled";

    /// `source` says where it came from.
    pub fn read(bytes: impl Into<Cow<'static, [u8]>>, source: &str) -> Result<Self, Diagnostic> {
        let bytes = bytes.into();
        let unusable = |fault: &str, hint: &str| {
            Diagnostic::new(format!("`{source}` is not a usable plugin: {fault}"), hint)
        };
        let Outline {
            manifests,
            imports,
            exports,
        } = outline(&bytes).map_err(|it| {
            unusable(
                &it,
                "Name a `.wasm` file that `ralph plugin build` or `pack` has made.",
            )
        })?;
        if let Some(needed) =
            newest_interface(imports.iter().chain(&exports)).filter(|it| *it > INTERFACE_VERSION)
        {
            return Err(unusable(
                &format!(
                    "it was built for version {needed} of the plugin interface, which is newer than this ralph's {INTERFACE_VERSION}"
                ),
                "Upgrade ralph, or take an older version of the plugin.",
            ));
        }
        let manifest = match &manifests[..] {
            [(_, content)] => parse_manifest(&bytes[content.clone()]),
            [] => Err(format!("it has no `{}` section", Manifest::SECTION)),
            _ => Err("it has several manifests".to_owned()),
        };
        let manifest = manifest.map_err(|it| {
            unusable(
                &it,
                "Its author mends that in `plugin.toml`, and embeds that with `ralph plugin pack`.",
            )
        })?;
        let mut interfaces = Vec::from_iter(
            exports
                .iter()
                .filter_map(|it| serde_json::from_value(ours(it)?.0.into()).ok()),
        );
        interfaces.sort();
        if interfaces.is_empty() {
            return Err(unusable(
                "it exports no interface of `ralph:plugin`",
                "Build it for one of the worlds in `wit/`.",
            ));
        }
        Ok(Self {
            manifest,
            interfaces,
            imports,
            exports,
            replaces_bundled: false,
            source: source.to_owned(),
            bytes: Arc::new(bytes),
            digest: OnceLock::new(),
        })
    }

    pub fn open(file: &Path) -> Result<Self, Diagnostic> {
        Self::read(Self::bytes_of(file)?, &file.to_string_lossy())
    }

    /// Of a file that is over the limit, only enough to show that.
    pub fn bytes_of(file: &Path) -> Result<Vec<u8>, Diagnostic> {
        let mut bytes = Vec::new();
        let read = fs_err::File::open(file)
            .and_then(|it| it.take(PLUGIN_LIMIT + 1).read_to_end(&mut bytes));
        read.map(|_| bytes)
            .map_err(|error| Diagnostic::new(error.to_string(), "Name a `.wasm` file."))
    }

    /// A component with this manifest, in place of any that it had.
    pub fn pack(component: &[u8], manifest: &Manifest, source: &str) -> Result<Self, Diagnostic> {
        let mut bytes = component.to_vec();
        if let Ok(Outline { manifests, .. }) = outline(component) {
            manifests
                .into_iter()
                .rev()
                .for_each(|(section, _)| drop(bytes.drain(section)));
            let data = serde_json::to_vec(manifest).unwrap_or_default().into();
            CustomSection {
                name: Manifest::SECTION.into(),
                data,
            }
            .append_to_component(&mut bytes);
        }
        Self::read(bytes, source)
    }

    /// The same component for each of its presets, with that preset's manifest.
    pub(crate) fn presets(&self) -> impl Iterator<Item = Self> {
        self.manifest.preset_manifests().map(|manifest| Self {
            manifest,
            interfaces: Vec::from_iter(
                self.interfaces
                    .iter()
                    .copied()
                    .filter(|it| *it == Interface::Adapter),
            ),
            imports: self.imports.clone(),
            exports: self.exports.clone(),
            replaces_bundled: self.replaces_bundled,
            source: self.source.clone(),
            bytes: Arc::clone(&self.bytes),
            digest: OnceLock::new(),
        })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// In hexadecimal.
    pub fn digest(&self) -> &str {
        self.digest.get_or_init(|| digest(self.bytes()))
    }

    /// The version of `wit/` that it was built for.
    pub fn interface_version(&self) -> Version {
        newest_interface(self.imports.iter().chain(&self.exports)).unwrap_or(INTERFACE_VERSION)
    }

    pub fn is_bundled(&self) -> bool {
        matches!(*self.bytes, Cow::Borrowed(_))
    }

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

fn outline(bytes: &[u8]) -> Result<Outline, String> {
    if bytes.len() as u64 > PLUGIN_LIMIT {
        return Err(format!(
            "it is over the limit of {} MiB",
            PLUGIN_LIMIT >> 20
        ));
    }
    let (mut outline, mut parser, mut end) = (Outline::default(), wasmparser::Parser::new(0), 0);
    loop {
        let Some(Ok(Chunk::Parsed { consumed, payload })) =
            bytes.get(end..).map(|rest| parser.parse(rest, true))
        else {
            return Err(NO_COMPONENT.into());
        };
        let start = end;
        end += consumed;
        match payload {
            Payload::Version {
                encoding: Encoding::Module,
                ..
            } => return Err(NO_COMPONENT.into()),
            Payload::End(_) => return Ok(outline),
            // Every start of `ralph` comes here for every plugin, so their code stays unread.
            Payload::ModuleSection {
                unchecked_range, ..
            }
            | Payload::ComponentSection {
                unchecked_range, ..
            } => end = unchecked_range.end,
            Payload::CustomSection(section) if section.name() == Manifest::SECTION => outline
                .manifests
                .push((start..end, section.data_offset()..end)),
            Payload::ComponentImportSection(all) => outline
                .imports
                .extend(all.into_iter().flatten().map(|it| it.name.name.to_owned())),
            Payload::ComponentExportSection(all) => outline
                .exports
                .extend(all.into_iter().flatten().map(|it| it.name.name.to_owned())),
            _ => {}
        }
    }
}

fn parse_manifest(json: &[u8]) -> Result<Manifest, String> {
    let broken = |error: serde_json::Error| format!("its manifest is broken ({error})");
    let document: serde_json::Value = serde_json::from_slice(json).map_err(broken)?;
    if document["format"]
        .as_u64()
        .is_some_and(|format| format > Manifest::FORMAT.into())
    {
        return Err("it was made for a newer version of ralph".into());
    }
    let manifest: Manifest = serde_json::from_value(document).map_err(broken)?;
    if let Some(name) = manifest
        .aliases
        .iter()
        .map(|it| it.replace('_', "-"))
        .chain([manifest.name.clone()])
        .chain(manifest.presets.keys().cloned())
        .find(|it| !Manifest::is_name(it))
    {
        return Err(format!(
            "its name, `{}`, must be up to 64 lower-case letters, digits and hyphens",
            headline(&name, 80)
        ));
    }
    if Version::parse(&manifest.version).is_err() {
        return Err(format!(
            "its version, `{}`, must be such as 1.2.0",
            headline(&manifest.version, 80)
        ));
    }
    let is_sound = |it: &Preset| {
        it.command
            .first()
            .is_some_and(|first| it.grants.programs.contains(first))
    };
    if let Some((name, _)) = manifest.presets.iter().find(|(_, it)| !is_sound(it)) {
        return Err(format!(
            "the `command` of its preset `{name}` must begin with one of that preset's `programs`"
        ));
    }
    let granted = manifest
        .all_grants()
        .flat_map(|it| [&it.state, &it.settings, &it.transient, &it.logs, &it.lends]);
    let mut paths = granted
        .flatten()
        .chain(&manifest.project_files)
        .chain(manifest.skills.iter().flatten());
    let wayward = paths
        .find(|path| path.starts_with('/') || path.split('/').any(|it| it == ".."))
        .cloned();
    drop(paths);
    match wayward {
        Some(path) => Err(format!(
            "it asks for `{}`, and no path in a manifest may have `..` or begin with `/`",
            headline(&path, 200)
        )),
        None => Ok(manifest),
    }
}

/// The interface and its version, from such as `ralph:plugin/router@1.0.0`.
fn ours(name: &str) -> Option<(&str, Version)> {
    let (interface, version) = name.strip_prefix(PACKAGE)?.split_once('@')?;
    Some((interface, version.parse().ok()?))
}

fn newest_interface<'a>(names: impl Iterator<Item = &'a String>) -> Option<Version> {
    names.filter_map(|it| Some(ours(it)?.1)).max()
}
