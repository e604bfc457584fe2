//! The compile cache: compiled components, kept on disk.
//!
//! An entry is native code, so whoever can write one can run code in the host. The cache lives
//! under `RALPH_HOME`, which no sandboxed process can write.
//!
//! An entry's time of modification says when it was last used. It is read whole into memory, so
//! removing it never harms a process that is running.

use std::cmp::Reverse;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use ralph_model::digest;
use ralph_util::atomic;
use tracing::{debug, warn};
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::plugin::Plugin;

/// The length of an entry's checksum: the hexadecimal SHA-256 of the code, which it follows.
const CHECKSUM_LENGTH: usize = 64;

const EXTENSION: &str = "cwasm";
/// The time for which an unused entry is kept.
const AGE_LIMIT: Duration = Duration::from_hours(30 * 24);
/// The size beyond which the entries that were used longest ago are removed.
const SIZE_LIMIT: u64 = 1 << 30;
/// How often an entry's use is recorded. One that was used within this time is never too much.
const RECENT: Duration = Duration::from_hours(24);

/// Loads a plugin's compiled code from the cache in `directory`, or compiles and stores it.
pub(crate) fn load_or_compile(
    engine: &Engine,
    directory: &Path,
    plugin: &Plugin,
) -> wasmtime::Result<Component> {
    // Code is good only for one version of Wasmtime, with the same settings and kind of CPU.
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    let target = hasher.hash_one(engine.precompile_compatibility_hash());
    let entry = directory.join(format!("{}-{target:016x}.{EXTENSION}", plugin.digest()));
    if let Some(component) = load(engine, &entry) {
        if entry.metadata().is_ok_and(|it| age(&it) > RECENT) {
            let touched = File::open(&entry).and_then(|it| it.set_modified(SystemTime::now()));
            if touched.is_ok() {
                prune(directory, &[]);
            }
        }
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
    prune(directory, &[]);
    Ok(component)
}

/// Removes the entries of the plugins with the digests `unused`, and those beyond the limits of age
/// and size. It ignores errors, since an entry that stays does no harm.
pub(crate) fn prune(directory: &Path, unused: &[&str]) {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let mut entries = Vec::from_iter(entries.filter_map(|entry| {
        let path = entry.path();
        let extension = path.extension()?;
        let is_ours = extension == EXTENSION || extension == atomic::DRAFT_EXTENSION;
        Some((entry.metadata().ok().filter(|_| is_ours)?, entry))
    }));
    entries.sort_by_key(|(metadata, _)| Reverse(metadata.modified().ok()));
    let mut kept_size = 0;
    for (metadata, entry) in entries {
        let name = entry.file_name();
        let is_unused = unused
            .iter()
            .any(|it| name.to_string_lossy().starts_with(it));
        let is_too_much = kept_size + metadata.len() > SIZE_LIMIT && age(&metadata) > RECENT;
        if is_unused || is_too_much || age(&metadata) > AGE_LIMIT {
            let removed = std::fs::remove_file(entry.path());
            debug!(?name, ?removed, "pruning a compiled plugin");
        } else {
            kept_size += metadata.len();
        }
    }
}

/// Returns the time since an entry's use was last recorded.
fn age(metadata: &std::fs::Metadata) -> Duration {
    let modified = metadata.modified().ok();
    modified
        .and_then(|it| it.elapsed().ok())
        .unwrap_or_default()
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
