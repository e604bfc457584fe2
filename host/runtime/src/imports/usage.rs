//! `usage-host` in `wit/agent.wit`: what a parser or an adapter reports about an attempt's cost.
//!
//! An adapter's reports go straight to its attempt. A parser's wait until its owner takes them.

use ralph_model::text;

use crate::bindings::{types, usage_host};
use crate::guest::{Guest, Subject};
use crate::usage::Overage;

/// The most models whose reports can be waiting at once.
const MAX_MODELS: usize = 32;
/// The most bytes of a model's name.
const NAME_LIMIT: usize = 200;

impl usage_host::Host for Guest {
    fn report_model(&mut self, model: String, usage: types::Usage) -> wasmtime::Result<()> {
        let model = text::head(&model, NAME_LIMIT);
        let waiting = &mut self.usage.by_model;
        if let Subject::Adapter(attempt) = &mut self.subject {
            attempt.report_model(model, usage.into());
        } else if waiting.len() < MAX_MODELS || waiting.contains_key(model) {
            waiting.insert(model.to_owned(), usage.into());
        }
        Ok(())
    }

    fn report_overage(&mut self, reset: Option<types::Reset>) -> wasmtime::Result<()> {
        let reset = reset.map(Into::into);
        match self.subject {
            Subject::Adapter(_) => self.attempt()?.report_overage(Overage { reset })?,
            _ => self.usage.overage = Some(Overage { reset }),
        }
        Ok(())
    }
}
