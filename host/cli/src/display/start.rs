//! What is in force, said before the first agent starts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ralph_model::checkout::Isolation;
use ralph_model::text::{count, dollars, duration, headline, list};
use ralph_model::{Agent, Budget, Workflow};
use ralph_process::{Guarantee, Sandbox};
use ralph_workspace::{LeftOut, Workspace};

use super::{field, warning};
use crate::args::Format;
use crate::machine::AppContext;

/// The installed plugins that have a part in the run, and the files of rules that hold for it.
pub(crate) fn plugins_in_force(machine: &AppContext, workflow: &Workflow) {
    let used = workflow
        .plugin_names()
        .into_iter()
        .filter_map(|it| machine.runtime.catalog().get(it));
    for info in used.filter(|it| !it.is_bundled()).map(|it| it.info()) {
        let place = if info.replaces_bundled {
            ", in place of the bundled one"
        } else {
            ""
        };
        field(
            "Plugin",
            &format!("{} {} from {}{place}", info.name, info.version, info.source),
        );
    }
    machine
        .library
        .rules
        .files()
        .for_each(|it| field("Rules", &it.display().to_string()));
}

pub(crate) fn in_force(run: &str, project: &Path, workflow: &Workflow, sandbox: &Sandbox) {
    let checks = match (&workflow.checks[..], ralph_config::test_command(project)) {
        ([], Some(command)) => {
            format!("none, so the work goes unverified; try `--check '{command}'`")
        }
        ([], None) => "none, so the work goes unverified; name one with `--check`".to_owned(),
        (checks, _) => list(checks.iter().map(|check| &check.name)),
    };
    let mut counters: Vec<_> = workflow.counters.iter().collect();
    counters.sort_by_key(|(_, spec)| !spec.is_budget);
    let capped = counters.iter().filter(|(_, spec)| spec.cap < u32::MAX);
    let mut caps: Vec<_> = capped
        .map(|(name, spec)| format!("{name} {}", spec.cap))
        .collect();
    caps.extend(workflow.backlog().map(|it| {
        format!(
            "{} a story",
            count(it.max_failures as usize, "failed iteration")
        )
    }));
    let Budget {
        cost_usd,
        tokens,
        time_ms,
    } = workflow.budget;
    caps.extend(
        [
            cost_usd.map(dollars),
            tokens.map(|it| format!("{it} tokens")),
            time_ms.map(duration),
        ]
        .into_iter()
        .flatten(),
    );
    let watchdog = format!(
        "ends an agent after {} idle, or {} in all",
        duration(workflow.watchdog.idle),
        duration(workflow.watchdog.session_ceiling)
    );
    let guards = list(std::collections::BTreeSet::from_iter(
        workflow
            .guards
            .iter()
            .chain(&workflow.required_guards)
            .map(|guard| &guard.name),
    ));
    for (label, value) in [
        ("Run", format!("{run} in {}", project.display())),
        (
            "Task",
            headline(
                workflow
                    .task
                    .trim_start()
                    .trim_start_matches("# Goal\n")
                    .trim_start_matches(['#', ' ', '\n']),
                100,
            ),
        ),
        ("Agents", agents(workflow)),
        ("Checks", checks),
        (
            "Guards",
            if guards.is_empty() {
                "none".to_owned()
            } else {
                guards
            },
        ),
        (
            "Caps",
            if caps.is_empty() {
                "none".to_owned()
            } else {
                caps.join(", ")
            },
        ),
        ("Watchdog", watchdog),
        ("Sandbox", guarantees(sandbox)),
    ] {
        field(label, &value);
    }
    if let Some(spec) = workflow.backlog().filter(|it| it.jobs > 1) {
        field(
            "Workers",
            &format!("up to {}, each in a checkout of its own", spec.jobs),
        );
    }
    if let Some(race) = workflow.backlog().and_then(|it| it.race.as_ref()) {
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
    if workflow.work_phases().any(|it| it.fan_out.is_some()) && !sandbox.tier().confines() {
        field(
            "Gap",
            "with no sandbox, nothing keeps a worker to its unit's folders",
        );
    }
    for gap in sandbox
        .guarantees()
        .iter()
        .filter(|it| !it.holds && sandbox.tier().confines())
    {
        field("Gap", &format!("{}: {}", gap.name, gap.detail));
    }
    sandbox
        .shortcomings()
        .iter()
        .for_each(|it| field("Limit", it));
    let withheld = list(sandbox.withheld_variables());
    if !withheld.is_empty() {
        field(
            "Withheld",
            &format!("from checks, and from agents without a grant: {withheld}"),
        );
    }
}

/// Says where the agents work, and what that checkout or its snapshots lack.
pub(crate) fn checkout(lead: &Workspace, left_out: &LeftOut, workflow: &Workflow, format: Format) {
    let say = |label, text: String| {
        if format.json {
            warning(&text)
        } else {
            field(label, &text)
        }
    };
    let names = |paths: &[PathBuf]| list(paths.iter().map(|path| path.display().to_string()));
    if !lead.is_in_place() {
        if !format.json {
            field("Checkout", "a copy of yours, so you can keep working");
        }
    } else if !workflow.adopts_changes {
        say(
            "In place",
            "the run works in your checkout, and edits made meanwhile count as the run's"
                .to_owned(),
        );
        let ignored = lead.ignored_files().filter(|_| !format.json);
        ignored.iter().for_each(|it| {
            field(
                "Unsaved",
                &format!("what git ignores is in no snapshot: {it}"),
            )
        });
        if let Some(names) = lead.unsaved_files() {
            warning(&format!(
                "too large or not readable, so left out of snapshots: {names}"
            ));
        }
    }
    for (paths, effect) in [
        (&left_out.shared, "can only be read"),
        (&left_out.rebuilt, "made anew"),
    ] {
        if !paths.is_empty() {
            say(
                "Left out",
                format!(
                    "over `copy_limit`, so not copied, and {effect}: {}",
                    names(paths)
                ),
            );
        }
    }
}

/// Each chain, with the phases that use it where they do not all use one.
pub(crate) fn agents(workflow: &Workflow) -> String {
    let mut chains: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (name, work) in workflow
        .phases
        .iter()
        .filter_map(|(name, it)| Some((name, it.work().filter(|it| !it.chain.agents.is_empty())?)))
    {
        let chain: Vec<_> = work.chain.agents.iter().map(Agent::id).collect();
        chains.entry(chain.join(", then ")).or_default().push(name);
    }
    let is_one = chains.len() == 1;
    let describe = |(chain, phases): (String, Vec<&str>)| {
        if is_one {
            chain
        } else {
            format!("{chain} ({})", phases.join(", "))
        }
    };
    chains
        .into_iter()
        .map(describe)
        .collect::<Vec<_>>()
        .join("; ")
}

fn guarantees(sandbox: &Sandbox) -> String {
    let (tier, all) = (sandbox.tier(), sandbox.guarantees());
    if !tier.confines() {
        return format!("{tier}: agents can do whatever you can");
    }
    let (open, held): (Vec<_>, Vec<_>) = all
        .iter()
        .filter(|it| it.holds)
        .partition(|it| it.detail == Guarantee::OPEN);
    let held: Vec<_> = held.iter().map(|it| it.name).collect();
    format!(
        "{tier}; guarded: {}{}",
        held.join(", "),
        if open.is_empty() {
            ""
        } else {
            "; the network is open"
        }
    )
}

/// The user did not ask for these, so they are told even under `--json`.
pub(crate) fn warn_of_gaps(sandbox: &Sandbox, format: Format) {
    for gap in sandbox
        .guarantees()
        .iter()
        .filter(|it| !it.holds && format.json && sandbox.tier().confines())
    {
        warning(&format!(
            "a gap in the sandbox, for {}: {}",
            gap.name, gap.detail
        ));
    }
    sandbox.missing_paths().for_each(|it| warning(&format!("`{}`, in the sandbox's settings, does not exist; a folder to write is made if you end it with `/`", it.display())));
}
