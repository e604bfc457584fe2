//! TOML files that are merged in layers, and the errors and warnings that point into them.
//!
//! A [`Layer`] is one file. A [`Document`] merges several, and remembers the [`Location`] of each
//! [`Key`]. Validation adds its findings to a [`Report`], usually through a [`Reporter`].

mod key;
mod layer;
mod location;
mod merged;
mod report;
mod reporter;
pub(crate) mod schema;
pub(crate) mod table;

pub(crate) use self::key::{Key, key};
pub(crate) use self::layer::Layer;
pub(crate) use self::location::Location;
pub(crate) use self::merged::{BUNDLED, Document};
pub(crate) use self::report::Report;
pub(crate) use self::reporter::Reporter;
