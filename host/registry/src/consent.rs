//! What the user has agreed to. Only such a plugin is kept where it can be loaded from.

use std::path::PathBuf;

use fs_err as fs;
use ralph_model::{Diagnostic, Interface};
use serde::{Deserialize, Serialize};

use crate::files::{self, FORMAT};
use crate::{Candidate, Ceiling, Installer, Pin, Privilege, Source, privileges};

pub enum Consent {
    Given,
    /// The user has agreed to an earlier version, which did not have these.
    Outgrown(Vec<Privilege>, Vec<Interface>),
    Lacking,
}

/// What the user has agreed to, for a plugin of one name from one origin.
#[derive(Serialize, Deserialize)]
struct Agreement {
    format: u32,
    interfaces: Vec<Interface>,
    grants: Ceiling,
}

impl Installer {
    pub fn consent(&self, candidate: &Candidate) -> Consent {
        let Candidate { plugin, pin } = candidate;
        if self.library.stored(&pin.digest).exists() {
            return Consent::Given;
        }
        let Ok(Some(agreed)) = files::read_toml::<Agreement>(
            &self.agreement_file(&plugin.manifest.name, &pin.source),
            "",
        ) else {
            return Consent::Lacking;
        };
        let more = Vec::from_iter(
            privileges(&plugin.manifest)
                .into_iter()
                .filter(|it| !agreed.grants.allows(it)),
        );
        let kinds = Vec::from_iter(
            plugin
                .interfaces
                .iter()
                .copied()
                .filter(|it| !agreed.interfaces.contains(it)),
        );
        if more.is_empty() && kinds.is_empty() {
            Consent::Given
        } else {
            Consent::Outgrown(more, kinds)
        }
    }

    /// For one that the user has agreed to.
    pub fn keep(&self, candidate: &Candidate) -> Result<(), Diagnostic> {
        let Candidate { plugin, pin } = candidate;
        let agreement = Agreement {
            format: FORMAT,
            interfaces: plugin.interfaces.clone(),
            grants: Ceiling::of(&privileges(&plugin.manifest)),
        };
        files::write(
            &self.agreement_file(&plugin.manifest.name, &pin.source),
            files::to_toml(&agreement),
        )?;
        files::write(&self.library.stored(&pin.digest), plugin.bytes())
    }

    /// It loads nowhere on this machine until the user has agreed to it again.
    pub fn forget(&self, name: &str, pin: &Pin) -> Result<(), Diagnostic> {
        let files = [
            self.agreement_file(name, &pin.source),
            self.library.stored(&pin.digest),
        ];
        Ok(files
            .iter()
            .filter(|it| it.exists())
            .try_for_each(fs::remove_file)?)
    }

    fn agreement_file(&self, name: &str, source: &Source) -> PathBuf {
        let origin = ralph_model::digest(source.origin(&self.library.project));
        self.library
            .directory
            .join(format!("agreed/{name}-{}.toml", &origin[..16]))
    }
}
