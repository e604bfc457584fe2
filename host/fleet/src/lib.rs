//! Takes a forge's issues to merged requests.
//!
//! There are two halves, and only a [`Piece`] and its [`Outcome`] pass between them:
//!
//! - The [`Coordinator`] holds the token, and runs no agent. A *step* reads the forge, and decides
//!   what an issue or a request, its *topic*, needs now. Applying an outcome pushes and posts it.
//! - [`run_piece`] builds a piece as one story. It never sees the token or the forge.
//!
//! The forge is the record of what has been done. A hidden *marker* heads each text that we post,
//! and a *round* is a piece as its marker records it. Whoever writes holds the topic's *claim*, a
//! reference in the remote repository. So any step can be repeated, on any machine.
//!
//! **Invariant:** nothing here prints.
#![warn(missing_docs)]

pub mod bundle;
mod ci_log;
mod claim;
mod coordinator;
mod decide;
mod drive;
mod error;
mod git;
mod issue_text;
mod marker;
mod piece;
mod publication;
mod run;
mod state;
mod step;
mod story;
#[cfg(test)]
mod tests;
mod text;
mod work;

pub use coordinator::Coordinator;
pub use drive::{Driver, Progress};
pub use error::Error;
pub use issue_text::declared_dependencies;
pub use piece::{
    CiFailure, Ending, Outcome, Piece, PieceId, Place, Remark, Reply, Task, TaskKind, Thread, slug,
};
pub use run::{cost_so_far, run_piece};
pub use step::{Permit, Standing, Step, Wait};
pub use work::Work;
