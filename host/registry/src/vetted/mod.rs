//! A vetted registry: static files, signed with minisign. `docs/registries.md` has their format.
//!
//! The design is the core of The Update Framework (TUF). A *root* names the keys. It is signed
//! offline, by its own root key and by that of the root before it. The *index* lists approvals and
//! revocations, and is signed often, by the latest root's index key.

mod format;
mod keys;
mod publisher;
mod registry;
mod verify;

pub use self::format::{Address, Approval, Revocation};
pub(crate) use self::format::{Documents, plugin_file};
pub use self::keys::Keys;
pub use self::publisher::Publisher;
pub use self::registry::Registry;
