//! Confinement on Linux: Landlock and seccomp, inside bubblewrap where that works.

mod bubblewrap;
mod landlock;
mod seccomp;
mod spawn;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

pub(crate) use self::bubblewrap::{enter_if_asked, obstacle, start_wrapped, strongest};
pub(crate) use self::landlock::abi as landlock_abi;
pub(crate) use self::spawn::spawn;
use crate::launch::Fence;

/// All that root keeps: enough for a checkout that another user owns, and for unpacking archives.
const ROOTS_RIGHTS: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::NET_BIND_SERVICE);

pub(crate) fn has_landlock() -> bool {
    landlock::abi() > 0
}

/// The words to put before a program's.
pub(crate) fn prefix(_: &Fence, _: Option<u16>) -> Vec<OsString> {
    Vec::new()
}

#[expect(unsafe_code, reason = "the rules must be applied between fork and exec")]
pub(crate) fn confine(
    command: &mut Command,
    fence: &Fence,
    proxy_port: Option<u16>,
) -> io::Result<()> {
    // SAFETY: the closure makes system calls only; it neither allocates nor locks.
    unsafe { command.pre_exec(restriction(fence, proxy_port)?) };
    Ok(())
}

/// Gives what applies the rules, which is safe to call between fork and exec.
#[expect(unsafe_code, reason = "no library closes a range of descriptors")]
fn restriction(
    fence: &Fence,
    proxy_port: Option<u16>,
) -> io::Result<impl Fn() -> io::Result<()> + use<>> {
    let ruleset = landlock::ruleset(fence, proxy_port).map_err(io::Error::other)?;
    let filter = seccomp::filter(fence).map_err(io::Error::other)?;
    Ok(move || {
        rustix::thread::set_no_new_privs(true)?;
        let mut rights = capabilities(None)?;
        rights.permitted &= ROOTS_RIGHTS;
        (rights.effective, rights.inheritable) = (rights.permitted, CapabilitySet::empty());
        set_capabilities(None, rights)?;
        // SAFETY: it takes no pointer, and closes nothing before exec. A descriptor that `ralph`
        // has inherited could be a socket of the host's.
        unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
        ruleset.iter().try_for_each(landlock::restrict_self)?;
        seccompiler::apply_filter(&filter).map_err(|_| io::Error::last_os_error())
    })
}

/// Safe to call between fork and exec. TERM lets git remove its lock files.
pub(crate) fn die_with_parent() -> io::Result<()> {
    Ok(set_parent_process_death_signal(Some(Signal::TERM))?)
}

/// Makes this process the parent of every orphan below it.
pub(crate) fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}
