//! `ralph doctor --checks`: runs the checks as a run would and, if the user agrees, runs those that
//! fail as the user would. The difference shows what the sandbox or the copy lacks.

use std::path::Path;

use fs_err as fs;
use ralph_config::{Flags, Mode, SETTINGS_FILE, StoryFlags, read_task};
use ralph_journal::RunDir;
use ralph_model::ports::{Checks, Diagnosis};
use ralph_model::text::tail;
use ralph_model::{CheckReport, Diagnostic};
use ralph_process::{Scratch, ShellChecks};

use crate::app::App;
use crate::checkout::{CheckoutRequest, Target, UserCheckout};
use crate::doctor::finding::{DoctorFinding, Health};
use crate::prd::PrdFinder;
use crate::run::RunSpec;

/// The most bytes of a failed check's output that are shown.
const OUTPUT_SHOWN: usize = 1200;

/// Runs the project's checks or, if it has a PRD and no task, that PRD's. Returns a finding for
/// each.
pub(super) fn run(
    app: &App,
    flags: &Flags,
    may_compare: &dyn Fn() -> bool,
) -> Result<Vec<DoctorFinding>, Diagnostic> {
    let mut flags = flags.clone();
    if read_task(&app.project, &flags).is_err() && has_backlog(app)? {
        flags.mode = Mode::Stories(StoryFlags::default());
    } else {
        flags.task = Some("Run the checks.".to_owned());
    }
    let RunSpec {
        flags,
        mut workflow,
        ..
    } = RunSpec::load_quietly(app, flags)?;
    if workflow.checks.is_empty() {
        let hint = format!("Add `checks` at the top of `{SETTINGS_FILE}`.");
        return Err(Diagnostic::new("none is declared", hint));
    }
    crate::rules::apply(app, &mut workflow)?;
    app.interrupt.listen_urgently()?;
    let user = UserCheckout::for_run(app, &workflow, &flags)?;
    let _lock = user.lock_destination(app, &flags)?;
    let scratch = Scratch::new(&app.home)?;
    let dir = RunDir {
        id: "doctor".into(),
        path: scratch.path().join("doctor"),
    };
    fs::create_dir(&dir.path)?;
    let target = Target::for_new_run(user.repository.as_ref(), &workflow, &flags)?;
    let request = CheckoutRequest {
        app,
        user: &user,
        dir: &dir,
        workflow: &workflow,
        flags: &flags,
        target: target.as_ref(),
        state: None,
    };
    // In place, opening the checkout would only note a run's start in it.
    let copy = target.is_some().then(|| request.open()).transpose()?;
    let (sandbox, project) = match &copy {
        Some(copy) => (copy.lead.sandbox(), copy.lead.project()),
        None => (&user.sandbox, &*user.project),
    };
    let checks_in = |sandbox, project: &Path| ShellChecks {
        sandbox,
        project: project.to_owned(),
        logs: dir.path.join("checks"),
    };

    let confined = checks_in(sandbox.apart_from_runs(), project);
    let mut reports = Vec::new();
    for check in &workflow.checks {
        reports.push(confined.run(check, "confined")?);
    }
    let compares = reports.iter().any(|it| !it.passed) && may_compare();
    let unconfined = checks_in(app.sandbox_off()?, &user.project);
    let mut findings = Vec::new();
    for (check, report) in workflow.checks.iter().zip(reports) {
        let mut passes_outside = None;
        if compares && !report.passed {
            passes_outside = Some(unconfined.run(check, "unconfined")?.passed);
        }
        findings.push(finding(&confined, &report, passes_outside));
    }
    Ok(findings)
}

fn finding(
    checks: &ShellChecks,
    report: &CheckReport,
    passes_outside: Option<bool>,
) -> DoctorFinding {
    let name = &report.name;
    if report.passed {
        let message = format!("`{name}` passes as a run would run it");
        return DoctorFinding::new("checks", Health::Ok, message);
    }
    let cause = match checks.diagnose(report) {
        _ if passes_outside == Some(false) => None,
        Some(Diagnosis::Refused(cause)) => Some(cause),
        Some(Diagnosis::MissingProgram(name) | Diagnosis::MissingModule(name)) => {
            Some(Diagnostic::new(
                format!("`{name}` is missing"),
                "If it is installed in your home folder, add its folder to `read` under \
             `[sandbox]`.",
            ))
        }
        Some(Diagnosis::LikelyRefused(_)) | None => None,
    };
    let (verdict, hint) = match passes_outside {
        Some(true) => (
            "passes in your checkout without the sandbox, and fails as a run would run it",
            "Allow what it needs with `read`, `write`, `env` or `sockets` under `[sandbox]` in \
             `~/.config/ralph-workflow.toml`.",
        ),
        Some(false) => (
            "fails both with and without the sandbox",
            "That is no obstacle if the task is to make it pass.",
        ),
        None => (
            "fails as a run would run it",
            "With `--yes`, it is also run outside the sandbox, to compare.",
        ),
    };
    let is_surroundings = passes_outside == Some(true) || cause.is_some();
    let health = if is_surroundings {
        Health::Error
    } else {
        Health::Warning
    };
    let since = cause
        .as_ref()
        .map(|it| format!(", since {it}"))
        .unwrap_or_default();
    let output = tail(&report.output_tail, OUTPUT_SHOWN);
    let hint = cause.and_then(|it| it.hint).unwrap_or(hint.to_owned());
    DoctorFinding::new(
        "checks",
        health,
        format!("`{name}` {verdict}{since}:\n{output}"),
    )
    .with_hint(Some(hint))
}

/// Whether the project has a PRD, or else just one backlog of another tool's.
fn has_backlog(app: &App) -> Result<bool, Diagnostic> {
    if !app.story_settings()?.find_prds()?.is_empty() {
        return Ok(true);
    }
    // An error in the settings is reported when they are read for the checks.
    let found = PrdFinder::by_default(app).and_then(|finder| finder.find());
    Ok(found.is_ok_and(|paths| paths.len() == 1))
}
