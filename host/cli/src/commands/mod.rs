//! One module for each command.

pub(crate) mod demo;
pub(crate) mod doctor;
pub(crate) mod init;
pub(crate) mod pipeline;
pub(crate) mod plugin;
pub(crate) mod receipt;
pub(crate) mod resume;
