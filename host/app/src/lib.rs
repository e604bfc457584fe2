//! The application: prepares, starts, resumes, undoes, prunes and publishes runs of every kind.
//!
//! A front end, such as the command line or the dashboard, opens an [`App`] and calls one of the
//! modules here. To follow a run, read [`RunSpec`], which reads the configuration, and then
//! [`PreparedRun`], which wires the engine to the world.
//!
//! **Invariant:** nothing here prints. What a person should hear of goes to the [`Frontend`] as a
//! [`Notice`], and a run's progress to a [`RunDisplay`].
#![warn(missing_docs)]

pub mod agents;
mod app;
pub mod assigned;
pub mod branch;
pub mod build;
mod checkout;
pub mod cleanup;
pub mod doctor;
pub mod forge;
mod frontend;
mod inbox;
pub mod logging;
pub mod loops;
pub mod mcp_server;
pub mod messages;
pub mod one_shot;
mod paths;
pub mod pipeline;
pub mod prd;
mod prune;
pub mod publish;
pub mod receipt;
pub mod resume;
mod rules;
mod run;
mod service;
pub mod setup;
pub mod simulate;
pub mod stop;
mod stored_run;
pub mod tools;
pub mod undo;
pub mod usage;
mod views;
pub mod writing;

pub use agents::describe_agents;
pub use app::App;
pub use checkout::{UserCheckout, follow_move};
pub use frontend::{Frontend, Notice};
pub use paths::{current_dir, home, named_dir, read_named_file, shell_word, story_root};
pub use run::{FinishedRun, PreparedRun, RunDisplay, RunEnd, RunSpec, RunStart};
pub use service::Service;
pub use stored_run::{StoredRun, runner_of};
