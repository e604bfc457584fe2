//! A policy as Landlock's rules.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, NetPort, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};

use crate::Tier;
use crate::launch::Fence;
use crate::sandbox::tier::{SCOPES_ABI, SOCKETS_ABI, TCP_ABI};

/// The rest of `/dev` is hidden with the secrets, since root could read a whole disk there.
pub(super) const DEVICES: [&str; 9] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/shm",
];

/// The kernel's version of Landlock, or zero. `RALPH_LANDLOCK_ABI` lowers it, to try what an
/// older kernel would get.
#[expect(unsafe_code, reason = "the library keeps the version to itself")]
pub(super) fn abi() -> u8 {
    const ASK_VERSION: u32 = 1;
    static ABI: LazyLock<u8> = LazyLock::new(|| {
        // SAFETY: with this flag the call takes a null pointer, and makes nothing.
        let version = unsafe {
            libc::syscall(
                libc::SYS_landlock_create_ruleset,
                std::ptr::null::<u8>(),
                0_usize,
                ASK_VERSION,
            )
        };
        let cap = std::env::var("RALPH_LANDLOCK_ABI")
            .ok()
            .and_then(|it| it.parse().ok());
        // Under the first, no file can move between directories, which breaks most build tools.
        Some(
            u8::try_from(version)
                .unwrap_or(0)
                .min(cap.unwrap_or(u8::MAX)),
        )
        .filter(|it| *it > 1)
        .unwrap_or(0)
    });
    *ABI
}

/// Whether a rule for a directory lets it be used. It does not on a file system that gives a file
/// another identity each time that it is looked up. A directory that is missing is not held against it.
pub(super) fn works_in(directory: &Path) -> bool {
    directory.read_dir().is_err() || can_list_under_rule(directory, directory)
}

/// Lists `folder` on a thread that may list only what is below `allowed`.
fn can_list_under_rule(allowed: &Path, directory: &Path) -> bool {
    let attempt = || {
        let rule = rule(&crate::real_path(allowed), AccessFs::ReadDir.into())?;
        let ruleset = Ruleset::default()
            .handle_access(AccessFs::ReadDir)
            .ok()?
            .create()
            .ok()?;
        ruleset.add_rule(rule).ok()?.restrict_self().ok()?;
        directory.read_dir().ok().map(drop)
    };
    std::thread::scope(|scope| scope.spawn(attempt).join()).is_ok_and(|it| it.is_some())
}

/// The only TCP ports that a process may connect to, if Landlock is what keeps it to a list of hosts.
pub(super) fn allowed_ports(fence: &Fence, proxy_port: Option<u16>) -> Option<Vec<u16>> {
    let can_limit = fence.tier == Tier::Landlock && fence.kernel.landlock_abi >= TCP_ABI;
    let ports = || {
        proxy_port
            .into_iter()
            .chain(fence.policy.loopback_ports())
            .collect()
    };
    (can_limit && fence.policy.hosts.is_some()).then(ports)
}

/// `None` where there is no Landlock.
pub(super) fn ruleset(
    fence: &Fence,
    proxy_port: Option<u16>,
) -> Result<Option<OwnedFd>, RulesetError> {
    let policy = &fence.policy;
    let version = fence.kernel.landlock_abi;
    if version == 0 {
        return Ok(None);
    }
    let write =
        AccessFs::from_write(if version > 2 { ABI::V3 } else { ABI::V2 }) | AccessFs::ReadFile;
    let connect = if version >= SOCKETS_ABI {
        AccessFs::ResolveUnix.into()
    } else {
        BitFlags::empty()
    };
    let ports = allowed_ports(fence, proxy_port);

    let mut ruleset = Ruleset::default().handle_access(write | connect)?;
    if version >= SCOPES_ABI {
        ruleset = ruleset.scope(Scope::from_all(ABI::V6))?;
    }
    if ports.is_some() {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    }
    let mut ruleset = ruleset.create()?;
    // Mounts hide better: a file that is replaced beside a hidden one stays readable.
    let hides = fence.tier == Tier::Landlock && !policy.hidden.is_empty();
    let hidden: Vec<&Path> = policy
        .hidden
        .iter()
        .map(AsRef::as_ref)
        .chain(["/dev".as_ref()])
        .filter(|_| hides)
        .collect();
    let roots = policy
        .readable
        .iter()
        .map(AsRef::as_ref)
        .chain(["/".as_ref()]);
    let readable = roots
        .flat_map(|root| all_but(root, &hidden))
        .map(|it| (it, AccessFs::ReadFile.into()));
    let mounted = policy
        .stand_ins
        .iter()
        .filter(|it| it.is_writable && fence.tier != Tier::Landlock);
    let writable = policy.writable.iter().chain(mounted.map(|it| &it.place));
    let writable = writable
        .cloned()
        .chain(DEVICES.map(PathBuf::from))
        .map(|it| (it, write));
    let sockets = policy.sockets.iter().map(|it| (it.clone(), connect));
    for rule in readable
        .chain(writable)
        .chain(sockets)
        .filter_map(|(path, rights)| rule(&path, rights))
    {
        ruleset = ruleset.add_rule(rule)?;
    }
    for port in ports.into_iter().flatten() {
        ruleset = ruleset.add_rule(NetPort::new(port, AccessNet::ConnectTcp))?;
    }
    Ok(ruleset.into())
}

/// Landlock only adds rights, so a path is hidden by granting all that lies beside the way to it.
fn all_but(root: &Path, hidden: &[&Path]) -> Vec<PathBuf> {
    let below: Vec<_> = hidden
        .iter()
        .copied()
        .filter(|it| it.starts_with(root))
        .collect();
    if below.is_empty() {
        return vec![root.to_owned()];
    }
    if below.contains(&root) {
        return Vec::new();
    }
    let listed = root
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| it.path());
    // A directory that cannot be listed may still be passed through.
    let on_the_way = below
        .iter()
        .filter_map(|it| it.ancestors().find(|it| it.parent() == Some(root)))
        .map(Path::to_owned);
    let children: std::collections::BTreeSet<_> = listed.chain(on_the_way).collect();
    children
        .iter()
        .flat_map(|child| all_but(child, &below))
        .collect()
}

/// A link gets none: what it leads to goes by its own path.
fn rule(path: &Path, rights: BitFlags<AccessFs>) -> Option<PathBeneath<OwnedFd>> {
    let file = rustix::fs::open(
        path,
        OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
    )
    .ok()?;
    let rights = match FileType::from_raw_mode(rustix::fs::fstat(&file).ok()?.st_mode) {
        FileType::Symlink => return None,
        FileType::Directory => rights,
        _ => rights & AccessFs::from_file(ABI::V9),
    };
    (!rights.is_empty()).then(|| PathBeneath::new(file, rights))
}

/// Safe to call between fork and exec.
#[expect(unsafe_code, reason = "the library's own call may allocate")]
pub(super) fn restrict_self(ruleset: &OwnedFd) -> io::Result<()> {
    // SAFETY: the call takes an open descriptor, and no pointer.
    match unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_its_rule_does_not_cover_is_found_out() {
        let [directory, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        if abi() == 0 {
            return eprintln!("skipped, since this kernel has no Landlock");
        }
        assert!(works_in(directory.path()));
        assert!(!can_list_under_rule(other.path(), directory.path()));
    }
}
