//! Everything that asks or tells the `git` program about a repository, without knowing of any run.

mod bundle;
pub(crate) mod command;
pub(crate) mod dirs;
mod disable_hooks;
pub(crate) mod exclude;
pub(crate) mod history;
pub(crate) mod notes;
pub(crate) mod objects;
mod protection;
pub(crate) mod remote;
pub(crate) mod repository;
pub(crate) mod sign;
mod stand_in;
pub(crate) mod status;
