//! Turns a sandbox and a command into a launch, in which everything is settled.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::environment::{self, Change, trusted_path};
use super::needs::{self, Needs};
use super::paths::{expand, real_path};
use super::policy::Policy;
use super::tier::SocketGuard;
use super::{Sandbox, Tier, shared_tmp};
use crate::Command;
use crate::launch::{Fence, Launch};

/// Adds to what a sandbox allows all that depends on this machine and this moment.
pub(super) struct Launcher<'a> {
    pub sandbox: &'a Sandbox,
}

impl Launcher<'_> {
    /// The policy with what this machine adds to it: the closed home directory, and `/tmp`.
    pub(super) fn whole_policy(&self) -> Policy {
        let mut policy = self.sandbox.policy.clone();
        if !self.sandbox.tier.confines() {
            return policy;
        }
        let original = policy.view.as_ref().map(|view| &view.original);
        let is_in_reach = |home: &PathBuf| {
            policy
                .writable
                .iter()
                .chain(original)
                .any(|it| home.starts_with(real_path(it)))
        };
        policy.user_home = std::env::home_dir()
            .map(|it| real_path(&it))
            .filter(|it| !is_in_reach(it));
        policy.closed.extend(
            policy
                .user_home
                .clone()
                .into_iter()
                .chain(expand("$XDG_RUNTIME_DIR".as_ref())),
        );
        policy.needed.extend(
            policy
                .work_tree
                .clone()
                .filter(|it| !needs::is_too_wide(it)),
        );
        let (checkout, needs) = &*self.sandbox.needs;
        needs.get_or_init(|| Needs::of(checkout)).apply(&mut policy);
        if let Tier::Bubblewrap(_) = self.sandbox.tier {
            shared_tmp::make_private(&mut policy, self.sandbox.temp.in_place_of_tmp());
        } else if shared_tmp::obstacle(&policy).is_none() {
            policy.writable.push(shared_tmp::TMP.clone());
        }
        policy
    }

    /// The command with its directory, its variables and its fence.
    pub(super) fn launch(&self, command: &Command) -> Launch {
        let is_inert = command.is_inert();
        let view = self.sandbox.policy.view.as_ref();
        let unmounted = view.filter(|_| !self.sandbox.policy.mounts_copy && !is_inert);
        let translate = |text: &OsString| unmounted.map_or(text.clone(), |it| it.translate(text));
        let directory = if command.is_plumbing {
            command.directory.clone()
        } else {
            self.sandbox.visible_path(&command.directory)
        };
        let mut env: Vec<Change> = unmounted.iter().flat_map(|it| it.variables()).collect();
        env.extend(environment::common(&directory, self.sandbox.temp_dir()));
        if is_inert || self.sandbox.is_lifted {
            let trees = self
                .sandbox
                .policy
                .work_tree
                .iter()
                .chain(view.map(|it| &it.original));
            let trees: Vec<&Path> = trees.map(AsRef::as_ref).collect();
            env.extend(trusted_path(&trees).map(|it| environment::set("PATH", it)));
        }
        env.extend(
            self.sandbox
                .withheld_variables()
                .into_iter()
                .map(|name| (name.into(), None)),
        );
        self.sandbox.temp.make();
        let fence = match self.sandbox.tier {
            Tier::Off => self.fence_when_off(),
            _ if is_inert => Some(self.fence_for_plumbing()),
            _ => Some(self.fence_for(command, &mut env)),
        };
        env.extend(
            command
                .has_terminal
                .then(|| environment::set("TERM", "xterm-256color")),
        );
        env.extend(self.sandbox.redirected.clone());
        env.extend(
            command
                .env
                .iter()
                .map(|(name, it)| (name.clone(), it.as_ref().map(translate))),
        );
        Launch {
            program: translate(&command.program),
            args: command.args.iter().map(translate).collect(),
            directory: directory.into(),
            env,
            has_terminal: command.has_terminal,
            fence,
        }
    }

    /// Even then, what an agent changes for one run only is put back.
    fn fence_when_off(&self) -> Option<Fence> {
        let mut protected = self.sandbox.policy.protected.clone();
        protected.retain(|group| group.iter().all(|it| it.is_transient));
        let policy = Policy {
            protected,
            writable: self.sandbox.policy.writable.clone(),
            ..Policy::default()
        };
        Some(self.fence(Tier::Off, &policy)).filter(|it| !it.policy.protected.is_empty())
    }

    /// Only its writes need confining. All the rest takes longer than most of git's commands do.
    fn fence_for_plumbing(&self) -> Fence {
        let tier = if self.sandbox.kernel.landlock_abi > 0 {
            Tier::Landlock
        } else {
            self.sandbox.tier.clone()
        };
        let Policy {
            writable, hosts, ..
        } = &self.sandbox.policy;
        let policy = Policy {
            writable: writable.clone(),
            hosts: hosts.clone(),
            ..Policy::default()
        };
        let mut fence = self.fence(tier, &policy);
        if fence.kernel.sockets != SocketGuard::Kernel {
            fence.kernel.sockets = SocketGuard::Refusal;
        }
        fence
    }

    /// Also makes what its rules hold on to, and adds the variables that go with them.
    fn fence_for(&self, command: &Command, env: &mut Vec<Change>) -> Fence {
        let has_mounts = matches!(self.sandbox.tier, Tier::Bubblewrap(_));
        let mut policy = self.whole_policy();
        let program = Path::new(&command.program);
        policy.needed.extend(
            program
                .is_absolute()
                .then(|| needs::of_program(program))
                .into_iter()
                .flatten(),
        );
        if self.sandbox.tier.confines() {
            self.sandbox
                .wanted_dirs
                .iter()
                .for_each(|it| _ = std::fs::create_dir_all(it));
            env.extend(
                (!has_mounts)
                    .then(needs::pinned_variables)
                    .into_iter()
                    .flatten(),
            );
            env.extend(self.sandbox.caches.prepare(&mut policy, has_mounts));
            env.extend(environment::without_git_headers());
            let has_tmp = has_mounts
                || (self.sandbox.tier == Tier::Landlock && policy.may_write(&shared_tmp::TMP));
            let mut temporary = environment::for_temporary_files(self.sandbox.temp_dir(), has_tmp);
            // It may be the way to a socket that the user has allowed.
            temporary.retain(|(name, _)| name != "XDG_RUNTIME_DIR" || policy.sockets.is_empty());
            env.extend(temporary);
        }
        self.fence(self.sandbox.tier.clone(), &policy)
    }

    /// What a keeper needs in order to enforce a policy in a tier.
    pub(super) fn fence(&self, tier: Tier, policy: &Policy) -> Fence {
        Fence {
            tier,
            kernel: self.sandbox.kernel.clone(),
            policy: policy.resolved(),
            home: self.sandbox.home.clone(),
            incidents: self.sandbox.incidents.clone(),
        }
    }
}
