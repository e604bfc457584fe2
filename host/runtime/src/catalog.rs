//! Which plugins there are. Nothing here compiles one.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use fs_err as fs;
use ralph_model::{Interface, Manifest, PluginInfo, Problem, digest};
use wasmparser::{Encoding, Payload};

const BUNDLED: &[&[u8]] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));
const SIZE_LIMIT: u64 = 128 << 20;

pub struct Plugin {
    pub manifest: Manifest,
    pub interfaces: Vec<Interface>,
    source: String,
    pub(crate) bytes: Cow<'static, [u8]>,
    digest: OnceLock<String>,
}

impl Plugin {
    pub fn digest(&self) -> &str {
        self.digest.get_or_init(|| digest(&self.bytes))
    }

    pub fn info(&self) -> PluginInfo {
        PluginInfo {
            name: self.manifest.name.clone(),
            version: self.manifest.version.clone(),
            interfaces: self.interfaces.clone(),
            digest: format!("sha256:{}", self.digest()),
            source: self.source.clone(),
        }
    }

    fn read(bytes: Cow<'static, [u8]>, source: String) -> Result<Self, Problem> {
        let (manifest, interfaces) = inspect(&bytes).map_err(|fault| unusable(&source, &fault))?;
        Ok(Self { manifest, interfaces, source, bytes, digest: OnceLock::new() })
    }
}

pub struct Catalog(BTreeMap<String, Arc<Plugin>>);

impl Catalog {
    /// The bundled plugins, and the `.wasm` files in `folder`, which take the place of any that
    /// have the same name. Putting a file there grants it what its manifest asks for.
    pub fn load(folder: &Path) -> Result<Self, Problem> {
        let mut plugins = Vec::new();
        for bytes in BUNDLED {
            plugins.push(Plugin::read(Cow::Borrowed(*bytes), "bundled".to_owned())?);
        }
        let mut files: Vec<_> =
            fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
        files.sort();
        for file in files.iter().filter(|file| file.extension().is_some_and(|it| it == "wasm")) {
            let source = file.display().to_string();
            if fs::metadata(file)?.len() > SIZE_LIMIT {
                return Err(unusable(
                    &source,
                    &format!("it is over the limit of {} MiB", SIZE_LIMIT >> 20),
                ));
            }
            plugins.push(Plugin::read(fs::read(file)?.into(), source)?);
        }
        Ok(Self(plugins.into_iter().map(|it| (it.manifest.name.clone(), Arc::new(it))).collect()))
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Plugin>> {
        self.0.get(name)
    }

    /// In order of name.
    pub fn plugins(&self) -> impl Iterator<Item = &Plugin> {
        self.0.values().map(AsRef::as_ref)
    }
}

fn unusable(source: &str, fault: &str) -> Problem {
    Problem::new(
        format!("`{source}` is not a usable plugin: {fault}"),
        "Replace the file, or remove it.",
    )
}

/// Reads the manifest and the exports of the outermost component.
fn inspect(bytes: &[u8]) -> Result<(Manifest, Vec<Interface>), String> {
    const NO_COMPONENT: &str = "it is not a whole WebAssembly component";
    let (mut manifest, mut interfaces, mut depth) = (None, Vec::new(), 0);
    for payload in wasmparser::Parser::new(0).parse_all(bytes) {
        match payload.map_err(|_| NO_COMPONENT)? {
            Payload::Version { encoding: Encoding::Module, .. } if depth == 0 => {
                return Err(NO_COMPONENT.into());
            }
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::CustomSection(section)
                if depth == 1 && section.name() == Manifest::SECTION =>
            {
                manifest = Some(parse_manifest(section.data())?);
            }
            Payload::ComponentExportSection(exports) if depth == 1 => {
                interfaces
                    .extend(exports.into_iter().flatten().filter_map(|it| interface(it.name.name)));
            }
            _ => {}
        }
    }
    interfaces.sort();
    match manifest {
        None => Err(format!("it has no `{}` section", Manifest::SECTION)),
        Some(_) if interfaces.is_empty() => Err("it exports no interface of `ralph:plugin`".into()),
        Some(manifest) => Ok((manifest, interfaces)),
    }
}

fn parse_manifest(json: &[u8]) -> Result<Manifest, String> {
    let broken = |error: serde_json::Error| format!("its manifest is broken ({error})");
    let document: serde_json::Value = serde_json::from_slice(json).map_err(broken)?;
    if document["format"].as_u64().is_some_and(|format| format > Manifest::FORMAT.into()) {
        return Err("it was made for a newer version of ralph".into());
    }
    let manifest: Manifest = serde_json::from_value(document).map_err(broken)?;
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    if manifest.name.is_empty() || !manifest.name.bytes().all(is_plain) {
        return Err("its name must be lower-case letters, digits and hyphens".into());
    }
    Ok(manifest)
}

/// From an export's name, such as `ralph:plugin/router@0.1.0`.
fn interface(export: &str) -> Option<Interface> {
    let (name, _) = export.strip_prefix("ralph:plugin/")?.split_once('@')?;
    serde_json::from_value(name.into()).ok()
}
