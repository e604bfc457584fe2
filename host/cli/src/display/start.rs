//! The header of a run, which says what is in force before the first agent starts.

use std::collections::BTreeSet;
use std::path::Path;

use ralph_app::{App, RunStart};
use ralph_config::test_command;
use ralph_model::checkout::Isolation;
use ralph_model::text::{count, dollars, duration, headline, list};
use ralph_model::{BacklogSpec, Workflow};
use ralph_process::{Guarantee, Sandbox};
use ralph_workspace::LeftOut;

use super::write::{field, warning};
use crate::args::Format;

/// Prints the header. With `--json` it prints only what the user must know, as warnings.
pub(super) fn header(run: &RunStart<'_>, format: Format) {
    let workflow = &run.spec.workflow;
    let sandbox = run.workspace.sandbox();
    warn_about_sandbox(sandbox, format);
    if !format.json {
        in_force(run.id, run.project, workflow, sandbox);
        plugins_and_rules(run.app, workflow);
    }
    checkout(run, format);
}

/// Prints a run's task, agents, checks, limits and sandbox.
pub(crate) fn in_force(run: &str, project: &Path, workflow: &Workflow, sandbox: &Sandbox) {
    field("Run", &format!("{run} in {}", project.display()));
    let task = workflow.task.trim_start().trim_start_matches("# Goal\n");
    field(
        "Task",
        &headline(task.trim_start_matches(['#', ' ', '\n']), 100),
    );
    field("Agents", &ralph_app::describe_agents(workflow));
    field("Checks", &checks(workflow, project));
    let guards = workflow.guards.iter().chain(&workflow.required_guards);
    let guards = list(BTreeSet::from_iter(guards.map(|guard| &guard.name)));
    field("Guards", or_none(&guards));
    field("Caps", or_none(&caps(workflow).join(", ")));
    let idle = duration(workflow.watchdog.idle);
    let ceiling = duration(workflow.watchdog.session_ceiling);
    field(
        "Watchdog",
        &format!("ends an agent after {idle} idle, or {ceiling} in all"),
    );
    field("Sandbox", &guarantees(sandbox));

    if let Some(BacklogSpec { jobs, race, .. }) = workflow.backlog() {
        if *jobs > 1 {
            field(
                "Workers",
                &format!("up to {jobs}, each in a checkout of its own"),
            );
        }
        if let Some(race) = race {
            let which = if race.is_after_failure {
                "a story that has failed once"
            } else {
                "each story"
            };
            field(
                "Tries",
                &format!("{} side by side, at {which}", race.attempts),
            );
        }
    }
    if workflow.work_phases().any(|it| it.fan_out.is_some()) && !sandbox.tier().confines() {
        field(
            "Gap",
            "with no sandbox, nothing keeps a worker to its unit's folders",
        );
    }
    for gap in gaps(sandbox) {
        field("Gap", &gap);
    }
    for limit in sandbox.shortcomings() {
        field("Limit", &limit);
    }
    let withheld = list(sandbox.withheld_variables());
    if !withheld.is_empty() {
        let text = format!("from checks, and from agents without a grant: {withheld}");
        field("Withheld", &text);
    }
}

fn or_none(text: &str) -> &str {
    if text.is_empty() { "none" } else { text }
}

fn checks(workflow: &Workflow, project: &Path) -> String {
    if !workflow.checks.is_empty() {
        return list(workflow.checks.iter().map(|check| &check.name));
    }
    match test_command(project) {
        Some(command) => format!("none, so the work goes unverified; try `--check '{command}'`"),
        None => "none, so the work goes unverified; name one with `--check`".to_owned(),
    }
}

/// Every limit on the run: its counters, with the budgets first, then its cost, tokens and time.
fn caps(workflow: &Workflow) -> Vec<String> {
    let mut counters = Vec::from_iter(&workflow.counters);
    counters.retain(|(_, spec)| spec.cap < u32::MAX);
    counters.sort_by_key(|(_, spec)| !spec.is_budget);
    let mut caps = Vec::from_iter(
        counters
            .iter()
            .map(|(name, spec)| format!("{name} {}", spec.cap)),
    );
    if let Some(backlog) = workflow.backlog() {
        let failures = count(backlog.max_failures as usize, "failed iteration");
        caps.push(format!("{failures} a story"));
    }
    caps.extend(workflow.budget.cost_usd.map(dollars));
    caps.extend(workflow.budget.tokens.map(|it| format!("{it} tokens")));
    caps.extend(workflow.budget.time_ms.map(duration));
    caps
}

/// The sandbox's tier, and what it guards.
fn guarantees(sandbox: &Sandbox) -> String {
    let tier = sandbox.tier();
    if !tier.confines() {
        return format!("{tier}: agents can do whatever you can");
    }
    let holding = sandbox.guarantees().into_iter().filter(|it| it.holds);
    let (open, guarded): (Vec<_>, Vec<_>) = holding.partition(|it| it.detail == Guarantee::OPEN);
    let guarded = Vec::from_iter(guarded.iter().map(|it| it.name)).join(", ");
    let network = if open.is_empty() {
        ""
    } else {
        "; the network is open"
    };
    format!("{tier}; guarded: {guarded}{network}")
}

/// The guarantees that do not hold, of a sandbox that is turned on.
fn gaps(sandbox: &Sandbox) -> impl Iterator<Item = String> {
    let all = sandbox.guarantees().into_iter();
    let gaps = all.filter(|it| !it.holds && sandbox.tier().confines());
    gaps.map(|gap| format!("{}: {}", gap.name, gap.detail))
}

/// Warns of paths in the sandbox's settings that do not exist and, with `--json`, which has no
/// header to list them, of the sandbox's gaps.
pub(crate) fn warn_about_sandbox(sandbox: &Sandbox, format: Format) {
    for gap in gaps(sandbox).filter(|_| format.json) {
        warning(&format!("a gap in the sandbox, for {gap}"));
    }
    for path in sandbox.missing_paths() {
        warning(&format!(
            "`{}`, in the sandbox's settings, does not exist; a folder to write is made if you end \
             it with `/`",
            path.display()
        ));
    }
}

/// Prints the installed plugins that have a part in the run, and the files of rules that bind it.
fn plugins_and_rules(app: &App, workflow: &Workflow) {
    let used = workflow
        .plugin_names()
        .into_iter()
        .filter_map(|name| app.runtime.catalog().get(name));
    for info in used.filter(|it| !it.is_bundled()).map(|it| it.info()) {
        let mut text = format!("{} {} from {}", info.name, info.version, info.source);
        if info.replaces_bundled {
            text += ", in place of the bundled one";
        }
        field("Plugin", &text);
    }
    for file in app.library.rules.files() {
        field("Rules", &file.display().to_string());
    }
}

/// Says where the agents work, and what that checkout or its snapshots lack.
fn checkout(run: &RunStart<'_>, format: Format) {
    let must_know = |label, text: &str| {
        if format.json {
            warning(text)
        } else {
            field(label, text)
        }
    };
    let workspace = run.workspace;
    if !workspace.is_in_place() {
        if !format.json {
            field("Checkout", "a copy of yours, so you can keep working");
        }
    } else if !run.spec.workflow.adopts_changes {
        let text = "the run works in your checkout, and edits made meanwhile count as the run's";
        must_know("In place", text);
        if let Some(names) = workspace.ignored_files().filter(|_| !format.json) {
            field(
                "Unsaved",
                &format!("what git ignores is in no snapshot: {names}"),
            );
        }
        if let Some(names) = workspace.unsaved_files() {
            warning(&format!(
                "too large or not readable, so left out of snapshots: {names}"
            ));
        }
    }
    let LeftOut { shared, rebuilt } = run.left_out;
    for (paths, effect) in [(shared, "can only be read"), (rebuilt, "made anew")] {
        let names = list(paths.iter().map(|path| path.to_string_lossy()));
        if !names.is_empty() {
            let text = format!("over `copy_limit`, so not copied, and {effect}: {names}");
            must_know("Left out", &text);
        }
    }
}
