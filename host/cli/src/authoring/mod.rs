//! What a plugin's author needs: a project, its build, and trials in the real host.

mod cases;
mod conformance;
mod project;
mod reading;
mod scaffold;
mod trial;

pub(crate) use cases::read_cases;
pub(crate) use project::{MANIFEST, PluginProject};
pub(crate) use reading::{Reading, exit_of};
pub(crate) use scaffold::scaffold;
pub(crate) use trial::{Trial, Verdict};
