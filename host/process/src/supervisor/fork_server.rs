//! The *fork server*: an idle copy of `ralph` from which supervisors are forked.
//!
//! Forked supervisors share its memory, whereas each one started anew would take 2 MB of its own.
//! It has one thread, so a fork of it may do anything. It ends when `ralph` does.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use ralph_util::lock;
use rustix::process::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::process::supervise;
use crate::descriptors;

/// The process title of the fork server and of supervisors. Neither it nor [`FLAG`] has `ralph` in
/// it, so `pkill -9 ralph` leaves supervisors to clean up.
const NAME: &str = "keeper";
/// The fork server's only argument.
const FLAG: &str = "--keep";

/// This process's fork server, which is started on first use.
static FORK_SERVER: Mutex<Option<ForkServer>> = Mutex::new(None);

/// `ralph`'s handle on the fork server.
struct ForkServer {
    process: Child,
    socket: UnixStream,
}

/// Starts a supervisor with the three standard streams and its end of the control socket.
pub(super) fn fork_supervisor(ends: [BorrowedFd; 4]) -> io::Result<Pid> {
    let mut slot = lock(&FORK_SERVER);
    if let Some(mut server) = slot.take() {
        if let Ok(reply) = server.request_fork(ends) {
            *slot = Some(server);
            return forked_pid(reply);
        }
        tracing::debug!("the fork server has been killed; starting another");
        let _ = server.process.kill();
        server.process.wait()?;
    }
    forked_pid(slot.insert(ForkServer::start()?).request_fork(ends)?)
}

/// Decodes the fork server's reply: a process id, or the negated error number of a failed fork.
fn forked_pid(reply: i32) -> io::Result<Pid> {
    Pid::from_raw(reply.max(0)).ok_or_else(|| io::Error::from_raw_os_error(-reply))
}

impl ForkServer {
    #[expect(clippy::disallowed_methods, reason = "the program is ralph itself")]
    #[expect(unsafe_code, reason = "a new session must begin between fork and exec")]
    fn start() -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        // This name still works once an upgrade has replaced the file.
        let executable = if cfg!(target_os = "linux") {
            "/proc/self/exe".into()
        } else {
            std::env::current_exe()?
        };
        let mut command = Command::new(executable);
        command.arg0(NAME).arg(FLAG).current_dir("/");
        command
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // SAFETY: the closure makes one system call; it neither allocates nor locks.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        Ok(Self {
            process: command.spawn()?,
            socket,
        })
    }

    /// Asks for a fork, and returns the reply. An error means that the server is gone.
    fn request_fork(&mut self, ends: [BorrowedFd; 4]) -> io::Result<i32> {
        descriptors::send(&self.socket, &ends)?;
        let mut reply = [0; 4];
        self.socket.read_exact(&mut reply)?;
        Ok(i32::from_ne_bytes(reply))
    }
}

/// Serves and then exits, if this process was started as the fork server.
pub(crate) fn serve_if_asked() {
    if std::env::args_os().eq([NAME, FLAG]) {
        std::process::exit(serve().map_or(1, |()| 0));
    }
}

/// Forks a supervisor for each set of descriptors that arrives on standard input.
#[expect(unsafe_code, reason = "the standard library has no fork")]
fn serve() -> io::Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // These signals are caught and ignored, since `ralph` decides what they mean.
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::<AtomicBool>::default())?;
    }
    // SAFETY: no handler is installed. The system now reaps the supervisors.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    while let Some(ends) = descriptors::receive(&socket)? {
        let ends = <[OwnedFd; 4]>::try_from(ends).map_err(|_| io::ErrorKind::InvalidData)?;
        // SAFETY: this process has one thread.
        let answer = match unsafe { libc::fork() } {
            0 => {
                drop(socket);
                // SAFETY: no handler is installed.
                unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
                return become_supervisor(ends);
            }
            -1 => -io::Error::last_os_error()
                .raw_os_error()
                .unwrap_or(libc::EAGAIN),
            child => child,
        };
        drop(ends);
        socket.write_all(&answer.to_ne_bytes())?;
    }
    Ok(())
}

/// Turns a fresh fork into a supervisor, with the program's standard streams as its own.
fn become_supervisor([stdin, stdout, stderr, control]: [OwnedFd; 4]) -> io::Result<()> {
    rustix::process::setsid()?;
    rustix::stdio::dup2_stdin(stdin)?;
    rustix::stdio::dup2_stdout(stdout)?;
    rustix::stdio::dup2_stderr(stderr)?;
    supervise(control.into())
}
