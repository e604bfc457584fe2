//! Chores of this repository: `cargo xtask <chore>`.
#![expect(clippy::print_stdout, clippy::disallowed_methods, reason = "a build tool, run by hand")]

mod plugins;
mod sources;

use std::path::Path;

use anyhow::{Result, bail};

const USAGE: &str = "usage: cargo xtask plugins [--check]

Rebuilds the committed WebAssembly components from their sources.
With --check, changes nothing, and fails if a committed one differs.";

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["plugins"] => plugins::rebuild(root()),
        ["plugins", "--check"] => plugins::check(root()),
        _ => bail!(USAGE),
    }
}

fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}
