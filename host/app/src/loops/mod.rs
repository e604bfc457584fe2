//! Loops: one task, done again and again until it is finished, by a runner or by cron's ticks.
//! [`LoopDir`](ralph_compat::loop_dir::LoopDir) describes those, and a loop's files.

mod create;
mod crontab;
mod runner;
mod schedule;

pub use create::{LoopRequest, start_daemon};
pub use runner::{resume, run_to_end, stop, tick};
pub use schedule::Schedule;
