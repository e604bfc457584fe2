//! The seccomp filter, which refuses the system calls that would get round the rest of the sandbox.

use std::collections::BTreeMap;

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, AF_VSOCK};
use libc::{SOCK_DGRAM, SOCK_RAW, SOCK_SEQPACKET, SYS_socket};
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use crate::sandbox::spec::SandboxSpec;
use crate::sandbox::tier::{SocketGuard, Tier};

/// The calls that are always refused. io_uring does its work past this filter, and the kernel's
/// keyring holds secrets.
const NEVER: [i64; 6] = [
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
];
/// A comparison of a socket's type, without its flags.
const TYPE_IS: SeccompCmpOp = MaskedEq(0xf);

/// Builds the filter for a sandbox. A refused call fails with `EACCES`.
pub(super) fn filter(spec: &SandboxSpec) -> Result<BpfProgram, BackendError> {
    let mut rules: BTreeMap<i64, Vec<SeccompRule>> =
        NEVER.into_iter().map(|call| (call, Vec::new())).collect();
    // Refuses a call if all the tests hold. Each is an argument's index, a comparison and a value.
    let mut refuse = |call: i64, tests: &[(u8, SeccompCmpOp, i32)]| {
        let condition = |(index, test, value): &(u8, SeccompCmpOp, i32)| {
            let value = value.cast_unsigned().into();
            SeccompCondition::new(*index, SeccompCmpArgLen::Dword, test.clone(), value)
        };
        let rule = SeccompRule::new(tests.iter().map(condition).collect::<Result<_, _>>()?)?;
        rules.entry(call).or_default().push(rule);
        Ok::<_, BackendError>(())
    };
    // These requests type into a terminal.
    for request in [libc::TIOCSTI, libc::TIOCLINUX] {
        refuse(libc::SYS_ioctl, &[(1, Eq, request as i32)])?;
    }
    // A vsock leads out of a virtual machine, whatever the network.
    refuse(SYS_socket, &[(0, Eq, AF_VSOCK)])?;

    // A filter cannot read an address, so without another guard it is all Unix sockets or none. A
    // connected pair can reach no other, unless it is one for datagrams, which can be sent
    // anywhere.
    let guard = spec.kernel.sockets;
    let is_all_allowed = match guard {
        SocketGuard::Refusal => !spec.rules.sockets.is_empty(),
        _ => spec.rules.sockets.iter().any(|it| it.parent().is_none()),
    };
    if guard != SocketGuard::Kernel && !is_all_allowed {
        if guard == SocketGuard::Refusal {
            refuse(SYS_socket, &[(0, Eq, AF_UNIX)])?;
        }
        for kind in [SOCK_DGRAM, SOCK_RAW] {
            refuse(SYS_socket, &[(0, Eq, AF_UNIX), (1, TYPE_IS, kind)])?;
            refuse(libc::SYS_socketpair, &[(1, TYPE_IS, kind)])?;
        }
    }
    // Landlock governs only `connect`, and only for plain TCP, so all other traffic is refused.
    if spec.rules.hosts.is_some() && spec.tier == Tier::Landlock {
        let families = [AF_UNIX, AF_NETLINK, AF_INET, AF_INET6];
        refuse(SYS_socket, &families.map(|it| (0, Ne, it)))?;
        for family in [AF_INET, AF_INET6] {
            refuse(
                SYS_socket,
                &[(0, Eq, family), (2, Ne, 0), (2, Ne, libc::IPPROTO_TCP)],
            )?;
            for kind in [SOCK_DGRAM, SOCK_RAW, SOCK_SEQPACKET] {
                refuse(SYS_socket, &[(0, Eq, family), (1, TYPE_IS, kind)])?;
            }
        }
        // TCP Fast Open connects without `connect`.
        let has_fast_open = |flags| {
            let mask = MaskedEq(libc::MSG_FASTOPEN.cast_unsigned().into());
            [(flags, mask, libc::MSG_FASTOPEN)]
        };
        refuse(libc::SYS_sendto, &has_fast_open(3))?;
        refuse(libc::SYS_sendmsg, &has_fast_open(2))?;
        refuse(libc::SYS_sendmmsg, &has_fast_open(3))?;
    }
    let refusal = SeccompAction::Errno(libc::EACCES.cast_unsigned());
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, architecture)?;
    Ok([without_x32().into(), BpfProgram::try_from(filter)?].concat())
}

/// Returns instructions that refuse the x32 ABI, in which the same calls have other numbers under
/// the same architecture.
fn without_x32() -> [sock_filter; 3] {
    let step = |code: u32, k: u32, jf: u8| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 0x4000_0000, 1),
        step(
            libc::BPF_RET | libc::BPF_K,
            libc::SECCOMP_RET_ERRNO | libc::ENOSYS.cast_unsigned(),
            0,
        ),
    ]
}
