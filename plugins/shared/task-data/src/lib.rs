//! What the trackers of JSON and YAML files have in common.
//!
//! [`json`] and [`yaml`] parse text into one kind of tree, whose [`Node`]s know their places, and
//! an [`Editor`] changes values in that text and no other byte. [`task`], [`project`] and
//! [`update`] read and write the keys that people give tasks, however they spell them.

mod dependencies;
mod edit;
pub mod hierarchy;
pub mod json;
mod node;
pub mod progress;
pub mod project;
mod reading;
pub mod source;
pub mod task;
#[cfg(feature = "testing")]
pub mod testing;
pub mod update;
pub mod words;
pub mod yaml;

pub use dependencies::DEPENDENCIES;
pub use edit::Editor;
pub use node::{Entry, Node, Value, is_one_of};
pub use reading::{Reading, Remark};
