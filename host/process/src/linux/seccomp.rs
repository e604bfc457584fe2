//! Refuses the system calls that would get round the rest of the sandbox.

use std::collections::BTreeMap;

use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use crate::Tier;
use crate::launch::Fence;
use crate::sandbox::tier::SocketGuard;

/// io_uring does its work past this filter, and the kernel's keyring holds secrets.
const NEVER: [i64; 6] = [
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
];
/// A socket's type, without its flags.
const TYPE_IS: SeccompCmpOp = MaskedEq(0xf);

pub(super) fn filter(fence: &Fence) -> Result<BpfProgram, BackendError> {
    let mut rules: BTreeMap<i64, Vec<SeccompRule>> =
        NEVER.into_iter().map(|call| (call, Vec::new())).collect();
    let mut refuse = |call: i64, tests: &[(u8, SeccompCmpOp, i32)]| {
        let condition = |(index, test, value): &(u8, SeccompCmpOp, i32)| {
            SeccompCondition::new(
                *index,
                SeccompCmpArgLen::Dword,
                test.clone(),
                value.cast_unsigned().into(),
            )
        };
        let rule = SeccompRule::new(tests.iter().map(condition).collect::<Result<_, _>>()?)?;
        rules.entry(call).or_default().push(rule);
        Ok::<_, BackendError>(())
    };
    // These type into a terminal.
    for request in [libc::TIOCSTI, libc::TIOCLINUX] {
        refuse(libc::SYS_ioctl, &[(1, Eq, request as i32)])?;
    }
    // It leads out of a virtual machine, whatever the network.
    refuse(libc::SYS_socket, &[(0, Eq, libc::AF_VSOCK)])?;

    // A filter cannot read an address, so without another guard it is all Unix sockets or none. A
    // connected pair can reach no other, unless it is one for datagrams, which can be sent anywhere.
    let guard = fence.kernel.sockets;
    let is_all_allowed = match guard {
        SocketGuard::Refusal => !fence.policy.sockets.is_empty(),
        _ => fence.policy.sockets.iter().any(|it| it.parent().is_none()),
    };
    if guard != SocketGuard::Kernel && !is_all_allowed {
        if guard == SocketGuard::Refusal {
            refuse(libc::SYS_socket, &[(0, Eq, libc::AF_UNIX)])?;
        }
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
            refuse(
                libc::SYS_socket,
                &[(0, Eq, libc::AF_UNIX), (1, TYPE_IS, kind)],
            )?;
            refuse(libc::SYS_socketpair, &[(1, TYPE_IS, kind)])?;
        }
    }
    // Landlock sees only `connect`, and only for plain TCP.
    if fence.policy.hosts.is_some() && fence.tier == Tier::Landlock {
        let families = [
            libc::AF_UNIX,
            libc::AF_NETLINK,
            libc::AF_INET,
            libc::AF_INET6,
        ];
        refuse(libc::SYS_socket, &families.map(|it| (0, Ne, it)))?;
        for family in [libc::AF_INET, libc::AF_INET6] {
            refuse(
                libc::SYS_socket,
                &[(0, Eq, family), (2, Ne, 0), (2, Ne, libc::IPPROTO_TCP)],
            )?;
            for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW, libc::SOCK_SEQPACKET] {
                refuse(libc::SYS_socket, &[(0, Eq, family), (1, TYPE_IS, kind)])?;
            }
        }
        for (call, flags) in [
            (libc::SYS_sendto, 3),
            (libc::SYS_sendmsg, 2),
            (libc::SYS_sendmmsg, 3),
        ] {
            refuse(
                call,
                &[(
                    flags,
                    MaskedEq(libc::MSG_FASTOPEN.cast_unsigned().into()),
                    libc::MSG_FASTOPEN,
                )],
            )?;
        }
    }
    let refusal = SeccompAction::Errno(libc::EACCES.cast_unsigned());
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        refusal,
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok([without_x32().into(), BpfProgram::try_from(filter)?].concat())
}

/// The same calls have other numbers there, under the same architecture.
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
