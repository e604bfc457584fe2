//! Pipeline files for tests, whole and in parts.

/// A whole pipeline that is written as blocks.
pub(crate) const IN_BLOCKS: &str = include_str!("../policies/in_blocks.toml");
/// A whole pipeline that is written as plain phases.
pub(crate) const IN_PHASES: &str = include_str!("../policies/in_phases.toml");

/// The two terminals that every whole pipeline needs.
pub(crate) const TERMINALS: &str = "
    [phases.complete]
    role = 'terminal'
    terminal_outcome = 'success'

    [phases.failed_terminal]
    role = 'terminal'
    terminal_outcome = 'failure'
";

/// Returns the table of a phase that leads to `next`. `more` holds any further keys.
pub(crate) fn phase(name: &str, role: &str, drain: &str, next: &str, more: &str) -> String {
    format!(
        "[phases.{name}]
        role = '{role}'
        drain = '{drain}'
        transitions.on_success = '{next}'
        {more}\n"
    )
}

/// Returns the routes out of a commit phase, for the budget states `remaining`, `exhausted` and
/// `no_review`.
pub(crate) fn routes(from: &str, targets: [&str; 3]) -> String {
    let states = ["remaining", "exhausted", "no_review"];
    let route = |(state, target)| {
        format!(
            "[[post_commit_routes]]
            target = '{target}'
            when = {{ phase = '{from}', budget_state = '{state}' }}\n"
        )
    };
    states.into_iter().zip(targets).map(route).collect()
}

/// Abbreviates a phase of the default pipeline. One cycle reads `P PA D CC C DA FCC FC`.
pub(crate) fn initials(phase: &str) -> &str {
    match phase {
        "planning" => "P",
        "planning_analysis" => "PA",
        "development" => "D",
        "development_commit_cleanup" => "CC",
        "development_commit" => "C",
        "development_analysis" => "DA",
        "development_final_commit_cleanup" => "FCC",
        "development_final_commit" => "FC",
        "complete" => "OK",
        "failed_terminal" => "FAIL",
        other => other,
    }
}
