//! Lets a sandbox's processes use each other's Unix sockets and no others, where Landlock cannot.
//!
//! A seccomp filter cannot read an address, so it hands each `bind` and `connect` to the keeper. The
//! keeper notes which sockets the sandbox has bound, and asks the kernel which socket an address
//! stands for. It then connects the caller's socket itself, since the caller could change its
//! arguments after they were checked.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix};
use rustix::process::{Gid, Pid, PidfdFlags, PidfdGetfdFlags, Uid, pidfd_getfd, pidfd_open};

use super::listeners::{Address, Listeners};
use crate::launch::Fence;
use crate::sandbox::policy::is_under;
use crate::sandbox::tier::SocketGuard;

/// The size of `sockaddr_storage`.
const ADDRESS_LIMIT: usize = 128;

/// The best guard that this machine allows, where its Landlock does not govern sockets.
pub(super) fn probe() -> SocketGuard {
    // A filter binds only the thread that installs it.
    let can_listen = std::thread::spawn(|| {
        attach().is_ok_and(|[_, diagnostics]| {
            Listeners::new(diagnostics)
                .at(&Address::Abstract(b""))
                .is_ok()
        })
    });
    let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if !can_listen.join().unwrap_or(false) || yama.trim() > "1" {
        return SocketGuard::Refusal;
    }
    // Docker's own filter refuses this call.
    let can_borrow = pidfd_open(rustix::process::getpid(), PidfdFlags::empty())
        .and_then(|it| pidfd_getfd(&it, it.as_raw_fd(), PidfdGetfdFlags::empty()));
    if can_borrow.is_ok() {
        SocketGuard::Keeper
    } else {
        SocketGuard::KeeperCheckOnly
    }
}

/// Hands this thread's `bind` and `connect` calls to whoever gets the first descriptor. The second
/// lists the sockets of its network. Safe to call between fork and exec.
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
    let give = |action| step(libc::BPF_RET | libc::BPF_K, action, 0, 0);
    // The sandbox's other filter deals with other architectures. A process may not shut the keeper
    // out by `PR_SET_DUMPABLE`, so that call succeeds without effect.
    let mut program = [
        load(0),
        equals(libc::SYS_bind, 5, 0),
        equals(libc::SYS_connect, 4, 0),
        equals(libc::SYS_prctl, 0, 4),
        load(16),
        equals(libc::PR_SET_DUMPABLE.into(), 0, 2),
        give(libc::SECCOMP_RET_ERRNO),
        give(libc::SECCOMP_RET_USER_NOTIF),
        give(libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog {
        len: program.len() as u16,
        filter: program.as_mut_ptr(),
    };
    let diagnostics = super::diagnostics::open_diagnostics()?;
    rustix::thread::set_no_new_privs(true)?;
    // A signal must not have a call made a second time while the keeper is making it.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the program outlives the call, which gives a new descriptor or a negative number.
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

/// Answers the calls of one sandbox.
pub(super) struct Supervisor {
    calls: OwnedFd,
    listeners: Listeners,
    /// The inodes of the sockets that the sandbox has bound.
    own: Mutex<HashSet<u64>>,
    /// The user's sockets that may be used, or directories of them.
    allowed: Vec<PathBuf>,
    /// The only ports that may be reached, if Landlock limits them. Its rules do not bind the keeper.
    ports: Option<Vec<u16>>,
    connects_itself: bool,
}

enum Answer {
    /// The kernel makes the call.
    Continue,
    Done(Result<(), Errno>),
}

impl Supervisor {
    /// Answers on other threads, until this process ends. The descriptors are from [`attach`].
    pub(super) fn start(
        [calls, diagnostics]: [OwnedFd; 2],
        fence: &Fence,
        proxy_port: Option<u16>,
    ) {
        let supervisor = Self {
            calls,
            listeners: Listeners::new(diagnostics),
            own: Mutex::default(),
            allowed: fence.policy.sockets.clone(),
            ports: super::landlock::allowed_ports(fence, proxy_port),
            connects_itself: fence.kernel.sockets == SocketGuard::Keeper,
        };
        std::thread::spawn(move || {
            std::thread::scope(|scope| {
                let supervisor = &supervisor;
                while let Some(call) = supervisor.receive() {
                    // A connection can take long to make.
                    let answer = move || supervisor.send(call.id, supervisor.answer(&call));
                    if std::thread::Builder::new()
                        .spawn_scoped(scope, answer)
                        .is_err()
                    {
                        supervisor.send(call.id, Answer::Done(Err(Errno::AGAIN)));
                    }
                }
            });
        });
    }

    fn answer(&self, call: &libc::seccomp_notif) -> Answer {
        let caller = Caller(PathBuf::from(format!("/proc/{}", call.pid)));
        let [socket, address, length, ..] = call.data.args;
        if i64::from(call.data.nr) == libc::SYS_bind {
            let inode = caller
                .0
                .join(format!("fd/{}", socket as RawFd))
                .metadata()
                .map(|it| it.ino());
            self.own
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .extend(inode);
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

    #[expect(unsafe_code, reason = "the address is of any family")]
    fn connect(
        &self,
        call: &libc::seccomp_notif,
        caller: &Caller,
        address: &[u8],
    ) -> Result<(), Errno> {
        let socket = caller.borrow(call.data.args[0] as RawFd)?;
        // Otherwise the caller has ended, and its number could be another process's by now.
        self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { call.id })?;
        if rustix::net::sockopt::socket_domain(&socket)? == AddressFamily::UNIX {
            let name = address
                .get(2..)
                .filter(|_| is_unix(address))
                .ok_or(Errno::INVAL)?;
            let file = self.check(caller, name)?;
            let target = match &file {
                Some(file) => SocketAddrUnix::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?,
                None => SocketAddrUnix::new_abstract_name(&name[1..])?,
            };
            caller.take_identity()?;
            return rustix::net::connect(&socket, &target);
        }
        let is_internet = [libc::AF_INET, libc::AF_INET6]
            .iter()
            .any(|it| has_family(address, *it));
        let port = address
            .get(2..4)
            .map(|it| u16::from_be_bytes([it[0], it[1]]));
        if is_internet
            && self
                .ports
                .as_ref()
                .zip(port)
                .is_some_and(|(all, it)| !all.contains(&it))
        {
            return Err(Errno::ACCESS);
        }
        // SAFETY: the kernel reads no more than the length that it is given.
        match unsafe {
            libc::connect(
                socket.as_raw_fd(),
                address.as_ptr().cast(),
                address.len() as u32,
            )
        } {
            0 => Ok(()),
            _ => Err(errno(io::Error::last_os_error())),
        }
    }

    /// Refuses a Unix socket's name unless the socket may be used. Gives its file, if it has one.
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
        let own = self.own.lock().unwrap_or_else(PoisonError::into_inner);
        match found {
            _ if found.is_empty() => Err(Errno::CONNREFUSED),
            _ if found.iter().all(|it| own.contains(it)) => Ok(file),
            _ => Err(Errno::ACCESS),
        }
    }

    /// Whether the user has allowed it. The caller's view of a path need not be the keeper's.
    fn is_allowed(&self, file: &File) -> bool {
        let identity = |it: std::fs::Metadata| (it.dev(), it.ino());
        std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).is_ok_and(|path| {
            is_under(&crate::real_path(&path), &self.allowed)
                && path.metadata().map(identity).ok() == file.metadata().map(identity).ok()
        })
    }

    /// The next call, or `None` once the sandbox has no process left.
    #[expect(unsafe_code, reason = "the kernel wants the struct zeroed")]
    fn receive(&self) -> Option<libc::seccomp_notif> {
        use rustix::event::{PollFd, PollFlags, poll};
        loop {
            let mut watched = [PollFd::new(&self.calls, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut watched, None)).ok()?;
            if !watched[0].revents().contains(PollFlags::IN) {
                return None;
            }
            // SAFETY: it has only numbers.
            let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            match self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) {
                Ok(()) => return Some(call),
                // The caller was interrupted.
                Err(Errno::NOENT | Errno::INTR) => {}
                Err(_) => return None,
            }
        }
    }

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

    #[expect(unsafe_code, reason = "no library has these requests")]
    fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<(), Errno> {
        // SAFETY: each caller gives the type that its request takes.
        match unsafe {
            libc::ioctl(
                self.calls.as_raw_fd(),
                request,
                std::ptr::from_mut(argument),
            )
        } {
            0 => Ok(()),
            _ => Err(errno(io::Error::last_os_error())),
        }
    }
}

/// The thread that is waiting for an answer, by its directory in `/proc`.
struct Caller(PathBuf);

impl Caller {
    fn read(&self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![
            0;
            Some(length)
                .filter(|it| *it <= ADDRESS_LIMIT)
                .ok_or(Errno::INVAL)?
        ];
        let memory = File::open(self.0.join("mem")).map_err(|_| Errno::ACCESS)?;
        memory
            .read_exact_at(&mut bytes, address)
            .map(|()| bytes)
            .map_err(|_| Errno::FAULT)
    }

    /// The last number on a line of its status.
    fn status(&self, name: &str) -> Result<u32, Errno> {
        let status = std::fs::read(self.0.join("status")).map_err(errno)?;
        let status = String::from_utf8_lossy(&status);
        let line = status.lines().find_map(|it| it.strip_prefix(name));
        line.and_then(|it| it.rsplit('\t').next()?.parse().ok())
            .ok_or(Errno::SRCH)
    }

    /// A descriptor of this process's for one of the caller's.
    fn borrow(&self, descriptor: RawFd) -> Result<OwnedFd, Errno> {
        let process = Pid::from_raw(self.status("Tgid:")?.cast_signed()).ok_or(Errno::SRCH)?;
        pidfd_getfd(
            pidfd_open(process, PidfdFlags::empty())?,
            descriptor,
            PidfdGetfdFlags::empty(),
        )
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

    /// Makes this thread the caller's user, whom a server such as PostgreSQL asks the kernel for.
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

fn has_family(address: &[u8], family: i32) -> bool {
    address.starts_with(&(family as u16).to_ne_bytes())
}

fn is_unix(address: &[u8]) -> bool {
    has_family(address, libc::AF_UNIX)
}

fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::ACCESS)
}
