//! Runs the command that prepares a copy: the user's `setup`, or the one for a lock file.

use ralph_model::ports::{Checks, Diagnosis};
use ralph_model::{Check, Diagnostic};
use ralph_process::{ShellChecks, find_program};

use crate::path::RepoPath;
use crate::scan::Files;
use crate::{Error, Result, Workspace};

const TIME_LIMIT_MS: u64 = 30 * 60_000;

/// How the dependencies in a lock file are installed.
struct Installer {
    lock_file: &'static str,
    program: &'static str,
    /// It keeps what is already installed, since it may fail for lack of a network.
    command: &'static str,
    /// What it fills.
    directory: &'static str,
}

const INSTALLERS: [Installer; 6] = [
    Installer {
        lock_file: "uv.lock",
        program: "uv",
        command: "uv sync --frozen --inexact",
        directory: ".venv",
    },
    Installer {
        lock_file: "poetry.lock",
        program: "poetry",
        // Without a `.venv`, it would install into the user's own environment in its cache.
        command: "{ [ -d .venv ] || poetry run python -m venv --without-pip .venv; } && \
                  poetry install --no-interaction",
        directory: ".venv",
    },
    Installer {
        lock_file: "package-lock.json",
        program: "npm",
        command: "if [ -d node_modules ]; then npm install --no-save; else npm ci; fi",
        directory: "node_modules",
    },
    Installer {
        lock_file: "pnpm-lock.yaml",
        program: "pnpm",
        command: "CI=true pnpm install --frozen-lockfile",
        directory: "node_modules",
    },
    Installer {
        lock_file: "yarn.lock",
        program: "yarn",
        command: "yarn install --frozen-lockfile",
        directory: "node_modules",
    },
    Installer {
        lock_file: "Gemfile.lock",
        program: "bundle",
        command: "bundle config set --local path .bundle/gems && BUNDLE_FROZEN=true bundle install",
        directory: ".bundle",
    },
];

pub(super) fn is_lock_file(path: &RepoPath) -> bool {
    INSTALLERS
        .iter()
        .any(|installer| path.as_path().ends_with(installer.lock_file))
}

/// Runs the user's `setup`. Returns false if there is none.
pub(super) fn run_configured(copy: &mut Workspace) -> Result<bool> {
    let Some(command) = copy.origin()?.copies.workflow.worktree.setup.clone() else {
        return Ok(false);
    };
    run(copy, &command, "Correct `setup` under `[worktree]`.").map(|()| true)
}

/// Whether the user's project has a lock file, and not the directory that its installer fills.
pub(crate) fn is_uninstalled(copy: &Workspace) -> Result<bool> {
    let copies = &copy.origin()?.copies;
    let mut directories = copies
        .project
        .ancestors()
        .take_while(|it| it.starts_with(&copies.root));
    Ok(directories.any(|directory| {
        let has = |name| directory.join(name).exists();
        INSTALLERS
            .iter()
            .any(|installer| has(installer.lock_file) && !has(installer.directory))
    }))
}

/// Installs what the project's lock files name. Returns false if it has none, or has a `setup`.
pub(crate) fn install_locked(copy: &mut Workspace) -> Result<bool> {
    let project = copy.repository.project.clone();
    // A package of a workspace has its lock file further up.
    let directories: Vec<_> = project
        .ancestors()
        .take(copy.prefix.as_path().iter().count() + 1)
        .collect();
    let mut commands = Vec::new();
    let mut filled = Vec::new();
    for Installer {
        lock_file,
        program,
        command,
        directory,
    } in INSTALLERS
    {
        let level = directories
            .iter()
            .position(|it| it.join(lock_file).is_file());
        let is_usable = !filled.contains(&directory) && find_program(program, &project).is_some();
        if let Some(level) = level.filter(|_| is_usable) {
            filled.push(directory);
            commands.push(match level {
                0 => command.to_owned(),
                _ => format!("(cd {} && {command})", "../".repeat(level)),
            });
        }
    }
    if commands.is_empty() || copy.origin()?.copies.workflow.worktree.setup.is_some() {
        return Ok(false);
    }
    copy.repository.exclude(&Vec::from_iter(
        filled.iter().map(|directory| format!("{directory}/")),
    ))?;
    copy.ledger.has_installed = true;
    let hint = "Install the dependencies in your checkout, or give `setup` under `[worktree]` a \
                  command that does.";
    run(copy, &commands.join(" && "), hint).map(|()| true)
}

/// Runs a command whose changes are nobody's work: new files are never committed or delivered, and
/// tracked ones are put back.
fn run(copy: &mut Workspace, command: &str, hint: &str) -> Result<()> {
    copy.rescan()?;
    let before: Files = copy.scan.files.clone();
    let check = Check {
        name: "setup".to_owned(),
        command: command.to_owned(),
        timeout_ms: TIME_LIMIT_MS,
        advisory: false,
        retries: 0,
        at_finish: false,
        held_out: None,
    };
    let origin = copy.origin()?;
    let shell = ShellChecks {
        sandbox: copy.repository.sandbox.clone(),
        project: copy.repository.project.clone(),
        logs: origin.worker.check_logs(&origin.copies.run_dir),
    };
    let report = shell.run(&check, "setup");
    copy.disable_hooks_of_new_repositories()?;
    copy.rescan()?;
    for path in copy.changed_since(&before) {
        let is_tracked = copy
            .scan
            .dirty
            .get(&path)
            .is_none_or(|it| it.in_head.is_some());
        let earlier = match before.get(&path) {
            Some(earlier) if !copy.ledger.build_artifacts.contains_key(&path) => earlier.clone(),
            None if is_tracked => copy.head_content(&path)?,
            _ => {
                copy.ledger
                    .build_artifacts
                    .extend(copy.scan.files.get(&path).cloned().map(|it| (path, it)));
                continue;
            }
        };
        copy.store.restore(&copy.files, &path, &earlier)?;
    }
    copy.rescan()?;
    copy.note_ignored();
    let report = report.map_err(Error::Halt)?;
    if report.passed {
        return Ok(());
    }
    let message = format!(
        "the set-up of the run's checkout, `{command}`, failed:\n{}",
        report.output_tail
    );
    match shell.diagnose(&report) {
        Some(Diagnosis::Refused(problem)) => Err(problem.into()),
        _ => Err(Diagnostic::new(message, hint).into()),
    }
}
