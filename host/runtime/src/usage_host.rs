//! `usage-host` in `wit/agent.wit`: what a plugin tells about an attempt's cost.

use std::collections::BTreeMap;

use ralph_model::{Reset, Usage, text};

use crate::bindings::{types, usage_host as wit};
use crate::guest::{Guest, Subject};

const MOST_MODELS: usize = 32;
const NAME_LIMIT: usize = 200;

/// What a parser has reported since it was last asked.
#[derive(Debug, Default)]
pub struct UsageReports {
    pub by_model: BTreeMap<String, Usage>,
    /// Set once the agent goes on with paid credits.
    pub overage: Option<Overage>,
}

#[derive(Debug)]
pub struct Overage {
    pub reset: Option<Reset>,
}

impl wit::Host for Guest {
    fn report_model(&mut self, model: String, usage: types::Usage) -> wasmtime::Result<()> {
        let model = text::head(&model, NAME_LIMIT);
        let known = &mut self.usage.by_model;
        if let Subject::Attempt(attempt) = &self.subject {
            attempt.observer.model_usage(model, usage.into());
        } else if known.len() < MOST_MODELS || known.contains_key(model) {
            known.insert(model.to_owned(), usage.into());
        }
        Ok(())
    }

    fn report_overage(&mut self, reset: Option<types::Reset>) -> wasmtime::Result<()> {
        let overage = Overage {
            reset: reset.map(Into::into),
        };
        match self.subject {
            Subject::Attempt(_) => self.own_agent()?.monitor.observe_overage(overage),
            _ => self.usage.overage = Some(overage),
        }
        Ok(())
    }
}
