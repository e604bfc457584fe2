//! Tells whether a list has changed, and spares reading a long one again if it has not.

use std::hash::{DefaultHasher, Hash, Hasher};

use ralph_model::forge::{ForgeResult, Listing};

/// What is remembered of the latest listing of issues or requests.
#[derive(Default)]
pub(super) struct LastListing<T> {
    hash: Option<u64>,
    /// The forge's time before the listing, if that took several requests.
    as_of: Option<u64>,
    /// The items, which are kept only with `as_of`.
    items: Vec<T>,
}

impl<T: Clone + Hash> LastListing<T> {
    /// Returns the list as it is now. `list` reads it, with its `as_of`, unless `has_changes` can
    /// tell that there is no need.
    pub(super) fn renew(
        &mut self,
        has_changes: impl FnOnce(u64) -> ForgeResult<bool>,
        list: impl FnOnce() -> ForgeResult<(Vec<T>, Option<u64>)>,
        number: fn(&T) -> u64,
    ) -> ForgeResult<Listing<T>> {
        if let Some(since) = self.as_of
            && !has_changes(since)?
        {
            return Ok(Listing {
                items: self.items.clone(),
                has_changed: false,
            });
        }
        let (mut items, as_of) = list()?;
        // An item can move to the next page while the pages are read.
        items.sort_by_key(number);
        items.dedup_by_key(|item| number(item));
        let mut hasher = DefaultHasher::new();
        items.hash(&mut hasher);
        let hash = Some(hasher.finish());
        let has_changed = hash != self.hash;
        *self = Self {
            hash,
            as_of,
            items: as_of.map(|_| items.clone()).unwrap_or_default(),
        };
        Ok(Listing { items, has_changed })
    }
}
