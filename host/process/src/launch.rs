//! A process that is ready to start: its arguments, environment and sandbox are all decided.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::sandbox::environment::EnvChange;
use crate::sandbox::proxy;
use crate::sandbox::spec::SandboxSpec;

/// Everything needed to start a process, in a form that can be sent to a supervisor as JSON.
///
/// Outside Linux, an upgrade during a run can make that supervisor a newer `ralph`. So the
/// serialised names, here and in the fields' types, have to stay as they are.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Launch {
    /// The program's name or path. Like the other words, it need not be UTF-8.
    pub program: OsString,
    /// The arguments after the program.
    pub args: Vec<OsString>,
    /// The working directory, as the process sees it.
    #[serde(rename = "folder")]
    pub directory: OsString,
    /// Changes to the environment, in order.
    pub env: Vec<EnvChange>,
    /// Whether standard input is a terminal that is to become the controlling one.
    pub has_terminal: bool,
    /// The sandbox. `None` if it is off and no file has to be restored.
    #[serde(rename = "fence")]
    pub spec: Option<SandboxSpec>,
}

impl Launch {
    /// Returns the sandbox, if its tier confines the process.
    pub(crate) fn confinement(&self) -> Option<&SandboxSpec> {
        self.spec.as_ref().filter(|spec| spec.tier.confines())
    }

    /// Whether the process runs inside bubblewrap.
    pub(crate) fn uses_bubblewrap(&self) -> bool {
        self.spec
            .as_ref()
            .is_some_and(|spec| spec.tier.has_mounts())
    }

    /// Builds the command, after the words of `wrapper`. The caller still has to confine it.
    #[expect(clippy::disallowed_methods, reason = "programs start only here")]
    pub(crate) fn unconfined_command(
        &self,
        wrapper: Vec<OsString>,
        proxy_port: Option<u16>,
    ) -> Command {
        let words = [wrapper, vec![self.program.clone()], self.args.clone()].concat();
        let mut command = Command::new(&words[0]);
        detach(command.args(&words[1..]).current_dir(&self.directory));
        if self.has_terminal {
            take_terminal(&mut command);
        }
        let proxy_variables = proxy_port.map(|port| proxy::variables(port, ""));
        for (name, value) in self.env.iter().chain(proxy_variables.iter().flatten()) {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}

/// Starts `command` in a session of its own, which keeps it from the user's terminal and Ctrl-C.
#[expect(unsafe_code, reason = "a new session must begin between fork and exec")]
pub(crate) fn detach(command: &mut Command) -> &mut Command {
    let detach = || {
        rustix::process::setsid()?;
        die_with_parent()
    };
    // SAFETY: the closure makes system calls only; it neither allocates nor locks.
    unsafe { command.pre_exec(detach) }
}

/// Makes standard input the controlling terminal of `command`.
#[expect(
    unsafe_code,
    reason = "only the leader of a new session can take a terminal"
)]
fn take_terminal(command: &mut Command) {
    // SAFETY: the closure makes one system call; it neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)) };
}

/// Has this process sent TERM when its parent dies, which lets git remove its lock files. Only
/// Linux can. Safe to call between fork and exec.
pub(crate) fn die_with_parent() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::TERM))?;
    Ok(())
}
