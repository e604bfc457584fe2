//! The *supervisor*: a small process between `ralph` and a program, which ensures that nothing
//! survives the program.
//!
//! It runs outside the program's sandbox, and adopts every orphan below it, so neither `setsid` nor
//! a double fork gets away. It ends them all when the program exits, when `ralph` asks, or when the
//! control socket closes, as that does however `ralph` dies. Then it restores the protected files,
//! and removes the program's private home.
//!
//! The control socket carries, in order:
//! 1. from `ralph`, the `Launch` as a line of JSON;
//! 2. from the supervisor, a line of JSON with the error if the program did not start;
//! 3. from `ralph`, one byte to end the program;
//! 4. from the supervisor, a line with the program's wait status. This may come before 3.

pub(crate) mod control;
pub(crate) mod fork_server;
pub(crate) mod process;
