//! Shows what `ralph doctor` and `ralph sandbox` have found.

use ralph_app::doctor::{DoctorFinding, Health};

use super::look::{BAD, BOLD, CAUTION, GOOD, NORMAL};
use super::write::styled;

/// Prints each finding as its health, its subject, and its message and hint in a column.
pub(crate) fn findings(findings: &[DoctorFinding]) {
    for finding in findings {
        let (style, word) = match finding.health {
            Health::Ok => (GOOD, "ok"),
            Health::Warning => (CAUTION, "warning"),
            Health::Error => (BAD, "error"),
        };
        let hint = finding.hint.as_deref().unwrap_or_default();
        let lines = Vec::from_iter(finding.message.lines().chain(hint.lines()));
        styled(&[
            (style, &format!("{word:9}")),
            (BOLD, &format!("{:10}", finding.subject)),
            (NORMAL, &lines.join(&format!("\n{:19}", ""))),
        ]);
    }
}
