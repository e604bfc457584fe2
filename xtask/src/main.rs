//! The tasks that maintain this repository, run as `cargo xtask TASK`. `USAGE` lists them.
#![expect(
    clippy::print_stdout,
    clippy::disallowed_methods,
    reason = "a build tool, run by hand"
)]

mod bench;
mod cargo;
mod dist;
mod install;
mod page;
mod plugins;
mod prices;
mod sources;
#[cfg(test)]
mod wit;

use std::path::Path;

use anyhow::{Result, bail};

use crate::cargo::Profile;

const USAGE: &str = "usage: cargo xtask plugins [--check | NAME...]
       cargo xtask page [--check]
       cargo xtask bench [floor|endurance|backlog|parallel|checkout|sandbox|serve]
       cargo xtask prices
       cargo xtask dist
       cargo xtask try archive [--debug] | git | crates

plugins  Rebuilds the committed WebAssembly components from their sources.
         With names, only those, to try them out; rebuild all before you commit.
         With --check, changes nothing, and fails if a committed one differs.
page     The same for the dashboard's page.
bench    Measures the archive's build: beside a shell loop (the default), over a
         long run, reading large PRDs, with many workers, making and reusing the
         run's checkout, starting a confined process, or watching 100 repositories.
         RALPH names a program to measure in place of that build, and for `sandbox`
         RALPH_OTHER one beside it.
prices   Renews the bundled list of models' prices. It needs pip.
dist     Makes the archive of a release, in target/dist.
try      Installs ralph that way in a temporary directory, and runs its demo.";

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["plugins", "--check"] => plugins::check(root()),
        ["plugins", ref names @ ..] => plugins::rebuild(root(), names),
        ["page"] => page::rebuild(root()),
        ["page", "--check"] => page::check(root()),
        ["bench"] | ["bench", "floor"] => bench::floor(root()),
        ["bench", "endurance"] => bench::endurance(root()),
        ["bench", "backlog"] => bench::backlog(root()),
        ["bench", "parallel"] => bench::parallel(root()),
        ["bench", "checkout"] => bench::checkout(root()),
        ["bench", "sandbox"] => bench::sandbox(root()),
        ["bench", "serve"] => bench::serve(root()),
        ["prices"] => prices::refresh(root()),
        ["dist"] => dist::archive(root(), Profile::Dist).map(|it| println!("{}", it.display())),
        ["try", "archive"] => install::from_archive(root(), Profile::Dist),
        ["try", "archive", "--debug"] => install::from_archive(root(), Profile::Debug),
        ["try", "git"] => install::from_git(root()),
        ["try", "crates"] => install::from_crates(root()),
        _ => bail!(USAGE),
    }
}

/// Returns the top directory of the repository.
fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}
