//! Which plugins there are. Nothing here compiles one.

use std::collections::BTreeMap;
use std::sync::Arc;

use ralph_model::Diagnostic;

use crate::Plugin;

const BUNDLED: &[&[u8]] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

#[derive(Default)]
pub struct Catalog {
    plugins: BTreeMap<String, Arc<Plugin>>,
    /// The agents that plugins offer beside themselves, each named `PLUGIN/NAME`.
    presets: BTreeMap<String, Arc<Plugin>>,
    /// Replaced or refused. Their agents' logins must stay hidden all the same.
    pub(crate) set_aside: Vec<Arc<Plugin>>,
    refusals: BTreeMap<String, Diagnostic>,
}

impl Catalog {
    pub fn bundled() -> Result<Self, Diagnostic> {
        let mut catalog = Self::default();
        for bytes in BUNDLED {
            catalog.add(Plugin::read(*bytes, Plugin::BUNDLED)?);
        }
        Ok(catalog)
    }

    /// It takes the place of any that has its name.
    pub fn add(&mut self, mut plugin: Plugin) {
        let name = plugin.manifest.name.clone();
        self.remove(&name);
        plugin.replaces_bundled = self
            .set_aside
            .iter()
            .any(|it| it.manifest.name == name && it.is_bundled());
        self.refusals.remove(&name);
        self.presets.extend(
            plugin
                .presets()
                .map(|it| (it.manifest.name.clone(), Arc::new(it))),
        );
        self.plugins.insert(name, Arc::new(plugin));
    }

    /// No plugin of this name loads, not even a bundled one in place of another that is at fault.
    pub fn refuse(&mut self, name: &str, why: Diagnostic) {
        self.remove(name);
        self.refusals.insert(name.to_owned(), why);
    }

    fn remove(&mut self, name: &str) {
        self.set_aside.extend(self.plugins.remove(name));
        self.presets
            .retain(|preset, _| preset.split('/').next() != Some(name));
    }

    pub fn refusals(&self) -> &BTreeMap<String, Diagnostic> {
        &self.refusals
    }

    /// A plugin, or one of its presets.
    pub fn get(&self, name: &str) -> Option<&Arc<Plugin>> {
        self.plugins.get(name).or_else(|| self.presets.get(name))
    }

    pub fn presets(&self) -> impl Iterator<Item = &Plugin> {
        self.presets.values().map(AsRef::as_ref)
    }

    /// In order of name.
    pub fn plugins(&self) -> impl Iterator<Item = &Plugin> {
        self.plugins.values().map(AsRef::as_ref)
    }
}
