//! `artifacts.toml`: the artifact that each drain's agent hands in.
//!
//! An artifact's *contract* is its type, its path, its JSON Schema and its handoff in Markdown.

mod entry;
mod read;
mod set;

pub(crate) use self::entry::{File, built_in};
pub(crate) use self::read::{read, read_valid};
pub(crate) use self::set::Contracts;
