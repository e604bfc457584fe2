//! Other tools' files and formats.

pub mod imported_runs;
