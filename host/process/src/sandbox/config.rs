//! A sandbox's configuration, and how it turns a command into a launch.
//!
//! The configuration holds what the user and the callers have allowed. A launch adds all that
//! depends on this machine and this moment, such as which paths exist.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ralph_model::{SandboxMode, SandboxSettings, digest};

use super::allowlist::{Allowlist, toolchains};
use super::caches::Caches;
use super::environment::{self, EnvChange, set, trusted_path};
use super::incidents::IncidentLog;
use super::rules::SandboxRules;
use super::spec::SandboxSpec;
use super::temp::TempDirs;
use super::tier::{Kernel, SocketGuard, Tier};
use super::{secret_paths, selection, shared_tmp};
use crate::command::Command;
use crate::error::SandboxError;
use crate::launch::Launch;
use crate::paths::{self, Resolver, TMP, expand, is_too_wide, real_path};
use crate::scratch;

/// All that decides how a sandbox's processes are confined.
#[derive(Debug, Clone)]
pub(super) struct SandboxConfig {
    /// The means of enforcement.
    pub tier: Tier,
    /// The kernel's sandboxing features.
    pub kernel: Kernel,
    /// Whether the mode is `strict`.
    pub is_strict: bool,
    /// Whether the host, and not the user, has turned the sandbox off.
    pub is_unconfined: bool,
    /// The rules so far, not yet resolved.
    pub rules: SandboxRules,
    /// Patterns for the secret variables that are passed on.
    pub passed_variables: Vec<String>,
    /// The variables that hold plugins' keys, which no pattern passes on.
    key_variables: Vec<String>,
    /// The package caches.
    pub caches: Arc<Caches>,
    /// The top of the user's checkout.
    checkout: PathBuf,
    /// What work on the checkout needs from the home directory. All copies share it.
    allowlist: Arc<OnceLock<Allowlist>>,
    /// Writable directories to create if they are missing.
    pub wanted_dirs: Vec<PathBuf>,
    /// Paths in the settings that begin with a variable which is not set.
    pub unexpanded: Vec<PathBuf>,
    /// Variables to set for every process, such as a login or a redirected directory.
    pub env: Vec<EnvChange>,
    /// Ralph's own directory.
    pub ralph_home: PathBuf,
    /// Where to report what was refused or undone.
    pub incidents: IncidentLog,
    /// The processes' temporary directories.
    pub temp: Arc<TempDirs>,
}

impl SandboxConfig {
    /// Chooses a tier, and applies the user's settings for work on `project`.
    pub(super) fn new(
        settings: &SandboxSettings,
        ralph_home: &Path,
        project: &Path,
    ) -> Result<Self, SandboxError> {
        let repository = project.ancestors().find(|it| it.join(".git").exists());
        let checkout = repository.unwrap_or(project);
        let (tier, kernel) = selection::choose(settings, checkout, ralph_home)?;
        let temp = TempDirs::inside(&std::env::temp_dir())?;
        scratch::sweep(ralph_home);

        let is_strict = settings.mode == SandboxMode::Strict;
        let project_id = &digest(project.as_os_str().as_encoded_bytes())[..16];
        let own_caches = ralph_home.join("sandbox/caches").join(project_id);
        let caches = if is_strict {
            Caches::isolated(own_caches, project)
        } else {
            Caches::shared(own_caches, project)
        };
        let locate = |path: &PathBuf| Some(paths::join(project, &expand(path)?));
        let locate_all = |paths: &[PathBuf]| Vec::from_iter(paths.iter().filter_map(locate));
        let mut rules = SandboxRules {
            writable: [locate_all(&settings.write), caches.paths()].concat(),
            readable: locate_all(&settings.read),
            hidden: [secret_paths::usual(), locate_all(&settings.hide)].concat(),
            sockets: locate_all(&settings.sockets),
            unprotected: locate_all(&settings.write),
            hosts: settings.network.clone(),
            work_tree: Some(checkout.to_owned()),
            ..SandboxRules::default()
        };
        rules.writable.push(temp.path().to_owned());
        rules.hidden.push(ralph_home.to_owned());
        let has_final_slash = |path: &&PathBuf| path.to_string_lossy().ends_with('/');
        let wanted_dirs = settings.write.iter().filter(has_final_slash);
        let unexpanded = settings.paths().filter(|it| expand(it).is_none());
        Ok(Self {
            tier,
            kernel,
            is_strict,
            is_unconfined: false,
            rules,
            passed_variables: settings.env.clone(),
            key_variables: settings.keys.clone(),
            caches: Arc::new(caches),
            checkout: checkout.to_owned(),
            allowlist: Arc::default(),
            wanted_dirs: wanted_dirs.filter_map(locate).collect(),
            unexpanded: unexpanded.cloned().collect(),
            env: Vec::new(),
            ralph_home: ralph_home.to_owned(),
            incidents: IncidentLog(ralph_home.join("sandbox/incidents").join(project_id)),
            temp: Arc::new(temp),
        })
    }

    /// Returns the rules with what this machine adds to them: the closed home directory, and
    /// `/tmp`.
    pub(super) fn effective_rules(&self) -> SandboxRules {
        let mut rules = self.rules.clone();
        if !self.tier.confines() {
            return rules;
        }
        // A home directory that lies in a writable directory or in the checkout cannot be closed.
        let mut resolver = Resolver::default();
        let mut is_in_reach = |home: &PathBuf| {
            let mut roots = self.rules.writable.iter().chain(self.rules.original());
            roots.any(|root| home.starts_with(resolver.resolve(root).real))
        };
        let user_home = std::env::home_dir().map(|it| real_path(&it));
        rules.user_home = user_home.filter(|it| !is_in_reach(it));
        rules.closed.extend(rules.user_home.clone());
        rules.closed.extend(expand("$XDG_RUNTIME_DIR".as_ref()));
        let work_tree = rules.work_tree.clone();
        rules.needed.extend(work_tree.filter(|it| !is_too_wide(it)));
        let allowlist = self.allowlist.get_or_init(|| Allowlist::of(&self.checkout));
        allowlist.apply(&mut rules);
        if self.tier.has_mounts() {
            shared_tmp::make_private(&mut rules, self.temp.private_tmp());
        } else if shared_tmp::obstacle(&rules).is_none() {
            rules.writable.push(TMP.clone());
        }
        rules
    }

    /// Returns the path by which processes know a file of the host's, or of the user's checkout.
    pub(super) fn visible_path(&self, path: &Path) -> PathBuf {
        match &self.rules.view {
            Some(view) if self.rules.mounts_copy => view.in_original(path),
            Some(view) => view.in_copy(path),
            None => path.to_owned(),
        }
    }

    /// Returns the names of the secret variables that processes do not get.
    pub(super) fn withheld_variables(&self) -> Vec<String> {
        let mut names = match self.tier {
            Tier::Off => Vec::new(),
            _ => environment::withheld(&self.passed_variables),
        };
        for name in &self.key_variables {
            let is_passed = self.is_unconfined || self.passed_variables.contains(name);
            if !is_passed && !names.contains(name) && std::env::var_os(name).is_some() {
                names.push(name.clone());
            }
        }
        names
    }

    /// Decides a command's directory, variables and sandbox.
    pub(super) fn launch(&self, command: &Command) -> Launch {
        let is_inert = command.is_inert();
        let unmounted = self.rules.unmounted_view().filter(|_| !is_inert);
        let translate = |text: &OsString| unmounted.map_or(text.clone(), |it| it.translate(text));
        let directory = if command.is_plumbing {
            command.directory.clone()
        } else {
            self.visible_path(&command.directory)
        };
        let mut env = unmounted.map(|view| view.variables()).unwrap_or_default();
        env.extend(environment::common(&directory, self.temp.path()));
        if is_inert || self.is_unconfined {
            let trees = Vec::from_iter(self.rules.checkouts().map(PathBuf::as_path));
            env.extend(trusted_path(&trees).map(|it| set("PATH", it)));
        }
        for name in self.withheld_variables() {
            env.push((name.into(), None));
        }
        self.temp.make();
        let spec = match self.tier {
            Tier::Off => self.spec_when_off(),
            _ if is_inert => Some(self.spec_for_plumbing()),
            _ => Some(self.spec_for(command, &mut env)),
        };
        if command.has_terminal {
            env.push(set("TERM", "xterm-256color"));
        }
        env.extend_from_slice(&self.env);
        for (name, value) in &command.env {
            env.push((name.clone(), value.as_ref().map(translate)));
        }
        Launch {
            program: translate(&command.program),
            args: command.args.iter().map(translate).collect(),
            directory: directory.into(),
            env,
            has_terminal: command.has_terminal,
            spec,
        }
    }

    /// Returns a spec that only restores what an agent changes for one run, if there is any of
    /// that.
    fn spec_when_off(&self) -> Option<SandboxSpec> {
        let mut protected = self.rules.protected.clone();
        protected.retain(|group| group.iter().all(|it| it.is_transient));
        let rules = SandboxRules {
            protected,
            writable: self.rules.writable.clone(),
            ..SandboxRules::default()
        };
        Some(self.spec(Tier::Off, &rules)).filter(|it| !it.rules.protected.is_empty())
    }

    /// Returns a spec that confines only writes and the network. The rest takes longer to set up
    /// than most of git's commands take to run.
    fn spec_for_plumbing(&self) -> SandboxSpec {
        let tier = match self.kernel.landlock_abi {
            0 => self.tier.clone(),
            _ => Tier::Landlock,
        };
        let rules = SandboxRules {
            writable: self.rules.writable.clone(),
            hosts: self.rules.hosts.clone(),
            ..SandboxRules::default()
        };
        let mut spec = self.spec(tier, &rules);
        // Plumbing has no supervisor to run a socket broker in.
        if spec.kernel.sockets != SocketGuard::Kernel {
            spec.kernel.sockets = SocketGuard::Refusal;
        }
        spec
    }

    /// Returns the full spec for a command. It also creates the directories that the rules name,
    /// and adds the variables that go with them to `env`.
    fn spec_for(&self, command: &Command, env: &mut Vec<EnvChange>) -> SandboxSpec {
        let has_mounts = self.tier.has_mounts();
        let mut rules = self.effective_rules();
        let program = Path::new(&command.program);
        if program.is_absolute() {
            rules.needed.extend(toolchains::of_program(program));
        }
        if self.tier.confines() {
            for directory in &self.wanted_dirs {
                if let Err(error) = fs_err::create_dir_all(directory) {
                    tracing::warn!(%error, "a directory in the sandbox's settings cannot be made");
                }
            }
            if !has_mounts {
                env.extend(toolchains::pinned_variables());
            }
            env.extend(self.caches.prepare(&mut rules, has_mounts));
            env.extend(environment::without_git_headers());
            let has_tmp = has_mounts || (self.tier == Tier::Landlock && rules.may_write(&TMP));
            let mut temporary = environment::for_temporary_files(self.temp.path(), has_tmp);
            // That variable may be the way to a socket that the user has allowed.
            temporary.retain(|(name, _)| name != "XDG_RUNTIME_DIR" || rules.sockets.is_empty());
            env.extend(temporary);
        }
        self.spec(self.tier.clone(), &rules)
    }

    /// Resolves `rules`, and packs them with all else that a supervisor needs to enforce them.
    pub(super) fn spec(&self, tier: Tier, rules: &SandboxRules) -> SandboxSpec {
        SandboxSpec {
            tier,
            kernel: self.kernel.clone(),
            rules: rules.resolved(),
            ralph_home: self.ralph_home.clone(),
            incidents: self.incidents.clone(),
        }
    }
}
