//! All that `ralph` prints. Data goes to standard output, and remarks to standard error.
//!
//! Every line is sanitized, so text from an agent or a file cannot drive the terminal. A closed
//! pipe is no error: the run goes on, and the journal has everything.

mod banner;
mod diagram;
mod findings;
pub(crate) mod issues;
mod look;
mod message;
mod policy;
mod receipt;
mod rows;
mod run;
pub(crate) mod serve;
mod start;
mod status;
mod steps;
mod summariser;
mod terminal_writer;
mod transcript;
mod workers;
mod write;

pub(crate) use diagram::{ascii, mermaid};
pub(crate) use findings::findings;
pub(crate) use policy::{call_bounds, explanation, policy_summary};
pub(crate) use receipt::receipt;
pub(crate) use start::{in_force, warn_about_sandbox};
pub(crate) use write::{
    blank_line, error, field, heading, incident, json, json_line, line, log_line, note,
    plugin_line, table, text, warning, with_progress,
};
