//! Stands in for `linux/` on other systems. Of those only macOS has a sandbox.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::{Child, Command};

use crate::Tier;
use crate::launch::{Fence, Launch};
use crate::sandbox::seatbelt;
use crate::sandbox::tier::Kernel;

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

pub(crate) fn kernel(_: &[&Path]) -> Kernel {
    Kernel::default()
}

/// It fails inside another Seatbelt sandbox.
#[expect(clippy::disallowed_methods, reason = "this is the sandbox's own probe")]
pub(crate) fn strongest(_: &Path, _: bool) -> Result<Tier, String> {
    let arguments = seatbelt::arguments(&Default::default());
    match Command::new(SANDBOX_EXEC).args(arguments).arg("/usr/bin/true").output() {
        Ok(output) if output.status.success() => Ok(Tier::Seatbelt),
        _ => Err("`sandbox-exec` does not work here. Start `ralph` outside any other sandbox, or in a container.".to_owned()),
    }
}

pub(crate) fn obstacle() -> Option<String> {
    strongest("/".as_ref(), false).err()
}

/// The words to put before a program's.
pub(crate) fn prefix(fence: &Fence) -> Vec<OsString> {
    [
        vec![SANDBOX_EXEC.into()],
        seatbelt::arguments(&fence.policy),
    ]
    .concat()
}

pub(crate) fn confine(_: &mut Command, _: &Fence, _: Option<u16>) -> io::Result<()> {
    Ok(())
}

pub(crate) fn start_supervised(
    mut command: Command,
    _: &Fence,
    _: Option<u16>,
) -> io::Result<Child> {
    command.spawn()
}

pub(crate) fn start_wrapped(_: &Path, _: &Launch, _: &Fence) -> io::Result<Child> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn enter_if_asked() {}

pub(crate) fn bytes_received(_: impl Iterator<Item = rustix::process::Pid>) -> u64 {
    0
}

pub(crate) fn die_with_parent() -> io::Result<()> {
    Ok(())
}

pub(crate) fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

pub(crate) fn spawn(
    launch: &Launch,
    [stdin, stdout, stderr]: [std::os::fd::OwnedFd; 3],
) -> io::Result<rustix::process::Pid> {
    let child = launch
        .command()?
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr)
        .spawn();
    child.map(|it| rustix::process::Pid::from_child(&it))
}
