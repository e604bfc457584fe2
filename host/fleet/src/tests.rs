//! Coordination against a forge and a remote in memory. The tests play the agents.

mod faults;
mod issues;
mod requests;
mod world;
