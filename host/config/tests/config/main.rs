//! Tests that go from the files in a scratch project to a workflow, or to the messages about them.

#![expect(clippy::unwrap_used, reason = "the tests' helpers may panic")]

mod agents;
mod checkout;
mod graphs;
mod input;
mod layering;
mod machine;
mod pipeline_files;
mod rejections;
mod schemas;
mod scratch;
mod trust;
mod warnings;
