//! Translates sandbox rules into a Landlock ruleset, and finds out whether Landlock works.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, NetPort, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{FileType, Mode, OFlags};

use crate::files::list_dir;
use crate::paths::real_path;
use crate::sandbox::spec::SandboxSpec;
use crate::sandbox::tier::{SCOPES_ABI, SOCKETS_ABI, TCP_ABI, Tier};

/// The devices that every process may use. The rest of `/dev` is hidden with the secrets, since
/// root could read a whole disk there.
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

/// Returns the kernel's version of Landlock, or zero if it has none that can be used.
/// `RALPH_LANDLOCK_ABI` lowers it, to try what an older kernel would get.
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
        let cap = std::env::var("RALPH_LANDLOCK_ABI").unwrap_or_default();
        let version = u8::try_from(version).unwrap_or(0);
        let version = version.min(cap.parse().unwrap_or(u8::MAX));
        // Under version 1, no file can move between directories, which breaks most build tools.
        if version > 1 { version } else { 0 }
    });
    *ABI
}

/// Whether Landlock honours a rule for `directory`. It does not on a file system that gives a file
/// another identity at each lookup. A missing directory counts as working.
pub(super) fn works_in(directory: &Path) -> bool {
    directory.read_dir().is_err() || can_list_under_rule(directory, directory)
}

/// Whether `directory` can be listed on a thread that may list only what is below `allowed`.
fn can_list_under_rule(allowed: &Path, directory: &Path) -> bool {
    let attempt = || {
        let rule = rule(&real_path(allowed), AccessFs::ReadDir.into())?;
        let ruleset = Ruleset::default().handle_access(AccessFs::ReadDir).ok()?;
        let ruleset = ruleset.create().ok()?;
        ruleset.add_rule(rule).ok()?.restrict_self().ok()?;
        directory.read_dir().ok().map(drop)
    };
    std::thread::scope(|scope| scope.spawn(attempt).join()).is_ok_and(|it| it.is_some())
}

/// Returns the only TCP ports that a process may connect to, if Landlock is what keeps it to a list
/// of hosts.
pub(super) fn allowed_ports(spec: &SandboxSpec, proxy_port: Option<u16>) -> Option<Vec<u16>> {
    let can_limit = spec.tier == Tier::Landlock && spec.kernel.landlock_abi >= TCP_ABI;
    if !can_limit || spec.rules.hosts.is_none() {
        return None;
    }
    let mut ports = spec.rules.loopback_ports();
    ports.extend(proxy_port);
    Some(ports)
}

/// Builds the ruleset for a sandbox. Returns `None` where there is no Landlock.
pub(super) fn ruleset(
    spec: &SandboxSpec,
    proxy_port: Option<u16>,
) -> Result<Option<OwnedFd>, RulesetError> {
    let rules = &spec.rules;
    let version = spec.kernel.landlock_abi;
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
    let ports = allowed_ports(spec, proxy_port);

    let mut ruleset = Ruleset::default().handle_access(write | connect)?;
    if version >= SCOPES_ABI {
        ruleset = ruleset.scope(Scope::from_all(ABI::V6))?;
    }
    if ports.is_some() {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    }
    let mut ruleset = ruleset.create()?;
    // Mounts hide better: a file that is replaced beside a hidden one stays readable.
    let mut hidden: Vec<&Path> = Vec::new();
    if spec.tier == Tier::Landlock && !rules.hidden.is_empty() {
        hidden.extend(rules.hidden.iter().map(PathBuf::as_path));
        hidden.push("/dev".as_ref());
    }
    let mut grants = Vec::new();
    for root in rules.readable.iter().chain([&PathBuf::from("/")]) {
        let readable = all_but(root, &hidden).into_iter();
        grants.extend(readable.map(|it| (it, AccessFs::ReadFile.into())));
    }
    grants.extend(rules.writable.iter().map(|it| (it.clone(), write)));
    if spec.tier != Tier::Landlock {
        let mounted = rules.mappings.iter().filter(|it| it.is_writable);
        grants.extend(mounted.map(|it| (it.place.clone(), write)));
    }
    grants.extend(DEVICES.map(|it| (PathBuf::from(it), write)));
    grants.extend(rules.sockets.iter().map(|it| (it.clone(), connect)));
    for (path, rights) in grants {
        if let Some(rule) = rule(&path, rights) {
            ruleset = ruleset.add_rule(rule)?;
        }
    }
    for port in ports.into_iter().flatten() {
        ruleset = ruleset.add_rule(NetPort::new(port, AccessNet::ConnectTcp))?;
    }
    Ok(ruleset.into())
}

/// Returns the paths that together cover all of `root` but for `hidden`. Landlock only adds rights,
/// so a path is hidden by granting all that lies beside the way to it.
fn all_but(root: &Path, hidden: &[&Path]) -> Vec<PathBuf> {
    let below = Vec::from_iter(hidden.iter().copied().filter(|it| it.starts_with(root)));
    if below.is_empty() {
        return vec![root.to_owned()];
    }
    if below.contains(&root) {
        return Vec::new();
    }
    let mut children = BTreeSet::from_iter(list_dir(root).map(|it| it.path()));
    // A directory that cannot be listed may still be passed through.
    for path in &below {
        let on_the_way = path.ancestors().find(|it| it.parent() == Some(root));
        children.extend(on_the_way.map(Path::to_owned));
    }
    children.iter().flat_map(|it| all_but(it, &below)).collect()
}

/// Builds a rule that grants `rights` at or under `path`. A link gets none, since its target is
/// governed by its own path.
fn rule(path: &Path, rights: BitFlags<AccessFs>) -> Option<PathBeneath<OwnedFd>> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let file = rustix::fs::open(path, flags, Mode::empty()).ok()?;
    let rights = match FileType::from_raw_mode(rustix::fs::fstat(&file).ok()?.st_mode) {
        FileType::Symlink => return None,
        FileType::Directory => rights,
        _ => rights & AccessFs::from_file(ABI::V9),
    };
    (!rights.is_empty()).then(|| PathBeneath::new(file, rights))
}

/// Applies a ruleset to the calling thread. Safe to call between fork and exec.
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
    fn a_directory_that_its_rule_does_not_cover_is_found_out() {
        let [directory, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        if abi() == 0 {
            return eprintln!("skipped, since this kernel has no Landlock");
        }
        assert!(works_in(directory.path()));
        assert!(!can_list_under_rule(other.path(), directory.path()));
    }
}
