//! Pipeline files for tests, whole and in parts.

/// A whole pipeline in blocks, as Ralph Workflow 0.8.17 has it: a group with two commits a cycle.
pub(crate) const IN_BLOCKS: &str = include_str!("in_blocks.toml");

/// The two terminals that every whole pipeline needs.
pub(crate) const TERMINALS: &str = "\
    [phases.complete]\nrole = 'terminal'\nterminal_outcome = 'success'\n\
    [phases.failed_terminal]\nrole = 'terminal'\nterminal_outcome = 'failure'\n";

/// Returns the table of a phase with the drain `job`, which leads to `complete`.
pub(crate) fn phase(name: &str, role: &str, more: &str) -> String {
    format!(
        "[phases.{name}]\nrole = '{role}'\ndrain = 'job'\n\
         transitions.on_success = 'complete'\n{more}\n"
    )
}

/// Returns a whole pipeline that starts with `top`. Its one phase, `work`, has `role` and `more`.
pub(crate) fn whole(top: &str, role: &str, more: &str) -> String {
    let work = phase("work", role, more);
    format!("entry_phase = 'work'\n{top}\n{work}{TERMINALS}")
}

/// Returns the routes out of `work`, for the states `remaining`, `exhausted` and `no_review`.
pub(crate) fn routes(targets: [&str; 3]) -> String {
    let states = ["remaining", "exhausted", "no_review"];
    let route = |(state, target)| {
        format!(
            "[[post_commit_routes]]\ntarget = '{target}'\n\
             when = {{ phase = 'work', budget_state = '{state}' }}\n"
        )
    };
    states.into_iter().zip(targets).map(route).collect()
}
