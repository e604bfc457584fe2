//! Changes a library: fetches and pins plugins, and adds, refreshes and removes registries.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use ralph_model::{Diagnostic, Manifest, PLUGIN_LIMIT};
use ralph_process::Sandbox;
use ralph_runtime::{Catalog, Plugin};
use semver::VersionReq;
use tracing::debug;

use crate::digest::Digest;
use crate::error::{FetchError, PluginError, RegistryError, Result};
use crate::fetch::{self, Location};
use crate::library::{Library, Scope};
use crate::lock::{Candidate, Pin};
use crate::logins::{Logins, login_in};
use crate::registries::{read_mirror, write_copy};
use crate::source::Source;
use crate::vetted::{Address, Registry, plugin_file};
use crate::{files, oci};

/// A library that is locked for changes, with the means to reach the network.
///
/// To install a plugin, get a [`Candidate`] from [`resolve`](Self::resolve) or
/// [`update`](Self::update), ask the user if the library's store lacks their consent, keep it in
/// that store, and [`pin`](Self::pin) it.
pub struct Installer {
    /// The library, as read once the lock was held.
    pub library: Library,
    /// What the user should know, though it stops nothing.
    pub warnings: BTreeSet<String>,
    /// The logins for web servers. There are none at first.
    pub logins: Logins,
    /// An unconfined sandbox, in which git clones registries.
    sandbox: Sandbox,
    /// A directory that [`export`](Self::export) wrote. If set, nothing is fetched from elsewhere.
    mirror: Option<PathBuf>,
    /// The registries that have been fetched already. Once is enough for one command.
    refreshed: BTreeSet<String>,
    /// The registries that have failed and been warned of, which are not waited for again.
    unreachable: BTreeSet<String>,
    /// The lock that keeps other processes from changing lock files and registries' copies.
    _lock: File,
}

impl Installer {
    /// Waits for other installers to finish. It calls `open` a second time then, since what was
    /// read before may be out of date.
    pub fn new(
        open: impl Fn() -> Result<Library, Diagnostic>,
        sandbox: Sandbox,
        mirror: Option<PathBuf>,
    ) -> Result<Self> {
        let directory = open()?.store.directory;
        fs_err::create_dir_all(&directory)?;
        let lock = File::open(directory)?;
        lock.lock()?;
        Ok(Self {
            library: open()?,
            warnings: BTreeSet::new(),
            logins: Logins::default(),
            sandbox,
            mirror,
            refreshed: BTreeSet::new(),
            unreachable: BTreeSet::new(),
            _lock: lock,
        })
    }

    /// Fetches and vets the plugin that `source` has now. If given, `name` and `expected` are the
    /// name and digest that it must have. A registry is asked for `name`.
    pub fn resolve(
        &mut self,
        source: &Source,
        name: Option<&str>,
        expected: Option<&Digest>,
    ) -> Result<Candidate> {
        self.adopt_registry(source)?;
        let Source::Registry {
            registry, range, ..
        } = source
        else {
            return self.take(source, None, name, expected);
        };
        let among = Vec::from_iter((!registry.is_empty()).then(|| registry.clone()));
        self.choose(name.unwrap_or_default(), &among, range, expected)
    }

    /// Fetches and vets one version, which a registry may have `approved`.
    pub(crate) fn take(
        &mut self,
        source: &Source,
        approved: Option<&Digest>,
        name: Option<&str>,
        expected: Option<&Digest>,
    ) -> Result<Candidate> {
        let bytes = self.fetch(source, approved)?;
        let shown = source.to_string();
        for digest in approved.into_iter().chain(expected) {
            let changed = |mismatch| PluginError::WrongBytes(shown.clone(), mismatch);
            digest.check(&bytes).map_err(changed)?;
        }
        let plugin = Plugin::read(bytes, &shown)?;
        if let Some(name) = name.filter(|it| *it != plugin.manifest.name) {
            return Err(PluginError::WrongName(shown, plugin.manifest.name, name.into()).into());
        }
        let pin = Pin {
            version: plugin.manifest.version.clone(),
            digest: Digest::of(&plugin),
            source: source.clone(),
        };
        self.vet(plugin, pin)
    }

    /// Gets and vets exactly the bytes that a lock file pins, from the store if it has them.
    pub fn reproduce(&mut self, name: &str, pin: &Pin) -> Result<Candidate> {
        if let Some(registry) = self.adopt_registry(&pin.source)? {
            self.refresh(registry)?;
        }
        let library = &self.library;
        library.check_revocation(name, &pin.version, &pin.digest)?;
        let plugin = self.library.store.load(name, pin).or_else(|error| {
            debug!(%error, "fetching a pinned plugin");
            let bytes = self.fetch(&pin.source, Some(&pin.digest))?;
            let origin = match &self.mirror {
                Some(mirror) => mirror.display().to_string(),
                None => pin.source.to_string(),
            };
            let changed = |mismatch| PluginError::ChangedAtSource(name.into(), origin, mismatch);
            pin.digest.check(&bytes).map_err(changed)?;
            pin.read_plugin(name, bytes)
        })?;
        self.vet(plugin, pin.clone())
    }

    /// Gets and vets all that a run needs: what the lock files pin, and the guards that the rules
    /// require. A project's mirror is for other people, so `is_for_export` leaves out the user's
    /// other plugins if the project has any of its own.
    pub fn gather(&mut self, is_for_export: bool) -> Result<Vec<Candidate>> {
        let guards = self.library.rules.required_guards();
        let mut pins = self.library.pins()?;
        if is_for_export && pins.values().any(|(scope, _)| *scope == Scope::Project) {
            let is_required = |name: &String| guards.iter().any(|it| it.name == *name);
            pins.retain(|name, (scope, _)| *scope == Scope::Project || is_required(name));
        }
        // Every registry is heard first, since the first plugin that is refused ends the command.
        for (_, pin) in pins.values() {
            self.adopt_registry(&pin.source)?;
        }
        self.learn_revocations()?;
        let mut candidates = Vec::new();
        for (name, (_, pin)) in &pins {
            candidates.push(self.reproduce(name, pin)?);
        }
        let bundled = Catalog::bundled()?;
        for guard in guards {
            let is_it = |it: &Candidate| it.plugin.manifest.name == guard.name;
            if bundled.get(&guard.name).is_some() || candidates.iter().any(is_it) {
                continue;
            }
            if guard.registries.is_empty() {
                return Err(guard.missing().into());
            }
            debug!(guard.name, "fetching a required guard");
            candidates.push(self.choose(
                &guard.name,
                &guard.registries,
                &VersionReq::STAR,
                None,
            )?);
        }
        Ok(candidates)
    }

    /// Pins, for the user, each candidate that no lock file has: a guard that the rules require.
    pub fn pin_required(&self, candidates: &[Candidate]) -> Result<()> {
        let pins = self.library.pins()?;
        for Candidate { plugin, pin } in candidates {
            if !pins.contains_key(&plugin.manifest.name) {
                self.pin(Scope::User, &plugin.manifest.name, pin.clone())?;
            }
        }
        Ok(())
    }

    /// Returns the name of a source's registry, if that is in force. One that this machine lacks
    /// is put in force for this command, with the address and key from the lock file.
    pub(crate) fn adopt_registry<'a>(&mut self, source: &'a Source) -> Result<Option<&'a str>> {
        let Source::Registry {
            registry, url, key, ..
        } = source
        else {
            return Ok(None);
        };
        if !self.library.registries.addresses.contains_key(registry) {
            let is_forbidden = self.library.rules.forbidding(registry).is_some();
            if is_forbidden || key.is_empty() || !Manifest::is_name(registry) {
                return Ok(None);
            }
            let address = Address::new(url, key);
            self.library.registries.insert(registry, &address)?;
            self.warnings.insert(format!(
                "this machine learns of revocations by `{registry}` only when you sync or update \
                 this project, until you have added that registry, whose address and key the lock \
                 file gives as {:?} and {key:?}; see `ralph registry add`",
                address.public_url()
            ));
        }
        Ok(Some(registry))
    }

    /// Vets a plugin after refreshing every registry, since any may have revoked it.
    fn vet(&mut self, plugin: Plugin, pin: Pin) -> Result<Candidate> {
        self.learn_revocations()?;
        self.library.vet(&plugin)?;
        Ok(Candidate { plugin, pin })
    }

    /// Refreshes every registry. One that the rules name must answer; for another, the last copy
    /// will do.
    pub(crate) fn learn_revocations(&mut self) -> Result<()> {
        let required = self.library.rules.registries();
        for name in self.registry_names() {
            if self.unreachable.contains(&name) {
                continue;
            }
            if let Err(error) = self.refresh(&name) {
                if required.contains_key(&name) {
                    return Err(error);
                }
                let error = Diagnostic::from(error);
                let warning = format!("new revocations may have been missed, since {error}");
                self.warnings.insert(warning);
                self.unreachable.insert(name);
            }
        }
        Ok(())
    }

    /// Fetches a plugin's bytes. `digest` only helps to find them: the caller checks it.
    fn fetch(&self, source: &Source, digest: Option<&Digest>) -> Result<Vec<u8>> {
        if let (Some(mirror), Some(digest)) = (&self.mirror, digest) {
            let file = plugin_file(digest);
            let found = fetch::file(&mirror.join(&file), PLUGIN_LIMIT)?;
            return Ok(found.ok_or(FetchError::NotInMirror(file))?);
        }
        let project = &self.library.store.project;
        let found = match (source, digest) {
            (Source::File { path }, _) => fetch::file(&project.join(path), PLUGIN_LIMIT)?,
            (Source::Url { url }, _) => fetch::download(url, PLUGIN_LIMIT, &self.logins)?,
            (Source::Oci { reference }, _) => Some(oci::pull(reference, digest)?),
            (Source::Registry { .. }, None) => None,
            (Source::Registry { registry, url, .. }, Some(digest)) => {
                let copy = self.library.registries.fetched.get(registry);
                let location =
                    Location::open(copy.map_or(url, |it| &it.address.url), &self.sandbox)?;
                let found = location.get(&plugin_file(digest), PLUGIN_LIMIT, &self.logins)?;
                if let Some(bytes) = &found
                    && let Some(size) = copy.and_then(|it| it.size_of(digest))
                    && (bytes.len() as u64) < size
                {
                    let extent = format!("at {} of {size} bytes", bytes.len());
                    return Err(FetchError::CutShort(source.to_string(), extent).into());
                }
                found
            }
        };
        Ok(found.ok_or_else(|| FetchError::NotFound(source.to_string()))?)
    }

    /// Writes a pin into a lock file. A file in the project is pinned there by its relative path,
    /// so that other clones find it.
    pub fn pin(&self, scope: Scope, name: &str, mut pin: Pin) -> Result<()> {
        if let Source::File { path } = &mut pin.source {
            let project = &self.library.store.project;
            let absolute = project.join(&path);
            *path = match absolute.strip_prefix(project) {
                Ok(relative) if scope == Scope::Project => relative.to_owned(),
                _ => absolute,
            };
        }
        let mut lock = self.library.lock(scope)?;
        lock.plugins.insert(name.to_owned(), pin);
        lock.write(&self.library.lock_file(scope))
    }

    /// Takes a plugin out of a lock file.
    pub fn unpin(&self, scope: Scope, name: &str) -> Result<()> {
        let mut lock = self.library.lock(scope)?;
        lock.plugins.remove(name);
        lock.write(&self.library.lock_file(scope))
    }

    /// Writes a mirror: the plugins and registries' copies that a machine with no network needs.
    pub fn export(&self, candidates: &[Candidate], directory: &Path) -> Result<()> {
        fs_err::create_dir_all(directory)?;
        for Candidate { plugin, pin } in candidates {
            files::write(&directory.join(plugin_file(&pin.digest)), plugin.bytes())?;
        }
        for registry in self.library.registries.fetched.values() {
            write_copy(directory, registry)?;
        }
        Ok(())
    }

    /// Lists the names of the registries in force.
    pub fn registry_names(&self) -> Vec<String> {
        self.library.registries.addresses.keys().cloned().collect()
    }

    /// Fetches a registry's documents, and keeps them if they verify and are fresh.
    pub fn refresh(&mut self, name: &str) -> Result<&Registry> {
        let registries = &mut self.library.registries;
        let address = registries.address(name)?;
        if !self.refreshed.contains(name) {
            debug!(name, "refreshing a registry");
            let documents = if let Some(mirror) = &self.mirror {
                read_mirror(mirror, name, address)?
            } else {
                let location = Location::open(&address.url, &self.sandbox)?;
                Registry::fetch_documents(&location, &self.logins)?
            };
            registries.update(name, documents)?;
            self.refreshed.insert(name.to_owned());
        }
        Ok(&registries.fetched[name])
    }

    /// Refreshes every registry, and stops at the first that fails.
    pub fn refresh_all(&mut self) -> Result<()> {
        for name in self.registry_names() {
            self.refresh(&name)?;
        }
        Ok(())
    }

    /// Adds a registry to the user's list, once it has been fetched and verified.
    pub fn add_registry(&mut self, name: &str, address: Address) -> Result<()> {
        let existing = self.library.registries.addresses.get(name);
        if !Manifest::is_name(name) {
            return Err(RegistryError::BadName(name.to_owned()).into());
        } else if login_in(&address.url).is_some_and(|it| it.contains(':')) {
            return Err(FetchError::PasswordInAddress.into());
        } else if minisign::PublicKey::from_base64(&address.key).is_err() {
            return Err(RegistryError::BadKey.into());
        } else if let Some(file) = self.library.rules.forbidding(name) {
            return Err(RegistryError::Forbidden(file.to_owned()).into());
        } else if existing.is_some_and(|it| *it != address) {
            return Err(RegistryError::NameTaken(name.to_owned()).into());
        }
        self.library.registries.insert(name, &address)?;
        self.refresh(name)?;
        let mut added = self.library.registries.added()?;
        added.insert(name.to_owned(), address);
        self.library.registries.save_added(added)
    }

    /// Takes a registry off the user's list. What it has revoked stays revoked.
    pub fn remove_registry(&mut self, name: &str) -> Result<()> {
        let mut added = self.library.registries.added()?;
        if added.remove(name).is_none() {
            return Err(RegistryError::NotAdded(name.to_owned()).into());
        }
        self.library.registries.remember(name)?;
        self.library.registries.save_added(added)
    }

    /// Forgets a registry's revocations, except those that it still lists while it is in force.
    pub fn forget_revocations(&mut self, name: &str) -> Result<()> {
        self.library.registries.forget(name)?;
        self.library.registries.remember(name)
    }
}
