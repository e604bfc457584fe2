//! The compile cache: compiled components, kept on disk.
//!
//! An entry is native code, so whoever can write one can run code in the host. The cache lives
//! under `RALPH_HOME`, which no sandboxed process can write.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;
use std::path::Path;

use ralph_model::digest;
use ralph_util::atomic;
use tracing::{debug, warn};
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::plugin::Plugin;

/// The length of an entry's checksum: the hexadecimal SHA-256 of the code, which it follows.
const CHECKSUM_LENGTH: usize = 64;

/// Loads a plugin's compiled code from the cache in `directory`, or compiles and stores it.
pub(crate) fn load_or_compile(
    engine: &Engine,
    directory: &Path,
    plugin: &Plugin,
) -> wasmtime::Result<Component> {
    // Code is good only for one version of Wasmtime, with the same settings and kind of CPU.
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    let target = hasher.hash_one(engine.precompile_compatibility_hash());
    let entry = directory.join(format!("{}-{target:016x}.cwasm", plugin.digest()));
    if let Some(component) = load(engine, &entry) {
        return Ok(component);
    }
    debug!(plugin = plugin.manifest.name, "compiling");
    let component = Component::new(engine, plugin.bytes())?;
    let code = component.serialize()?;
    // No sync is needed, since the checksum shows an entry that a crash has damaged.
    let saved = atomic::replace(&entry, 0o600, |file| {
        file.write_all(&code)?;
        file.write_all(digest(&code).as_bytes())
    });
    if let Err(error) = saved {
        warn!(%error, "the plugin will be compiled again next time");
    }
    Ok(component)
}

/// Loads an entry. Returns `None` if it is missing or damaged.
#[expect(unsafe_code, reason = "Wasmtime cannot verify compiled code")]
fn load(engine: &Engine, entry: &Path) -> Option<Component> {
    let bytes = std::fs::read(entry).ok()?;
    let (code, checksum) = bytes.split_at(bytes.len().checked_sub(CHECKSUM_LENGTH)?);
    if digest(code).as_bytes() != checksum {
        return None;
    }
    // SAFETY: the checksum shows these to be the whole, unchanged bytes that were stored.
    unsafe { Component::deserialize(engine, code) }.ok()
}
