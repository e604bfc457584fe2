//! Checks the plugins, templates and drains that a policy names.

use std::collections::BTreeSet;

use ralph_model::{Diagnostic, Interface};

use super::compile::{Compiler, DEFAULT_ROUTERS, policy_name, questions, templates_of};
use super::{Graph, Role};
use crate::document::key;
use crate::report::Report;

impl Compiler<'_, '_> {
    pub(super) fn check_names(&mut self, report: &mut Report) {
        let (document, inventory) = (&self.written.document, self.chains.inventory);
        let mut drains = BTreeSet::new();
        for (name, phase) in self
            .written
            .pipeline
            .phases
            .iter()
            .filter(|(_, it)| !it.is(Role::Terminal))
        {
            let listed = |list: &str, names: &'_ [String], interface| {
                names
                    .iter()
                    .enumerate()
                    .map(|(index, it)| (key!["phases", name, list, index], it.clone(), interface))
                    .collect::<Vec<_>>()
            };
            let mut named = [
                listed("routers", &phase.routers, Interface::Router),
                listed("guards", &phase.guards, Interface::Guard),
            ]
            .concat();
            named.extend(
                phase
                    .policy
                    .clone()
                    .map(|it| (key!["phases", name, "policy"], it, Interface::Policy)),
            );
            for (key, plugin, interface) in &named {
                let known = inventory.plugins(*interface);
                if let Some(Diagnostic { message, hint }) = inventory.refusal(plugin).cloned() {
                    report.fault(document.at(key.clone()), message, hint.unwrap_or_default());
                } else if !known.contains(plugin) {
                    report.unknown(
                        document.at(key.clone()),
                        &format!("{interface} plugin"),
                        plugin,
                        known.iter(),
                    );
                }
            }
            let policy = policy_name(phase);
            for (plugin, table) in &phase.settings {
                let key = key!["phases", name, "settings", plugin];
                if *plugin == policy
                    || DEFAULT_ROUTERS.contains(&plugin.as_str())
                    || named.iter().any(|it| it.1 == *plugin)
                {
                    document.check_options(&key, table.keys(), inventory.manifest(plugin), report);
                } else {
                    report.no_effect(
                        document.name_at(key),
                        ": the phase does not use that plugin",
                    );
                }
            }
            for (key, template) in templates_of(phase) {
                if template
                    .as_ref()
                    .is_some_and(|it| !self.provide_template(&policy, it))
                {
                    report.no_effect(document.at(key!["phases", name, key]), ": there is no such template in `.agent/prompts/`, so the usual one is used");
                }
            }
            let usual = self
                .contracts
                .template(phase.drain.as_deref().unwrap_or_default());
            if let Some(template) = usual.filter(|it| !self.provide_template(&policy, it)) {
                report.warn(document.at(key!["phases", name, "drain"]), format!("this drain's `prompt_template`, `{template}`, is not in `.agent/prompts/`, so the usual one is used"));
            }
            if let Some(index) = phase
                .routers
                .iter()
                .position(|it| it == "early-finish")
                .filter(|_| phase.transitions.on_finish.is_none())
            {
                report.no_effect(
                    document.at(key!["phases", name, "routers", index]),
                    ": the phase has no `transitions.on_finish`",
                );
            }

            for (index, drain) in phase.clear_drains_on_fresh_entry.iter().enumerate() {
                let key = key!["phases", name, "clear_drains_on_fresh_entry", index];
                if self.contracts.kind(drain).is_none() && document.is_users(&key) {
                    report.no_effect(
                        document.at(key),
                        &format!(": no artifact has the drain `{drain}`"),
                    );
                }
            }
            // The bundled phase of a story or a loop falls back to the installed agents.
            let needs_binding = self.written.graph == Graph::Pipeline
                || document.is_users(&key!["phases", name, "drain"]);
            if let Some(drain) = phase
                .drain
                .as_deref()
                .filter(|it| needs_binding && questions(phase) != Some(0) && drains.insert(*it))
            {
                self.chains
                    .check_drain(drain, document.at(key!["phases", name, "drain"]), report);
            }
        }
    }

    /// False if nobody has it.
    fn provide_template(&mut self, policy: &str, name: &str) -> bool {
        if !self.has_template(policy, name) {
            let (inventory, policies) = (
                self.chains.inventory,
                self.chains.inventory.plugins(Interface::Policy),
            );
            let owner = policies
                .iter()
                .filter_map(|it| inventory.manifest(it))
                .find(|it| it.templates.contains_key(name));
            // With its siblings, which it may extend.
            for (name, text) in owner.into_iter().flat_map(|it| &it.templates) {
                self.templates
                    .entry(name.clone())
                    .or_insert_with(|| text.clone());
            }
        }
        self.has_template(policy, name)
    }
}
