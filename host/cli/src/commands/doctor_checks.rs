//! `ralph doctor --checks`: runs the checks as a run would and, if the user agrees, as they would.

use ralph_config::Flags;
use ralph_journal::RunDir;
use ralph_model::ports::{Checks, Diagnosis};
use ralph_model::text::tail;
use ralph_model::{Check, CheckReport, Diagnostic, Halt, Workflow};
use ralph_process::{Scratch, ShellChecks};

use crate::ask;
use crate::checkouts::CheckoutRequest;
use crate::display::{Finding, Health};
use crate::machine::AppContext;
use crate::site::RunCheckout;
use crate::target::Target;

/// As much of a failed check's output as is shown.
const SHOWN: usize = 1200;

/// A finding for each check. With `agrees`, the user is not asked before one runs unconfined.
pub(super) fn run(
    machine: &AppContext,
    mut workflow: Workflow,
    flags: &Flags,
    agrees: bool,
) -> Result<Vec<Finding>, Halt> {
    machine.apply_rules(&mut workflow)?;
    machine.interrupt.listen_urgently()?;
    let site = RunCheckout::survey(machine, &workflow, flags)?;
    let _lock = site.lock_for(machine, flags)?;
    let scratch = Scratch::new(&machine.home)?;
    let dir = RunDir {
        id: "doctor".to_owned(),
        path: scratch.path().join("doctor"),
    };
    fs_err::create_dir(&dir.path)?;
    let target = Target::for_new_run(site.repository.as_ref(), &workflow, flags)?;
    let request = CheckoutRequest {
        machine,
        site: &site,
        dir: &dir,
        workflow: &workflow,
        flags,
        target: target.as_ref(),
        state: None,
    };
    // In place, opening the checkout would only note a run's start in it.
    let lead = target
        .as_ref()
        .map(|_| request.open())
        .transpose()?
        .map(|it| it.lead);
    let (sandbox, project) = match &lead {
        Some(lead) => (lead.sandbox(), lead.project()),
        None => (&site.sandbox, site.project.as_path()),
    };
    let logs = dir.path.join("checks");
    let confined = ShellChecks {
        sandbox: sandbox.apart_from_runs(),
        project: project.to_owned(),
        logs: logs.clone(),
    };
    let reports = workflow
        .checks
        .iter()
        .map(|it| Ok((it, confined.run(it, "confined")?)));
    let reports = reports.collect::<Result<Vec<_>, Halt>>()?;

    let question = "Run the failed checks again in your own checkout, outside the sandbox?";
    let compares = reports.iter().any(|it| !it.1.passed) && (agrees || ask::agrees(question));
    let unconfined = ShellChecks {
        sandbox: machine.unconfined()?,
        project: site.project.clone(),
        logs,
    };
    let judge = |(check, report): (&Check, CheckReport)| {
        let outside = (compares && !report.passed).then(|| unconfined.run(check, "unconfined"));
        Ok(finding(
            &confined,
            &report,
            outside.transpose()?.map(|it| it.passed),
        ))
    };
    reports.into_iter().map(judge).collect()
}

fn finding(checks: &ShellChecks, report: &CheckReport, passes_outside: Option<bool>) -> Finding {
    let name = &report.name;
    if report.passed {
        let message = format!("`{name}` passes as a run would run it");
        return Finding {
            subject: "checks",
            health: Health::Ok,
            message,
            hint: None,
        };
    }
    let cause = checks.diagnose(report).and_then(|it| match it {
        Diagnosis::Refused(problem) => Some(problem),
        Diagnosis::LikelyRefused(_) => None,
        Diagnosis::MissingProgram(name) | Diagnosis::MissingModule(name) => Some(Diagnostic::new(
            format!("`{name}` is missing"),
            "If it is installed in your home folder, add its folder to `read` under `[sandbox]`.",
        )),
    });
    let (health, verdict, hint) = match passes_outside {
        Some(true) => (
            Health::Error,
            "passes in your checkout without the sandbox, and fails as a run would run it",
            "Allow what it needs with `read`, `write`, `env` or `sockets` under `[sandbox]` in `~/.config/ralph-workflow.toml`.",
        ),
        Some(false) => (
            Health::Warning,
            "fails both with and without the sandbox",
            "That is no obstacle if the task is to make it pass.",
        ),
        None => (
            if cause.is_some() {
                Health::Error
            } else {
                Health::Warning
            },
            "fails as a run would run it",
            "With `--yes`, it is also run outside the sandbox, to compare.",
        ),
    };
    let cause = cause.filter(|_| passes_outside != Some(false));
    let because = cause
        .as_ref()
        .map(|it| format!(", since {}", it.message))
        .unwrap_or_default();
    Finding {
        subject: "checks",
        health,
        message: format!(
            "`{name}` {verdict}{because}:\n{}",
            tail(&report.output_tail, SHOWN)
        ),
        hint: cause.and_then(|it| it.hint).or(Some(hint.to_owned())),
    }
}
