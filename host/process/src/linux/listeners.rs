//! Asks the kernel which Unix socket listens at an address.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::Mutex;

use ralph_util::lock;

use super::sock_diag::{self, attributes, u32_at};

// These are from `<linux/unix_diag.h>` and `<net/tcp_states.h>`.
const STATE_LISTEN: u32 = 1 << 10;
const SHOW_NAME_AND_FILE: u32 = 0b11;
const ATTRIBUTE_NAME: u16 = 0;
const ATTRIBUTE_FILE: u16 = 1;
/// The size of `unix_diag_msg`.
const MESSAGE: usize = 16;

/// What a Unix socket is bound to.
pub(super) enum Address<'a> {
    /// An abstract name, with its leading zero byte.
    Abstract(&'a [u8]),
    /// A socket file, as the kernel numbers it. On Btrfs or an overlay, `stat` gives other numbers.
    File { inode: u32, device: u32 },
}

impl Address<'_> {
    /// Returns the address of a file that was opened through the mounts of a process. `process` is
    /// that process's directory in `/proc`.
    pub(super) fn of_file(file: &File, process: &Path) -> io::Result<Self> {
        let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd()))?;
        let mounts = std::fs::read(process.join("mountinfo"))?;
        let mounts = String::from_utf8_lossy(&mounts);
        let field = |name| Some(info.lines().find_map(|it| it.strip_prefix(name))?.trim());
        let found = || {
            let start = format!("{} ", field("mnt_id:")?);
            let mount = mounts.lines().find(|it| it.starts_with(&start))?;
            let (major, minor) = mount.split(' ').nth(2)?.split_once(':')?;
            let device = major.parse::<u32>().ok()? << 20 | minor.parse::<u32>().ok()?;
            let inode = field("ino:")?.parse::<u64>().ok()? as u32;
            Some(Self::File { inode, device })
        };
        found().ok_or(io::ErrorKind::PermissionDenied.into())
    }

    /// Whether an attribute of a listed socket names this address.
    fn matches(&self, kind: u16, value: &[u8]) -> bool {
        match self {
            Self::Abstract(name) => kind == ATTRIBUTE_NAME && value == *name,
            Self::File { inode, device } => {
                kind == ATTRIBUTE_FILE
                    && value == [inode.to_ne_bytes(), device.to_ne_bytes()].concat()
            }
        }
    }
}

/// A view of the listening Unix sockets of one network namespace.
pub(super) struct Listeners(Mutex<OwnedFd>);

impl Listeners {
    /// Wraps a socket from [`sock_diag::open`].
    pub(super) fn new(diagnostics: OwnedFd) -> Self {
        Self(Mutex::new(diagnostics))
    }

    /// Returns the inodes of the sockets that listen at `address`.
    pub(super) fn at(&self, address: &Address) -> io::Result<Vec<u64>> {
        let socket = lock(&self.0);
        // A `unix_diag_req`.
        let request: [&[u8]; 5] = [
            &[libc::AF_UNIX as u8, 0, 0, 0],
            &STATE_LISTEN.to_ne_bytes(),
            &[0; 4],
            &SHOW_NAME_AND_FILE.to_ne_bytes(),
            &[0; 8],
        ];
        let mut found = Vec::new();
        sock_diag::list(&socket, &request.concat(), |message| {
            if attributes(message, MESSAGE).any(|(kind, value)| address.matches(kind, value)) {
                found.extend(u32_at(message, 4).map(u64::from));
            }
        })?;
        Ok(found)
    }
}
