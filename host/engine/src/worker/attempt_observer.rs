//! Follows one attempt while it runs: passes its events on, and holds it to the budget.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use ralph_model::checkout::Activity;
use ralph_model::ports::{AttemptObserver, AttemptRequest};
use ralph_model::{
    Budget, CostEstimator, Event, EventSummary, Halt, Session, Step, Usage, WorkerId,
};

use super::Worker;
use super::token_estimate::TokenEstimate;
use crate::budget::Balance;
use crate::coordinator::{Coordinator, Link};
use crate::run::Context;

/// The engine's side of a running attempt. Its records change only the shared state.
pub(super) struct AttemptRecorder {
    worker: WorkerId,
    context: Arc<Context>,
    link: Mutex<Link>,
    activity: Arc<dyn Activity>,
    budget: Budget,
    agent: String,
    cost: Mutex<CostEstimator>,
    /// Only where a budget depends on it.
    tokens: Option<Mutex<TokenEstimate>>,
    /// The session that the attempt continues, whose earlier usage does not count again.
    continued: Option<Session>,
    summary: Mutex<EventSummary>,
}

impl AttemptRecorder {
    pub(super) fn new(worker: &Worker, request: &AttemptRequest) -> Self {
        let needs_estimate = worker.workflow.budget.limits_usage() && request.agent.reports_usage;
        Self {
            worker: worker.id,
            context: worker.context(),
            link: Mutex::new(worker.link.fork()),
            activity: Arc::clone(&worker.env.activity),
            budget: worker.workflow.budget,
            agent: request.agent.id(),
            cost: Mutex::new(CostEstimator::for_agent(&request.agent)),
            tokens: needs_estimate.then(|| Mutex::new(TokenEstimate::new(&request.prompt))),
            continued: worker.state.progress().session().cloned(),
            summary: Mutex::default(),
        }
    }

    pub(super) fn summary(&self) -> MutexGuard<'_, EventSummary> {
        lock(&self.summary)
    }

    pub(super) fn usage(&self) -> Option<Usage> {
        let reported = self.summary().usage(self.continued.as_ref());
        let estimate = self.tokens.as_ref().and_then(|it| lock(it).usage());
        let has_reported = reported.is_some_and(|it| it != Usage::default());
        let Some(estimate) = estimate.filter(|_| !has_reported) else {
            return reported.map(|it| lock(&self.cost).complete(it));
        };
        Some(Usage {
            estimated_tokens: Some(estimate.tokens()),
            estimated_cost_usd: lock(&self.cost).dollars(&estimate),
            ..Usage::default()
        })
    }

    /// The attempt's session. An estimate counts among its totals, since the agent may report the
    /// same cost once more when it continues.
    pub(super) fn session(&self) -> Option<Session> {
        let estimate = self.usage().and_then(|it| it.estimated_cost_usd);
        let mut session = self.summary().session()?;
        let totals = session.totals.unwrap_or_default();
        if let Some(estimate) = estimate.filter(|_| totals.cost_usd.is_none()) {
            let continued = self.continued.as_ref().filter(|it| it.id == session.id);
            let earlier = continued.and_then(|it| it.totals).unwrap_or_default();
            let cost_usd = Some(earlier.dollars() + estimate);
            session.totals = Some(Usage {
                cost_usd,
                ..session.totals.unwrap_or(earlier)
            });
        }
        Some(session)
    }

    fn request<T>(&self, serve: impl FnOnce(&mut Coordinator) -> T) -> T {
        lock(&self.link).request(serve)
    }

    /// How long the journal may be quiet before the attempt's progress is due: not long if a budget
    /// depends on it.
    fn progress_period_ms(&self, usage: Option<Usage>, recorded: Option<Usage>) -> Option<u64> {
        let for_usage = usage
            .filter(|_| usage != recorded)
            .map(|it| match it.estimated_tokens {
                _ if !self.budget.limits_usage() => 30_000,
                // It grows with every word.
                Some(_) => 5000,
                None => 0,
            });
        let for_time = self
            .budget
            .time_ms
            .map(|cap| (cap / 100).clamp(1000, 60_000));
        for_usage.into_iter().chain(for_time).min()
    }
}

impl AttemptObserver for AttemptRecorder {
    fn event(&self, event: &Event) {
        self.summary().observe(event);
        self.tokens.iter().for_each(|it| lock(it).observe(event));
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

    fn model_usage(&self, model: &str, usage: Usage) {
        lock(&self.cost).observe(model, usage);
    }

    fn overage(&self) {
        let _ = self.request(|coordinator| {
            if coordinator.state().spending().is_in_overage(&self.agent) {
                return Ok(());
            }
            let step = Step::OverageBegan {
                agent: self.agent.clone(),
            };
            coordinator
                .recorder()
                .append(self.worker, step, None)
                .map(drop)
        });
    }

    fn may_go_on(&self) -> Result<(), Halt> {
        self.context.observer.flush();
        let is_early = self
            .tokens
            .as_ref()
            .is_some_and(|it| !lock(it).is_past_first_reply());
        let usage = self
            .usage()
            .filter(|it| !(is_early && it.estimated_tokens.is_some()));
        let now = self.context.clock.now();
        self.request(|coordinator| {
            let spending = coordinator.state().spending();
            let quiet_ms = now.duration_since(spending.last_at()).as_millis();
            let period = self.progress_period_ms(usage, spending.in_flight(self.worker));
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

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
