//! Applies Landlock, seccomp and the loss of capabilities to a process, between fork and exec.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::broker::{self, SocketBroker, needs_broker};
use super::{landlock, seccomp};
use crate::descriptors;
use crate::launch::Launch;
use crate::sandbox::spec::SandboxSpec;

/// The capabilities that root keeps: enough for a checkout that another user owns, and for
/// unpacking archives.
const KEPT_CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::NET_BIND_SERVICE);

/// Starts the program from a supervisor, without bubblewrap, and a socket broker if it needs one.
#[expect(unsafe_code, reason = "the filter is installed between fork and exec")]
pub(crate) fn start(launch: &Launch, proxy_port: Option<u16>) -> io::Result<Child> {
    let mut command = command(launch, proxy_port)?;
    let Some(spec) = launch.spec.as_ref().filter(|spec| needs_broker(spec)) else {
        return command.spawn();
    };
    let (ours, theirs) = UnixStream::pair()?;
    let hand_over =
        move || descriptors::send(&theirs, &broker::attach()?.each_ref().map(AsFd::as_fd));
    // SAFETY: the closure makes system calls only; it neither allocates nor locks.
    let child = unsafe { command.pre_exec(hand_over) }.spawn()?;
    drop(command);
    // If no broker starts, each of the program's `bind` and `connect` calls fails.
    if let Ok(Some(received)) = descriptors::receive(&ours)
        && let Ok(attached) = received.try_into()
    {
        SocketBroker::start(attached, spec, proxy_port);
    }
    Ok(child)
}

/// Builds the program's command, which confines itself before exec if its tier does.
#[expect(unsafe_code, reason = "the rules are applied between fork and exec")]
pub(super) fn command(launch: &Launch, proxy_port: Option<u16>) -> io::Result<Command> {
    let mut command = launch.unconfined_command(Vec::new(), proxy_port);
    if let Some(spec) = launch.confinement() {
        // SAFETY: the closure makes system calls only; it neither allocates nor locks.
        unsafe { command.pre_exec(restriction(spec, proxy_port)?) };
    }
    Ok(command)
}

/// Prepares the rules, and returns a closure that applies them to the calling process. The closure
/// is safe to call between fork and exec.
#[expect(unsafe_code, reason = "no library closes a range of descriptors")]
pub(super) fn restriction(
    spec: &SandboxSpec,
    proxy_port: Option<u16>,
) -> io::Result<impl Fn() -> io::Result<()> + use<>> {
    let ruleset = landlock::ruleset(spec, proxy_port).map_err(io::Error::other)?;
    let filter = seccomp::filter(spec).map_err(io::Error::other)?;
    Ok(move || {
        rustix::thread::set_no_new_privs(true)?;
        let mut rights = capabilities(None)?;
        rights.permitted &= KEPT_CAPABILITIES;
        (rights.effective, rights.inheritable) = (rights.permitted, CapabilitySet::empty());
        set_capabilities(None, rights)?;
        // SAFETY: it takes no pointer, and closes nothing before exec. A descriptor that `ralph`
        // has inherited could be a socket of the host's.
        unsafe {
            libc::syscall(
                libc::SYS_close_range,
                3,
                u32::MAX,
                libc::CLOSE_RANGE_CLOEXEC,
            )
        };
        ruleset.iter().try_for_each(landlock::restrict_self)?;
        seccompiler::apply_filter(&filter).map_err(|_| io::Error::last_os_error())
    })
}
