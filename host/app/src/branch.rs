//! `--branch`, `--worktree` and `--pr`: chooses the branch that a run works on.

use jiff::Timestamp;
use ralph_config::{BranchFlags, Flags, Mode};
use ralph_model::text::list;
use ralph_model::{Diagnostic, digest};
use ralph_workspace::Repository;

use crate::app::App;
use crate::checkout::{UserCheckout, linked_worktrees};
use crate::forge::Forges;
use crate::publish;

const PREFIX: &str = "ralph/";

/// What the user has asked of a run's branch.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct BranchRequest {
    /// `--branch`, with the name if it has one.
    pub branch: Option<Option<String>>,
    /// `--worktree`: work on the branch without checking it out.
    pub worktree: bool,
    /// `--pr`: push the branch at the end, and open a pull request.
    pub pr: bool,
    /// `--forge`: the plugin for the forge that gets the request.
    pub forge: Option<String>,
}

impl BranchRequest {
    /// Whether anything is asked for.
    pub fn is_given(&self) -> bool {
        *self != Self::default()
    }

    /// Chooses the branch, and checks it out unless the run has `--worktree`. `default_name` gives
    /// the name to use if the user has given none, such as a PRD's own.
    ///
    /// This comes before the run's configuration is read, since the branch may have other files.
    pub(crate) fn enter(
        &self,
        app: &App,
        flags: &Flags,
        default_name: impl FnOnce() -> Result<Option<String>, Diagnostic>,
    ) -> Result<Option<BranchFlags>, Diagnostic> {
        if !self.is_given() {
            return Ok(None);
        }
        let configuration = app.configuration(flags)?;
        let checkout = UserCheckout::require_git(app, app.sandbox(&configuration.sandbox())?)?;
        let Some(repository) = &checkout.repository else {
            unreachable!("`require_git` has found one")
        };
        let lock = || checkout.lock_if_ready(app, &Mode::Pipeline);
        let _lock = if self.worktree { None } else { Some(lock()?) };
        let current = repository.branch()?;
        let name = match &self.branch {
            Some(Some(name)) => Some(name.clone()),
            _ => default_name()?,
        };
        let timed_name = Timestamp::now().strftime("%Y%m%d-%H%M%S");
        let branch = match (name, &current) {
            (Some(name), _) => name,
            // Several such runs may begin in one second.
            (None, _) if self.worktree => format!("{PREFIX}{timed_name}-{:04x}", fastrand::u16(..)),
            (None, Some(current)) if current.starts_with(PREFIX) => current.clone(),
            // `--pr` by itself publishes the user's own feature branch.
            (None, Some(current)) if self.branch.is_none() && !repository.is_trunk(current)? => {
                current.clone()
            }
            (None, _) => format!("{PREFIX}{timed_name}"),
        };
        if self.pr {
            // A night's work must not end in an error that was plain from the start.
            let forges = Forges::new(app, &configuration, self.forge.as_deref());
            publish::check(app, &forges, repository, &branch)?;
        }

        let is_checked_out = current.as_ref() == Some(&branch);
        let mut worktree = None;
        if self.worktree {
            if is_checked_out {
                return Err(Diagnostic::new(
                    format!("your checkout is on `{branch}`, which `--worktree` would change"),
                    "Leave out `--worktree`, or name another branch with `--branch`.",
                ));
            }
            let changed = list(repository.changed_files()?);
            if !changed.is_empty() {
                app.warn(format!(
                    "with `--worktree` the run will not have your uncommitted changes to {changed}"
                ));
            }
            let root = checkout.root.as_os_str().as_encoded_bytes();
            let name = digest([root, b"\0", branch.as_bytes()].concat());
            worktree = Some(linked_worktrees::path(&app.home, &name[..12]));
        } else if !is_checked_out {
            repository.switch_to(&branch)?;
            app.note(format!("The checkout is now on the branch `{branch}`."));
        }
        Ok(Some(BranchFlags {
            branch,
            base: current.filter(|_| !is_checked_out),
            opens_request: self.pr,
            forge: self.forge.clone(),
            worktree,
        }))
    }
}

/// Refuses to go on in a checkout that has left the run's branch.
pub(crate) fn require_checked_out(
    repository: &Repository,
    flags: &Flags,
) -> Result<(), Diagnostic> {
    match &flags.delivery {
        Some(BranchFlags { branch, .. }) if repository.branch()?.as_ref() != Some(branch) => {
            Err(Diagnostic::new(
                format!("this run works on the branch `{branch}`, and the checkout has left it"),
                "Go back to it with `git switch`.",
            ))
        }
        _ => Ok(()),
    }
}
