//! The plugins that are available, by name. Nothing here compiles one.

use std::collections::BTreeMap;
use std::sync::Arc;

use ralph_model::{Diagnostic, Grants};

use crate::plugin::{Plugin, ReadError};

/// The components in `bundled/`, as `build.rs` lists them.
const BUNDLED: &[&[u8]] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

/// The plugins that a runtime can run.
#[derive(Default)]
pub struct Catalog {
    plugins: BTreeMap<String, Arc<Plugin>>,
    /// The agents that plugins offer beside themselves, each named `PLUGIN/NAME`.
    presets: BTreeMap<String, Arc<Plugin>>,
    /// The plugins that were replaced or refused. Their agents' logins must still stay hidden.
    removed: Vec<Arc<Plugin>>,
    refusals: BTreeMap<String, Diagnostic>,
}

impl Catalog {
    /// Makes a catalog of the plugins that are built into `ralph`.
    pub fn bundled() -> Result<Self, ReadError> {
        let mut catalog = Self::default();
        for bytes in BUNDLED {
            catalog.add(Plugin::read(*bytes, Plugin::BUNDLED)?);
        }
        Ok(catalog)
    }

    /// Adds a plugin and its presets, in place of any plugin that has its name.
    pub fn add(&mut self, mut plugin: Plugin) {
        let name = plugin.manifest.name.clone();
        self.remove(&name);
        self.refusals.remove(&name);
        let is_bundled_namesake = |old: &Arc<Plugin>| old.manifest.name == name && old.is_bundled();
        plugin.replaces_bundled = self.removed.iter().any(is_bundled_namesake);
        for preset in plugin.presets() {
            let preset_name = preset.manifest.name.clone();
            self.presets.insert(preset_name, Arc::new(preset));
        }
        self.plugins.insert(name, Arc::new(plugin));
    }

    /// Makes any use of this name fail with `why`. Not even a bundled plugin of that name loads,
    /// so that it cannot stand in unnoticed for one that is broken.
    pub fn refuse(&mut self, name: &str, why: Diagnostic) {
        self.remove(name);
        self.refusals.insert(name.to_owned(), why);
    }

    fn remove(&mut self, name: &str) {
        self.removed.extend(self.plugins.remove(name));
        self.presets
            .retain(|preset, _| preset.split('/').next() != Some(name));
    }

    /// Returns the names that were refused, each with the reason.
    pub fn refusals(&self) -> &BTreeMap<String, Diagnostic> {
        &self.refusals
    }

    /// Returns the plugin or preset of this name.
    pub fn get(&self, name: &str) -> Option<&Arc<Plugin>> {
        self.plugins.get(name).or_else(|| self.presets.get(name))
    }

    /// Returns every plugin's presets, in order of name.
    pub fn presets(&self) -> impl Iterator<Item = &Plugin> {
        self.presets.values().map(AsRef::as_ref)
    }

    /// Returns the plugins without their presets, in order of name.
    pub fn plugins(&self) -> impl Iterator<Item = &Plugin> {
        self.plugins.values().map(AsRef::as_ref)
    }

    /// Returns the grants of every plugin and preset, even of those that were replaced or refused.
    pub fn all_grants(&self) -> impl Iterator<Item = &Grants> {
        let plugins = self.plugins.values().chain(&self.removed);
        plugins.flat_map(|plugin| plugin.manifest.all_grants())
    }

    /// Returns the grants of these adapters, each after those of the adapters that it borrows from.
    pub fn grants_of<'a>(&self, adapters: impl IntoIterator<Item = &'a str>) -> Vec<&Grants> {
        let find = |name: &str| self.get(name).map(|plugin| &plugin.manifest.grants);
        let mut names = Vec::from_iter(adapters);
        names.dedup();
        let mut all = Vec::new();
        for own in names.into_iter().filter_map(find) {
            all.extend(own.borrows.iter().filter_map(|lender| find(lender)));
            all.push(own);
        }
        all
    }
}
