//! The real engine, in a world in memory.

mod crashes;
mod delivery;
mod merge_queue;
mod phases;
mod preflight;
mod properties;
mod reviews;
mod stories;
mod support;
