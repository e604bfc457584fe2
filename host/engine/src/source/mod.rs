//! Where work items come from: a loop's iterations, a backlog's stories, the tries at one story, or
//! a plan's work units.

pub(crate) mod iterations;
pub(crate) mod race;
mod stories;
pub(crate) mod units;
