//! The directories that hold copies of the user's checkout, which are reused from run to run.
//!
//! `source` is the user's checkout as a run sees it, and `checkout_copy` is one copy of that in a
//! `slot`. Nothing here knows whose a change is: that is `checkout`'s job.

pub(crate) mod checkout_copy;
mod export;
pub(crate) mod git_dir;
pub(crate) mod limit;
pub(crate) mod notes;
mod pool;
pub(crate) mod slot;
pub(crate) mod source;
