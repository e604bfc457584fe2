//! The [`Router`] trait.

use crate::bindings::router::exports::ralph::plugin::router::Guest;
use crate::{Choice, Edge, Outcome, Recovery, Run, Setback};

/// Chooses what comes next. `None` leaves the choice to the next router in the phase's list.
pub trait Router {
    /// Chooses among the declared ways out of a phase that has ended.
    fn route(_run: &Run, _outcome: &Outcome, _edges: &[Edge]) -> Option<Choice> {
        None
    }

    /// Chooses what to do about a failed or refused attempt.
    fn recover(_run: &Run, _setback: &Setback) -> Option<Recovery> {
        None
    }
}

impl<T: Router> Guest for T {
    fn route(run: &Run, outcome: Outcome, edges: Vec<Edge>) -> Option<Choice> {
        <T as Router>::route(run, &outcome, &edges)
    }

    fn recover(run: &Run, setback: Setback) -> Option<Recovery> {
        <T as Router>::recover(run, &setback)
    }
}

/// Exports a type that implements [`Router`].
#[macro_export]
macro_rules! export_router {
    ($router:ident) => {
        $crate::bindings::router::export!($router);
    };
}

impl Edge {
    /// Chooses this edge.
    pub fn choose(&self, reason: impl Into<String>) -> Choice {
        Choice {
            label: self.label.clone(),
            reason: reason.into(),
        }
    }
}
