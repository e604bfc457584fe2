//! Policies in the shapes that Ralph Workflow's users have.

use super::Env;

/// The ends that every whole policy needs.
pub const TERMINALS: &str = "[phases.complete]\nrole = 'terminal'\nterminal_outcome = 'success'\n\
    [phases.failed_terminal]\nrole = 'terminal'\nterminal_outcome = 'failure'\n";

pub fn phase(name: &str, role: &str, drain: &str, next: &str, more: &str) -> String {
    format!(
        "[phases.{name}]\nrole = '{role}'\ndrain = '{drain}'\ntransitions.on_success = '{next}'\n{more}\n"
    )
}

/// For the budget states `remaining`, `exhausted` and `no_review`.
pub fn routes(from: &str, targets: [&str; 3]) -> String {
    let route = |(state, target)| {
        format!(
            "[[post_commit_routes]]\ntarget = '{target}'\nwhen = {{ phase = '{from}', budget_state = '{state}' }}\n"
        )
    };
    ["remaining", "exhausted", "no_review"]
        .into_iter()
        .zip(targets)
        .map(route)
        .collect()
}

fn analysis(name: &str, next: &str, back: &str) -> String {
    let more = format!(
        "transitions.on_loopback = '{back}'\nloop_policy.iteration_state_field = '{name}_iteration'\n\
         decisions.completed = {{ target = '{next}', reset_loop = true }}\n\
         decisions.request_changes.target = '{back}'\ndecisions.failed.target = '{back}'"
    );
    phase(name, "analysis", name, next, &more)
}

/// As in 0.8.0: phases, with one commit a cycle.
pub fn in_phases() -> String {
    let commit = "commit_policy = { increments_counter = 'iteration', loop_resets = ['development_analysis_iteration'] }\ntransitions.on_failure = 'failed_terminal'";
    [
        "budget_counters.iteration.default_max = 5\nloop_counters.planning_analysis_iteration.default_max = 5\n\
         loop_counters.development_analysis_iteration.default_max = 5\n",
        &phase("planning", "execution", "planning", "planning_analysis", ""),
        &analysis("planning_analysis", "development", "planning"),
        &phase("development", "execution", "development", "development_analysis", "artifact_required = false"),
        &analysis("development_analysis", "development_commit", "development"),
        &phase("development_commit", "commit", "development_commit", "complete", commit),
        TERMINALS,
        &routes("development_commit", ["planning", "complete", "complete"]),
    ]
    .concat()
}

/// As in 0.8.17: blocks in a group, with cleanups and two commits a cycle.
pub fn in_blocks() -> String {
    let cleanup = |name: &str, next: &str| {
        let more = format!(
            "transitions.on_loopback = '{name}'\nloop_policy.iteration_state_field = 'commit_cleanup_iteration'"
        );
        phase(name, "commit_cleanup", "commit", next, &more)
    };
    let commit = |name: &str, next: &str| {
        phase(
            name,
            "commit",
            "development_commit",
            next,
            "commit_policy.loop_resets = ['commit_cleanup_iteration']",
        )
    };
    let phases = [
        &phase("planning", "execution", "planning", "planning_analysis", ""),
        &analysis("planning_analysis", "development", "planning"),
        &phase(
            "development",
            "execution",
            "development",
            "development_commit_cleanup",
            "",
        ),
        &cleanup("development_commit_cleanup", "development_commit"),
        &commit("development_commit", "development_analysis"),
        &analysis(
            "development_analysis",
            "development_final_commit_cleanup",
            "development",
        ),
        &cleanup(
            "development_final_commit_cleanup",
            "development_final_commit",
        ),
        &commit("development_final_commit", "complete"),
        TERMINALS,
    ];
    let as_block = |line: &str| match line
        .strip_prefix("[phases.")
        .and_then(|it| it.strip_suffix(']'))
    {
        Some(name) => format!(
            "[blocks.b_{name}]\nkind = 'individual'\nphase_name = '{name}'\n[blocks.b_{name}.phase]\n"
        ),
        None => format!("{line}\n"),
    };
    [
        "entry_block = 'cycle'\nbudget_counters.iteration.default_max = 5\nloop_counters.planning_analysis_iteration.default_max = 1\n\
         loop_counters.development_analysis_iteration.default_max = 10\nloop_counters.commit_cleanup_iteration.default_max = 3\n\
         [blocks.cycle]\nkind = 'group'\nchild_blocks = ['b_planning', 'b_development_final_commit']\n\
         completion_block = 'b_development_final_commit'\nincrements_counter = 'iteration'\n\
         loop_resets = ['development_analysis_iteration', 'commit_cleanup_iteration']\n",
        &phases.concat().lines().map(as_block).collect::<String>(),
        &routes("development_final_commit", ["planning", "complete", "complete"]),
    ]
    .concat()
}

/// Phases by their initials, as in "P PA D CC C DA FCC FC OK".
pub fn initials(phase: &str) -> String {
    let initials: String = phase
        .split('_')
        .map(|word| word[..1].to_uppercase())
        .collect();
    match initials.as_str() {
        "C" => "OK",
        "FT" => "FAIL",
        "DCC" | "DC" | "DFCC" | "DFC" => &initials[1..],
        other => other,
    }
    .to_owned()
}

impl Env {
    pub fn with_policy(pipeline: &str) -> Self {
        let env = Self::new();
        env.write(".agent/pipeline.toml", pipeline);
        env
    }

    /// The phases that the latest run has entered.
    pub fn entered(&self) -> String {
        let entries = self.records("phase-entered");
        entries
            .iter()
            .map(|it| it["phase"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    }
}
