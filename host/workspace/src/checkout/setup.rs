//! Runs the command that prepares a copy: the user's `setup`, or the one for a lock file.

use std::path::Path;

use ralph_model::Check;
use ralph_model::ports::{Checks, Diagnosis};
use ralph_process::{ShellChecks, find_program};

use super::attribution;
use super::state::Checkout;
use crate::content::Files;
use crate::error::{Error, Result};
use crate::path::RepoPath;

const TIME_LIMIT_MS: u64 = 30 * 60_000;

/// How the dependencies in a lock file are installed.
struct Installer {
    lock_file: &'static str,
    /// The program that has to be on `PATH`.
    program: &'static str,
    /// A shell line that keeps what is already installed, since it may fail for lack of a network.
    command: &'static str,
    /// The directory that the command fills.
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

/// Whether a change to this file means that dependencies have to be installed again.
pub(super) fn is_lock_file(path: &RepoPath) -> bool {
    INSTALLERS.iter().any(|it| path.ends_with(it.lock_file))
}

/// Runs the user's `setup`. Returns false if there is none.
pub(crate) fn run_configured(checkout: &mut Checkout) -> Result<bool> {
    let Some(command) = checkout.copy()?.source.workflow.worktree.setup.clone() else {
        return Ok(false);
    };
    run(checkout, command, "Correct `setup` under `[worktree]`.").map(|()| true)
}

/// Whether the user's project has a lock file, and not the directory that its installer fills.
pub(crate) fn is_uninstalled(checkout: &Checkout) -> Result<bool> {
    let source = &checkout.copy()?.source;
    let lacks_installation = |directory: &Path| {
        let has = |name| directory.join(name).exists();
        INSTALLERS
            .iter()
            .any(|it| has(it.lock_file) && !has(it.directory))
    };
    let directories = source.project.ancestors();
    Ok(directories
        .take_while(|it| it.starts_with(&source.root))
        .any(lacks_installation))
}

/// Installs what the project's lock files name. Returns false if it has none, or has a `setup`.
pub(crate) fn install_locked(checkout: &mut Checkout) -> Result<bool> {
    let project = &checkout.repository.project;
    let mut commands = Vec::new();
    let mut filled = Vec::new();
    for installer in INSTALLERS {
        // A package of a workspace has its lock file further up.
        let mut directories = project.ancestors().take(checkout.prefix.iter().count() + 1);
        let pattern = format!("{}/", installer.directory);
        if let Some(level) = directories.position(|it| it.join(installer.lock_file).is_file())
            && !filled.contains(&pattern)
            && find_program(installer.program, project).is_some()
        {
            filled.push(pattern);
            commands.push(match level {
                0 => installer.command.to_owned(),
                _ => format!("(cd {} && {})", "../".repeat(level), installer.command),
            });
        }
    }
    if commands.is_empty() || checkout.copy()?.source.workflow.worktree.setup.is_some() {
        return Ok(false);
    }
    checkout.repository.exclude(&filled)?;
    checkout.ledger.has_installed = true;
    let hint = "Install the dependencies in your checkout, or give `setup` under `[worktree]` a \
        command that does.";
    run(checkout, commands.join(" && "), hint).map(|()| true)
}

/// Runs a shell line whose changes are nobody's work. `hint` goes with the error if it fails.
fn run(checkout: &mut Checkout, command: String, hint: &str) -> Result<()> {
    tracing::debug!("setting up a copy");
    checkout.rescan()?;
    let before = checkout.scan.files.clone();
    let check = Check {
        name: "setup".to_owned(),
        command,
        timeout_ms: TIME_LIMIT_MS,
        advisory: false,
        retries: 0,
        at_finish: false,
        held_out: None,
    };
    let copy = checkout.copy()?;
    let shell = ShellChecks {
        sandbox: checkout.repository.sandbox.clone(),
        project: checkout.repository.project.clone(),
        logs: copy.worker.check_logs(&copy.source.run_dir),
    };
    let report = shell.run(&check, "setup");
    checkout.disable_hooks_of_new_repositories()?;
    discard_changes(checkout, &before)?;
    let report = report.map_err(Error::Sandbox)?;
    if report.passed {
        return Ok(());
    }
    if let Some(Diagnosis::Refused(diagnostic)) = shell.diagnose(&report) {
        return Err(Error::SetupRefused(diagnostic));
    }
    Err(Error::SetupFailed {
        command: check.command,
        output: report.output_tail,
        hint: hint.to_owned(),
    })
}

/// Keeps the changes since `before` from being committed or delivered: a new file becomes a build
/// artifact, and any other is put back.
fn discard_changes(checkout: &mut Checkout, before: &Files) -> Result<()> {
    checkout.rescan()?;
    for path in checkout.changed_since(before) {
        let is_tracked = checkout
            .scan
            .dirty
            .get(&path)
            .is_none_or(|it| it.in_head.is_some());
        let is_artifact = checkout.ledger.build_artifacts.contains_key(&path);
        match (before.get(&path), checkout.scan.files.get(&path)) {
            (Some(earlier), _) if !is_artifact => _ = checkout.restore(&path, earlier)?,
            (None, _) if is_tracked => {
                _ = checkout.restore(&path, &checkout.head_content(&path)?)?
            }
            (_, Some(now)) => _ = checkout.ledger.build_artifacts.insert(path, now.clone()),
            (_, None) => {}
        }
    }
    checkout.rescan()?;
    attribution::note_ignored(checkout);
    Ok(())
}
