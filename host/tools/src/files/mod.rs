//! The tools on files and directories. Every path that they are given goes through `paths.rs`.

mod budget;
pub(crate) mod list;
pub(crate) mod paths;
pub(crate) mod read;
pub(crate) mod search;
mod walk;
pub(crate) mod write;
