//! The *socket broker*, which lets a sandbox's processes use each other's Unix sockets and no
//! others, where Landlock cannot.
//!
//! A seccomp filter cannot read an address, so it hands each `bind` and `connect` to the broker,
//! which runs in the supervisor. The broker notes which sockets the sandbox has bound, and asks the
//! kernel which socket an address stands for. It then connects the caller's socket itself, since
//! the caller could change its arguments after they were checked.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use ralph_util::lock;
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix};
use rustix::process::{Gid, Pid, PidfdFlags, PidfdGetfdFlags, Uid, pidfd_getfd, pidfd_open};

use super::listeners::{Address, Listeners};
use crate::paths::{is_under, real_path};
use crate::sandbox::spec::SandboxSpec;
use crate::sandbox::tier::SocketGuard;

/// The size of `sockaddr_storage`.
const ADDRESS_LIMIT: usize = 128;

/// Whether a broker has to answer the program's calls about sockets.
pub(super) fn needs_broker(spec: &SandboxSpec) -> bool {
    let guard = spec.kernel.sockets;
    spec.tier.confines() && matches!(guard, SocketGuard::Broker | SocketGuard::BrokerCheckOnly)
}

/// Returns the best guard that this machine allows, where its Landlock does not govern sockets.
pub(super) fn probe() -> SocketGuard {
    // A filter binds only the thread that installs it.
    let listing = std::thread::spawn(|| {
        let [_, diagnostics] = attach()?;
        Listeners::new(diagnostics).at(&Address::Abstract(b""))
    });
    let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if !listing.join().is_ok_and(|it| it.is_ok()) || yama.trim() > "1" {
        return SocketGuard::Refusal;
    }
    // Docker's own filter refuses this call.
    let can_borrow = pidfd_open(rustix::process::getpid(), PidfdFlags::empty())
        .and_then(|it| pidfd_getfd(&it, it.as_raw_fd(), PidfdGetfdFlags::empty()));
    if can_borrow.is_ok() {
        SocketGuard::Broker
    } else {
        SocketGuard::BrokerCheckOnly
    }
}

/// Installs a filter that hands this thread's `bind` and `connect` calls to a broker. Returns the
/// descriptor on which the calls arrive, and one that lists the sockets of this thread's network.
/// Safe to call between fork and exec.
#[expect(unsafe_code, reason = "no library installs a filter with a listener")]
pub(super) fn attach() -> io::Result<[OwnedFd; 2]> {
    let step = |code: u32, k: u32, jt: u8, jf: u8| libc::sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    };
    let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    let equals = |value: i64, jt, jf| {
        step(
            libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K,
            value as u32,
            jt,
            jf,
        )
    };
    let verdict = |action| step(libc::BPF_RET | libc::BPF_K, action, 0, 0);
    // The sandbox's other filter deals with other architectures. A process may not shut the broker
    // out by `PR_SET_DUMPABLE`, so that call succeeds without effect.
    let mut program = [
        load(0),
        equals(libc::SYS_bind, 5, 0),
        equals(libc::SYS_connect, 4, 0),
        equals(libc::SYS_prctl, 0, 4),
        load(16),
        equals(libc::PR_SET_DUMPABLE.into(), 0, 2),
        verdict(libc::SECCOMP_RET_ERRNO),
        verdict(libc::SECCOMP_RET_USER_NOTIF),
        verdict(libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog {
        len: program.len() as u16,
        filter: program.as_mut_ptr(),
    };
    let diagnostics = super::sock_diag::open()?;
    rustix::thread::set_no_new_privs(true)?;
    // A signal must not have a call made a second time while the broker is making it.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the program outlives the call, which returns a new descriptor or a negative number.
    unsafe {
        match libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &raw const program,
        ) {
            ..0 => Err(io::Error::last_os_error()),
            calls => Ok([OwnedFd::from_raw_fd(calls as RawFd), diagnostics]),
        }
    }
}

/// The broker of one sandbox.
pub(super) struct SocketBroker {
    /// The seccomp listener, on which the calls arrive.
    calls: OwnedFd,
    listeners: Listeners,
    /// The inodes of the sockets that the sandbox has bound.
    own: Mutex<HashSet<u64>>,
    /// The user's sockets that may be used, or directories of them.
    allowed: Vec<PathBuf>,
    /// The only ports that may be reached, if Landlock limits them. Its rules do not bind the
    /// broker, which therefore has to check them itself.
    ports: Option<Vec<u16>>,
    /// Whether the broker makes each connection, and does not just check it.
    connects_itself: bool,
}

/// The broker's reply to a call.
enum Answer {
    /// The kernel makes the call.
    Continue,
    /// The call ends with this result.
    Done(Result<(), Errno>),
}

impl SocketBroker {
    /// Answers on other threads, until this process ends. The descriptors are from [`attach`].
    pub(super) fn start(
        [calls, diagnostics]: [OwnedFd; 2],
        spec: &SandboxSpec,
        proxy_port: Option<u16>,
    ) {
        let broker = Self {
            calls,
            listeners: Listeners::new(diagnostics),
            own: Mutex::default(),
            allowed: spec.rules.sockets.clone(),
            ports: super::landlock::allowed_ports(spec, proxy_port),
            connects_itself: spec.kernel.sockets == SocketGuard::Broker,
        };
        std::thread::spawn(move || {
            std::thread::scope(|scope| {
                let broker = &broker;
                while let Some(call) = broker.receive() {
                    // Each call gets a thread, since a connection can take long to make.
                    let answer = move || broker.send(call.id, broker.answer(&call));
                    let spawned = std::thread::Builder::new().spawn_scoped(scope, answer);
                    if spawned.is_err() {
                        broker.send(call.id, Answer::Done(Err(Errno::AGAIN)));
                    }
                }
            });
        });
    }

    /// Notes a `bind`, or checks a `connect`.
    fn answer(&self, call: &libc::seccomp_notif) -> Answer {
        let caller = Caller(PathBuf::from(format!("/proc/{}", call.pid)));
        let [socket, address, length, ..] = call.data.args;
        if i64::from(call.data.nr) == libc::SYS_bind {
            let descriptor = caller.0.join(format!("fd/{}", socket as RawFd));
            let inode = descriptor.metadata().map(|it| it.ino());
            lock(&self.own).extend(inode);
            return Answer::Continue;
        }
        let address = caller.read(address, length as u32 as usize);
        if self.connects_itself {
            return Answer::Done(address.and_then(|it| self.connect(call, &caller, &it)));
        }
        match address {
            Ok(address) if is_unix(&address) => match self.check(&caller, &address[2..]) {
                Ok(_) => Answer::Continue,
                Err(error) => Answer::Done(Err(error)),
            },
            // A process that root has started as another user cannot be read.
            Err(error) if length as u32 as usize > size_of::<libc::sockaddr_in6>() => {
                Answer::Done(Err(error))
            }
            _ => Answer::Continue,
        }
    }

    /// Connects the caller's socket to `address`, if that is allowed.
    #[expect(unsafe_code, reason = "the address is of any family")]
    fn connect(
        &self,
        call: &libc::seccomp_notif,
        caller: &Caller,
        address: &[u8],
    ) -> Result<(), Errno> {
        let socket = caller.borrow(call.data.args[0] as RawFd)?;
        // If the call is no longer valid, the caller has ended, and its id could be another
        // process's by now.
        self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { call.id })?;
        if rustix::net::sockopt::socket_domain(&socket)? == AddressFamily::UNIX {
            if !is_unix(address) {
                return Err(Errno::INVAL);
            }
            let name = &address[2..];
            let file = self.check(caller, name)?;
            let target = match &file {
                Some(file) => SocketAddrUnix::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?,
                None => SocketAddrUnix::new_abstract_name(&name[1..])?,
            };
            caller.take_identity()?;
            return rustix::net::connect(&socket, &target);
        }
        let is_internet = has_family(address, libc::AF_INET) || has_family(address, libc::AF_INET6);
        if is_internet
            && let Some(ports) = &self.ports
            && let Some(&[high, low]) = address.get(2..4)
            && !ports.contains(&u16::from_be_bytes([high, low]))
        {
            return Err(Errno::ACCESS);
        }
        let length = address.len() as u32;
        // SAFETY: the kernel reads no more than the length that it is given.
        match unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), length) } {
            0 => Ok(()),
            _ => Err(errno(io::Error::last_os_error())),
        }
    }

    /// Refuses a Unix socket's name unless the socket may be used. Returns its file, if it has one.
    fn check(&self, caller: &Caller, name: &[u8]) -> Result<Option<File>, Errno> {
        let path = name.split(|it| *it == 0).next().unwrap_or_default();
        let file = match name {
            [] => return Err(Errno::INVAL),
            [0, ..] => None,
            _ => Some(caller.open(OsStr::from_bytes(path).as_ref())?),
        };
        let is_allowed = match &file {
            Some(file) => self.is_allowed(file),
            None => self.allowed.iter().any(|it| it.parent().is_none()),
        };
        if is_allowed {
            return Ok(file);
        }
        let address = match &file {
            Some(file) => Address::of_file(file, &caller.0).map_err(errno)?,
            None => Address::Abstract(name),
        };
        let found = self.listeners.at(&address).map_err(errno)?;
        let own_sockets = lock(&self.own);
        match found {
            _ if found.is_empty() => Err(Errno::CONNREFUSED),
            _ if found.iter().all(|it| own_sockets.contains(it)) => Ok(file),
            _ => Err(Errno::ACCESS),
        }
    }

    /// Whether the user has allowed the socket `file`. The path is checked against the file, since
    /// the caller's view of a path need not be the broker's.
    fn is_allowed(&self, file: &File) -> bool {
        let identity = |it: std::fs::Metadata| (it.dev(), it.ino());
        std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).is_ok_and(|path| {
            is_under(&real_path(&path), &self.allowed)
                && path.metadata().map(identity).ok() == file.metadata().map(identity).ok()
        })
    }

    /// Waits for the next call. Returns `None` once the sandbox has no process left.
    #[expect(unsafe_code, reason = "the kernel wants the struct zeroed")]
    fn receive(&self) -> Option<libc::seccomp_notif> {
        use rustix::event::{PollFd, PollFlags, poll};
        loop {
            let mut watched = [PollFd::new(&self.calls, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut watched, None)).ok()?;
            if !watched[0].revents().contains(PollFlags::IN) {
                return None;
            }
            // SAFETY: the struct has only integers, for which zero is valid.
            let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            match self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) {
                Ok(()) => return Some(call),
                // The caller was interrupted.
                Err(Errno::NOENT | Errno::INTR) => {}
                Err(_) => return None,
            }
        }
    }

    /// Replies to the call with this `id`.
    fn send(&self, id: u64, answer: Answer) {
        let mut reply = libc::seccomp_notif_resp {
            id,
            val: 0,
            error: 0,
            flags: 0,
        };
        match answer {
            Answer::Continue => reply.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Answer::Done(result) => reply.error = result.err().map_or(0, |it| -it.raw_os_error()),
        }
        // A caller that has been killed needs no answer.
        let _ = self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut reply);
    }

    /// Makes an `ioctl` on the seccomp listener.
    #[expect(unsafe_code, reason = "no library has these requests")]
    fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<(), Errno> {
        let argument = std::ptr::from_mut(argument);
        // SAFETY: each caller passes the type that its request takes.
        match unsafe { libc::ioctl(self.calls.as_raw_fd(), request, argument) } {
            0 => Ok(()),
            _ => Err(errno(io::Error::last_os_error())),
        }
    }
}

/// The thread that is waiting for an answer, by its directory in `/proc`.
struct Caller(PathBuf);

impl Caller {
    /// Copies a socket address out of the caller's memory.
    fn read(&self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        if length > ADDRESS_LIMIT {
            return Err(Errno::INVAL);
        }
        let mut bytes = vec![0; length];
        let memory = File::open(self.0.join("mem")).map_err(|_| Errno::ACCESS)?;
        let read = memory.read_exact_at(&mut bytes, address);
        read.map(|()| bytes).map_err(|_| Errno::FAULT)
    }

    /// Returns the last number on the line of the caller's `status` file that starts with `name`.
    fn status(&self, name: &str) -> Result<u32, Errno> {
        let status = std::fs::read(self.0.join("status")).map_err(errno)?;
        let status = String::from_utf8_lossy(&status);
        let line = status.lines().find_map(|it| it.strip_prefix(name));
        line.and_then(|it| it.rsplit('\t').next()?.parse().ok())
            .ok_or(Errno::SRCH)
    }

    /// Duplicates one of the caller's descriptors into this process.
    fn borrow(&self, descriptor: RawFd) -> Result<OwnedFd, Errno> {
        let process = Pid::from_raw(self.status("Tgid:")?.cast_signed()).ok_or(Errno::SRCH)?;
        let process = pidfd_open(process, PidfdFlags::empty())?;
        pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty())
    }

    /// Finds a file as the caller would, with its own mounts and its own directory.
    fn open(&self, path: &Path) -> Result<File, Errno> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let open = |path: PathBuf| rustix::fs::open(path, flags, Mode::empty());
        let opened = match path.strip_prefix("/proc/self") {
            Ok(rest) => open(self.0.join(rest)),
            Err(_) if path.is_relative() => open(self.0.join("cwd").join(path)),
            Err(_) => {
                let root = open(self.0.join("root"))?;
                // A rename anywhere on the machine can have the kernel ask for another try.
                let tries = std::iter::repeat_with(|| {
                    rustix::fs::openat2(&root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT)
                });
                tries
                    .take(100)
                    .find(|it| !matches!(it, Err(Errno::AGAIN)))
                    .unwrap_or(Err(Errno::AGAIN))
            }
        };
        opened.map(File::from)
    }

    /// Switches this thread to the caller's user, since a server such as PostgreSQL asks the kernel
    /// who has connected.
    fn take_identity(&self) -> Result<(), Errno> {
        let user = Uid::from_raw(self.status("Uid:")?);
        if user != rustix::process::geteuid() && rustix::process::geteuid().is_root() {
            let group = Gid::from_raw(self.status("Gid:")?);
            rustix::thread::set_thread_res_gid(group, group, group)?;
            rustix::thread::set_thread_res_uid(user, user, user)?;
        }
        Ok(())
    }
}

/// Whether a `sockaddr` is of this address family.
fn has_family(address: &[u8], family: i32) -> bool {
    address.starts_with(&(family as u16).to_ne_bytes())
}

fn is_unix(address: &[u8]) -> bool {
    has_family(address, libc::AF_UNIX)
}

/// Returns the error number to answer with. An error that has none counts as a refusal.
fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::ACCESS)
}
