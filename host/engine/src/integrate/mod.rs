//! Takes a worker's finished work onto the run's branch, which is *landing*, and from there to the
//! user, which is *delivery*.

pub(crate) mod delivery;
pub(crate) mod finish;
pub(crate) mod item;
pub(crate) mod landing;

pub(crate) mod story;
