//! Adds and removes registries, and keeps this machine's copies of them fresh.

use std::path::Path;

use ralph_model::text::list;
use ralph_model::{Diagnostic, Manifest};

use crate::fetch::Place;
use crate::files::{self, FORMAT};
use crate::library::{RegistryCopy, copy_file};
use crate::{Address, Installer, Registry};

impl Installer {
    /// Fetches a registry's documents, and keeps them if they pass.
    pub fn refresh(&mut self, name: &str) -> Result<&Registry, Diagnostic> {
        let known = list(self.library.addresses.keys());
        let unknown = || {
            Diagnostic::new(
                format!("there is no registry `{name}`"),
                if known.is_empty() {
                    "`ralph registry add` adds one.".to_owned()
                } else {
                    format!("The registries are {known}.")
                },
            )
        };
        let address = self
            .library
            .addresses
            .get(name)
            .cloned()
            .ok_or_else(unknown)?;
        if !self.refreshed.contains(name) {
            let documents = match &self.mirror {
                Some(mirror) => files::read_toml::<RegistryCopy>(
                    &copy_file(mirror, name, &address),
                    "Export the mirror again.",
                )?
                .map(|it| it.documents)
                .unwrap_or_default(),
                None => Registry::fetch_documents(&Place::open(&address.url, &self.sandbox)?)?,
            };
            let registry = Registry::verify(name, &address, documents)?;
            registry.check_freshness(self.library.registries.get(name))?;
            write_copy(&self.library.directory, &registry)?;
            self.library.registries.insert(name.to_owned(), registry);
            self.refreshed.insert(name.to_owned());
        }
        Ok(&self.library.registries[name])
    }

    pub fn refresh_all(&mut self) -> Result<(), Diagnostic> {
        Vec::from_iter(self.library.addresses.keys().cloned())
            .iter()
            .try_for_each(|it| self.refresh(it).map(drop))
    }

    pub fn add_registry(&mut self, name: &str, address: Address) -> Result<(), Diagnostic> {
        let refuse = |fault: String, hint: &str| Err(Diagnostic::new(fault, hint));
        if !Manifest::is_name(name) {
            return refuse(
                format!("a registry cannot be named `{name}`"),
                "Use lower-case letters, digits and hyphens.",
            );
        } else if minisign::PublicKey::from_base64(&address.key).is_err() {
            return refuse(
                "that is no root key".to_owned(),
                "Give `--key` the 56 characters that `ralph registry init` has printed for its keeper.",
            );
        } else if let Some(file) = self.library.rules.forbidding(name) {
            return refuse(
                format!("`{}` allows only its own registries", file.display()),
                "Ask whoever keeps that file.",
            );
        } else if self
            .library
            .addresses
            .get(name)
            .is_some_and(|it| *it != address)
        {
            return refuse(
                format!("there is another registry named `{name}`"),
                "Remove that first, or use another name.",
            );
        }
        let known = files::read_toml::<RegistryCopy>(
            &copy_file(&self.library.directory, name, &address),
            "Delete it.",
        )?;
        self.library.registries.extend(
            known
                .and_then(|it| Registry::verify(name, &address, it.documents).ok())
                .map(|it| (name.to_owned(), it)),
        );
        self.library
            .addresses
            .insert(name.to_owned(), address.clone());
        self.refresh(name)?;
        let mut own = self.library.own_registries()?;
        own.insert(name.to_owned(), address);
        self.library.save_own_registries(own)
    }

    pub fn remove_registry(&self, name: &str) -> Result<(), Diagnostic> {
        let mut own = self.library.own_registries()?;
        own.remove(name).ok_or_else(|| Diagnostic::new(format!("you have added no registry `{name}`"), "`ralph registry list` shows them. One that a file of rules names is taken out there."))?;
        self.library.save_own_registries(own)
    }
}

pub(crate) fn write_copy(directory: &Path, registry: &Registry) -> Result<(), Diagnostic> {
    let copy = RegistryCopy {
        format: FORMAT,
        documents: registry.documents.clone(),
    };
    files::write(
        &copy_file(directory, &registry.name, &registry.address),
        files::to_toml(&copy),
    )
}
