//! Measures how much some processes have received over TCP, which shows that a silent agent's model
//! is answering.

use std::collections::BTreeSet;

use rustix::process::Pid;

use super::sock_diag::{self, attributes, u32_at};
use crate::files::list_dir;

// These are from `<linux/inet_diag.h>` and `<net/tcp_states.h>`.
const STATE_ESTABLISHED: u32 = 1 << 1;
const ATTRIBUTE_INFO: u16 = 2;
/// The size of `inet_diag_msg`.
const MESSAGE: usize = 72;
/// The offset of the inode in `inet_diag_msg`.
const INODE: usize = 68;
/// The offset of `tcpi_bytes_received` in `tcp_info`.
const BYTES_RECEIVED: usize = 128;

/// Returns the bytes received on the connections that these processes have open. A process with a
/// network of its own is covered by its supervisor, whose proxy makes its connections.
pub(crate) fn bytes_received(processes: impl Iterator<Item = Pid>) -> u64 {
    let inodes = BTreeSet::from_iter(processes.flat_map(sockets_of));
    let Ok(socket) = sock_diag::open() else {
        return 0;
    };
    let mut total = 0;
    for family in [libc::AF_INET, libc::AF_INET6] {
        // An `inet_diag_req_v2`.
        let extensions = 1 << (ATTRIBUTE_INFO - 1);
        let start = [family as u8, libc::IPPROTO_TCP as u8, extensions, 0];
        let request = [&start[..], &STATE_ESTABLISHED.to_ne_bytes(), &[0; 48]].concat();
        let _ = sock_diag::list(&socket, &request, |message| {
            if u32_at(message, INODE).is_some_and(|it| inodes.contains(&it)) {
                total += received_in(message).unwrap_or(0);
            }
        });
    }
    total
}

/// Returns the inodes of the sockets that a process has open.
fn sockets_of(process: Pid) -> impl Iterator<Item = u32> {
    let descriptors = format!("/proc/{}/fd", process.as_raw_pid());
    list_dir(descriptors.as_ref()).filter_map(|descriptor| {
        let target = descriptor.path().read_link().ok()?;
        let inode = target.to_str()?.strip_prefix("socket:[")?;
        inode.strip_suffix(']')?.parse().ok()
    })
}

/// Reads the count of received bytes from one socket's message.
fn received_in(message: &[u8]) -> Option<u64> {
    let (_, info) = attributes(message, MESSAGE).find(|(kind, _)| *kind == ATTRIBUTE_INFO)?;
    let count = info.get(BYTES_RECEIVED..)?.first_chunk()?;
    Some(u64::from_ne_bytes(*count))
}
