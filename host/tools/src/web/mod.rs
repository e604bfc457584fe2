//! The tools that visit a page, download a file and search the web.

mod client;
mod fetch;
mod page;
mod search;

pub(crate) use self::fetch::{download, visit};
pub(crate) use self::search::search;
