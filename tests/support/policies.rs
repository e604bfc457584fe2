//! Pipeline files for tests, and the phases that a run has entered.

use super::Env;

/// The two terminals that every whole pipeline needs.
pub const TERMINALS: &str = "
    [phases.complete]
    role = 'terminal'
    terminal_outcome = 'success'

    [phases.failed_terminal]
    role = 'terminal'
    terminal_outcome = 'failure'
";

/// Returns the table of a phase that leads to `next`. `more` holds any further keys.
pub fn phase(name: &str, role: &str, drain: &str, next: &str, more: &str) -> String {
    format!(
        "[phases.{name}]\nrole = '{role}'\ndrain = '{drain}'\n\
         transitions.on_success = '{next}'\n{more}\n"
    )
}

/// Abbreviates a phase of the default pipeline. One cycle reads `P PA D CC C DA FCC FC OK`.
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
    /// Returns a usual project with this `pipeline.toml`.
    pub fn with_policy(pipeline: &str) -> Self {
        let env = Self::new();
        env.write(".agent/pipeline.toml", pipeline);
        env
    }

    /// Returns the phases that the latest run has entered, with a space between them.
    pub fn entered(&self) -> String {
        let entries = self.records("phase-entered");
        entries
            .iter()
            .map(|it| it["phase"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    }
}
