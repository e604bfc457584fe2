//! The host's side of the interfaces that plugins import, with a file for each subject in `wit/`.
//!
//! Each call is counted, checked against the plugin's grants, and passed to the instance's subject.
//! Returning an error traps the plugin, and stops the run.

mod attempt;
mod guard;
mod phase;
mod process;
mod service;
pub(crate) mod tracker;
mod usage;
