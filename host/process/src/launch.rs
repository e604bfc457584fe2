//! A process to start, with everything about it settled.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};

use serde::{Deserialize, Serialize};

use crate::sandbox::policy::Policy;
use crate::sandbox::proxy::{self, Proxy};
use crate::sandbox::tier::Kernel;
use crate::sandbox::{Change, IncidentLog};
use crate::{Tier, system};

/// It can be handed to a keeper. Its words are `OsString`s, since those need not be text.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub program: OsString,
    pub args: Vec<OsString>,
    #[serde(rename = "folder")]
    pub directory: OsString,
    /// In order.
    pub env: Vec<Change>,
    /// Its standard input is a terminal, which is to be its own.
    pub has_terminal: bool,
    /// `None` if the sandbox is off.
    pub fence: Option<Fence>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Fence {
    pub tier: Tier,
    pub kernel: Kernel,
    /// Resolved.
    pub policy: Policy,
    /// Ralph's own.
    pub home: PathBuf,
    pub incidents: IncidentLog,
}

impl Launch {
    /// Starts it with this process's own three pipes, and a proxy if it needs one.
    pub(crate) fn start(&self) -> io::Result<Child> {
        let Some(fence) = &self.fence else {
            return self.command()?.spawn();
        };
        if let Tier::Bubblewrap(program) = &fence.tier {
            return system::start_wrapped(program, self, fence);
        }
        let mut proxy_port = None;
        if let Some(hosts) = &fence.policy.hosts {
            let listener = proxy::listen(0)?;
            proxy_port = Some(listener.local_addr()?.port());
            Proxy::new(hosts.clone(), fence.incidents.clone()).serve(listener);
        }
        system::start_supervised(self.command_with(proxy_port)?, fence, proxy_port)
    }

    pub(crate) fn command(&self) -> io::Result<Command> {
        self.command_with(None)
    }

    #[expect(
        clippy::disallowed_methods,
        reason = "this is the one place for other programs"
    )]
    fn command_with(&self, proxy_port: Option<u16>) -> io::Result<Command> {
        let fence = self.fence.as_ref().filter(|it| it.tier.confines());
        let prefix = fence.into_iter().flat_map(system::prefix);
        let words: Vec<_> = prefix.chain([self.program.clone()]).collect();
        let mut process = Command::new(&words[0]);
        detach(
            process
                .args(&words[1..])
                .args(&self.args)
                .current_dir(&self.directory),
        );
        if self.has_terminal {
            take_terminal(&mut process);
        }
        let proxies = proxy_port
            .into_iter()
            .flat_map(|port| proxy::variables(port, ""));
        for (name, value) in self.env.iter().cloned().chain(proxies) {
            match value {
                Some(value) => process.env(name, value),
                None => process.env_remove(name),
            };
        }
        fence.map_or(Ok(()), |fence| {
            system::confine(&mut process, fence, proxy_port)
        })?;
        Ok(process)
    }
}

/// A session of its own keeps it from the terminal, and Ctrl-C from it.
#[expect(unsafe_code, reason = "a new session must begin between fork and exec")]
pub(crate) fn detach(command: &mut Command) -> &mut Command {
    let detach = || {
        rustix::process::setsid()?;
        system::die_with_parent()
    };
    // SAFETY: the closure makes system calls only; it neither allocates nor locks.
    unsafe { command.pre_exec(detach) }
}

#[expect(
    unsafe_code,
    reason = "only the leader of a new session can take a terminal"
)]
fn take_terminal(command: &mut Command) {
    // SAFETY: the closure makes one system call; it neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)) };
}
