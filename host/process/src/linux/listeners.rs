//! Asks the kernel which Unix socket listens at an address, as `ss` does. See `sock_diag(7)`.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use rustix::net::{AddressFamily, SocketFlags, SocketType, netlink};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const STATE_LISTEN: u32 = 1 << 10;
const SHOW_NAME_AND_FILE: u32 = 0b11;
const ATTRIBUTE_NAME: u16 = 0;
const ATTRIBUTE_FILE: u16 = 1;
/// The sizes of `nlmsghdr` and of `unix_diag_msg`.
const HEADER: usize = 16;
const MESSAGE: usize = 16;

/// Opens the socket that is asked. It sees the network of its maker. Safe to call between fork and exec.
pub(super) fn open_diagnostics() -> io::Result<OwnedFd> {
    let protocol = Some(netlink::SOCK_DIAG);
    Ok(rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::RAW,
        SocketFlags::CLOEXEC,
        protocol,
    )?)
}

/// What a Unix socket is bound to.
pub(super) enum Address<'a> {
    /// With its leading zero.
    Abstract(&'a [u8]),
    /// As the kernel numbers it, which on Btrfs or an overlay is not as `stat` does.
    File { inode: u32, device: u32 },
}

impl Address<'_> {
    /// For a file that was found through the mounts of the process whose folder in `/proc` is given.
    pub(super) fn of_file(file: &File, process: &Path) -> io::Result<Self> {
        let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd()))?;
        let mounts = std::fs::read(process.join("mountinfo"))?;
        let mounts = String::from_utf8_lossy(&mounts);
        let field = |name| info.lines().find_map(|it| it.strip_prefix(name)).map(str::trim);
        let found = || {
            let start = format!("{} ", field("mnt_id:")?);
            let mount = mounts.lines().find(|it| it.starts_with(&start))?;
            let (major, minor) = mount.split(' ').nth(2)?.split_once(':')?;
            let device = major.parse::<u32>().ok()? << 20 | minor.parse::<u32>().ok()?;
            Some(Self::File { inode: field("ino:")?.parse::<u64>().ok()? as u32, device })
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
        rustix::io::write(&*socket, &request())?;
        let mut found = Vec::new();
        let mut buffer = vec![0; 32 << 10];
        loop {
            let length = rustix::io::retry_on_intr(|| rustix::io::read(&*socket, &mut buffer[..]))?;
            for message in records(&buffer[..length], |it| number(it, 0).map(|it| it as usize)) {
                match short(message, 4).map(i32::from) {
                    // It carries the error, if the kernel cannot list Unix sockets.
                    Some(libc::NLMSG_DONE) if number(message, HEADER) == Some(0) => {
                        return Ok(found);
                    }
                    Some(libc::NLMSG_DONE | libc::NLMSG_ERROR) => {
                        return Err(io::ErrorKind::Unsupported.into());
                    }
                    _ => {}
                }
                let attributes = message.get(HEADER + MESSAGE..).unwrap_or_default();
                let mut attributes = records(attributes, |it| short(it, 0).map(usize::from));
                if attributes
                    .any(|it| short(it, 2).is_some_and(|kind| address.matches(kind, &it[4..])))
                {
                    found.extend(number(message, HEADER + 4).map(u64::from));
                }
            }
        }
    }
}

/// An `nlmsghdr`, and then a `unix_diag_req`.
fn request() -> Vec<u8> {
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16;
    let parts: [&[u8]; 9] = [
        &40_u32.to_ne_bytes(),
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &[0; 8],
        &[libc::AF_UNIX as u8, 0, 0, 0],
        &STATE_LISTEN.to_ne_bytes(),
        &[0; 4],
        &SHOW_NAME_AND_FILE.to_ne_bytes(),
        &[0; 8],
    ];
    parts.concat()
}

/// Splits bytes into records that each begin with their length, and are aligned to four bytes.
fn records(
    mut bytes: &[u8],
    length: impl Fn(&[u8]) -> Option<usize>,
) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let record = bytes.get(..length(bytes).filter(|it| *it >= 4)?)?;
        bytes = bytes.get(record.len().next_multiple_of(4)..).unwrap_or_default();
        Some(record)
    })
}

fn number(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn short(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}
