//! The tools for a plugin's author: making a project, building it, and testing it in the real host.

mod cases;
mod conformance;
mod harness;
mod project;
mod report;
mod scaffold;
mod scripted_service;
mod services;

pub(crate) use cases::read_cases;
pub(crate) use conformance::check_conformance;
pub(crate) use harness::{Harness, TestResult};
pub(crate) use project::{MANIFEST, PluginProject};
pub(crate) use report::{ReportBuilder, exit_of};
pub(crate) use scaffold::scaffold;
