//! The one way to start a process.

mod briefing;
mod caches;
mod denials;
mod environment;
mod guarantees;
pub(crate) mod home;
mod incidents;
mod launcher;
mod needs;
mod paths;
pub(crate) mod policy;
pub(crate) mod protect;
pub(crate) mod proxy;
#[cfg(any(test, not(target_os = "linux")))]
pub(crate) mod seatbelt;
mod secret_paths;
pub(crate) mod shared_tmp;
mod temp;
pub(crate) mod tier;
mod view;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ralph_model::ports::Incidents;
use ralph_model::{Channel, Diagnostic, Exit, Host, SandboxMode, SandboxSettings, digest};

pub(crate) use self::environment::{Change, trusted_path};
pub use self::guarantees::Guarantee;
pub(crate) use self::incidents::IncidentLog;
pub use self::needs::without_credentials;
pub use self::paths::{expand, real_path};
pub use self::protect::{Part, Protected, recover_from_crashes, recover_moved, select_keys};
pub use self::tier::Tier;
pub use self::view::{View, replace_dir};

use self::caches::Caches;
use self::denials::DenialScanner;
use self::launcher::Launcher;
use self::needs::Needs;
use self::policy::Policy;
use self::temp::Temp;
use self::tier::{Kernel, SocketGuard};
use crate::command::keep_tail;
use crate::keeper::Line;
use crate::streams::Streams;
use crate::supervise::Process;
use crate::{
    Command, Interrupt, Output, ProcessError, Scratch, Watcher, scratch, supervise, system,
};

/// Runs processes that can do only what they are allowed to.
#[derive(Debug, Clone)]
pub struct Sandbox {
    tier: Tier,
    kernel: Kernel,
    is_strict: bool,
    is_lifted: bool,
    policy: Policy,
    /// Patterns for the secret variables that are passed on.
    variables: Vec<String>,
    caches: Arc<Caches>,
    /// The top of the user's checkout, and what work on it needs from the home directory.
    needs: Arc<(PathBuf, OnceLock<Needs>)>,
    /// Writable directories to make if they are missing.
    wanted_dirs: Vec<PathBuf>,
    /// Paths in the settings that begin with a variable which is not set.
    unexpanded: Vec<PathBuf>,
    /// Variables that name other directories than the user's do.
    redirected: Vec<Change>,
    /// Ralph's own.
    home: PathBuf,
    incidents: IncidentLog,
    temp: Arc<Temp>,
    interrupt: Interrupt,
}

/// What one agent gets beyond any other process.
#[derive(Debug, Default)]
pub struct Access {
    pub state: Vec<PathBuf>,
    pub variables: Vec<String>,
    pub hosts: Vec<Host>,
    /// Files that it changes for one run only.
    pub transient: Vec<Protected>,
    /// Hidden files that it may read, such as a cloud's credentials.
    pub readable: Vec<PathBuf>,
    /// Files that it sees with this content in place of their own.
    pub copies: BTreeMap<PathBuf, String>,
    /// Files in its state of which it may change only a copy, beside its settings.
    pub settings: Vec<Protected>,
    /// Variables that are to name its temporary directory.
    pub temp_variables: Vec<String>,
    /// Variables that hold a login.
    pub env: Vec<(String, String)>,
}

impl Sandbox {
    /// At first it allows a private temporary directory, package caches and what the user has added.
    /// `home` is Ralph's own directory.
    pub fn new(
        settings: &SandboxSettings,
        home: &Path,
        project: &Path,
        interrupt: Interrupt,
    ) -> Result<Self, Diagnostic> {
        let work_tree = project
            .ancestors()
            .find(|it| it.join(".git").exists())
            .unwrap_or(project);
        let kernel = match settings.mode {
            SandboxMode::Off => Kernel::default(),
            _ => system::kernel(&[work_tree, home]),
        };
        let tier = Tier::choose(settings, work_tree, &kernel)?;
        let temp = Temp::inside(&std::env::temp_dir())?;
        scratch::sweep(home);
        let expanded = |paths: &[PathBuf]| -> Vec<_> {
            paths
                .iter()
                .filter_map(|it| expand(it))
                .map(|it| paths::join(project, &it))
                .collect()
        };
        let is_strict = settings.mode == SandboxMode::Strict;
        let name = &digest(project.as_os_str().as_encoded_bytes())[..16];
        let own_caches = home.join("sandbox/caches").join(name);
        let caches = if is_strict {
            Caches::apart(own_caches, project)
        } else {
            Caches::shared(own_caches, project)
        };
        let policy = Policy {
            writable: [
                expanded(&settings.write),
                caches.paths(),
                vec![temp.path().to_owned()],
            ]
            .concat(),
            readable: expanded(&settings.read),
            hidden: [
                secret_paths::usual(),
                expanded(&settings.hide),
                vec![home.to_owned()],
            ]
            .concat(),
            sockets: expanded(&settings.sockets),
            unprotected: expanded(&settings.write),
            hosts: settings.network.clone(),
            work_tree: Some(work_tree.to_owned()),
            ..Policy::default()
        };
        Ok(Self {
            tier,
            kernel,
            needs: Arc::new((work_tree.to_owned(), OnceLock::new())),
            is_strict,
            is_lifted: false,
            policy,
            variables: settings.env.clone(),
            caches: Arc::new(caches),
            wanted_dirs: expanded(&Vec::from_iter(
                settings
                    .write
                    .iter()
                    .filter(|it| it.to_string_lossy().ends_with('/'))
                    .cloned(),
            )),
            unexpanded: settings
                .paths()
                .filter(|it| expand(it).is_none())
                .cloned()
                .collect(),
            redirected: Vec::new(),
            home: home.to_owned(),
            incidents: IncidentLog::at(home.join("sandbox/incidents").join(name)),
            temp: Arc::new(temp),
            interrupt,
        })
    }

    pub fn tier(&self) -> &Tier {
        &self.tier
    }

    pub fn interrupt(&self) -> &Interrupt {
        &self.interrupt
    }

    pub fn writable(&self) -> &[PathBuf] {
        &self.policy.writable
    }

    /// The processes' `TMPDIR`. It goes when the last copy of this sandbox does.
    pub fn temp_dir(&self) -> &Path {
        self.temp.path()
    }

    /// Removes that directory now, for a process that is about to exit without dropping anything.
    pub fn remove_temp_dir(&self) {
        self.temp.remove();
    }

    /// A temporary directory for the host, which its processes cannot reach unless they are allowed to.
    pub fn scratch(&self) -> std::io::Result<Scratch> {
        Scratch::new(&self.home)
    }

    /// A copy whose processes can also write these paths.
    #[must_use]
    pub fn allowing(&self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.with(|it| it.policy.writable.extend(paths.into_iter().map(Into::into)))
    }

    /// A copy whose processes can write a work tree. Nothing in it is hidden, since git would
    /// take a hidden file for a deleted one.
    #[must_use]
    pub fn working_in(&self, root: &Path) -> Self {
        self.allowing([root])
            .with(|it| it.policy.work_tree = Some(root.to_owned()))
    }

    /// A copy whose processes can write only what they could at first, so that in the project
    /// there is nothing to watch, and no edit of the user's to take for theirs.
    #[must_use]
    pub fn only_reading_project(&self) -> Self {
        let kept = [
            self.policy.unprotected.clone(),
            self.caches.paths(),
            vec![self.temp_dir().to_owned()],
        ]
        .concat();
        let (writable, others): (_, Vec<_>) = self
            .policy
            .writable
            .iter()
            .cloned()
            .partition(|it| kept.contains(it));
        self.showing(others)
            .with(|it| it.policy.writable = writable)
    }

    /// A copy whose processes can read these paths, though they lie in a hidden directory.
    #[must_use]
    pub fn showing(&self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.with(|it| it.policy.readable.extend(paths.into_iter().map(Into::into)))
    }

    /// A copy whose processes can read these paths in the closed home directory, unless they are secret.
    #[must_use]
    pub fn needing(&self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.with(|it| it.policy.needed.extend(paths.into_iter().map(Into::into)))
    }

    /// The same for the programs and scripts that a command line of the user's names by their paths.
    #[must_use]
    pub fn needing_programs(&self, words: &[String], directory: &Path) -> Self {
        let paths = words
            .iter()
            .filter(|it| it.contains('/'))
            .map(|it| paths::join(directory, it.as_ref()));
        self.needing(
            paths
                .filter(|it| it.is_file())
                .flat_map(|it| needs::of_program(&it)),
        )
    }

    #[must_use]
    pub fn hiding(&self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.with(|it| it.policy.hidden.extend(paths))
    }

    /// A copy whose processes can read a path that the settings hide, unless it is hidden anyway.
    #[must_use]
    pub fn revealing(&self, path: &Path) -> Self {
        self.with(|it| {
            let index = it.policy.hidden.iter().rposition(|hidden| hidden == path);
            index
                .into_iter()
                .for_each(|index| drop(it.policy.hidden.remove(index)));
            it.policy.needed.push(path.to_owned());
        })
    }

    /// A copy whose processes cannot leave these changed. Runs that protect the same group share
    /// their record of it, so that neither takes what the other's agent has planted for the user's.
    #[must_use]
    pub fn protecting(&self, group: Vec<Protected>) -> Self {
        self.with(|it| it.policy.protected.push(group))
    }

    /// A copy whose processes can change only a copy of these settings of an agent's.
    #[must_use]
    pub fn guarding_settings(&self, settings: Vec<Protected>) -> Self {
        self.with(|it| it.policy.settings.extend(settings))
    }

    #[must_use]
    pub fn for_agent(&self, mut access: Access) -> Self {
        // Whatever a manifest asks for, and whatever a variable in it stands for.
        access.state.retain(|it| {
            !real_path(it).starts_with(&self.home) && !self.home.starts_with(real_path(it))
        });
        self.with(|it| {
            it.policy
                .hidden
                .retain(|hidden| !access.state.iter().any(|own| hidden.starts_with(own)));
            it.policy.writable.extend(access.state);
            it.policy
                .hosts
                .iter_mut()
                .for_each(|hosts| hosts.extend(access.hosts.clone()));
            it.variables.extend(access.variables);
            it.policy.readable.extend(access.readable);
            it.policy.copies.extend(access.copies);
            it.policy.settings.extend(access.settings);
            it.redirected.extend(
                access
                    .env
                    .into_iter()
                    .map(|(name, it)| environment::set(name, it)),
            );
            if self.tier.confines() {
                let temp = |name| environment::set(name, self.temp_dir());
                it.redirected
                    .extend(access.temp_variables.into_iter().map(temp));
                // Of a file that has both kinds of key, a change to a setting is what counts.
                access
                    .transient
                    .retain(|new| it.policy.settings.iter().all(|it| it.path != new.path));
                it.policy.settings.extend(access.transient);
            } else {
                it.policy.protected.push(access.transient);
            }
        })
    }

    /// A copy for a command beside a run, whose incidents are no business of the run's.
    #[must_use]
    pub fn apart_from_runs(&self) -> Self {
        self.with(|it| it.incidents = self.incidents.sibling(&std::process::id().to_string()))
    }

    /// A copy with a temporary directory and a log of incidents that are its own.
    pub fn for_worker(&self, name: &str) -> Result<Self, Diagnostic> {
        let sandbox = self.with_own_temp()?;
        Ok(Self {
            incidents: self.incidents.sibling(name),
            ..sandbox
        })
    }

    /// A copy whose processes do not find the temporary files of this one's.
    pub fn with_own_temp(&self) -> Result<Self, Diagnostic> {
        Ok(self.with_temp(Temp::inside(&std::env::temp_dir())?))
    }

    /// The same, and not even a process that shares `/tmp` finds theirs.
    pub(crate) fn with_hidden_temp(&self, name: &str) -> Result<Self, Diagnostic> {
        let sandbox = self.with_temp(Temp::inside(&scratch::root(&self.home))?);
        Ok(Self {
            incidents: self.incidents.sibling(name),
            ..sandbox
        })
    }

    fn with_temp(&self, temp: Temp) -> Self {
        self.with(|it| {
            it.policy.writable.retain(|it| it != self.temp_dir());
            it.policy.writable.push(temp.path().to_owned());
            it.temp = Arc::new(temp);
        })
    }

    /// Whether a copy of the user's checkout is shown at the checkout's own path. It is not where a
    /// socket is allowed, since a daemon such as Docker would take that path for the user's files.
    pub fn mounts_copies(&self) -> bool {
        matches!(self.tier, Tier::Bubblewrap(_)) && self.policy.sockets.is_empty()
    }

    /// A sandbox for work in a copy of the user's checkout. What the user has allowed in their
    /// checkout it allows in the copy, and the checkout itself is out of reach.
    #[must_use]
    pub fn viewing(&self, view: View) -> Self {
        let moved = self.with(|it| {
            it.policy.mounts_copy = self.mounts_copies();
            let Policy {
                writable,
                readable,
                unprotected,
                hidden,
                ..
            } = &mut it.policy;
            for path in [writable, readable, unprotected, hidden, &mut it.wanted_dirs]
                .into_iter()
                .flatten()
            {
                *path = view.in_copy(path);
            }
            if !it.policy.mounts_copy {
                it.policy.hidden.push(view.original.clone());
                it.policy
                    .readable
                    .extend(view.shared.iter().map(|it| view.original.join(it)));
            }
            it.policy.view = Some(view.clone());
        });
        moved.working_in(&view.copy)
    }

    /// A sandbox whose processes get this directory in place of the one that `variable` names.
    #[must_use]
    pub fn redirecting(&self, variable: &str, directory: PathBuf) -> Self {
        self.with(|it| {
            let usual = std::env::var_os(variable).map(PathBuf::from);
            it.policy
                .writable
                .retain(|path| Some(path) != usual.as_ref());
            it.policy.writable.push(directory.clone());
            it.wanted_dirs.push(directory.clone());
            it.redirected.push(environment::set(variable, directory));
        })
    }

    /// Where the host finds a file that its processes, or the workflow, name by `path`.
    pub fn host_path(&self, path: &Path) -> PathBuf {
        self.policy
            .view
            .as_ref()
            .map_or_else(|| path.to_owned(), |view| view.in_copy(path))
    }

    /// The path by which its processes know a file of the host's, or of the user's checkout.
    pub fn visible_path(&self, path: &Path) -> PathBuf {
        match &self.policy.view {
            Some(view) if self.policy.mounts_copy => view.in_original(path),
            _ => self.host_path(path),
        }
    }

    /// A text for its processes, in which the user's checkout has the path that they know it by.
    pub fn translate(&self, text: &str) -> String {
        let view = self
            .policy
            .view
            .as_ref()
            .filter(|_| !self.policy.mounts_copy);
        view.map_or_else(
            || text.to_owned(),
            |it| it.translate(text.as_ref()).display().to_string(),
        )
    }

    /// A copy that confines nothing. Only for a command that no agent can have influenced.
    #[must_use]
    pub fn unconfined(&self) -> Self {
        self.with(|it| (it.tier, it.is_lifted) = (Tier::Off, true))
    }

    /// What a failed command's output shows to have been refused, even if it names no path.
    pub(crate) fn suspect(&self, output: &str) -> Option<Diagnostic> {
        denials::unexplained(output).filter(|_| self.tier.confines())
    }

    fn launcher(&self) -> Launcher<'_> {
        Launcher { sandbox: self }
    }

    fn with(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut copy = self.clone();
        change(&mut copy);
        copy
    }

    /// The real paths of what its processes cannot leave changed.
    pub fn protected_paths(&self) -> Vec<PathBuf> {
        let groups = self
            .policy
            .resolved()
            .protected
            .into_iter()
            .filter(|_| self.tier != Tier::Off);
        groups.flatten().map(|it| it.path).collect()
    }

    /// Whether its processes may talk to this host.
    pub fn may_reach(&self, host: &Host) -> bool {
        self.policy
            .hosts
            .as_ref()
            .is_none_or(|hosts| hosts.iter().any(|it| it.covers(host)))
    }

    pub fn is_strict(&self) -> bool {
        self.is_strict
    }

    /// Refuses a file that the host is to read for an agent, if it leads to a secret.
    pub fn check_sources(
        &self,
        paths: impl IntoIterator<Item = PathBuf>,
    ) -> Result<(), Diagnostic> {
        let policy = self.launcher().whole_policy().resolved();
        let is_secret = |real: &Path| {
            real.starts_with("/proc")
                || (policy.hiding(real).is_some()
                    && !policy::is_under(real, policy.work_tree.as_slice()))
        };
        match paths
            .into_iter()
            .filter(|_| self.tier != Tier::Off)
            .find(|it| it.canonicalize().is_ok_and(|real| is_secret(&real)))
        {
            Some(path) => Err(denials::secret_source(&path)),
            None => Ok(()),
        }
    }

    pub fn report(&self, incident: &Diagnostic) {
        self.incidents.add(incident);
    }

    pub fn guarantees(&self) -> Vec<Guarantee> {
        guarantees::assess(
            &self.tier,
            &self.kernel,
            &self.launcher().whole_policy().resolved(),
        )
    }

    /// What ordinary tools can do on other machines, and cannot in this sandbox.
    pub fn shortcomings(&self) -> Vec<String> {
        let mut found = Vec::new();
        if self.tier.confines()
            && self.kernel.sockets == SocketGuard::Refusal
            && self.policy.sockets.is_empty()
        {
            found.push("this machine cannot tell the sandbox's Unix sockets from others, so none can be made; `sandbox.sockets = [\"/\"]` allows them all".to_owned());
        }
        let policy = self.launcher().whole_policy();
        if matches!(self.tier, Tier::Landlock | Tier::Seatbelt)
            && !policy.may_write(&shared_tmp::TMP)
        {
            let obstacle = shared_tmp::obstacle(&policy).unwrap_or_default();
            found.push(format!(
                "`/tmp` is read-only, since `{}` lies in it; `TMPDIR` can be written",
                obstacle.display()
            ));
        }
        found
    }

    /// Tells an agent in a few lines what is different here. `None` if nothing is confined.
    pub fn briefing(&self) -> Option<String> {
        self.tier
            .confines()
            .then(|| briefing::of(&self.launcher().whole_policy()))
    }

    /// Those in the user's settings that stand for nothing.
    pub fn missing_paths(&self) -> impl Iterator<Item = &PathBuf> {
        let Policy {
            unprotected,
            sockets,
            work_tree,
            ..
        } = &self.policy;
        let is_missing = |path: &&PathBuf| {
            !path.exists()
                && !self.wanted_dirs.contains(path)
                && !policy::is_under(path, work_tree.as_slice())
        };
        unprotected
            .iter()
            .chain(sockets)
            .filter(is_missing)
            .chain(&self.unexpanded)
    }

    /// Refuses a machine that has no sandbox, and a strict sandbox in which a guarantee does not hold.
    pub fn check_strength(&self) -> Result<(), Diagnostic> {
        if self.tier == Tier::Unavailable {
            let landlock =
                cfg!(target_os = "linux").then(|| format!("{} ", self.kernel.landlock_hint()));
            return Err(Diagnostic::new(
                "this machine has no sandbox, so agents could do whatever you can",
                format!(
                    "{} {}In a container or a machine that you can lose, `--sandbox off` runs without one.",
                    self.tier.hint().unwrap_or_default(),
                    landlock.unwrap_or_default()
                ),
            ));
        }
        if self.is_strict {
            guarantees::require_all(&self.tier, &self.guarantees())
        } else {
            Ok(())
        }
    }

    /// The secret variables that its processes do not get.
    pub fn withheld_variables(&self) -> Vec<String> {
        if self.tier == Tier::Off {
            Vec::new()
        } else {
            environment::withheld(&self.variables)
        }
    }

    /// Undoes now what a process that has not been seen out yet has done to protected files.
    pub fn restore_protected(&self) -> std::io::Result<()> {
        protect::restore_now(&self.launcher().fence(self.tier.clone(), &self.policy))
    }

    /// Runs a command to its end. When it ends, so does everything that it has started.
    pub fn run(&self, command: &Command, watcher: &mut dyn Watcher) -> Result<Exit, ProcessError> {
        if self.tier == Tier::Unavailable && !command.is_plumbing {
            self.check_strength().map_err(ralph_model::Halt::from)?;
        }
        let launch = self.launcher().launch(command);
        let (streams, ends) = Streams::open(command)?;
        let is_wrapped = launch
            .fence
            .as_ref()
            .is_some_and(|it| matches!(it.tier, Tier::Bubblewrap(_)));
        let started = match command.is_inert() && !is_wrapped {
            true => system::spawn(&launch, ends).map(Process::Bare),
            false => Line::open(&launch, ends).map(Process::Kept),
        };
        let process = started.map_err(|source| ProcessError::Start {
            program: command.name(),
            source,
        })?;

        let Some(fence) = launch
            .fence
            .filter(|it| it.tier.confines() && !command.is_plumbing)
        else {
            return supervise::supervise(process, streams, command, &self.interrupt, watcher);
        };
        let mut scanner = DenialScanner::new(&fence, &command.directory, watcher);
        let exit = supervise::supervise(process, streams, command, &self.interrupt, &mut scanner);
        scanner.finish();
        exit
    }

    /// Runs a command whose standard output fits in memory.
    pub fn output(&self, command: &Command) -> Result<Output, ProcessError> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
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

    /// For the end of the output of a command that has failed: reports each withheld variable
    /// that it names.
    pub fn note_failure(&self, output: &str) {
        let words: Vec<_> = output
            .split(|it: char| !it.is_alphanumeric() && it != '_')
            .collect();
        for name in self
            .withheld_variables()
            .iter()
            .filter(|it| words.contains(&it.as_str()))
        {
            self.incidents.add(&denials::withheld_variable(name));
        }
    }

    /// What the sandbox has refused, if that is plainly why a command failed with this output.
    pub(crate) fn blame(&self, output: &str, directory: &Path) -> Option<Diagnostic> {
        let fence = self.tier.confines().then(|| {
            self.launcher()
                .fence(self.tier.clone(), &self.launcher().whole_policy())
        })?;
        let refused_host = || {
            self.incidents
                .peek()
                .into_iter()
                .rfind(|it| denials::is_host_refused_in(it, output))
        };
        output
            .lines()
            .find_map(|line| denials::explain(&fence, directory, line))
            .or_else(refused_host)
    }
}

impl Incidents for Sandbox {
    fn take(&self) -> Vec<Diagnostic> {
        self.incidents.take()
    }
}
