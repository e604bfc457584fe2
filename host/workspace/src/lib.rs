//! Checkouts: copies of the user's, their snapshots, commits and shelves, and delivery to the user.
//!
//! The user's repository is handled by the `git` program, confined, since only it honours every
//! filter, hook and format. `git2` serves ralph's own store and three-way merges.
//!
//! Start at [`Workspace`], which is a checkout as the engine sees it. From the bottom up:
//!
//! - `git` runs the `git` program, and `store` keeps ralph's own copies of files.
//! - `copy` makes and maintains the directories that hold copies of the user's checkout.
//! - `checkout` has the state of one checkout, and the operations on it.
//! - `parts` and `trial` leave parts of the work out for a further run of the checks.
//! - `delivery` moves the user's branch, and takes delivered work out again.
//!
//! Some terms:
//!
//! - A run works *in place*, in the user's own checkout, or else in a *copy* of it.
//! - A commit is *pending* until it has passed the checks, and then it is *accepted*.
//! - A *user edit* is an uncommitted change of the user's. It is never committed or discarded.
//! - The *ledger* records whose each change is, which git cannot tell.
//! - A *shelf* is a directory with plain copies of files that were taken out of a checkout.
//! - A *slot* is a reusable directory, under ralph's home, that holds one copy.
//! - A *stand-in* is a repository of ralph's own for a project that is not in git.

#![warn(missing_docs)]

mod activity;
mod checkout;
mod content;
mod conventions;
mod copies;
mod copy;
mod delivery;
mod disk;
mod error;
mod files;
mod git;
mod json;
mod lock;
mod merge;
mod open;
mod parts;
mod patch;
mod path;
mod readable;
mod shelves;
mod store;
mod tree_sync;
mod trial;
mod worker_copies;
mod workspace;

pub use checkout::snapshot::repair_snapshots;
pub use checkout::undo::{Restored, UndoPlan};
pub use copies::Copies;
pub use copy::limit::LeftOut;
pub use copy::notes::NoteSync;
pub use copy::slot::Slot;
pub use copy::source::CopySettings;
pub use delivery::destination::UserBranch;
pub use delivery::revert::{Deliveries, Revert, RevertRequest};
pub use error::{CommitError, Error, RepositoryError, UndoError};
pub use files::ConfinedFiles;
pub use git::dirs::KnownDirs;
pub use git::history::{Conflicts, Merge};
pub use git::notes::RemoteNote;
pub use git::remote::{GitLogin, GitRemote, Pushed, Remote};
pub use git::repository::Repository;
pub use json::save_json;
pub use lock::{TurnLock, WorkTreeLock};
pub use worker_copies::WorkerCopies;
pub use workspace::Workspace;
