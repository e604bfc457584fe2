//! The plugins that this machine has for one project, and whether each may load.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ralph_config::LOCK_FILE;
use ralph_model::text::headline;
use ralph_model::{Diagnostic, Interface};
use ralph_runtime::{Catalog, Plugin};
use tracing::debug;

use crate::digest::Digest;
use crate::error::{PluginError, Result, RulesError};
use crate::lock::{Lock, Pin};
use crate::privileges::privileges;
use crate::registries::Registries;
use crate::rules::Rules;
use crate::store::Store;
use crate::vetted::{Address, Approval, Registry};

/// Which of the two lock files pins a plugin.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scope {
    /// The user's lock file, which holds for all of their projects.
    User,
    /// The project's lock file, which is committed.
    Project,
}

/// Everything local that decides which plugins one project can use. The default one is empty.
#[derive(Default)]
pub struct Library {
    /// The rules of the organisation, the user and the project.
    pub rules: Rules,
    /// The installed plugins.
    pub store: Store,
    pub(crate) registries: Registries,
}

impl Library {
    /// Opens the library that Ralph's `home` has for `project`.
    pub fn open(home: &Path, project: &Path, rules: Rules) -> Result<Self> {
        let store = Store {
            directory: home.join("plugins"),
            project: project.to_owned(),
        };
        Ok(Self {
            registries: Registries::open(&store.directory, &rules)?,
            rules,
            store,
        })
    }

    /// Lists each registry's name, its address, and its copy if one has been fetched.
    pub fn registries(&self) -> impl Iterator<Item = (&String, &Address, Option<&Registry>)> {
        let addresses = self.registries.addresses.iter();
        addresses.map(|(name, address)| (name, address, self.registries.fetched.get(name)))
    }

    /// Returns the path of a lock file.
    pub fn lock_file(&self, scope: Scope) -> PathBuf {
        match scope {
            Scope::User => self.store.directory.join("plugins.lock"),
            Scope::Project => self.store.project.join(LOCK_FILE),
        }
    }

    /// Reads a lock file.
    pub fn lock(&self, scope: Scope) -> Result<Lock> {
        Lock::read(&self.lock_file(scope))
    }

    /// Reads the pins in force, by plugin name. The project's replace the user's.
    pub fn pins(&self) -> Result<BTreeMap<String, (Scope, Pin)>> {
        let mut pins = BTreeMap::new();
        for scope in [Scope::User, Scope::Project] {
            for (name, pin) in self.lock(scope)?.plugins {
                pins.insert(name, (scope, pin));
            }
        }
        Ok(pins)
    }

    /// Loads the bundled and the pinned plugins. One that may not load is not an error here: the
    /// catalog records why, for a run that would use it.
    pub fn catalog(&self) -> Result<Catalog> {
        let mut catalog = Catalog::bundled()?;
        let mut refused = BTreeMap::new();
        for plugin in catalog.plugins() {
            if let Err(error) = self.vet(plugin) {
                refused.insert(plugin.manifest.name.clone(), error);
            }
        }
        for (name, error) in refused {
            catalog.refuse(&name, error.into());
        }
        for (name, (scope, pin)) in self.pins()? {
            let loaded = self.store.load(&name, &pin);
            let vetted = loaded.and_then(|plugin| self.vet(&plugin).map(|()| plugin));
            debug!(name, ?scope, loads = vetted.is_ok(), "pinned plugin");
            match vetted {
                Ok(plugin) => catalog.add(plugin),
                Err(error) => catalog.refuse(&name, error.into()),
            }
        }
        Ok(catalog)
    }

    /// Finds the first registry that has approved a plugin's bytes, and its approval.
    pub fn approval(&self, plugin: &Plugin) -> Option<(&Registry, &Approval)> {
        let mut registries = self.registries.fetched.values();
        registries.find_map(|registry| Some((registry, registry.approval(plugin)?)))
    }

    /// Checks that `catalog` has each guard that the rules require. Returns a result for each name.
    pub fn required_guards(&self, catalog: &Catalog) -> BTreeMap<String, Result<(), Diagnostic>> {
        let mut results = BTreeMap::new();
        for guard in self.rules.required_guards() {
            let result = match (
                catalog.get(&guard.name),
                catalog.refusals().get(&guard.name),
            ) {
                (_, Some(refusal)) => Err(refusal.clone()),
                (Some(plugin), _) if plugin.interfaces.contains(&Interface::Guard) => Ok(()),
                (Some(_), _) => Err(RulesError::NotAGuard(guard.file, guard.name.clone()).into()),
                (None, _) => Err(guard.missing().into()),
            };
            results.entry(guard.name).or_insert(result);
        }
        results
    }

    /// Checks that no registry has revoked the bytes of a plugin that is not bundled.
    pub(crate) fn check_revocation(
        &self,
        name: &str,
        version: &str,
        digest: &Digest,
    ) -> Result<(), PluginError> {
        match self.registries.revocations(digest).next() {
            Some((registry, reason)) => Err(revoked(registry, name, version, reason)),
            None => Ok(()),
        }
    }

    /// Checks that a plugin may load, wherever it came from: that no registry has revoked it or
    /// approved it with less than it asks for, and that the rules allow it.
    pub(crate) fn vet(&self, plugin: &Plugin) -> Result<()> {
        let manifest = &plugin.manifest;
        let name = manifest.name.clone();
        let digest = Digest::of(plugin);
        // A registry that only a cloned lock file names must not be able to disable ralph itself.
        let counts = |registry: &String| {
            !plugin.is_bundled() || self.registries.addresses.contains_key(registry)
        };
        let mut revocations = self.registries.revocations(&digest);
        if let Some((registry, reason)) = revocations.find(|(registry, _)| counts(registry)) {
            return Err(revoked(registry, &name, &manifest.version, reason).into());
        }
        for (registry, copy) in &self.registries.fetched {
            if let Some(Approval { ceiling, .. }) = copy.approval(plugin)
                && let Some(excess) = privileges(manifest)
                    .into_iter()
                    .find(|it| !ceiling.allows(it))
            {
                return Err(PluginError::AboveCeiling(name, excess, registry.clone()).into());
            }
        }
        Ok(self.rules.vet(plugin, &self.registries.fetched)?)
    }
}

fn revoked(registry: &str, name: &str, version: &str, reason: &str) -> PluginError {
    let version = headline(version, 40);
    PluginError::Revoked(registry.into(), name.into(), version, headline(reason, 300))
}
