//! Tests of installing, vetted registries and rules, with real files and real signatures.

#![allow(clippy::unwrap_used, reason = "a test's helpers may panic")]

mod installing;
mod logins;
mod registries;
mod revocations;
mod rules;
mod support;
mod versions;
