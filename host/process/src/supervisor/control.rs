//! `ralph`'s side of the control socket that joins it to a supervisor.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::process::Pid;

use super::fork_server::fork_supervisor;
use crate::launch::Launch;

/// The connection to one supervisor. It becomes readable when the supervisor is done.
pub(crate) struct ControlSocket {
    socket: BufReader<UnixStream>,
    /// The supervisor's process id.
    pub supervisor: Pid,
}

impl ControlSocket {
    /// Starts a supervisor, which starts the program with these standard streams.
    pub(crate) fn open(launch: &Launch, streams: [OwnedFd; 3]) -> io::Result<Self> {
        let (mut ours, theirs) = UnixStream::pair()?;
        let [stdin, stdout, stderr] = streams.each_ref().map(AsFd::as_fd);
        let supervisor = fork_supervisor([stdin, stdout, stderr, theirs.as_fd()])?;
        drop(theirs);
        ours.write_all(&[serde_json::to_vec(launch)?, b"\n".into()].concat())?;
        let socket = BufReader::new(ours);
        let mut control = Self { socket, supervisor };
        match control.read_reply::<Result<(), String>>() {
            Some(Ok(())) => Ok(control),
            Some(Err(message)) => Err(io::Error::other(message)),
            // "keeper" is the supervisor's title in `ps`.
            None => Err(io::Error::other("its keeper ended")),
        }
    }

    /// Ends the program if it is still running, and returns its status once the supervisor is done.
    pub(crate) fn close(mut self) -> ExitStatus {
        // Any byte (`e` is for "end") asks for the end. The socket's closing would instead mean
        // that `ralph` has died. The write fails only if the supervisor has ended already.
        let _ = self.socket.get_mut().write_all(b"e");
        let status = self.read_reply().unwrap_or(libc::SIGKILL);
        // Waits for the supervisor to shut the socket down, which it does before it exits.
        let _ = io::copy(&mut self.socket, &mut io::sink());
        ExitStatus::from_raw(status)
    }

    /// Reads a line of JSON. Returns `None` if the supervisor has died.
    fn read_reply<T: serde::de::DeserializeOwned>(&mut self) -> Option<T> {
        let mut line = String::new();
        self.socket.read_line(&mut line).ok()?;
        serde_json::from_str(&line).ok()
    }
}

impl AsFd for ControlSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.get_ref().as_fd()
    }
}
