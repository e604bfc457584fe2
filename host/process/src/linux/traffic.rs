//! How much some processes have received over TCP. It shows that a silent agent's model is answering.

use std::collections::BTreeSet;

use rustix::process::Pid;

use super::diagnostics::{self, attributes, number};

const STATE_ESTABLISHED: u32 = 1 << 1;
const ATTRIBUTE_INFO: u16 = 2;
/// The size of `inet_diag_msg`, and the place of the inode in it.
const MESSAGE: usize = 72;
const INODE: usize = 68;
/// The place of `tcpi_bytes_received` in `tcp_info`.
const BYTES_RECEIVED: usize = 128;

/// The bytes that have come in on the connections which these processes have open. A process with
/// a network of its own is covered by its keeper, whose proxy makes its connections.
pub(crate) fn bytes_received(processes: impl Iterator<Item = Pid>) -> u64 {
    let inodes = BTreeSet::from_iter(processes.flat_map(sockets_of));
    let Ok(socket) = diagnostics::open_diagnostics() else {
        return 0;
    };
    let mut total = 0;
    for family in [libc::AF_INET, libc::AF_INET6] {
        // An `inet_diag_req_v2`.
        let start = [
            family as u8,
            libc::IPPROTO_TCP as u8,
            1 << (ATTRIBUTE_INFO - 1),
            0,
        ];
        let request = [&start[..], &STATE_ESTABLISHED.to_ne_bytes(), &[0; 48]].concat();
        let _ = diagnostics::list(&socket, &request, |message| {
            if number(message, INODE).is_some_and(|it| inodes.contains(&it)) {
                total += received_in(message).unwrap_or(0);
            }
        });
    }
    total
}

fn sockets_of(process: Pid) -> impl Iterator<Item = u32> {
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", process.as_raw_pid()));
    descriptors
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|descriptor| {
            let target = descriptor.path().read_link().ok()?;
            target
                .to_str()?
                .strip_prefix("socket:[")?
                .strip_suffix(']')?
                .parse()
                .ok()
        })
}

fn received_in(message: &[u8]) -> Option<u64> {
    let (_, info) = attributes(message, MESSAGE).find(|(kind, _)| *kind == ATTRIBUTE_INFO)?;
    Some(u64::from_ne_bytes(
        *info.get(BYTES_RECEIVED..)?.first_chunk()?,
    ))
}
