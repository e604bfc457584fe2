//! Lists sockets through the kernel's netlink interface, as `ss` does. See `sock_diag(7)`.

use std::io;
use std::os::fd::OwnedFd;

use rustix::net::{AddressFamily, SocketFlags, SocketType, netlink, socket_with};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
/// The size of `nlmsghdr`.
const HEADER: usize = 16;

/// Opens a socket for [`list`]. It sees the network namespace of the process that opened it. Safe
/// to call between fork and exec.
pub(super) fn open() -> io::Result<OwnedFd> {
    let protocol = Some(netlink::SOCK_DIAG);
    let flags = SocketFlags::CLOEXEC;
    socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, protocol).map_err(Into::into)
}

/// Sends a request, and calls `visit` with the message of each socket that fits it.
pub(super) fn list(
    socket: &OwnedFd,
    request: &[u8],
    mut visit: impl FnMut(&[u8]),
) -> io::Result<()> {
    let length = (HEADER + request.len()) as u32;
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16;
    let parts: [&[u8]; 5] = [
        &length.to_ne_bytes(),
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &[0; 8],
        request,
    ];
    rustix::io::write(socket, &parts.concat())?;
    let mut buffer = vec![0; 32 << 10];
    loop {
        let length = rustix::io::retry_on_intr(|| rustix::io::read(socket, &mut buffer[..]))?;
        for message in records(&buffer[..length], |it| Some(u32_at(it, 0)? as usize)) {
            match u16_at(message, 4).map(i32::from) {
                // The last message carries an error number, if the kernel cannot list such sockets.
                Some(libc::NLMSG_DONE) if u32_at(message, HEADER) == Some(0) => return Ok(()),
                Some(libc::NLMSG_DONE | libc::NLMSG_ERROR) => {
                    return Err(io::ErrorKind::Unsupported.into());
                }
                _ => visit(message.get(HEADER..).unwrap_or_default()),
            }
        }
    }
}

/// Returns the kind and the value of each attribute after the first `start` bytes of a message.
pub(super) fn attributes(message: &[u8], start: usize) -> impl Iterator<Item = (u16, &[u8])> {
    let rest = message.get(start..).unwrap_or_default();
    let all = records(rest, |it| u16_at(it, 0).map(usize::from));
    all.filter_map(|it| Some((u16_at(it, 2)?, &it[4..])))
}

/// Splits bytes into records that each begin with their length, and are aligned to four bytes.
fn records(
    mut bytes: &[u8],
    length: impl Fn(&[u8]) -> Option<usize>,
) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let record = bytes.get(..length(bytes).filter(|it| *it >= 4)?)?;
        let next = record.len().next_multiple_of(4);
        bytes = bytes.get(next..).unwrap_or_default();
        Some(record)
    })
}

/// Reads the native-endian `u32` at an offset.
pub(super) fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// Reads the native-endian `u16` at an offset.
fn u16_at(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}
