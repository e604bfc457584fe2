//! Where work items come from: a loop's iterations, a backlog's stories, the tries at one story, or
//! a plan's work units.

pub(crate) mod iterations;
pub(crate) mod race;
mod stories;
pub(crate) mod units;

use ralph_model::checkout::WorkerEnv;
use ralph_model::{Assignment, Halt};

use crate::worker::{Worker, WorkerSeed};

/// Supplies numbered workers with items.
pub(crate) trait Source: Sync {
    /// Whether an item that an earlier process has left unfinished is one of this source's.
    fn owns(&self, assignment: &Assignment) -> bool;
    /// An item that can be begun now, if there is one.
    fn next_assignment(&self, lead: &mut Worker) -> Result<Option<Assignment>, Halt>;
    /// Gives a worker the place in which it works.
    fn open(&self, seed: &mut WorkerSeed) -> Result<WorkerEnv, Halt>;
}
