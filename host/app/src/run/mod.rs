//! A run's life: [`RunSpec`] reads what it is to do, and [`PreparedRun`] checks that and does it.

mod display;
mod prepared;
mod spec;
mod workers;

pub use display::{RunDisplay, RunEnd, RunStart};
pub use prepared::{FinishedRun, PreparedRun};
pub use spec::RunSpec;
