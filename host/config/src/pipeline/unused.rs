//! Declarations that nothing uses.

use std::collections::BTreeSet;

use ralph_model::text::list;

use super::compile::Compiler;
use crate::document::{BUNDLED, key};
use crate::report::Report;

/// Loops, stories and the commands beside a run have these, whatever the policy.
const OTHER_RUNS_DRAINS: [&str; 3] = ["development", "planning", "commit"];
/// Of a phase. They matter only where an agent is asked.
const AGENTS_KEYS: [&str; 6] = [
    "prompt_template",
    "loopback_prompt_template",
    "continuation_template",
    "artifact_required",
    "artifact_proof_policy",
    "parallelization",
];

impl Compiler<'_, '_> {
    fn used_drains(&self) -> BTreeSet<&str> {
        self.written
            .pipeline
            .phases
            .values()
            .filter_map(|it| it.drain.as_deref())
            .collect()
    }

    /// A drain that is nearly one which lacks its entry is a slip.
    pub(super) fn check_spellings(&self, report: &mut Report) {
        let (used, settings) = (self.used_drains(), self.chains.settings);
        let bindings = settings.agent_drains.keys().map(|it| {
            (
                it.as_str(),
                settings.document.name_at(key!["agent_drains", it]),
            )
        });
        for declared in [
            Vec::from_iter(bindings),
            Vec::from_iter(self.contracts.drains()),
        ] {
            let names = BTreeSet::from_iter(declared.iter().map(|it| it.0));
            let lacking = Vec::from_iter(used.difference(&names).copied());
            for (drain, spot) in declared.into_iter().filter(|it| !used.contains(it.0)) {
                if let Some(meant) = lacking
                    .iter()
                    .find(|it| strsim::damerau_levenshtein(it, drain) <= 2)
                {
                    report.warn(
                        spot,
                        format!("no phase has the drain `{drain}`; did you mean `{meant}`?"),
                    );
                }
            }
        }
    }

    /// For a policy with no fault, where nothing is unused merely because of one.
    pub(super) fn warn_of_unused(&self, has_checks: bool, report: &mut Report) {
        self.warn_of_unused_counters(report);
        let document = &self.written.document;
        for (name, phase) in &self.written.pipeline.phases {
            let key = key![
                "phases",
                name,
                "parallelization",
                "post_fanout_verification"
            ];
            if phase
                .parallelization
                .as_ref()
                .is_some_and(|it| it.post_fanout_verification != has_checks)
                && document.is_users(&key)
            {
                report.no_effect(
                    document.name_at(key),
                    if has_checks {
                        ": the checks always run once the work units are done"
                    } else {
                        ": no check is declared"
                    },
                );
            }
            for key in AGENTS_KEYS
                .map(|it| key!["phases", name, it])
                .into_iter()
                .filter(|it| phase.skip_invocation && document.is_users(it))
            {
                report.no_effect(document.name_at(key), ": the phase has `skip_invocation`");
            }
        }
    }

    /// Warns of drains, chains and artifacts that no graph uses. `elsewhere` has the drains of the
    /// other graphs.
    pub(super) fn warn_of_unused_drains(&self, elsewhere: &[String], report: &mut Report) {
        let mut used = self.used_drains();
        used.extend(elsewhere.iter().map(String::as_str));
        self.warn_of_unused_routing(used.clone(), report);
        let mut idle = self
            .contracts
            .drains()
            .filter(|(drain, spot)| !used.contains(drain) && spot.file != BUNDLED);
        if let Some((first, spot)) = idle.next() {
            let drains = list([first].into_iter().chain(idle.map(|it| it.0)));
            report.warn(
                spot,
                format!("no phase has the drain {drains}, so nobody hands in that artifact"),
            );
        }
    }

    /// One warning for each table, since files that were generated have many such entries.
    fn warn_of_unused_routing(&self, mut drains: BTreeSet<&str>, report: &mut Report) {
        let settings = self.chains.settings;
        drains.extend(OTHER_RUNS_DRAINS);
        let chains: BTreeSet<_> = drains
            .iter()
            .filter_map(|it| self.chains.chain_name(it))
            .collect();
        let idle_drains = settings
            .agent_drains
            .keys()
            .filter(|it| !drains.contains(it.as_str()));
        let idle_chains = settings
            .agent_chains
            .keys()
            .filter(|it| !chains.contains(it.as_str()));
        for (table, lack, names) in [
            ("agent_drains", "has the drain", Vec::from_iter(idle_drains)),
            (
                "agent_chains",
                "uses the chain",
                Vec::from_iter(idle_chains),
            ),
        ] {
            if let Some(first) = names.first() {
                let message = format!("no phase {lack} {}", list(&names));
                report.warn(settings.document.name_at(key![table, first]), message);
            }
        }
    }

    fn warn_of_unused_counters(&self, report: &mut Report) {
        let (pipeline, document) = (&self.written.pipeline, &self.written.document);
        let mut used = BTreeSet::new();
        for (name, phase) in &pipeline.phases {
            let tally = self.written.tally(name, phase);
            used.extend(
                tally
                    .iter()
                    .flat_map(|it| [it.increments, it.budget])
                    .flatten(),
            );
            used.extend(phase.loop_counter());
            used.extend(
                phase
                    .decisions
                    .values()
                    .filter_map(|it| it.increments_counter.as_ref()),
            );
        }
        // Somebody else's plugin may read any of them.
        if !pipeline.phases.values().all(super::Phase::is_plain) {
            return;
        }
        let loops = pipeline
            .loop_counters
            .keys()
            .map(|it| ("loop_counters", it));
        let budgets = pipeline
            .budget_counters
            .keys()
            .map(|it| ("budget_counters", it));
        for (table, name) in loops.chain(budgets).filter(|(_, it)| !used.contains(it)) {
            // An overlay may have routed around the phase that counted.
            let is_newest = document
                .layers_with(&key![table, name])
                .contains(&(document.layers.len() - 1));
            if is_newest && document.is_users(&key![table, name]) {
                report.no_effect(
                    document.name_at(key![table, name]),
                    ": no phase counts with it",
                );
            }
        }
    }
}
