//! Checks a workflow against the organisation's rules and its agents' abilities, before it runs.

use std::collections::BTreeMap;

use ralph_agents::Logins;
use ralph_config::Inventory;
use ralph_model::{Agent, Budget, Diagnostic, Measure, Workflow};
use ralph_process::{Access, Sandbox};
use ralph_registry::Scope;

use crate::app::App;

/// Holds a workflow to the rules, and refuses it if a plugin that it needs does not load.
pub(crate) fn apply(app: &App, workflow: &mut Workflow) -> Result<(), Diagnostic> {
    let rules = &app.library.rules;
    let wanted = workflow.budget;
    rules.apply(workflow);
    let allowed = workflow.budget;
    if wanted.cost_usd > allowed.cost_usd
        || wanted.tokens > allowed.tokens
        || wanted.time_ms > allowed.time_ms
    {
        app.warn("the rules allow a lower budget than you have asked for, and that holds");
    }
    for agent in workflow.agents() {
        if let Some(manifest) = app.manifest(&agent.adapter) {
            rules.vet_agent(agent, manifest)?;
        }
    }

    let catalog = app.runtime.catalog();
    let pins = app.library.pins()?;
    let used = workflow.plugin_names();
    for (name, refusal) in catalog.refusals() {
        match pins.get(name) {
            _ if used.contains(name.as_str()) => return Err(refusal.clone()),
            Some((Scope::Project, _)) => return Err(refusal.clone()),
            Some((Scope::User, _)) => app.warn(refusal.in_sentences()),
            None => {}
        }
    }
    app.library.required_guards(catalog).into_values().collect()
}

/// Refuses a budget that cannot limit `agent`, since it does not report what the budget counts.
pub(crate) fn check_budget(app: &App, agent: &Agent, budget: Budget) -> Result<(), Diagnostic> {
    let Some(manifest) = app.manifest(&agent.adapter) else {
        return Ok(());
    };
    let id = agent.id();
    let has_tokens = manifest.reports.contains(&Measure::Tokens);
    let has_price = agent.price.or(agent.list_price).is_some();
    let has_cost = manifest.reports.contains(&Measure::Cost) || (has_tokens && has_price);
    if budget.tokens.is_some() && !has_tokens {
        let other = if has_cost { "--max-cost" } else { "--max-time" };
        return Err(Diagnostic::new(
            format!("`{id}` reports no tokens, so `--max-tokens` cannot limit it"),
            format!("Use `{other}` in its place, or another agent."),
        ));
    }
    if budget.cost_usd.is_none() || has_cost {
        return Ok(());
    }
    let hint = if !has_tokens {
        "Use `--max-time` in its place, or another agent."
    } else if agent.model.is_some() {
        "Its model is not in the list of prices. Give its prices under `[prices]`, or use \
         `--max-tokens` in its place."
    } else {
        "Name its model, give its prices under `[prices]`, or use `--max-tokens` in its place."
    };
    let message = format!("the cost of `{id}` is unknown, so `--max-cost` cannot limit it");
    Err(Diagnostic::new(message, hint))
}

/// Says, for each agent of a workflow whose login cannot be passed into the sandbox, what to do.
pub(crate) fn login_obstacles(
    app: &App,
    workflow: &Workflow,
    sandbox: &Sandbox,
) -> Vec<Diagnostic> {
    let agents = BTreeMap::from_iter(workflow.agents().map(|agent| (agent.id(), agent)));
    let catalog = app.runtime.catalog();
    let obstacle = |(id, agent): (String, &Agent)| {
        let adapters = agent
            .state_of
            .as_deref()
            .into_iter()
            .chain([&*agent.adapter]);
        let model = agent.model.as_deref();
        let logins = Logins::open(catalog, adapters, model, sandbox, &mut Access::default());
        let mut obstacle = logins.obstacle()?;
        obstacle.message = format!("agent `{id}`: {}", obstacle.message);
        Some(obstacle)
    };
    agents.into_iter().filter_map(obstacle).collect()
}
