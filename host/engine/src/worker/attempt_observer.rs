//! Follows one attempt while it runs: passes its events on, and holds it to the budget.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use ralph_model::checkout::Activity;
use ralph_model::ports::Overseer;
use ralph_model::{Budget, Event, EventSummary, Halt, Price, Session, Step, Usage, WorkerId};

use super::Worker;
use crate::budget::Balance;
use crate::coordinator::{Coordinator, Link};
use crate::run::Context;

/// The engine's side of a running attempt. Its records change only the shared state.
pub(super) struct AttemptObserver {
    worker: WorkerId,
    context: Arc<Context>,
    link: Mutex<Link>,
    activity: Arc<dyn Activity>,
    budget: Budget,
    price: Option<Price>,
    /// The session that the attempt continues, whose earlier usage does not count again.
    continued: Option<Session>,
    summary: Mutex<EventSummary>,
}

impl AttemptObserver {
    pub(super) fn new(worker: &Worker, price: Option<Price>) -> Self {
        Self {
            worker: worker.id,
            context: worker.context(),
            link: Mutex::new(worker.link.fork()),
            activity: Arc::clone(&worker.env.activity),
            budget: worker.workflow.budget,
            price,
            continued: worker.state.progress().session().cloned(),
            summary: Mutex::default(),
        }
    }

    pub(super) fn summary(&self) -> MutexGuard<'_, EventSummary> {
        self.summary.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn usage(&self) -> Option<Usage> {
        let usage = self.summary().usage(self.continued.as_ref())?;
        Some(self.price.map_or(usage, |price| price.estimate(usage)))
    }

    fn request<T>(&self, serve: impl FnOnce(&mut Coordinator) -> T) -> T {
        self.link.lock().unwrap_or_else(PoisonError::into_inner).request(serve)
    }

    /// How long the journal may be quiet before the attempt's progress is due: not long if a budget
    /// depends on it.
    fn progress_period_ms(&self, has_new_usage: bool) -> Option<u64> {
        let limits_usage = self.budget.tokens.is_some() || self.budget.cost_usd.is_some();
        let for_usage = has_new_usage.then_some(if limits_usage { 0 } else { 30_000 });
        let for_time = self.budget.time_ms.map(|cap| (cap / 100).clamp(1000, 60_000));
        for_usage.into_iter().chain(for_time).min()
    }
}

impl Overseer for AttemptObserver {
    fn event(&self, event: &Event) {
        self.summary().observe(event);
        match self.worker.number() {
            Some(worker) => self.context.observer.worker_event(worker, event),
            None => self.context.observer.event(event),
        }
        if let Event::Watchdog(verdict) = event {
            let step = Step::Watchdog(verdict.clone());
            // A journal that cannot be written stops the run at the attempt's end.
            let _ = self.request(|it| it.recorder().append(self.worker, step, None));
        }
    }

    fn may_go_on(&self) -> Result<(), Halt> {
        self.context.observer.flush();
        let usage = self.usage();
        let now = self.context.clock.now();
        self.request(|coordinator| {
            let spending = coordinator.state().spending();
            let quiet_ms = now.duration_since(spending.last_at()).as_millis();
            let period = self.progress_period_ms(usage != spending.in_flight(self.worker));
            if period.is_some_and(|period| quiet_ms >= period.into()) {
                coordinator.recorder().append(
                    self.worker,
                    Step::AttemptProgress { usage },
                    None,
                )?;
            }
            Balance::of(self.budget, coordinator.state(), self.worker, now)
                .check(usage.unwrap_or_default())
        })
    }

    fn last_file_change(&self) -> Option<Timestamp> {
        self.activity.last_change()
    }
}
