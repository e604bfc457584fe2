//! What `ralph doctor` and `ralph sandbox` have found.

use ralph_process::Sandbox;
use serde::Serialize;

use super::{BAD, BOLD, CAUTION, GOOD, NORMAL, styled};

/// One thing that `ralph doctor` looked at.
#[derive(Serialize)]
pub(crate) struct Finding {
    pub subject: &'static str,
    pub health: Health,
    pub message: String,
    #[serde(rename = "remedy")]
    pub hint: Option<String>,
}

impl Finding {
    /// The tier, and then each guarantee.
    pub(crate) fn about(sandbox: &Sandbox) -> Vec<Self> {
        let finding = |holds: bool, message: String, hint: Option<String>| Self {
            subject: "sandbox",
            health: if holds { Health::Ok } else { Health::Warning },
            message,
            hint: hint.filter(|_| !holds),
        };
        let (tier, guarantees) = (sandbox.tier(), sandbox.guarantees());
        let first = finding(
            guarantees.iter().all(|it| it.holds),
            format!("tier: {tier}"),
            tier.hint(),
        );
        let each = guarantees
            .iter()
            .map(|it| finding(it.holds, format!("{}: {}", it.name, it.detail), None));
        let limits = sandbox
            .shortcomings()
            .into_iter()
            .map(|it| finding(false, it, None));
        [first].into_iter().chain(each).chain(limits).collect()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Health {
    Ok,
    Warning,
    Error,
}

pub(crate) fn findings(findings: &[Finding]) {
    for Finding {
        subject,
        health,
        message,
        hint,
    } in findings
    {
        let (style, word) = match health {
            Health::Ok => (GOOD, "ok"),
            Health::Warning => (CAUTION, "warning"),
            Health::Error => (BAD, "error"),
        };
        let text = std::iter::once(message)
            .chain(hint)
            .flat_map(|it| it.lines())
            .collect::<Vec<_>>();
        let text = text.join(&format!("\n{:19}", ""));
        styled(&[
            (style, &format!("{word:9}")),
            (BOLD, &format!("{subject:10}")),
            (NORMAL, &text),
        ]);
    }
}
