//! A run's budgets of cost, tokens and time.

use jiff::Timestamp;
use ralph_model::text::{dollars, duration};
use ralph_model::{Budget, Diagnostic, Halt, Usage, WorkerId};

use crate::state::SharedState;

/// A budget, and how much of it has been used at one moment.
pub(crate) struct Balance {
    budget: Budget,
    used: Usage,
    worked_ms: u64,
    has_unpriced_tokens: bool,
}

impl Balance {
    /// The balance as a worker sees it, which leaves out that worker's present attempt.
    pub(crate) fn of(
        budget: Budget,
        state: &SharedState,
        worker: WorkerId,
        now: Timestamp,
    ) -> Self {
        let spending = state.spending();
        Self {
            budget,
            used: spending.used_by_others(worker),
            worked_ms: spending.worked_ms_at(now),
            has_unpriced_tokens: spending.has_unpriced_tokens(),
        }
    }

    /// Fails if any budget is used up, counting `in_flight` too.
    pub(crate) fn check(&self, in_flight: Usage) -> Result<(), Halt> {
        let mut used = self.used;
        used += in_flight;
        if let Some(cap) = self.budget.cost_usd.filter(|cap| used.dollars() >= *cap) {
            let about = if used.estimated_cost_usd.is_some() {
                "an estimated "
            } else {
                ""
            };
            let amount = dollars(used.dollars());
            let message = format!(
                "it has spent {about}{amount} of its budget of {}",
                dollars(cap)
            );
            return Err(spent(message, "cost"));
        }
        if self.budget.cost_usd.is_some() && (self.has_unpriced_tokens || in_flight.lacks_cost()) {
            return Err(Halt::Spent(Diagnostic::new(
                "an agent has used tokens and told no cost, so `--max-cost` cannot limit it",
                "Give its prices under `[prices]`, and use `ralph resume`.",
            )));
        }
        if let Some(cap) = self.budget.tokens.filter(|cap| used.tokens() >= *cap) {
            let about = if used.estimated_tokens.is_some() {
                "an estimated "
            } else {
                ""
            };
            let message = format!(
                "it has used {about}{} tokens of its budget of {cap}",
                used.tokens()
            );
            return Err(spent(message, "tokens"));
        }
        self.time_left_ms().map(drop)
    }

    pub(crate) fn cost_left(&self) -> Option<f64> {
        self.budget.cost_usd.map(|cap| cap - self.used.dollars())
    }

    /// Fails if there is none left.
    pub(crate) fn time_left_ms(&self) -> Result<u64, Halt> {
        let Some(cap) = self.budget.time_ms else {
            return Ok(u64::MAX);
        };
        match cap.saturating_sub(self.worked_ms) {
            0 => Err(spent(
                format!("it has used its time budget of {}", duration(cap)),
                "time",
            )),
            left => Ok(left),
        }
    }
}

/// The halt for a budget that is used up. `measure` completes the flag `--max-`.
pub(crate) fn spent(message: String, measure: &str) -> Halt {
    Halt::Spent(Diagnostic::new(
        message,
        format!("Raise `--max-{measure}` to let it go on."),
    ))
}
