//! The tools that put a plan together a piece at a time, in a draft, and then hand it in.

mod draft;
pub(crate) mod sections;
pub(crate) mod steps;
