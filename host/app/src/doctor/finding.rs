//! What `ralph doctor` reports about each thing that it examines.

use ralph_process::Sandbox;
use serde::Serialize;

/// The result of examining one thing.
#[derive(Serialize)]
pub struct DoctorFinding {
    /// What was examined, in a word.
    pub subject: &'static str,
    /// Whether it would stop a run.
    pub health: Health,
    /// What was found.
    pub message: String,
    /// What to do about it.
    #[serde(rename = "remedy")]
    pub hint: Option<String>,
}

/// How serious a finding is.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    /// Nothing is wrong.
    Ok,
    /// A run could start, but may not do what the user expects.
    Warning,
    /// A run could not start.
    Error,
}

impl DoctorFinding {
    pub(super) fn new(subject: &'static str, health: Health, message: impl Into<String>) -> Self {
        Self {
            subject,
            health,
            message: message.into(),
            hint: None,
        }
    }

    pub(super) fn with_hint(self, hint: Option<String>) -> Self {
        Self { hint, ..self }
    }

    /// The findings about a sandbox: its tier, each guarantee, and its limits.
    pub fn about(sandbox: &Sandbox) -> Vec<Self> {
        let finding = |holds: bool, message: String| {
            let health = if holds { Health::Ok } else { Health::Warning };
            Self::new("sandbox", health, message)
        };
        let tier = sandbox.tier();
        let guarantees = sandbox.guarantees();
        let all_hold = guarantees.iter().all(|it| it.holds);
        let hint = tier.hint().filter(|_| !all_hold);
        let mut findings = vec![finding(all_hold, format!("tier: {tier}")).with_hint(hint)];
        for it in guarantees {
            findings.push(finding(it.holds, format!("{}: {}", it.name, it.detail)));
        }
        let limits = sandbox.shortcomings().into_iter();
        findings.extend(limits.map(|it| finding(false, it)));
        findings
    }
}
