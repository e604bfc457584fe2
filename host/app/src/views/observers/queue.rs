//! The bounded queue between a run and one observer's thread.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use ralph_runtime::RunEvent;
use ralph_util::lock;

/// The most events that wait, and the most bytes of their details.
pub(super) const MAX_EVENTS: usize = 1000;
const MAX_BYTES: usize = 8 << 20;

/// The events that an observer has yet to get. Adding one never waits for the observer.
#[derive(Default)]
pub(super) struct Queue {
    state: Mutex<State>,
    /// Notified of a new event, and of the closing.
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The events, oldest first, each with its size.
    events: VecDeque<(Arc<RunEvent>, usize)>,
    bytes: usize,
    is_closed: bool,
}

impl Queue {
    /// Adds an event of `size` bytes. To make room it drops the oldest events, first those with no
    /// summary. Returns whether it has dropped any.
    pub(super) fn push(&self, event: Arc<RunEvent>, size: usize) -> bool {
        let mut state = lock(&self.state);
        state.events.push_back((event, size));
        state.bytes += size;
        let mut has_dropped = false;
        while state.events.len() > MAX_EVENTS || (state.bytes > MAX_BYTES && state.events.len() > 1)
        {
            let plain = state.events.iter().position(|(it, _)| it.summary.is_none());
            let dropped = state.events.remove(plain.unwrap_or(0));
            state.bytes -= dropped.map_or(0, |(_, size)| size);
            has_dropped = true;
        }
        self.changed.notify_all();
        has_dropped
    }

    /// Waits for events, and takes them all. Returns `None` once the queue is closed and empty.
    pub(super) fn take(&self) -> Option<Vec<RunEvent>> {
        let is_idle = |state: &mut State| state.events.is_empty() && !state.is_closed;
        let state = self.changed.wait_while(lock(&self.state), is_idle);
        let mut state = state.unwrap_or_else(PoisonError::into_inner);
        let events = std::mem::take(&mut state.events);
        state.bytes = 0;
        drop(state);
        let events = Vec::from_iter(events.into_iter().map(|(it, _)| Arc::unwrap_or_clone(it)));
        (!events.is_empty()).then_some(events)
    }

    /// Waits for `length`, or until the queue is closed.
    pub(super) fn pause(&self, length: Duration) {
        let is_open = |state: &mut State| !state.is_closed;
        let state = lock(&self.state);
        drop(self.changed.wait_timeout_while(state, length, is_open));
    }

    /// Says that no more events will come.
    pub(super) fn close(&self) {
        lock(&self.state).is_closed = true;
        self.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Pushes events of this size, numbered from 0, and returns the numbers of those that are kept.
    fn kept(count: usize, size: usize, has_summary: impl Fn(usize) -> bool) -> Vec<usize> {
        let queue = Queue::default();
        for number in 0..count {
            let event = RunEvent {
                kind: number.to_string(),
                summary: has_summary(number).then(String::new),
                ..RunEvent::default()
            };
            queue.push(Arc::new(event), size);
        }
        let events = queue.take().unwrap();
        events.iter().map(|it| it.kind.parse().unwrap()).collect()
    }

    #[test]
    fn a_full_queue_drops_the_oldest_events_that_have_no_summary() {
        let expected = Vec::from_iter([0, 500].into_iter().chain(2002..3000));
        assert_eq!(kept(3000, 1, |it| it == 0 || it == 500), expected);
        assert_eq!(kept(1002, 1, |_| true), Vec::from_iter(2..1002));
        assert_eq!(kept(5, MAX_BYTES / 2, |it| it == 1), [1, 4]);
        assert_eq!(kept(2, 2 * MAX_BYTES, |_| true), [1]);
    }
}
