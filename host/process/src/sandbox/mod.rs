//! [`Sandbox`], the one way to start a process.
//!
//! A sandbox is immutable. Callers derive narrower or wider copies of it, and run commands in
//! those. `config.rs` holds its state, and `rules.rs` explains what the lists of paths mean.

pub(crate) mod access;
pub(crate) mod allowlist;
mod briefing;
mod caches;
mod config;
mod denials;
pub(crate) mod environment;
pub(crate) mod guarantees;
pub(crate) mod home;
mod incidents;
mod messages;
pub(crate) mod protect;
pub(crate) mod proxy;
pub(crate) mod rules;
mod scanner;
#[cfg(any(test, not(target_os = "linux")))]
pub(crate) mod seatbelt;
mod secret_paths;
mod selection;
mod shared_tmp;
pub(crate) mod spec;
mod temp;
#[cfg(test)]
mod tests;
pub(crate) mod tier;
pub(crate) mod view;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ralph_model::ports::Incidents;
use ralph_model::{Channel, Diagnostic, Exit, Halt, Host, SandboxSettings};

use self::access::Access;
use self::allowlist::toolchains;
use self::config::SandboxConfig;
use self::environment::set;
use self::guarantees::Guarantee;
use self::protect::protected::Protected;
use self::scanner::DenialScanner;
use self::temp::TempDirs;
use self::tier::Tier;
use self::view::View;
use crate::command::{Command, Output, keep_tail};
use crate::error::{ProcessError, SandboxError};
use crate::interrupt::Interrupt;
use crate::paths::{self, is_under, real_path};
use crate::relay;
use crate::scratch::{self, Scratch};
use crate::watcher::Watcher;

/// A runner of processes, which can do only what it allows.
#[derive(Debug, Clone)]
pub struct Sandbox {
    config: SandboxConfig,
    interrupt: Interrupt,
}

/// Creating a sandbox, and running commands in it.
impl Sandbox {
    /// Creates a sandbox that can write only a private temporary directory, package caches and what
    /// the user has added. `ralph_home` is Ralph's own directory.
    pub fn new(
        settings: &SandboxSettings,
        ralph_home: &Path,
        project: &Path,
        interrupt: Interrupt,
    ) -> Result<Self, SandboxError> {
        let config = SandboxConfig::new(settings, ralph_home, project)?;
        Ok(Self { config, interrupt })
    }

    /// Runs a command to its end. When it ends, so does everything that it has started.
    pub fn run(&self, command: &Command, watcher: &mut dyn Watcher) -> Result<Exit, ProcessError> {
        if self.config.tier == Tier::Unavailable && !command.is_plumbing {
            self.check_strength().map_err(Halt::from)?;
        }
        let launch = self.config.launch(command);
        let program = command.program.display();
        let tier = launch.spec.as_ref().map_or(&Tier::Off, |spec| &spec.tier);
        tracing::debug!(%program, %tier, "starting a process");
        let result = match launch.confinement() {
            Some(spec) if !command.is_plumbing => {
                let mut scanner = DenialScanner::new(spec, &command.directory, watcher);
                let result = relay::run(&launch, command, &self.interrupt, &mut scanner);
                scanner.finish();
                result
            }
            _ => relay::run(&launch, command, &self.interrupt, watcher),
        };
        match &result {
            Ok(exit) => tracing::debug!(%program, ?exit, "the process has ended"),
            // The watcher's error could quote the program's output.
            Err(ProcessError::Halt(_)) => tracing::debug!(%program, "the process was halted"),
            Err(error) => tracing::debug!(%program, ?error, "the process has failed"),
        }
        result
    }

    /// Runs a command whose standard output fits in memory, and returns that output.
    pub fn output(&self, command: &Command) -> Result<Output, ProcessError> {
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let exit = self.run(command, &mut |channel, bytes: &[u8]| {
            match channel {
                Channel::Stdout => stdout.extend_from_slice(bytes),
                Channel::Stderr => keep_tail(&mut stderr, bytes, 8 << 10),
            }
            Ok(())
        })?;
        Ok(Output {
            exit,
            stdout,
            stderr,
        })
    }

    /// Undoes now what a process that is still running has done to protected files.
    pub fn restore_protected(&self) -> std::io::Result<()> {
        let config = &self.config;
        protect::restore_now(&config.spec(config.tier.clone(), &config.rules))
    }

    /// Creates a temporary directory for the host, which processes cannot reach unless allowed to.
    pub fn scratch(&self) -> std::io::Result<Scratch> {
        Scratch::new(&self.config.ralph_home)
    }

    /// Removes [`Self::temp_dir`] now, for a caller that is about to exit without dropping
    /// anything.
    pub fn remove_temp_dir(&self) {
        self.config.temp.remove();
    }
}

/// Deriving copies with other rules.
impl Sandbox {
    /// Returns a copy whose processes can also write these paths.
    #[must_use]
    pub fn allowing(&self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.with(|it| it.rules.writable.extend(paths.into_iter().map(Into::into)))
    }

    /// Returns a copy whose processes can write a work tree. Nothing in that is hidden, since git
    /// would take a hidden file for a deleted one.
    #[must_use]
    pub fn working_in(&self, root: &Path) -> Self {
        self.allowing([root])
            .with(|it| it.rules.work_tree = Some(root.to_owned()))
    }

    /// Returns a copy whose processes can write only what a new sandbox's can, and read the rest.
    /// Nothing in the project then has to be watched, so no edit of the user's is taken for theirs.
    #[must_use]
    pub fn only_reading_project(&self) -> Self {
        self.with(|config| {
            let rules = &mut config.rules;
            let mut kept = [rules.unprotected.clone(), config.caches.paths()].concat();
            kept.push(self.temp_dir().to_owned());
            let others = rules.writable.extract_if(.., |it| !kept.contains(it));
            rules.readable.extend(others);
        })
    }

    /// Returns a copy whose processes can read these paths, though they lie in a hidden directory.
    #[must_use]
    pub fn showing(&self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.with(|it| it.rules.readable.extend(paths.into_iter().map(Into::into)))
    }

    /// Returns a copy whose processes can read these paths in the closed home directory, unless
    /// they are hidden as secrets.
    #[must_use]
    pub fn allowlisting(&self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.with(|it| it.rules.needed.extend(paths.into_iter().map(Into::into)))
    }

    /// Returns a copy whose processes can run the programs and scripts that a command line of the
    /// user's names by their paths, relative to `directory`.
    #[must_use]
    pub fn allowlisting_programs(&self, words: &[String], directory: &Path) -> Self {
        let programs = words
            .iter()
            .filter(|it| it.contains('/'))
            .map(|it| paths::join(directory, it.as_ref()))
            .filter(|it| it.is_file());
        self.allowlisting(programs.flat_map(|it| toolchains::of_program(&it)))
    }

    /// Returns a copy whose processes cannot read these paths.
    #[must_use]
    pub fn hiding(&self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.with(|it| it.rules.hidden.extend(paths))
    }

    /// Returns a copy whose processes can read a path that the settings hide, unless another rule
    /// hides it too.
    #[must_use]
    pub fn revealing(&self, path: &Path) -> Self {
        self.with(|config| {
            if let Some(index) = config.rules.hidden.iter().rposition(|it| it == path) {
                config.rules.hidden.remove(index);
            }
            config.rules.needed.push(path.to_owned());
        })
    }

    /// Returns a copy whose processes cannot leave these files changed. Runs that protect the same
    /// group share its baseline, so that neither takes what the other's agent has planted for the
    /// user's.
    #[must_use]
    pub fn protecting(&self, group: Vec<Protected>) -> Self {
        self.with(|it| it.rules.protected.push(group))
    }

    /// Returns a copy whose processes can change only their own copies of an agent's settings.
    #[must_use]
    pub fn guarding_settings(&self, settings: Vec<Protected>) -> Self {
        self.with(|it| it.rules.settings.extend(settings))
    }

    /// Returns a copy for one agent, with what its manifest grants.
    #[must_use]
    pub fn for_agent(&self, mut access: Access) -> Self {
        // Ralph's own directory stays out of reach, whatever a manifest asks for, and whatever a
        // variable in it stands for.
        let ralph_home = &self.config.ralph_home;
        access.state.retain(|path| {
            let path = real_path(path);
            !path.starts_with(ralph_home) && !ralph_home.starts_with(path)
        });
        self.with(|config| {
            let rules = &mut config.rules;
            rules.hidden.retain(|it| !is_under(it, &access.state));
            rules.writable.extend(access.state);
            if let Some(hosts) = &mut rules.hosts {
                hosts.extend(access.hosts);
            }
            rules.readable.extend(access.readable);
            rules.copies.extend(access.copies);
            rules.settings.extend(access.settings);
            config.passed_variables.extend(access.variables);
            for (name, value) in access.env {
                config.env.push(set(name, value));
            }
            if !config.tier.confines() {
                rules.protected.push(access.transient);
                return;
            }
            for name in access.temp_variables {
                config.env.push(set(name, self.temp_dir()));
            }
            // A file that has both transient keys and settings counts as a setting, so that a
            // change to it is reported.
            let is_setting =
                |file: &Protected| rules.settings.iter().any(|it| it.path == file.path);
            access.transient.retain(|it| !is_setting(it));
            rules.settings.extend(access.transient);
        })
    }

    /// Returns a copy for a command outside any run, whose incidents no run should take.
    #[must_use]
    pub fn apart_from_runs(&self) -> Self {
        self.with_own_incidents(&std::process::id().to_string())
    }

    /// Returns a copy with a temporary directory and a log of incidents of its own.
    pub fn for_worker(&self, name: &str) -> Result<Self, SandboxError> {
        Ok(self.with_own_temp()?.with_own_incidents(name))
    }

    /// Returns a copy with a temporary directory of its own.
    pub fn with_own_temp(&self) -> Result<Self, SandboxError> {
        self.with_temp_in(&std::env::temp_dir())
    }

    /// Returns a copy like [`Self::for_worker`], whose temporary files not even a process that
    /// shares `/tmp` can find.
    pub(crate) fn with_hidden_temp(&self, name: &str) -> Result<Self, SandboxError> {
        let parent = scratch::root(&self.config.ralph_home);
        Ok(self.with_temp_in(&parent)?.with_own_incidents(name))
    }

    /// Returns a sandbox for work in a copy of the user's checkout. What the user has allowed in
    /// their checkout it allows in the copy, and the checkout itself is out of reach.
    #[must_use]
    pub fn viewing(&self, view: View) -> Self {
        let moved = self.with(|config| {
            let rules = &mut config.rules;
            rules.mounts_copy = self.mounts_copies();
            let lists = [
                &mut rules.writable,
                &mut rules.readable,
                &mut rules.unprotected,
                &mut rules.hidden,
                &mut config.wanted_dirs,
            ];
            for path in lists.into_iter().flatten() {
                *path = view.in_copy(path);
            }
            if !rules.mounts_copy {
                rules.hidden.push(view.original.clone());
                rules.readable.extend(view.shared_paths());
            }
            rules.view = Some(view.clone());
        });
        moved.working_in(&view.copy)
    }

    /// Returns a copy whose processes get `directory` in place of the one that `variable` names.
    #[must_use]
    pub fn redirecting(&self, variable: &str, directory: PathBuf) -> Self {
        self.with(|config| {
            if let Some(usual) = std::env::var_os(variable).map(PathBuf::from) {
                config.rules.writable.retain(|it| *it != usual);
            }
            config.rules.writable.push(directory.clone());
            config.wanted_dirs.push(directory.clone());
            config.env.push(set(variable, directory));
        })
    }

    /// Returns a copy that confines nothing. Use it only for a command that no agent can have
    /// influenced.
    #[must_use]
    pub fn unconfined(&self) -> Self {
        self.with(|config| {
            config.tier = Tier::Off;
            config.is_unconfined = true;
        })
    }

    fn with_own_incidents(&self, name: &str) -> Self {
        self.with(|it| it.incidents = it.incidents.sibling(name))
    }

    fn with_temp_in(&self, parent: &Path) -> Result<Self, SandboxError> {
        let temp = TempDirs::inside(parent)?;
        Ok(self.with(|config| {
            config.rules.writable.retain(|it| it != self.temp_dir());
            config.rules.writable.push(temp.path().to_owned());
            config.temp = Arc::new(temp);
        }))
    }

    /// Returns a copy whose configuration `change` has changed.
    fn with(&self, change: impl FnOnce(&mut SandboxConfig)) -> Self {
        let mut copy = self.clone();
        change(&mut copy.config);
        copy
    }
}

/// Asking what a sandbox allows, and how its processes see files.
impl Sandbox {
    /// Returns the means of confinement.
    pub fn tier(&self) -> &Tier {
        &self.config.tier
    }

    /// Returns the interrupt that ends the sandbox's processes.
    pub fn interrupt(&self) -> &Interrupt {
        &self.interrupt
    }

    /// Whether the mode is `strict`.
    pub fn is_strict(&self) -> bool {
        self.config.is_strict
    }

    /// Returns the paths that have been allowed for writing, as they were given.
    pub fn writable(&self) -> &[PathBuf] {
        &self.config.rules.writable
    }

    /// Returns the processes' `TMPDIR`. It is removed with the last copy of this sandbox.
    pub fn temp_dir(&self) -> &Path {
        self.config.temp.path()
    }

    /// Whether a copy of the user's checkout is shown at the checkout's own path. It is not where a
    /// socket is allowed, since a daemon such as Docker would take that path for the user's files.
    pub fn mounts_copies(&self) -> bool {
        self.tier().has_mounts() && self.config.rules.sockets.is_empty()
    }

    /// Returns where the host finds a file that processes, or the workflow, name by `path`.
    pub fn host_path(&self, path: &Path) -> PathBuf {
        match &self.config.rules.view {
            Some(view) => view.in_copy(path),
            None => path.to_owned(),
        }
    }

    /// Returns the path by which processes know a file of the host's, or of the user's checkout.
    pub fn visible_path(&self, path: &Path) -> PathBuf {
        self.config.visible_path(path)
    }

    /// Rewrites `text` so that the user's checkout has the path that processes know it by.
    pub fn translate(&self, text: &str) -> String {
        match self.config.rules.unmounted_view() {
            Some(view) => view.translate(text.as_ref()).display().to_string(),
            None => text.to_owned(),
        }
    }

    /// Whether a rule hides a part of `directory` that holds `file`, whatever the tier can enforce.
    /// `file` is a path from there with no link in it.
    pub fn hides_within(&self, directory: &Path, file: &Path) -> bool {
        // Some file systems take no notice of case.
        let lower = |path: &Path| PathBuf::from(path.as_os_str().to_ascii_lowercase());
        let directory = paths::real_path(directory);
        self.config.rules.hidden.iter().any(|hidden| {
            let hidden = self.host_path(&paths::real_path(hidden));
            let part = hidden.strip_prefix(&directory);
            part.is_ok_and(|part| part != "" && lower(file).starts_with(lower(part)))
        })
    }

    /// Returns the real paths of what processes cannot leave changed.
    pub fn protected_paths(&self) -> Vec<PathBuf> {
        if self.config.tier == Tier::Off {
            return Vec::new();
        }
        self.paths_to_protect()
    }

    /// Returns the real paths that are to be protected, even if the sandbox is off.
    pub fn paths_to_protect(&self) -> Vec<PathBuf> {
        let groups = self.config.rules.resolved().protected;
        groups.into_iter().flatten().map(|it| it.path).collect()
    }

    /// Whether processes may connect to `host`.
    pub fn may_reach(&self, host: &Host) -> bool {
        let allowed = self.config.rules.hosts.as_ref();
        allowed.is_none_or(|hosts| hosts.iter().any(|it| it.covers(host)))
    }

    /// Returns the names of the secret variables that processes do not get.
    pub fn withheld_variables(&self) -> Vec<String> {
        self.config.withheld_variables()
    }

    /// Returns the paths in the user's settings that do not exist, or name an unset variable.
    pub fn missing_paths(&self) -> impl Iterator<Item = &PathBuf> {
        let config = &self.config;
        let is_missing = |path: &&PathBuf| {
            !path.exists()
                && !config.wanted_dirs.contains(path)
                && !config.rules.is_in_work_tree(path)
        };
        let named = config.rules.unprotected.iter().chain(&config.rules.sockets);
        named.filter(is_missing).chain(&config.unexpanded)
    }

    /// Assesses each of the sandbox's guarantees on this machine.
    pub fn guarantees(&self) -> Vec<Guarantee> {
        let rules = self.config.effective_rules().resolved();
        guarantees::assess(self.tier(), &self.config.kernel, &rules)
    }

    /// Describes what ordinary tools can do on other machines, and cannot in this sandbox.
    pub fn shortcomings(&self) -> Vec<String> {
        let rules = self.config.effective_rules();
        guarantees::shortcomings(self.tier(), &self.config.kernel, &rules)
    }

    /// Returns a paragraph that tells an agent about its sandbox, or `None` if nothing is confined.
    pub fn briefing(&self) -> Option<String> {
        let is_confined = self.tier().confines();
        is_confined.then(|| briefing::of(&self.config.effective_rules()))
    }

    /// Refuses a machine that has no sandbox, and a strict sandbox in which a guarantee does not
    /// hold.
    pub fn check_strength(&self) -> Result<(), SandboxError> {
        let tier = self.tier();
        if *tier == Tier::Unavailable {
            let mut hint = tier.hint().unwrap_or_default();
            if cfg!(target_os = "linux") {
                hint = format!("{hint} {}", self.config.kernel.landlock_hint());
            }
            return Err(SandboxError::Unavailable { hint });
        }
        if !self.is_strict() {
            return Ok(());
        }
        let mut gaps = String::new();
        for guarantee in self.guarantees().iter().filter(|it| !it.holds) {
            gaps += &format!("\n  {}: {}", guarantee.name, guarantee.detail);
        }
        if gaps.is_empty() {
            return Ok(());
        }
        let hint = tier.hint();
        let hint = hint.unwrap_or("Change the sandbox's settings.".to_owned());
        let tier = tier.to_string();
        Err(SandboxError::GuaranteesNotMet { tier, gaps, hint })
    }

    /// Refuses the files that the host is to read for an agent, if one leads to a secret.
    pub fn check_sources(
        &self,
        paths: impl IntoIterator<Item = PathBuf>,
    ) -> Result<(), SandboxError> {
        if self.config.tier == Tier::Off {
            return Ok(());
        }
        let rules = self.config.effective_rules().resolved();
        for path in paths {
            let Ok(target) = path.canonicalize() else {
                continue;
            };
            let is_hidden = rules.hiding(&target).is_some() && !rules.is_in_work_tree(&target);
            if is_hidden || target.starts_with("/proc") {
                let hint = messages::allow("read", &target.to_string_lossy());
                return Err(SandboxError::HiddenSource { path, target, hint });
            }
        }
        Ok(())
    }
}

/// Reporting what a sandbox has refused.
impl Sandbox {
    /// Adds an incident to the log, for the run to take.
    pub fn report(&self, incident: &Diagnostic) {
        self.config.incidents.add(incident);
    }

    /// Reports each withheld variable that the output of a failed command names.
    pub fn note_failure(&self, output: &str) {
        let words = Vec::from_iter(output.split(|it: char| !it.is_alphanumeric() && it != '_'));
        for name in self.withheld_variables() {
            if words.contains(&name.as_str()) {
                self.report(&messages::withheld_variable(&name));
            }
        }
    }

    /// Returns what the sandbox has refused, if that is plainly why a command failed with `output`.
    pub(crate) fn denial_in(&self, output: &str, directory: &Path) -> Option<Diagnostic> {
        let config = &self.config;
        if !config.tier.confines() {
            return None;
        }
        let spec = config.spec(config.tier.clone(), &config.effective_rules());
        output
            .lines()
            .find_map(|line| denials::explain(&spec, directory, line))
            .or_else(|| config.incidents.host_refused_in(output))
    }

    /// Returns a refusal that a failed command's output shows, even if it names no path.
    pub(crate) fn likely_denial_in(&self, output: &str) -> Option<Diagnostic> {
        denials::unexplained(output).filter(|_| self.tier().confines())
    }
}

impl Incidents for Sandbox {
    fn take(&self) -> Vec<Diagnostic> {
        self.config.incidents.take()
    }
}
