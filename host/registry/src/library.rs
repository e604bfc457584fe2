//! The plugins that this machine has for one project, and whether each may load.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_config::LOCK_FILE;
use ralph_model::text::headline;
use ralph_model::{Diagnostic, Manifest, PLUGIN_LIMIT};
use ralph_runtime::{Catalog, Plugin};
use serde::{Deserialize, Serialize};

use crate::files::{self, FORMAT};
use crate::vetted::Documents;
use crate::{Address, Approval, Digest, Lock, Pin, Registry, Rules, fetch, privileges};

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// For all of the user's projects.
    User,
    Project,
}

#[derive(Default)]
pub struct Library {
    pub rules: Rules,
    /// Under Ralph's home, so no agent can write it.
    pub(crate) directory: PathBuf,
    pub(crate) project: PathBuf,
    /// As last fetched, and verified again just now.
    pub(crate) registries: BTreeMap<String, Registry>,
    pub(crate) addresses: BTreeMap<String, Address>,
}

/// The registries that the user has added.
#[derive(Serialize, Deserialize)]
pub(crate) struct OwnRegistries {
    pub format: u32,
    pub registries: BTreeMap<String, Address>,
}

/// One registry's documents, in one file so that they change together.
#[derive(Serialize, Deserialize)]
pub(crate) struct RegistryCopy {
    pub format: u32,
    pub documents: Documents,
}

impl Library {
    pub fn open(home: &Path, project: &Path, rules: Rules) -> Result<Self, Diagnostic> {
        let mut this = Self {
            rules,
            directory: home.join("plugins"),
            project: project.to_owned(),
            registries: BTreeMap::new(),
            addresses: BTreeMap::new(),
        };
        this.addresses = this.own_registries()?;
        this.addresses
            .retain(|name, _| Manifest::is_name(name) && this.rules.forbidding(name).is_none());
        this.addresses.extend(this.rules.registries());
        for (name, address) in &this.addresses {
            let hint = "Delete it, and run `ralph registry refresh`.";
            if let Some(RegistryCopy { documents, .. }) =
                files::read_toml(&copy_file(&this.directory, name, address), hint)?
            {
                let registry = Registry::verify(name, address, documents).map_err(|it| {
                    Diagnostic::new(
                        format!(
                            "in `{}`, {it}",
                            copy_file(&this.directory, name, address).display()
                        ),
                        hint,
                    )
                })?;
                this.registries.insert(name.clone(), registry);
            }
        }
        Ok(this)
    }

    pub(crate) fn own_registries(&self) -> Result<BTreeMap<String, Address>, Diagnostic> {
        let own: Option<OwnRegistries> = files::read_toml(
            &self.directory.join("registries.toml"),
            "Correct it, or delete it.",
        )?;
        Ok(own.map(|it| it.registries).unwrap_or_default())
    }

    pub(crate) fn save_own_registries(
        &self,
        registries: BTreeMap<String, Address>,
    ) -> Result<(), Diagnostic> {
        files::write(
            &self.directory.join("registries.toml"),
            files::to_toml(&OwnRegistries {
                format: FORMAT,
                registries,
            }),
        )
    }

    /// Each with what was last fetched of it.
    pub fn registries(&self) -> impl Iterator<Item = (&String, &Address, Option<&Registry>)> {
        self.addresses
            .iter()
            .map(|(name, address)| (name, address, self.registries.get(name)))
    }

    pub fn lock_file(&self, scope: Scope) -> PathBuf {
        match scope {
            Scope::User => self.directory.join("plugins.lock"),
            Scope::Project => self.project.join(LOCK_FILE),
        }
    }

    pub fn lock(&self, scope: Scope) -> Result<Lock, Diagnostic> {
        Lock::read(&self.lock_file(scope))
    }

    /// Those in force. The project's beat the user's.
    pub fn pins(&self) -> Result<BTreeMap<String, (Scope, Pin)>, Diagnostic> {
        let mut pins = BTreeMap::new();
        for scope in [Scope::User, Scope::Project] {
            pins.extend(
                self.lock(scope)?
                    .plugins
                    .into_iter()
                    .map(|(name, pin)| (name, (scope, pin))),
            );
        }
        Ok(pins)
    }

    pub fn catalog(&self) -> Result<Catalog, Diagnostic> {
        let mut catalog = Catalog::bundled()?;
        let refused = catalog
            .plugins()
            .filter_map(|it| Some((it.manifest.name.clone(), self.vet(it).err()?)));
        Vec::from_iter(refused)
            .into_iter()
            .for_each(|(name, why)| catalog.refuse(&name, why));
        for (name, (_, pin)) in self.pins()? {
            match self
                .load(&name, &pin)
                .and_then(|it| self.vet(&it).map(|()| it))
            {
                Ok(plugin) => catalog.add(plugin),
                Err(why) => catalog.refuse(&name, why),
            }
        }
        Ok(catalog)
    }

    /// A file is there only once the user has agreed to what it asks for.
    pub(crate) fn stored(&self, digest: &Digest) -> PathBuf {
        self.directory.join("store").join(digest.file_name())
    }

    pub(crate) fn load(&self, name: &str, pin: &Pin) -> Result<Plugin, Diagnostic> {
        const SYNC: &str = "Run `ralph plugin sync`.";
        let bytes = fetch::file(&self.stored(&pin.digest), PLUGIN_LIMIT)?;
        let bytes = bytes.ok_or_else(|| {
            Diagnostic::new(
                format!("the plugin `{name}` is in a lock file, and not installed on this machine"),
                SYNC,
            )
        })?;
        read_pinned(
            name,
            pin,
            bytes,
            &format!("the installed plugin `{name}`"),
            SYNC,
        )
    }

    pub fn approval(&self, plugin: &Plugin) -> Option<(&Registry, &Approval)> {
        self.approvals(plugin).next()
    }

    fn approvals<'a>(
        &'a self,
        plugin: &Plugin,
    ) -> impl Iterator<Item = (&'a Registry, &'a Approval)> + use<'a> {
        let digest = (!self.registries.is_empty()).then(|| Digest::of(plugin));
        self.registries.values().filter_map(move |registry| {
            Some((
                registry,
                registry
                    .approvals()
                    .find(|it| Some(&it.digest) == digest.as_ref())?,
            ))
        })
    }

    /// Whether it may load, wherever it came from.
    pub(crate) fn vet(&self, plugin: &Plugin) -> Result<(), Diagnostic> {
        let name = &plugin.manifest.name;
        for registry in self.registries.values() {
            if let Some(revocation) = registry.revocation(&Digest::of(plugin)) {
                return Err(Diagnostic::new(
                    format!(
                        "the registry `{}` has revoked the plugin `{name}` {}: {}",
                        registry.name,
                        plugin.manifest.version,
                        headline(&revocation.reason, 300)
                    ),
                    format!(
                        "Take another version with `ralph plugin update {name}`, or use `ralph plugin remove {name}`."
                    ),
                ));
            }
        }
        let above = |(registry, approval): (_, &Approval)| {
            Some((
                registry,
                privileges(&plugin.manifest)
                    .into_iter()
                    .find(|it| !approval.ceiling.allows(it))?,
            ))
        };
        if let Some((registry, privilege)) = self.approvals(plugin).find_map(above) {
            return Err(Diagnostic::new(
                format!(
                    "the plugin `{name}` asks to {privilege}, which is above the ceiling that the registry `{}` has approved for it",
                    registry.name
                ),
                "Ask its reviewer, or its author for a version that asks for less.",
            ));
        }
        self.rules.vet(plugin, &self.registries)
    }

    /// Held while a lock file or a registry's copy is being changed.
    pub(crate) fn take_turn(&self) -> Result<std::fs::File, Diagnostic> {
        fs::create_dir_all(&self.directory)?;
        let turn = std::fs::File::open(&self.directory)?;
        Ok(turn.lock().map(|()| turn)?)
    }
}

/// Another key makes it another registry.
pub(crate) fn copy_file(directory: &Path, name: &str, address: &Address) -> PathBuf {
    directory.join(format!(
        "registries/{name}-{}.toml",
        &ralph_model::digest(address.key.trim())[..12]
    ))
}

/// `what` is said to have been changed, if it has.
pub(crate) fn read_pinned(
    name: &str,
    pin: &Pin,
    bytes: Vec<u8>,
    what: &str,
    hint: &str,
) -> Result<Plugin, Diagnostic> {
    pin.digest.check(&bytes, what, hint)?;
    let plugin = Plugin::read(bytes, &pin.source.to_string())?;
    if plugin.manifest.name != name {
        return Err(Diagnostic::new(
            format!(
                "what is pinned as `{name}` is the plugin `{}`",
                plugin.manifest.name
            ),
            format!("Use `ralph plugin remove {name}`, and add the right one."),
        ));
    }
    Ok(plugin)
}
