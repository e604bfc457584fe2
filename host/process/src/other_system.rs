//! The counterpart of `linux/` for other systems. Among those, only macOS has a sandbox.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Child, Command};

use rustix::process::Pid;

use crate::launch::Launch;
use crate::sandbox::rules::SandboxRules;
use crate::sandbox::seatbelt;
use crate::sandbox::tier::{Kernel, Tier};

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// The failure of `sandbox-exec`, as inside another Seatbelt sandbox. Its text is a hint.
#[derive(Debug, thiserror::Error)]
#[error(
    "`sandbox-exec` does not work here. Start `ralph` outside any other sandbox, or in a container."
)]
pub(crate) struct ProbeError;

/// Returns the kernel's sandboxing features, which only Linux has.
pub(crate) fn kernel(_: &[&Path]) -> Kernel {
    Kernel::default()
}

/// Returns the Seatbelt tier, if `sandbox-exec` can run a program.
#[expect(clippy::disallowed_methods, reason = "this is the sandbox's own probe")]
pub(crate) fn strongest(_: &Path, _: bool) -> Result<Tier, ProbeError> {
    let mut command = Command::new(SANDBOX_EXEC);
    command.args(seatbelt::arguments(&SandboxRules::default()));
    match command.arg("/usr/bin/true").output() {
        Ok(output) if output.status.success() => Ok(Tier::Seatbelt),
        _ => Err(ProbeError),
    }
}

/// Returns why the strongest tier does not work, if it does not.
pub(crate) fn probe_error() -> Option<ProbeError> {
    strongest("/".as_ref(), /* needs_own_network */ false).err()
}

/// Starts the program from a supervisor.
pub(crate) fn start(launch: &Launch, proxy_port: Option<u16>) -> io::Result<Child> {
    command(launch, proxy_port).spawn()
}

/// Starts the program with no supervisor.
pub(crate) fn spawn(launch: &Launch, [stdin, stdout, stderr]: [OwnedFd; 3]) -> io::Result<Pid> {
    let mut command = command(launch, None);
    let child = command.stdin(stdin).stdout(stdout).stderr(stderr).spawn();
    child.map(|it| Pid::from_child(&it))
}

/// Builds the command, under `sandbox-exec` if the launch is confined.
fn command(launch: &Launch, proxy_port: Option<u16>) -> Command {
    let mut wrapper = Vec::new();
    if let Some(spec) = launch.confinement() {
        wrapper.push(OsString::from(SANDBOX_EXEC));
        wrapper.extend(seatbelt::arguments(&spec.rules));
    }
    launch.unconfined_command(wrapper, proxy_port)
}

/// Returns zero, since only Linux tells how much a process has received.
pub(crate) fn bytes_received(_: impl Iterator<Item = Pid>) -> u64 {
    0
}
