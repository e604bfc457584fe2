//! The responses that a conditional request can spare a forge from sending again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use ralph_runtime::ServiceResponse;
use ralph_util::lock;

/// The most bytes of all responses together.
const CAPACITY: usize = 16 << 20;
/// What an entry is counted as beyond its texts.
const OVERHEAD: usize = 256;

/// Responses that have an `ETag`, by the request that they answer.
pub(super) struct ResponseCache {
    capacity: usize,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    responses: HashMap<String, Arc<ServiceResponse>>,
    bytes: usize,
}

impl Default for ResponseCache {
    fn default() -> Self {
        Self {
            capacity: CAPACITY,
            entries: Mutex::default(),
        }
    }
}

impl ResponseCache {
    pub(super) fn get(&self, key: &str) -> Option<Arc<ServiceResponse>> {
        lock(&self.entries).responses.get(key).cloned()
    }

    /// Keeps a response, unless it is very large. Others make room at random: polling goes round in
    /// a circle, where dropping the oldest, or the table's first, would miss the same every time.
    pub(super) fn insert(&self, key: String, response: &ServiceResponse) {
        let mut entries = lock(&self.entries);
        entries.remove(&key);
        let needed = size(&key, response);
        if needed > self.capacity / 8 {
            return;
        }
        while entries.bytes + needed > self.capacity
            && let Some(other) = fastrand::choice(entries.responses.keys()).cloned()
        {
            entries.remove(&other);
        }
        entries.bytes += needed;
        entries.responses.insert(key, Arc::new(response.clone()));
    }
}

impl Entries {
    fn remove(&mut self, key: &str) {
        if let Some(response) = self.responses.remove(key) {
            self.bytes -= size(key, &response);
        }
    }
}

fn size(key: &str, response: &ServiceResponse) -> usize {
    let headers = response.headers.iter();
    let headers = headers.map(|it| size_of_val(it) + it.0.len() + it.1.len());
    OVERHEAD + key.len() + headers.sum::<usize>() + response.body.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_asked_for_again_and_again_displaces_what_is_not() {
        fastrand::seed(1);
        let cache = ResponseCache {
            capacity: 100 * (OVERHEAD + 4),
            ..ResponseCache::default()
        };
        let is_missed = |key: &String| {
            let is_missed = cache.get(key).is_none();
            cache.insert(key.clone(), &ServiceResponse::default());
            is_missed
        };
        let misses =
            |keys: std::ops::Range<u32>| keys.map(|key| key.to_string()).filter(is_missed).count();
        assert_eq!(misses(1000..2000), 1000);
        assert!((0..40).any(|_| misses(3000..3050) == 0));
    }

    #[test]
    fn the_cache_keeps_within_its_capacity() {
        let cache = ResponseCache {
            capacity: 80_000,
            ..ResponseCache::default()
        };
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let key = random.u8(..100).to_string();
            let response = ServiceResponse {
                body: vec![0; random.usize(..12_000)],
                ..ServiceResponse::default()
            };
            cache.insert(key.clone(), &response);
            let fits = size(&key, &response) <= 10_000;
            assert_eq!(cache.get(&key).is_some(), fits);
            let entries = lock(&cache.entries);
            let held = entries.responses.iter().map(|(key, it)| size(key, it));
            assert_eq!(held.sum::<usize>(), entries.bytes);
            assert!(entries.bytes <= 80_000);
        }
    }
}
