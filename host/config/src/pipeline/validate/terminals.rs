//! Checks where a graph starts, where it succeeds and where it fails.

use crate::document::{Reporter, key};
use crate::pipeline::format::TerminalOutcome::{Failure, Success};
use crate::pipeline::format::{Pipeline, Role};

/// The names that Ralph Workflow's older files use for a failure terminal without declaring it.
const RESERVED: [&str; 2] = ["phase_failed", "exit_failure"];
/// The keys that make a phase a failure terminal, for hints.
const FAILURE_KEYS: &str = "`role = \"terminal\"` and `terminal_outcome = \"failure\"`";

/// Runs all of this file's checks.
pub(super) fn check(pipeline: &Pipeline, reporter: &mut Reporter) {
    let phases = &pipeline.phases;
    if !phases.contains_key(pipeline.entry()) {
        let key = key!["entry_phase"];
        reporter.unknown(&key, "phase", pipeline.entry(), phases.keys());
    }
    check_success(pipeline, reporter);
    check_failed_route(pipeline, reporter);
    check_failure_terminals(pipeline, reporter);
}

/// Checks that `terminal_phase` is a success terminal, and that there is one at all.
fn check_success(pipeline: &Pipeline, reporter: &mut Reporter) {
    let phases = &pipeline.phases;
    let name = match &pipeline.terminal_phase {
        Some(name) => name,
        None if phases.keys().any(|it| pipeline.is_terminal(it, Success)) => return,
        None => "complete",
    };
    let Some(phase) = phases.get(name) else {
        return reporter.unknown(&key!["terminal_phase"], "phase", name, phases.keys());
    };
    let table = key!["phases", name];
    let wrong_key = match phase.role {
        _ if reporter.report.has_dropped(&table) => return,
        _ if pipeline.is_terminal(name, Failure) => "terminal_outcome",
        // A missing role or outcome gets an error of its own.
        None | Some(Role::Terminal) => return,
        Some(_) => "role",
    };
    let message = format!("`{name}` is the `terminal_phase`, and is no success terminal");
    let hint = "Give it `role = \"terminal\"` and `terminal_outcome = \"success\"`.";
    reporter.error(&table.child(wrong_key), message, hint);
}

fn check_failed_route(pipeline: &Pipeline, reporter: &mut Reporter) {
    let name = pipeline.failed_route();
    let key = key!["recovery", "failed_route"];
    if name == "failed" || RESERVED.contains(&name) {
        let message = format!("`{key}` cannot be `{name}`, which is reserved");
        let hint = "Declare a failure terminal such as `failed_terminal`, and name that.";
        reporter.error(&key, message, hint);
    } else if pipeline.is_terminal(name, Success) {
        let message = format!("`{key}` is `{name}`, so a run that fails would count as done");
        let hint =
            "Name a failure terminal. A phase that may fail gets an `on_failure` of its own.";
        reporter.error(&key, message, hint);
    } else if !pipeline.phases.contains_key(name) {
        let message = format!("`{key}` is `{name}`, and there is no such phase");
        let hint = format!("Declare it with {FAILURE_KEYS}, or name another.");
        reporter.error(&key, message, hint);
    }
    if pipeline.recovery.terminal_recovery_route.is_some() {
        let key = key!["recovery", "terminal_recovery_route"];
        let message = format!("`{key}` is no longer read");
        reporter.key_error(&key, message, "Call it `failed_route`.");
    }
}

fn check_failure_terminals(pipeline: &Pipeline, reporter: &mut Reporter) {
    let phases = &pipeline.phases;
    let hint = format!("Give it {FAILURE_KEYS}, or use another name.");
    if let Some(name) = &pipeline.recovery.terminal_failure_phase
        && !pipeline.is_terminal(name, Failure)
    {
        let message = format!("the `terminal_failure_phase`, `{name}`, is no failure terminal");
        reporter.error(&key!["recovery", "terminal_failure_phase"], message, &hint);
    }
    for name in RESERVED {
        if phases.contains_key(name) && !pipeline.is_terminal(name, Failure) {
            let message = format!("a phase named `{name}` must be a failure terminal");
            reporter.key_error(&key!["phases", name], message, &hint);
        }
    }
    let has_failure_terminal = phases.keys().any(|it| pipeline.is_terminal(it, Failure));
    let with_route = phases
        .iter()
        .find(|(_, it)| it.transitions.on_failure.is_some());
    if !has_failure_terminal && let Some((name, _)) = with_route {
        let key = key!["phases", name, "transitions", "on_failure"];
        let message =
            format!("phase `{name}` has an `on_failure`, and the policy has no failure terminal");
        reporter.error(
            &key,
            message,
            format!("Declare a phase with {FAILURE_KEYS}."),
        );
    }
}
