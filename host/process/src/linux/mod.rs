//! Confinement on Linux: Landlock and seccomp, inside bubblewrap where that works.

mod bubblewrap;
mod diagnostics;
mod landlock;
mod listeners;
mod mounts;
mod seccomp;
mod sockets;
mod spawn;
mod traffic;

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::LazyLock;

use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

pub(crate) use self::bubblewrap::{enter_if_asked, obstacle, start_wrapped, strongest};
use self::sockets::Supervisor;
pub(crate) use self::spawn::spawn;
pub(crate) use self::traffic::bytes_received;
use crate::descriptors;
use crate::launch::Fence;
use crate::sandbox::tier::{Kernel, SOCKETS_ABI, SocketGuard};

/// All that root keeps: enough for a checkout that another user owns, and for unpacking archives.
const ROOTS_RIGHTS: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::NET_BIND_SERVICE);

/// What the kernel offers for work in these directories.
pub(crate) fn kernel(directories: &[&Path]) -> Kernel {
    static WITHOUT_LANDLOCK: LazyLock<SocketGuard> = LazyLock::new(sockets::probe);
    let is_unfit = |directory: &&&Path| landlock::abi() > 0 && !landlock::works_in(directory);
    let unfit_dir = directories.iter().find(is_unfit).map(|it| it.to_path_buf());
    let landlock_abi = if unfit_dir.is_some() {
        0
    } else {
        landlock::abi()
    };
    let sockets = if landlock_abi >= SOCKETS_ABI {
        SocketGuard::Kernel
    } else {
        *WITHOUT_LANDLOCK
    };
    Kernel {
        landlock_abi,
        unfit_dir,
        sockets,
    }
}

/// Whether the keeper has to answer the program's calls about sockets.
fn needs_supervisor(fence: &Fence) -> bool {
    let guard = fence.kernel.sockets;
    fence.tier.confines() && matches!(guard, SocketGuard::Keeper | SocketGuard::KeeperCheckOnly)
}

/// Starts a confined command and, where it needs one, its supervisor.
#[expect(
    unsafe_code,
    reason = "the filter must be installed between fork and exec"
)]
pub(crate) fn start_supervised(
    mut command: Command,
    fence: &Fence,
    proxy_port: Option<u16>,
) -> io::Result<Child> {
    if !needs_supervisor(fence) {
        return command.spawn();
    }
    let (ours, theirs) = UnixStream::pair()?;
    let hand_over =
        move || descriptors::send(&theirs, &sockets::attach()?.each_ref().map(AsFd::as_fd));
    // SAFETY: the closure makes system calls only; it neither allocates nor locks.
    let child = unsafe { command.pre_exec(hand_over) }.spawn()?;
    drop(command);
    // Without a supervisor, each such call fails.
    if let Ok(Some(Ok(attached))) = descriptors::receive(&ours).map(|it| it.map(TryInto::try_into))
    {
        Supervisor::start(attached, fence, proxy_port);
    }
    Ok(child)
}

/// The words to put before a program's.
pub(crate) fn prefix(_: &Fence) -> Vec<OsString> {
    Vec::new()
}

#[expect(
    unsafe_code,
    reason = "the rules must be applied between fork and exec"
)]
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

/// Safe to call between fork and exec. TERM lets git remove its lock files.
pub(crate) fn die_with_parent() -> io::Result<()> {
    Ok(set_parent_process_death_signal(Some(Signal::TERM))?)
}

/// Makes this process the parent of every orphan below it.
pub(crate) fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(
        rustix::process::getpid(),
    ))?)
}
