//! The compile cache.

use std::fs;
use std::path::Path;

use ralph_runtime::{Catalog, Runtime};

/// Loads a small plugin in a runtime of its own, as another start of `ralph` would.
fn load(cache: &Path) {
    let runtime = Runtime::new(Catalog::bundled().unwrap(), cache.to_owned(), |_, _| {}).unwrap();
    let plugin = runtime.catalog().get("declared").unwrap();
    runtime.prepare(plugin).unwrap();
}

#[test]
fn the_cache_survives_a_race_and_damage() {
    let cache = tempfile::tempdir().unwrap();
    let cache = cache.path();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| load(cache));
        }
    });
    let entries = Vec::from_iter(fs::read_dir(cache).unwrap().map(|it| it.unwrap().path()));
    let [entry] = &entries[..] else {
        panic!("{entries:?}")
    };
    let whole = fs::read(entry).unwrap();
    let modified = || entry.metadata().unwrap().modified().unwrap();
    let written = modified();
    load(cache);
    assert_eq!(modified(), written, "a sound entry is used as it is");

    let mut flipped = whole.clone();
    flipped[whole.len() / 8] ^= 0xff;
    for damaged in [&whole[..whole.len() / 2], &[], &flipped] {
        fs::write(entry, damaged).unwrap();
        load(cache);
        assert!(fs::read(entry).unwrap() == whole, "the entry is made anew");
    }
}
