//! Gets plugins onto this machine. A plugin is kept only once it has passed every check.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_model::text::list;
use ralph_model::{Diagnostic, Manifest, PLUGIN_LIMIT};
use ralph_process::Sandbox;
use ralph_runtime::{INTERFACE_VERSION, Plugin};
use semver::VersionReq;

use crate::fetch::{self, Place};
use crate::library::read_pinned;
use crate::registries::write_copy;
use crate::vetted::plugin_file;
use crate::{Address, Digest, Library, Pin, Registry, Scope, Source, files, oci};

pub struct Installer {
    pub library: Library,
    /// It confines nothing.
    pub(crate) sandbox: Sandbox,
    /// With one, nothing is fetched from anywhere else.
    pub(crate) mirror: Option<PathBuf>,
    pub(crate) refreshed: BTreeSet<String>,
    /// What the user should know, though it stops nothing.
    pub warnings: BTreeSet<String>,
    _turn: std::fs::File,
}

/// A plugin that the rules allow, and that is not installed yet.
pub struct Candidate {
    pub plugin: Plugin,
    pub pin: Pin,
}

impl Installer {
    pub fn new(
        open: impl Fn() -> Result<Library, Diagnostic>,
        sandbox: Sandbox,
        mirror: Option<PathBuf>,
    ) -> Result<Self, Diagnostic> {
        // What is read before the turn may be out of date by then.
        let _turn = open()?.take_turn()?;
        Ok(Self {
            library: open()?,
            sandbox,
            mirror,
            refreshed: BTreeSet::new(),
            warnings: BTreeSet::new(),
            _turn,
        })
    }

    /// What `source` has now. `name` is that which it must have, and which a registry is asked for.
    pub fn resolve(
        &mut self,
        source: &Source,
        name: Option<&str>,
        expected: Option<&Digest>,
    ) -> Result<Candidate, Diagnostic> {
        self.meet_registry(source);
        let (source, approved) = match source {
            Source::Registry {
                registry, range, ..
            } => self
                .choose(name.unwrap_or_default(), registry, range)
                .map(|(source, digest)| (source, Some(digest)))?,
            other => (other.clone(), None),
        };
        let (bytes, shown) = (self.fetch(&source, approved.as_ref())?, source.to_string());
        approved.iter().chain(expected).try_for_each(|it| {
            it.check(
                &bytes,
                &format!("the file from `{shown}`"),
                "Nothing was installed. Tell whoever publishes it.",
            )
        })?;
        let plugin = Plugin::read(bytes, &shown)?;
        if let Some(name) = name.filter(|it| *it != plugin.manifest.name) {
            return Err(Diagnostic::new(
                format!(
                    "`{shown}` has the plugin `{}` in place of `{name}`",
                    plugin.manifest.name
                ),
                "Nothing was installed. Tell whoever publishes it.",
            ));
        }
        let pin = Pin {
            version: plugin.manifest.version.clone(),
            digest: Digest::of(&plugin),
            source,
        };
        self.vet(Candidate { plugin, pin })
    }

    /// Just the bytes that a lock file pins, from this machine if it has them.
    pub fn reproduce(&mut self, name: &str, pin: &Pin) -> Result<Candidate, Diagnostic> {
        if let Some(registry) = self.meet_registry(&pin.source) {
            self.refresh(registry)?;
        }
        let plugin = self.library.load(name, pin).or_else(|_| {
            let what = self.mirror.as_ref().map_or(pin.source.to_string(), |it| it.display().to_string());
            let hint = format!("Nothing was installed. If that change is meant, `ralph plugin update {name}` takes it.");
            read_pinned(name, pin, self.fetch(&pin.source, Some(&pin.digest))?, &format!("the plugin `{name}` from `{what}`"), &hint)
        })?;
        self.vet(Candidate {
            plugin,
            pin: pin.clone(),
        })
    }

    /// Gives a pin's registry. One that this machine lacks is believed for this command, by the pinned key.
    fn meet_registry<'a>(&mut self, source: &'a Source) -> Option<&'a str> {
        let Source::Registry {
            registry, url, key, ..
        } = source
        else {
            return None;
        };
        if Manifest::is_name(registry)
            && !self.library.addresses.contains_key(registry)
            && self.library.rules.forbidding(registry).is_none()
            && !key.is_empty()
        {
            self.library.addresses.insert(
                registry.clone(),
                Address {
                    url: url.clone(),
                    key: key.clone(),
                },
            );
            self.warnings.insert(format!("this machine will learn of no revocation by `{registry}` until you have added that registry, whose address and key the lock file gives as {url:?} and {key:?}; see `ralph registry add`"));
        }
        self.library
            .addresses
            .contains_key(registry)
            .then_some(registry)
    }

    fn vet(&mut self, candidate: Candidate) -> Result<Candidate, Diagnostic> {
        // Any registry may have revoked it. One that the user has added counts as last seen, if it fails.
        let of_rules = self.library.rules.registries();
        for name in Vec::from_iter(self.library.addresses.keys().cloned()) {
            match self.refresh(&name).map(drop) {
                Err(problem) if of_rules.contains_key(&name) => return Err(problem),
                Err(problem) => drop(self.warnings.insert(format!(
                    "new revocations may have been missed, since {problem}"
                ))),
                Ok(()) => {}
            }
        }
        self.library.vet(&candidate.plugin).map(|()| candidate)
    }

    /// A name never falls through from one registry to another, so every one has to answer.
    fn choose(
        &mut self,
        name: &str,
        registry: &str,
        range: &VersionReq,
    ) -> Result<(Source, Digest), Diagnostic> {
        if registry.is_empty() {
            self.refresh_all()
        } else {
            self.refresh(registry).map(drop)
        }?;
        let claims = |it: &&Registry| {
            (registry.is_empty() || it.name == registry)
                && it.all_approvals().iter().any(|it| it.name == name)
        };
        let found = match &Vec::from_iter(self.library.registries.values().filter(claims))[..] {
            [found] => *found,
            [] if self.library.addresses.is_empty() => {
                return Err(Diagnostic::new(
                    format!("there is no registry to ask for `{name}`"),
                    "Add one with `ralph registry add`, or give a `.wasm` file or an address.",
                ));
            }
            [] => {
                return Err(Diagnostic::new(
                    format!("no registry has a plugin `{name}`"),
                    "`ralph plugin search` shows those that there are.",
                ));
            }
            several => {
                return Err(Diagnostic::new(
                    format!(
                        "the name `{name}` is claimed by the registries {}",
                        list(several.iter().map(|it| &it.name))
                    ),
                    "Say which you mean with `--registry`.",
                ));
            }
        };
        let versions = Vec::from_iter(found.all_approvals().iter().filter(|it| it.name == name));
        // One that is revoked or too new is taken only for want of another, and is then refused with its reason.
        let fitting = versions.iter().filter(|it| range.matches(&it.version));
        let best = fitting.max_by_key(|it| {
            (
                found.revocation(&it.digest).is_none(),
                it.interface <= INTERFACE_VERSION,
                &it.version,
            )
        });
        let best = best.ok_or_else(|| {
            Diagnostic::new(
                format!("no version of `{name}` is in the range {range}"),
                format!(
                    "The registry has {}.",
                    list(versions.iter().map(|it| it.version.to_string()))
                ),
            )
        })?;
        Ok((
            Source::Registry {
                registry: found.name.clone(),
                url: found.address.url.clone(),
                key: found.address.key.clone(),
                range: range.clone(),
            },
            best.digest.clone(),
        ))
    }

    fn fetch(&self, source: &Source, digest: Option<&Digest>) -> Result<Vec<u8>, Diagnostic> {
        let found = match (source, digest, &self.mirror) {
            (_, Some(digest), Some(mirror)) => {
                let lack = || {
                    Diagnostic::new(
                        format!("the mirror has no `{}`", plugin_file(digest)),
                        "Make it anew with `ralph plugin sync --export`.",
                    )
                };
                Some(
                    fetch::file(&mirror.join(plugin_file(digest)), PLUGIN_LIMIT)?
                        .ok_or_else(lack)?,
                )
            }
            (Source::File { path }, ..) => {
                fetch::file(&self.library.project.join(path), PLUGIN_LIMIT)?
            }
            (Source::Url { url }, ..) => fetch::download(url, PLUGIN_LIMIT)?,
            (Source::Oci { reference }, ..) => Some(oci::pull(reference, digest)?),
            (Source::Registry { registry, url, .. }, ..) => {
                let known = self.library.registries.get(registry);
                let place = Place::open(known.map_or(url, |it| &it.address.url), &self.sandbox)?;
                let bytes = digest
                    .map(|it| place.get(&plugin_file(it), PLUGIN_LIMIT))
                    .transpose()?
                    .flatten();
                let size = known
                    .and_then(|it| {
                        it.all_approvals()
                            .iter()
                            .find(|it| Some(&it.digest) == digest)
                    })
                    .map(|it| it.size);
                if let Some((bytes, size)) = bytes
                    .as_ref()
                    .zip(size)
                    .filter(|(bytes, size)| (bytes.len() as u64) < *size)
                {
                    return Err(fetch::cut_short(
                        &source.to_string(),
                        &format!("at {} of {size} bytes", bytes.len()),
                    ));
                }
                bytes
            }
        };
        found.ok_or_else(|| {
            Diagnostic::new(
                format!("there is no such plugin at `{source}`"),
                "Check the path, or that the address is right and public.",
            )
        })
    }

    /// `None` takes the plugin out.
    pub fn pin(&self, scope: Scope, name: &str, pin: Option<Pin>) -> Result<(), Diagnostic> {
        let mut lock = self.library.lock(scope)?;
        match pin {
            Some(mut pin) => {
                if let Source::File { path } = &mut pin.source {
                    let whole = self.library.project.join(&path);
                    *path = whole
                        .strip_prefix(&self.library.project)
                        .ok()
                        .filter(|_| scope == Scope::Project)
                        .map_or(whole.clone(), PathBuf::from);
                }
                lock.plugins.insert(name.to_owned(), pin)
            }
            None => lock.plugins.remove(name),
        };
        lock.write(&self.library.lock_file(scope))
    }

    /// Writes what `mirror` needs on a machine with no network.
    pub fn export(&self, candidates: &[Candidate], directory: &Path) -> Result<(), Diagnostic> {
        fs::create_dir_all(directory)?;
        candidates.iter().try_for_each(|it| {
            files::write(
                &directory.join(plugin_file(&it.pin.digest)),
                it.plugin.bytes(),
            )
        })?;
        self.library
            .registries
            .values()
            .try_for_each(|it| write_copy(directory, it))
    }
}
