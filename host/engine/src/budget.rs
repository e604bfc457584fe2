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
    /// Returns the balance as a worker sees it, which leaves out that worker's present attempt.
    pub(crate) fn of(
        budget: Budget,
        state: &SharedState,
        worker: WorkerId,
        now: Timestamp,
    ) -> Self {
        let spending = &state.spending;
        Self {
            budget,
            used: spending.used_by_others(worker),
            worked_ms: spending.worked_ms_at(now),
            has_unpriced_tokens: spending.has_unpriced_tokens,
        }
    }

    /// Fails if any budget is used up, counting `in_flight` too.
    pub(crate) fn check(&self, in_flight: Usage) -> Result<(), Halt> {
        let mut used = self.used;
        used += in_flight;
        let qualifier = |is_estimate: bool| if is_estimate { "an estimated " } else { "" };
        if let Some(cap) = self.budget.cost_usd.filter(|cap| used.dollars() >= *cap) {
            let about = qualifier(used.estimated_cost_usd.is_some());
            let amount = dollars(used.dollars());
            let cap = dollars(cap);
            let message = format!("it has spent {about}{amount} of its budget of {cap}");
            return Err(spent(message, "cost"));
        }
        if self.budget.cost_usd.is_some() && (self.has_unpriced_tokens || in_flight.lacks_cost()) {
            return Err(Halt::Spent(Diagnostic::new(
                "an agent has used tokens and told no cost, so `--max-cost` cannot limit it",
                "Give its prices under `[prices]`, and use `ralph resume`.",
            )));
        }
        if let Some(cap) = self.budget.tokens.filter(|cap| used.tokens() >= *cap) {
            let about = qualifier(used.estimated_tokens.is_some());
            let amount = used.tokens();
            let message = format!("it has used {about}{amount} tokens of its budget of {cap}");
            return Err(spent(message, "tokens"));
        }
        self.time_left_ms().map(drop)
    }

    /// Returns the US dollars that are left, if the budget limits cost.
    pub(crate) fn cost_left(&self) -> Option<f64> {
        self.budget.cost_usd.map(|cap| cap - self.used.dollars())
    }

    /// Returns the working time that is left, and fails if there is none.
    pub(crate) fn time_left_ms(&self) -> Result<u64, Halt> {
        let Some(cap) = self.budget.time_ms else {
            return Ok(u64::MAX);
        };
        if self.worked_ms >= cap {
            let message = format!("it has used its time budget of {}", duration(cap));
            return Err(spent(message, "time"));
        }
        Ok(cap - self.worked_ms)
    }
}

/// Makes the halt for a budget that is used up. `measure` completes the flag `--max-`.
pub(crate) fn spent(message: String, measure: &str) -> Halt {
    let hint = format!("Raise `--max-{measure}` to let it go on.");
    Halt::Spent(Diagnostic::new(message, hint))
}
