//! Everything that a pipeline file is validated against and compiled with.

use super::file::PipelineFile;
use crate::contracts::Contracts;
use crate::inventory::Inventory;
use crate::settings::Settings;

/// A pipeline file, with the artifacts, agents and plugins that it can name.
#[derive(Clone, Copy)]
pub(crate) struct Inputs<'a> {
    pub file: &'a PipelineFile,
    pub contracts: &'a Contracts,
    pub settings: &'a Settings,
    pub inventory: &'a dyn Inventory,
}
