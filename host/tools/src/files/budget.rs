//! Keeps a listing within the size of one result.

/// How many more entries, and bytes, a result can take.
pub(super) struct Budget {
    entries: usize,
    pub bytes: usize,
    /// Whether an entry has been left out.
    pub is_exceeded: bool,
}

impl Budget {
    /// Makes the budget for an empty result.
    pub(super) fn new(entries: usize, bytes: usize) -> Self {
        Self {
            entries,
            bytes,
            is_exceeded: false,
        }
    }

    /// Counts an entry of this size, and returns whether it fits. After one has not, none does.
    pub(super) fn take(&mut self, bytes: usize) -> bool {
        self.is_exceeded |= self.entries == 0 || self.bytes < bytes;
        self.entries = self.entries.saturating_sub(1);
        self.bytes = self.bytes.saturating_sub(bytes);
        !self.is_exceeded
    }
}
