//! Writes the files that get a project started: configuration, templates, skills and the demo.

mod backup;
pub mod demo;
mod init;
mod install;
mod skills;

pub(crate) use backup::back_up;
pub use init::{InitScope, init};
pub use install::{InstallRequest, install};
pub use skills::link_skills;
