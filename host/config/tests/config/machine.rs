//! A machine that has the bundled plugins, as far as their manifests describe them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ralph_config::Inventory;
use ralph_model::{Interface, Manifest};

/// Each bundled plugin and preset by its name, with the main interface that it exports.
static PLUGINS: LazyLock<BTreeMap<String, (Interface, Manifest)>> = LazyLock::new(|| {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../plugins");
    let mut plugins = BTreeMap::new();
    for (kind, interface) in [
        ("agents", Interface::Adapter),
        ("policies", Interface::Policy),
        ("routers", Interface::Router),
        ("guards", Interface::Guard),
    ] {
        for directory in entries(&root.join(kind)) {
            let own = read_manifest(&directory);
            for manifest in own.preset_manifests().chain([own.clone()]) {
                plugins.insert(manifest.name.clone(), (interface, manifest));
            }
        }
    }
    plugins
});

fn entries(directory: &Path) -> Vec<PathBuf> {
    let entries = directory.read_dir().into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn read_manifest(directory: &Path) -> Manifest {
    let text = fs::read_to_string(directory.join("plugin.toml")).unwrap();
    let text = format!("format = 1\nversion = '0'\n{text}");
    let mut manifest: Manifest = toml::from_str(&text).unwrap();
    for path in entries(&directory.join("templates")) {
        let name = path.file_name().unwrap().to_str().unwrap().to_owned();
        manifest.templates.insert(name, String::new());
    }
    manifest
}

/// A machine with the bundled plugins and these programs.
pub(crate) struct Machine(pub Vec<&'static str>);

impl Inventory for Machine {
    fn plugins(&self, interface: Interface) -> Vec<String> {
        // The adapters come with the parsers.
        let wanted = match interface {
            Interface::Parser => Interface::Adapter,
            other => other,
        };
        let plugins = PLUGINS.iter().filter(|(_, (kind, _))| *kind == wanted);
        let mut names = Vec::from_iter(plugins.map(|(name, _)| name.clone()));
        // The presets come last, as in the runtime's catalog.
        names.sort_by_key(|name| name.contains('/'));
        names
    }

    fn manifest(&self, plugin: &str) -> Option<&Manifest> {
        PLUGINS.get(plugin).map(|(_, manifest)| manifest)
    }

    fn has_program(&self, program: &str) -> bool {
        self.0.contains(&program)
    }
}
