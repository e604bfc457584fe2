//! The files and formats of the tools that `ralph` replaces, so that their users can switch.
//!
//! **Invariant:** the engine knows none of these formats. A *view* writes one from a run's records
//! as they happen, and no run reads it back, so a view that fails stops nothing.
#![warn(missing_docs)]

pub mod checkpoint;
pub mod heartbeat;
pub mod imported_runs;
mod iteration_log;
pub mod loop_dir;
pub mod loop_view;
pub mod spellings;
pub mod story_settings;
pub mod story_view;

/// Tells the user of an error that does not stop the run.
pub type Warn = Box<dyn Fn(String) + Send + Sync>;
