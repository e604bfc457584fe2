//! Takes a worker's finished work onto the run's branch, and from there to the user.

pub(crate) mod delivery;
pub(crate) mod finish;
pub(crate) mod item;
pub(crate) mod landing;
mod queue;
mod story;

pub(crate) use self::queue::MergeQueue;
