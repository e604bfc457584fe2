//! The checkouts that a run deals with: the user's, and its own copies of that.

mod held_out;
pub(crate) mod linked_worktrees;
mod moved;
mod open;
mod target;
mod user;

pub use moved::follow_move;
pub(crate) use moved::{has_lost_checkout, mark_latest_run};
pub(crate) use open::RunCheckouts;
pub(crate) use open::{CheckoutRequest, point_out_unsaved_work, repair_store};
pub(crate) use target::Target;
pub use user::UserCheckout;
