//! Pipeline files: the graphs of phases in `pipeline.toml`, `story.toml` and `loop.toml`.
//!
//! `read` and `blocks` merge the files into one [`PipelineFile`], and `validate` checks it. Then
//! `compile` and `edges` turn each phase into what the engine runs, and `counters` sets the caps.

mod blocks;
pub(crate) mod compile;
pub(crate) mod counters;
mod edges;
mod file;
mod format;
mod graph;
mod inputs;
mod read;
pub(crate) mod validate;

pub use self::counters::CounterCap;
pub(crate) use self::file::PipelineFile;
pub use self::file::PipelineSource;
pub(crate) use self::format::{BlockKind, PhaseSpec, Pipeline, RECOVERY_ROUTER, Role};
pub(crate) use self::graph::Graph;
pub use self::graph::{CYCLE_BUDGET, WORKFLOWS};
pub(crate) use self::inputs::Inputs;
pub(crate) use self::read::read;
