//! Plumbing that several crates share, so that there is one of each.

pub mod address;
pub mod atomic;
pub mod http;
