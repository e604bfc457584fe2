//! The [`Tracker`] trait.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use serde_json::Value;

use crate::bindings::tracker::exports::ralph::plugin::tracker::Guest;
use crate::{Backlog, StoryUpdate};

/// Reads and edits one backlog format.
pub trait Tracker {
    /// Parses a backlog, or returns `None` if the file is not in this tracker's format. An error
    /// starts with `line:column: ` where it has a place.
    fn read(file_name: &str, content: &str) -> Result<Option<Backlog>, String>;
    /// Returns what a prompt needs of a story: `description`, a list of `criteria`, and `extra` for
    /// all else. `context` may list what the backlog says of the whole project.
    fn describe(content: &str, id: &str) -> Result<Value, String>;
    /// Returns the file with one story changed, and every other byte as it was.
    fn update(content: &str, id: &str, update: &StoryUpdate) -> Result<String, String>;
}

impl<T: Tracker> Guest for T {
    fn read(file_name: String, content: String) -> Result<Option<Backlog>, String> {
        <T as Tracker>::read(&file_name, &content)
    }

    fn describe(content: String, id: String) -> Result<String, String> {
        <T as Tracker>::describe(&content, &id).map(|details| details.to_string())
    }

    fn update(content: String, id: String, update: StoryUpdate) -> Result<String, String> {
        <T as Tracker>::update(&content, &id, &update)
    }
}

/// Exports a type that implements [`Tracker`].
#[macro_export]
macro_rules! export_tracker {
    ($tracker:ident) => {
        $crate::bindings::tracker::export!($tracker);
    };
}

/// Hashes what a story asks for, to make its `terms`.
pub fn terms_hash(terms: &impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(terms)
}
