//! The trait through which the service has pieces run, on this machine or elsewhere.

use ralph_fleet::{Outcome, Piece, PieceId};
use ralph_model::Diagnostic;
use ralph_workspace::Repository;

/// Runs pieces. Every call may be repeated, also after a restart.
///
/// A piece's *job* is whatever runs it. The service calls [`start`](Self::start), then
/// [`poll`](Self::poll) until the job has ended, then [`collect`](Self::collect), and at last
/// [`remove`](Self::remove). After an error it tries the same call again later, and gives the piece
/// up only when its job keeps failing.
pub trait Executor: Send + Sync {
    /// Whether jobs run on when the service exits. If so it leaves them, and keeps their claims. If
    /// not, it stops them first.
    fn outlives_service(&self) -> bool;

    /// Lists the jobs that have been started and not removed, whether or not they have ended. After
    /// a restart the service takes up those that are still wanted, and removes those of its own
    /// repositories that are not.
    fn jobs(&self) -> Result<Vec<Job>, Diagnostic>;

    /// Starts a piece, or resumes it. It does nothing if the piece has a job already. `clone` has
    /// the piece's commits.
    fn start(&self, job: &Job, piece: &Piece, clone: &Repository) -> Result<(), Diagnostic>;

    /// Tells how a job stands. It is called about every second, so it has to be cheap.
    fn poll(&self, job: &Job) -> Result<JobState, Diagnostic>;

    /// Returns the outcome of a job that has [finished](JobState::Finished). By then its commit is
    /// in `clone`, and its receipt is where `ralph usage` and the dashboard find it.
    fn collect(&self, job: &Job, piece: &Piece, clone: &Repository) -> Result<Outcome, Diagnostic>;

    /// Stops a job if there is one, and forgets it, so that [`start`](Self::start) makes a new one.
    /// Returns what the piece has cost over all its jobs in US dollars, if that is known. If it is
    /// not, and there was no outcome, the budget is charged all that the piece was allowed.
    fn remove(&self, job: &Job, kept: Kept) -> Result<Option<f64>, Diagnostic>;
}

/// Names what runs a piece.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Job {
    /// The repository, such as `github.com/acme/app`. It is any text, so it cannot name a file.
    pub repository: String,
    /// The piece, whose id is unique among all repositories.
    pub piece: PieceId,
}

/// How a job stands.
#[derive(Debug, Clone, PartialEq)]
pub enum JobState {
    /// It is waiting for its turn, running, or being tried again.
    Running,
    /// It has an outcome, of whatever ending.
    Finished,
    /// It has ended without an outcome, or is gone. The text says why, and may be posted.
    Failed(String),
    /// No agent could start, as with an error in the settings. The piece is not to blame, so it is
    /// never given up for that, and nothing is charged.
    Unstartable(Diagnostic),
}

/// What is kept of a job that is removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kept {
    /// What the piece needs to resume, as it may be started again.
    Progress,
    /// Only its receipt: the piece is done, or is no longer wanted.
    Receipt,
}
