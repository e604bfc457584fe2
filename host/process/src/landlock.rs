//! Confines a child's writes with Landlock.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    path_beneath_rules,
};
use rustix::process::{Signal, set_parent_process_death_signal};

pub(crate) fn is_available() -> bool {
    matches!(ruleset(&[]), Ok(Some(_)))
}

/// A path that does not exist is passed over.
fn ruleset(writable: &[PathBuf]) -> Result<Option<OwnedFd>, RulesetError> {
    let rights = AccessFs::from_write(ABI::V3);
    let ruleset = Ruleset::default()
        // Under the first ABI no file can move between folders, which breaks most build tools.
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(ABI::V2))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(rights)?
        .create()?
        .add_rules(path_beneath_rules(writable, rights))?;
    Ok(ruleset.into())
}

#[expect(unsafe_code, reason = "the rules must be applied between fork and exec")]
pub(crate) fn confine(command: &mut std::process::Command, writable: &[PathBuf]) -> io::Result<()> {
    let ruleset = ruleset(writable).map_err(io::Error::other)?.ok_or(io::ErrorKind::Unsupported)?;
    let restrict = move || {
        rustix::thread::set_no_new_privs(true)?;
        // SAFETY: the call takes an open descriptor, which this closure owns, and no pointer.
        match unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    };
    // SAFETY: the closure makes system calls only; it neither allocates nor locks.
    unsafe { command.pre_exec(restrict) };
    Ok(())
}

/// Safe to call between fork and exec. TERM lets git remove its lock files.
pub(crate) fn die_with_parent() -> io::Result<()> {
    Ok(set_parent_process_death_signal(Some(Signal::TERM))?)
}

/// Makes this process the parent of every orphan below it.
pub(crate) fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}
