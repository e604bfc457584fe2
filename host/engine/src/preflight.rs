//! The preflight: tries the checks before any agent is paid, and stops a run in which they could
//! never pass.

use ralph_model::ports::Diagnosis;
use ralph_model::text::headline;
use ralph_model::{CheckReport, Diagnostic, Halt, Step};

use crate::worker::checks::CheckRunner;
use crate::worker::{Worker, guards};

/// Runs the checks. If one lacks a dependency, installs those of the lock file and tries again.
pub(crate) fn run(lead: &mut Worker) -> Result<(), Halt> {
    let mut found = first_obstacle(lead)?;
    if install_if_needed(lead, found.as_ref().map(|(_, diagnosis)| diagnosis))? {
        let text = "a check lacked a dependency, so those of the lock file were installed";
        lead.record_with_snapshot(Step::Notice {
            text: text.to_owned(),
        })?;
        // Some tools install outside the checkout, where no changed file shows it.
        CheckRunner::new(lead).run_afresh()?;
        found = first_obstacle(lead)?;
    }
    lead.report_incidents()?;
    let Some((report, diagnosis)) = found else {
        return Ok(());
    };
    let Diagnostic { message, hint } = match diagnosis {
        Diagnosis::Refused(refusal) | Diagnosis::LikelyRefused(refusal) => refusal,
        Diagnosis::MissingProgram(name) => Diagnostic::new(
            format!("`{}` is not on PATH", headline(&name, 60)),
            "Install it, or correct the check.",
        ),
        Diagnosis::MissingModule(name) => Diagnostic::new(
            format!(
                "`{}` cannot be imported:\n{}",
                headline(&name, 60),
                report.output_tail
            ),
            "Install it in your checkout, or give `setup` under `[worktree]` a command that does. \
             If the agent is to provide it, name it in the task.",
        ),
    };
    let message = format!("the check `{}` fails because {message}", report.name);
    Err(Diagnostic { message, hint }.into())
}

/// Installs the lock file's dependencies if a check seems to lack one. Returns whether it has.
fn install_if_needed(lead: &mut Worker, diagnosis: Option<&Diagnosis>) -> Result<bool, Halt> {
    match diagnosis {
        Some(Diagnosis::Refused(_) | Diagnosis::LikelyRefused(_)) => Ok(false),
        Some(_) => lead.tree().install_dependencies(),
        // Not every tool's words for a missing package are known. This is a guess, so it may fail.
        None if !CheckRunner::new(lead).have_passed()? && lead.tree().lacks_dependencies()? => {
            match lead.tree().install_dependencies() {
                Err(Halt::Failed(error)) => {
                    lead.note_in_receipt(error.in_sentences()).map(|()| false)
                }
                installed => installed,
            }
        }
        None => Ok(false),
    }
}

/// Returns the first check that fails for a reason that is no part of the task.
fn first_obstacle(lead: &mut Worker) -> Result<Option<(CheckReport, Diagnosis)>, Halt> {
    let reports = guards::verify(lead)?;
    for report in reports.into_iter().filter(|report| !report.passed) {
        match lead.env().checks.diagnose(&report) {
            Some(Diagnosis::MissingModule(name)) if is_to_be_written(lead, &name, &report)? => {}
            Some(Diagnosis::LikelyRefused(_)) if is_about_refusals(lead)? => {}
            Some(diagnosis) => return Ok(Some((report, diagnosis))),
            None => {}
        }
    }
    Ok(None)
}

/// Whether a module is the work itself, as when tests come first: the task or the backlog names
/// it, or a test file is named after it.
fn is_to_be_written(lead: &mut Worker, module: &str, report: &CheckReport) -> Result<bool, Halt> {
    let module = module.to_lowercase();
    let output = report.output_tail.to_lowercase();
    let test_names = ["test_{}.", "{}_test.", "{}_spec."].map(|it| it.replace("{}", &module));
    if test_names.iter().any(|name| output.contains(name)) {
        return Ok(true);
    }
    let workflow = lead.workflow();
    // A module that the check's own command runs is a tool, whoever else mentions it.
    let runs_it = |command: &str| command.to_lowercase().contains(&format!("-m {module}"));
    if workflow.checks.iter().any(|check| runs_it(&check.command)) {
        return Ok(false);
    }
    let is_separator = |letter: char| !letter.is_alphanumeric() && !"_-@".contains(letter);
    let names_it = |text: &str| {
        text.to_lowercase()
            .split(is_separator)
            .any(|it| it == module)
    };
    Ok(names_it(&workflow.task) || names_it(&backlog_without_checks(lead)?))
}

/// Whether the task or the backlog speaks of permission errors, which are then the work itself.
fn is_about_refusals(lead: &mut Worker) -> Result<bool, Halt> {
    let text = format!("{} {}", lead.workflow().task, backlog_without_checks(lead)?).to_lowercase();
    let errors = [
        "eacces",
        "eperm",
        "erofs",
        "not permitted",
        "permission denied",
        "permissionerror",
        "read-only file system",
    ];
    Ok(errors.iter().any(|it| text.contains(it)))
}

/// Returns the backlog's text without the checks' commands, which say nothing about the task.
fn backlog_without_checks(lead: &mut Worker) -> Result<String, Halt> {
    let mut backlog = lead.backlog(|backlog| backlog.text())?;
    for check in &lead.workflow().checks {
        let as_json = serde_json::to_string(&check.command)?;
        backlog = backlog.replace(&as_json, "").replace(&check.command, "");
    }
    Ok(backlog)
}
