//! The compile cache.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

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

/// Gives a file a size, which takes no space, and the day on which it was last used.
fn plant(file: &Path, size: Option<u64>, days_ago: u64) {
    let file = fs::File::options()
        .append(true)
        .create(true)
        .open(file)
        .unwrap();
    if let Some(size) = size {
        file.set_len(size).unwrap();
    }
    let time = SystemTime::now() - Duration::from_hours(24 * days_ago);
    file.set_modified(time).unwrap();
}

#[test]
fn unused_entries_are_pruned_and_a_running_process_does_not_notice() {
    let cache = tempfile::tempdir().unwrap();
    let cache = cache.path();
    let files = [
        ("today.cwasm", 600 << 20, 0, true),
        ("recent.cwasm", 400 << 20, 2, true),
        ("too-much.cwasm", 400 << 20, 3, false),
        ("small.cwasm", 1, 29, true),
        ("old.cwasm", 1, 31, false),
        (".crashed.ralph-draft", 1, 31, false),
        (".being-written.ralph-draft", 1, 0, true),
        ("notes.txt", 1, 31, true),
    ];
    for (name, size, days_ago, _) in files {
        plant(&cache.join(name), Some(size), days_ago);
    }
    let running = Runtime::new(Catalog::bundled().unwrap(), cache.to_owned(), |_, _| {}).unwrap();
    let plugin = running.catalog().get("declared").unwrap();
    running.prepare(plugin).unwrap();
    for (name, _, _, stays) in files {
        assert_eq!(cache.join(name).exists(), stays, "{name}");
    }

    let mut entries = fs::read_dir(cache).unwrap().map(|it| it.unwrap().path());
    let entry = entries.find(|it| it.to_str().unwrap().contains(plugin.digest()));
    let entry = entry.unwrap();
    let old = cache.join("old.cwasm");
    plant(&old, None, 31);
    load(cache);
    assert!(old.exists(), "an ordinary start does not scan the cache");
    plant(&entry, None, 31);
    load(cache);
    assert!(entry.exists() && !old.exists(), "using an entry keeps it");

    running.prune_cache(&[plugin.digest()]);
    assert!(!entry.exists());
    running.prepare(plugin).unwrap();
    assert!(!entry.exists(), "it is not compiled again");
}
