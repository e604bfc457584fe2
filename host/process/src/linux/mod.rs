//! Confinement on Linux: Landlock and seccomp, inside bubblewrap where that works.

mod broker;
mod bubblewrap;
mod confine;
mod landlock;
mod listeners;
mod mounts;
mod seccomp;
mod sock_diag;
mod spawn;
mod traffic;

use std::io;
use std::path::Path;
use std::sync::LazyLock;

pub(crate) use self::bubblewrap::{enter_if_asked, probe_error, start_wrapped, strongest};
pub(crate) use self::confine::start;
pub(crate) use self::spawn::spawn;
pub(crate) use self::traffic::bytes_received;
use crate::sandbox::tier::{Kernel, SOCKETS_ABI, SocketGuard};

/// Returns the kernel's sandboxing features for work in these directories.
pub(crate) fn kernel(directories: &[&Path]) -> Kernel {
    static WITHOUT_LANDLOCK: LazyLock<SocketGuard> = LazyLock::new(broker::probe);
    let abi = landlock::abi();
    let mut directories = directories.iter().copied();
    let unsupported = directories.find(|it| abi > 0 && !landlock::works_in(it));
    let landlock_abi = if unsupported.is_some() { 0 } else { abi };
    let sockets = if landlock_abi >= SOCKETS_ABI {
        SocketGuard::Kernel
    } else {
        *WITHOUT_LANDLOCK
    };
    Kernel {
        landlock_abi,
        unsupported_dir: unsupported.map(Path::to_owned),
        sockets,
    }
}

/// Makes this process the parent of every orphan below it.
pub(crate) fn adopt_orphans() -> io::Result<()> {
    let this = rustix::process::getpid();
    Ok(rustix::process::set_child_subreaper(Some(this))?)
}
