//! Follows one attempt while it runs: passes its events on, and holds it to the budget.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use ralph_model::checkout::FileActivity;
use ralph_model::ports::{AttemptObserver, AttemptRequest};
use ralph_model::{
    Budget, CostEstimator, Event, EventSummary, Halt, Session, Step, Usage, WorkerId,
};

use super::Worker;
use super::token_estimate::TokenEstimate;
use crate::budget::Balance;
use crate::context::Context;
use crate::coordinator::{Coordinator, Link};

/// The engine's side of a running attempt. Its records change only the shared state.
pub(super) struct AttemptRecorder {
    worker: WorkerId,
    context: Arc<Context>,
    link: Mutex<Link>,
    activity: Arc<dyn FileActivity>,
    budget: Budget,
    agent: String,
    cost: Mutex<CostEstimator>,
    /// The estimate of the tokens. It is made only if a budget depends on it.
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
            continued: worker.state.progress.session.clone(),
            summary: Mutex::default(),
        }
    }

    /// Returns what the events so far come to.
    pub(super) fn summary(&self) -> MutexGuard<'_, EventSummary> {
        lock(&self.summary)
    }

    /// Returns what the attempt has used so far: as the agent has reported, or else as estimated.
    pub(super) fn usage(&self) -> Option<Usage> {
        let reported = self.summary().usage(self.continued.as_ref());
        let estimate = self.tokens.as_ref().and_then(|tokens| lock(tokens).usage());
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

    /// Returns the attempt's session. An estimate counts among its totals, since the agent may
    /// report the same cost once more when it continues.
    pub(super) fn session(&self) -> Option<Session> {
        let estimate = self.usage().and_then(|it| it.estimated_cost_usd);
        let mut session = self.summary().session()?;
        let totals = session.totals.unwrap_or_default();
        if totals.cost_usd.is_none()
            && let Some(estimate) = estimate
        {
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

    /// Returns how long the journal may be quiet before the attempt's progress is due, if it ever
    /// is. That is not long if a budget depends on it.
    fn progress_period_ms(&self, usage: Option<Usage>, recorded: Option<Usage>) -> Option<u64> {
        let for_usage = match usage {
            None => None,
            Some(_) if usage == recorded => None,
            Some(_) if !self.budget.limits_usage() => Some(30_000),
            // An estimate grows with every word.
            Some(usage) if usage.estimated_tokens.is_some() => Some(5000),
            Some(_) => Some(0),
        };
        let for_time = self
            .budget
            .time_ms
            .map(|cap| (cap / 100).clamp(1000, 60_000));
        for_usage.into_iter().chain(for_time).min()
    }

    /// Records a step for which the caller can take no error. A journal that cannot be written
    /// stops the run at the attempt's end.
    fn record_quietly(&self, coordinator: &mut Coordinator, step: Step) {
        if let Err(error) = coordinator.recorder.append(self.worker, step, None) {
            tracing::warn!(%error, "failed to record a step of an attempt");
        }
    }
}

impl AttemptObserver for AttemptRecorder {
    fn event(&self, event: &Event) {
        self.summary().observe(event);
        if let Some(tokens) = &self.tokens {
            lock(tokens).observe(event);
        }
        match self.worker.number() {
            Some(worker) => self.context.observer.worker_event(worker, event),
            None => self.context.observer.event(event),
        }
        if let Event::Watchdog(verdict) = event {
            let step = Step::Watchdog(verdict.clone());
            self.request(|coordinator| self.record_quietly(coordinator, step));
        }
    }

    fn model_usage(&self, model: &str, usage: Usage) {
        lock(&self.cost).observe(model, usage);
    }

    fn overage(&self) {
        let agent = self.agent.clone();
        self.request(|coordinator| {
            if !coordinator.state().spending.in_overage.contains(&agent) {
                self.record_quietly(coordinator, Step::OverageBegan { agent });
            }
        });
    }

    fn may_go_on(&self) -> Result<(), Halt> {
        self.context.observer.flush();
        // At first an estimate is not acted on, since the agent's own report may be on its way.
        let is_early = matches!(&self.tokens, Some(tokens) if !lock(tokens).is_past_first_reply());
        let mut usage = self.usage();
        usage.take_if(|usage| is_early && usage.estimated_tokens.is_some());
        let now = self.context.clock.now();
        self.request(|coordinator| {
            let spending = &coordinator.state().spending;
            let quiet_ms = now.duration_since(spending.last_at).as_millis();
            let period = self.progress_period_ms(usage, spending.in_flight(self.worker));
            if period.is_some_and(|period| quiet_ms >= period.into()) {
                let step = Step::AttemptProgress { usage };
                coordinator.recorder.append(self.worker, step, None)?;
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
