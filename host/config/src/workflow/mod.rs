//! Builds the [`Workflow`](ralph_model::Workflow) of each kind of run.
//!
//! `builder` has what all kinds share, and compiles a graph from its pipeline files. `pipeline`,
//! `story` and `loops` each add what their kind needs, and `one_shot` has the workflows of a single
//! phase.

mod builder;
mod iteration;
pub(crate) mod loops;
pub(crate) mod one_shot;
pub(crate) mod pipeline;
mod review;
pub(crate) mod story;

pub(crate) use self::builder::{Builder, Purpose};
