//! Hands open files to another process.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

pub(crate) const MOST: usize = 200;

pub(crate) fn send(socket: &UnixStream, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST))];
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

/// `None` if the other end has closed. For a process that starts no other meanwhile.
pub(crate) fn receive(socket: &UnixStream) -> io::Result<Option<Vec<OwnedFd>>> {
    let (mut space, mut byte) = (
        [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST))],
        [0],
    );
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = retry_on_intr(|| {
        recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut byte)],
            &mut control,
            RecvFlags::empty(),
        )
    })?;
    let lists = control.drain().filter_map(|message| match message {
        RecvAncillaryMessage::ScmRights(descriptors) => Some(descriptors),
        _ => None,
    });
    let descriptors = Vec::from_iter(lists.flatten());
    descriptors
        .iter()
        .try_for_each(|it| fcntl_setfd(it, FdFlags::CLOEXEC))?;
    Ok((received.bytes > 0).then_some(descriptors))
}
