//! The [`WorkSource`] trait.

use serde_json::Value;

use crate::bindings::work_source::exports::ralph::plugin::work_source::Guest;
use crate::{ItemUpdate, Page};

/// A backlog that is not one file. It reaches its folder, program or service with
/// [`crate::service`].
pub trait WorkSource {
    /// Returns the first page of items, or the one that `cursor` names. An item that another
    /// depends on must be listed even if it is done.
    fn list(cursor: Option<&str>) -> Result<Page, String>;
    /// Returns what a prompt needs of an item: `description`, a list of `criteria`, and `extra` for
    /// all else.
    fn describe(id: &str) -> Result<Value, String>;
    /// Marks an item as in progress at the time `at`, in RFC 3339. Returns false, and changes
    /// nothing, if somebody else has taken or finished it.
    fn claim(id: &str, at: &str) -> Result<bool, String>;
    /// Sets an item's status. After a crash the host may ask for the same change again.
    fn update(id: &str, update: &ItemUpdate) -> Result<(), String>;
}

impl<T: WorkSource> Guest for T {
    fn list_items(cursor: Option<String>) -> Result<Page, String> {
        T::list(cursor.as_deref())
    }

    fn describe(id: String) -> Result<String, String> {
        <T as WorkSource>::describe(&id).map(|details| details.to_string())
    }

    fn claim(id: String, at: String) -> Result<bool, String> {
        <T as WorkSource>::claim(&id, &at)
    }

    fn update(id: String, update: ItemUpdate) -> Result<(), String> {
        <T as WorkSource>::update(&id, &update)
    }
}

/// Exports a type that implements [`WorkSource`].
#[macro_export]
macro_rules! export_work_source {
    ($source:ident) => {
        $crate::bindings::work_source::export!($source);
    };
}
