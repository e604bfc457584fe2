//! Installing, locking and vetting plugins.
//!
//! A [`Library`] is what this machine has for one project: the lock files, the store of installed
//! plugins, the copies of registries and the organisation's [`Rules`]. It decides which plugins
//! load. An [`Installer`] changes a library, and a [`Publisher`] maintains a registry.
//!
//! **Invariant:** loading reads only local files. The network is for the commands that install.

#![warn(missing_docs)]

mod choose;
mod development;
mod digest;
mod error;
mod fetch;
mod files;
mod install;
mod library;
mod lock;
mod logins;
mod oci;
mod privileges;
mod registries;
mod revocations;
mod rules;
mod source;
mod store;
mod vetted;

pub use development::Follower;
pub use digest::{Digest, DigestMismatch, InvalidDigest};
pub use error::{
    Defect, Error, FetchError, FileError, Objection, OciError, PluginError, PublishError,
    RegistryError, RulesError, SourceError,
};
pub use install::Installer;
pub use library::{Library, Scope};
pub use lock::{Candidate, Lock, Pin};
pub use logins::Logins;
pub use oci::publish;
pub use privileges::{Ceiling, Privilege, UnknownGrantKind, privileges};
pub use rules::Rules;
pub use source::Source;
pub use store::{Consent, Store};
pub use vetted::{Address, Approval, Keys, Publisher, Registry, Revocation};
