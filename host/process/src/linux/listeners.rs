//! Asks the kernel which Unix socket listens at an address.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::diagnostics::{self, attributes, number};

const STATE_LISTEN: u32 = 1 << 10;
const SHOW_NAME_AND_FILE: u32 = 0b11;
const ATTRIBUTE_NAME: u16 = 0;
const ATTRIBUTE_FILE: u16 = 1;
/// The size of `unix_diag_msg`.
const MESSAGE: usize = 16;

/// What a Unix socket is bound to.
pub(super) enum Address<'a> {
    /// With its leading zero.
    Abstract(&'a [u8]),
    /// As the kernel numbers it, which on Btrfs or an overlay is not as `stat` does.
    File { inode: u32, device: u32 },
}

impl Address<'_> {
    /// For a file that was found through the mounts of the process whose directory in `/proc` is given.
    pub(super) fn of_file(file: &File, process: &Path) -> io::Result<Self> {
        let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd()))?;
        let mounts = std::fs::read(process.join("mountinfo"))?;
        let mounts = String::from_utf8_lossy(&mounts);
        let field = |name| {
            info.lines()
                .find_map(|it| it.strip_prefix(name))
                .map(str::trim)
        };
        let found = || {
            let start = format!("{} ", field("mnt_id:")?);
            let mount = mounts.lines().find(|it| it.starts_with(&start))?;
            let (major, minor) = mount.split(' ').nth(2)?.split_once(':')?;
            let device = major.parse::<u32>().ok()? << 20 | minor.parse::<u32>().ok()?;
            Some(Self::File {
                inode: field("ino:")?.parse::<u64>().ok()? as u32,
                device,
            })
        };
        found().ok_or(io::ErrorKind::PermissionDenied.into())
    }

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

/// The listening Unix sockets of one network.
pub(super) struct Listeners(Mutex<OwnedFd>);

impl Listeners {
    pub(super) fn new(diagnostics: OwnedFd) -> Self {
        Self(Mutex::new(diagnostics))
    }

    /// The inodes of those at an address.
    pub(super) fn at(&self, address: &Address) -> io::Result<Vec<u64>> {
        let socket = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // A `unix_diag_req`.
        let request: [&[u8]; 5] = [
            &[libc::AF_UNIX as u8, 0, 0, 0],
            &STATE_LISTEN.to_ne_bytes(),
            &[0; 4],
            &SHOW_NAME_AND_FILE.to_ne_bytes(),
            &[0; 8],
        ];
        let mut found = Vec::new();
        diagnostics::list(&socket, &request.concat(), |message| {
            if attributes(message, MESSAGE).any(|(kind, value)| address.matches(kind, value)) {
                found.extend(number(message, 4).map(u64::from));
            }
        })?;
        Ok(found)
    }
}
