//! The process from which keepers are forked.
//!
//! They share its memory, where each that was started anew would take 2 MB of its own. It has one
//! thread, so that a fork of it may do anything. It ends when `ralph` does.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};

use rustix::process::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::{descriptors, keeper};

/// Its name and only argument. With no `ralph` in them, `pkill -9 ralph` leaves keepers to their work.
const NAME: &str = "keeper";
const FLAG: &str = "--keep";

static NURSERY: Mutex<Option<Nursery>> = Mutex::new(None);

struct Nursery {
    process: Child,
    socket: UnixStream,
}

/// Starts a keeper with these three standard streams, and this line to `ralph`.
pub(crate) fn fork_keeper(ends: [BorrowedFd; 4]) -> io::Result<Pid> {
    let mut slot = NURSERY.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(mut nursery) = slot.take() {
        if let Ok(keeper) = nursery.ask(ends) {
            *slot = Some(nursery);
            return keeper;
        }
        // Someone has killed it.
        let _ = nursery.process.kill();
        nursery.process.wait()?;
    }
    slot.insert(Nursery::start()?).ask(ends)?
}

impl Nursery {
    #[expect(clippy::disallowed_methods, reason = "the program is ralph itself")]
    #[expect(unsafe_code, reason = "a new session must begin between fork and exec")]
    fn start() -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        // This name still works once an upgrade has replaced the file.
        let itself = if cfg!(target_os = "linux") {
            "/proc/self/exe".into()
        } else {
            std::env::current_exe()?
        };
        let mut command = Command::new(itself);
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

    /// The inner error is the fork's.
    fn ask(&mut self, ends: [BorrowedFd; 4]) -> io::Result<io::Result<Pid>> {
        descriptors::send(&self.socket, &ends)?;
        let mut answer = [0; 4];
        self.socket.read_exact(&mut answer)?;
        let answer = i32::from_ne_bytes(answer);
        Ok(Pid::from_raw(answer.max(0)).ok_or_else(|| io::Error::from_raw_os_error(-answer)))
    }
}

/// In a nursery it never returns.
pub(crate) fn serve_if_asked() {
    if std::env::args_os().eq([NAME, FLAG]) {
        std::process::exit(serve().map_or(1, |()| 0));
    }
}

#[expect(unsafe_code, reason = "the standard library has no fork")]
fn serve() -> io::Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // What these mean is for `ralph` to decide.
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::<AtomicBool>::default())?;
    }
    // SAFETY: no handler is installed. The system now reaps the keepers.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    while let Some(ends) = descriptors::receive(&socket)? {
        let ends = <[OwnedFd; 4]>::try_from(ends).map_err(|_| io::ErrorKind::InvalidData)?;
        // SAFETY: this process has one thread.
        let answer = match unsafe { libc::fork() } {
            0 => {
                drop(socket);
                // SAFETY: no handler is installed.
                unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
                return become_keeper(ends);
            }
            -1 => -io::Error::last_os_error()
                .raw_os_error()
                .unwrap_or(libc::EAGAIN),
            keeper => keeper,
        };
        drop(ends);
        socket.write_all(&answer.to_ne_bytes())?;
    }
    Ok(())
}

fn become_keeper([stdin, stdout, stderr, line]: [OwnedFd; 4]) -> io::Result<()> {
    rustix::process::setsid()?;
    rustix::stdio::dup2_stdin(stdin)?;
    rustix::stdio::dup2_stdout(stdout)?;
    rustix::stdio::dup2_stderr(stderr)?;
    keeper::serve(line.into())
}
