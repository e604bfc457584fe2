//! Checks the plugins, templates and drains that a pipeline file names.

use std::collections::BTreeSet;

use ralph_model::Interface;

use crate::agents;
use crate::document::{Key, Report, Reporter, key};
use crate::inventory::Inventory;
use crate::pipeline::format::{DEFAULT_ROUTERS, PhaseSpec};
use crate::pipeline::graph::Graph;
use crate::pipeline::inputs::Inputs;
use crate::templates::{self, Templates};

/// Checks every work phase. `templates` gains those of one policy that a phase of another names.
pub(crate) fn check(inputs: Inputs, templates: &mut Templates, report: &mut Report) {
    let Inputs {
        file, contracts, ..
    } = inputs;
    let reporter = &mut Reporter::new(&file.document, report);
    let mut checked_drains = BTreeSet::new();
    for (name, phase) in file.pipeline.work_phases() {
        let table = key!["phases", name];
        check_plugins(inputs.inventory, &table, phase, reporter);
        check_templates(inputs, &table, phase, templates, reporter);
        if let Some(index) = phase.routers.iter().position(|it| it == "early-finish")
            && phase.transitions.on_finish.is_none()
        {
            let why = ": the phase has no `transitions.on_finish`";
            reporter.no_effect(&table.child("routers").child(index), why);
        }
        for (index, drain) in phase.clear_drains_on_fresh_entry.iter().enumerate() {
            if contracts.kind(drain).is_none() {
                let key = table.child("clear_drains_on_fresh_entry").child(index);
                let why = format!(": no artifact has the drain `{drain}`");
                reporter.no_effect_if_written(&key, why);
            }
        }
        // The bundled phase of a story or a loop falls back to the installed agents.
        let key = table.child("drain");
        let needs_binding = file.graph == Graph::Pipeline || file.document.is_written(&key);
        if let Some(drain) = &phase.drain
            && needs_binding
            && phase.needs_agent()
            && checked_drains.insert(drain)
        {
            agents::validate::check_drain(inputs.settings, drain, &key, reporter);
        }
    }
}

/// Checks that the phase's plugins are loaded, and that they read the settings that it has.
fn check_plugins(
    inventory: &dyn Inventory,
    table: &Key,
    phase: &PhaseSpec,
    reporter: &mut Reporter,
) {
    let mut named = Vec::new();
    for (list, plugins, interface) in [
        ("routers", &phase.routers, Interface::Router),
        ("guards", &phase.guards, Interface::Guard),
    ] {
        for (index, plugin) in plugins.iter().enumerate() {
            named.push((table.child(list).child(index), plugin, interface));
        }
    }
    if let Some(policy) = &phase.policy {
        named.push((table.child("policy"), policy, Interface::Policy));
    }
    for (key, plugin, interface) in &named {
        let known = inventory.plugins(*interface);
        if let Some(refusal) = inventory.refusal(plugin) {
            reporter.diagnostic(key, refusal.clone());
        } else if !known.contains(plugin) {
            reporter.unknown(key, &format!("{interface} plugin"), plugin, known.iter());
        }
    }
    for (plugin, settings) in &phase.settings {
        let key = table.child("settings").child(plugin);
        let is_named = named.iter().any(|(_, name, _)| *name == plugin);
        if is_named || *plugin == phase.policy_name() || DEFAULT_ROUTERS.contains(&plugin.as_str())
        {
            reporter.check_options(&key, settings.keys(), inventory.manifest(plugin));
        } else {
            reporter.no_effect(&key, ": the phase does not use that plugin");
        }
    }
}

/// Warns of each template of the phase or of its drain that neither the user nor a policy has.
fn check_templates(
    inputs: Inputs,
    table: &Key,
    phase: &PhaseSpec,
    all: &mut Templates,
    reporter: &mut Reporter,
) {
    let policy = phase.policy_name();
    let mut provide = |name: &str| {
        templates::exists(all, inputs.inventory, &policy, name)
            || templates::import(all, inputs.inventory, name)
    };
    for (key, template) in phase.templates() {
        if template.as_ref().is_some_and(|name| !provide(name)) {
            let why = ": there is no such template in `.agent/prompts/`, so the usual one is used";
            reporter.no_effect(&table.child(key), why);
        }
    }
    if let Some(template) = inputs.contracts.template(phase.drain())
        && !provide(template)
    {
        let message = format!(
            "this drain's `prompt_template`, `{template}`, is not in `.agent/prompts/`, \
             so the usual one is used"
        );
        reporter.warn(&table.child("drain"), message);
    }
}
