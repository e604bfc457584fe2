//! Passes open file descriptors to another process over a Unix socket.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

/// The most descriptors that one message can carry.
pub(crate) const MAX_DESCRIPTORS: usize = 200;

/// Sends `descriptors` in one message. Safe to call between fork and exec.
pub(crate) fn send(socket: &UnixStream, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(descriptors));
    retry_on_intr(|| {
        sendmsg(
            socket,
            &[IoSlice::new(b"+")],
            &mut control,
            SendFlags::empty(),
        )
    })?;
    Ok(())
}

/// Receives one message's descriptors, or `None` if the other end has closed.
///
/// They become close-on-exec only afterwards, so the caller must start no process meanwhile.
pub(crate) fn receive(socket: &UnixStream) -> io::Result<Option<Vec<OwnedFd>>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut byte = [0];
    let mut data = [IoSliceMut::new(&mut byte)];
    let received = retry_on_intr(|| recvmsg(socket, &mut data, &mut control, RecvFlags::empty()))?;
    let lists = control.drain().filter_map(|message| match message {
        RecvAncillaryMessage::ScmRights(descriptors) => Some(descriptors),
        _ => None,
    });
    let descriptors = Vec::from_iter(lists.flatten());
    for descriptor in &descriptors {
        fcntl_setfd(descriptor, FdFlags::CLOEXEC)?;
    }
    Ok((received.bytes > 0).then_some(descriptors))
}
