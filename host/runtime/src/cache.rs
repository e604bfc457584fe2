//! Compiled components, kept on disk.
//!
//! An entry is native code, so whoever can write one can run code in the host. The cache lives
//! under `RALPH_HOME`, which no sandboxed process can write.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::Path;

use fs_err as fs;
use ralph_model::digest;
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::Plugin;

/// An entry ends with the hexadecimal SHA-256 of all before it.
const CHECKSUM_LENGTH: usize = 64;

pub(crate) fn load_or_compile(
    engine: &Engine,
    directory: &Path,
    plugin: &Plugin,
) -> wasmtime::Result<Component> {
    let mut compatibility = DefaultHasher::new();
    engine
        .precompile_compatibility_hash()
        .hash(&mut compatibility);
    let entry = directory.join(format!(
        "{}-{:016x}.cwasm",
        plugin.digest(),
        compatibility.finish()
    ));
    if let Some(component) = load(engine, &entry) {
        return Ok(component);
    }
    let component = Component::new(engine, plugin.bytes())?;
    // A cache that cannot be written only costs time.
    let _ = save(directory, &entry, &component.serialize()?);
    Ok(component)
}

#[expect(unsafe_code, reason = "Wasmtime cannot verify compiled code")]
fn load(engine: &Engine, entry: &Path) -> Option<Component> {
    let bytes = fs::read(entry).ok()?;
    let (code, checksum) = bytes.split_at(bytes.len().checked_sub(CHECKSUM_LENGTH)?);
    if digest(code).as_bytes() != checksum {
        return None;
    }
    // SAFETY: the checksum shows these to be the whole, unchanged bytes that `save` wrote.
    unsafe { Component::deserialize(engine, code) }.ok()
}

/// The entry appears by renaming, so of two processes that race, either one's is whole.
fn save(directory: &Path, entry: &Path, code: &[u8]) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(code)?;
    file.write_all(digest(code).as_bytes())?;
    file.persist(entry)?;
    Ok(())
}
