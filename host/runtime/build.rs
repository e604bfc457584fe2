//! Lists the bundled components, so that the host's source need name none of them.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let variable = |name| env::var(name).map(PathBuf::from).map_err(io::Error::other);
    let directory = variable("CARGO_MANIFEST_DIR")?.join("bundled");
    println!("cargo::rerun-if-changed={}", directory.display());
    let mut files = fs::read_dir(directory)?
        .map(|it| Ok(it?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|ending| ending == "wasm"));
    files.sort();
    let items: String = files
        .iter()
        .map(|file| format!("include_bytes!({file:?}),"))
        .collect();
    let listing = variable("OUT_DIR")?.join("bundled.rs");
    fs::write(listing, format!("&[{items}]"))
}
