//! Messages and descriptors over a Unix socket. Every call blocks.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) struct Channel(UnixStream);

const ONE_DESCRIPTOR: usize = rustix::cmsg_space!(ScmRights(1));

impl Channel {
    /// A channel, and its other end for another process.
    pub fn pair() -> io::Result<(Channel, OwnedFd)> {
        UnixStream::pair().map(|(own, other)| (Channel(own), other.into()))
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.send_bytes(&serde_json::to_vec(message)?)
    }

    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<T> {
        Ok(serde_json::from_slice(&self.receive_bytes()?)?)
    }

    pub fn send_bytes(&self, bytes: &[u8]) -> io::Result<()> {
        (&self.0).write_all(&(bytes.len() as u64).to_be_bytes())?;
        (&self.0).write_all(bytes)
    }

    /// It reads no further than the message, since a descriptor may be attached to the next byte.
    pub fn receive_bytes(&self) -> io::Result<Vec<u8>> {
        let (mut length, mut bytes) = ([0; 8], Vec::new());
        (&self.0).read_exact(&mut length)?;
        let length = u64::from_be_bytes(length);
        let is_whole = (&self.0).take(length).read_to_end(&mut bytes)? as u64 == length;
        if is_whole { Ok(bytes) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }

    pub fn send_descriptor(&self, descriptor: impl AsFd) -> io::Result<()> {
        let (mut space, descriptors) =
            ([MaybeUninit::uninit(); ONE_DESCRIPTOR], [descriptor.as_fd()]);
        let mut attached = SendAncillaryBuffer::new(&mut space);
        attached.push(SendAncillaryMessage::ScmRights(&descriptors));
        retry_on_intr(|| {
            sendmsg(&self.0, &[IoSlice::new(&[0])], &mut attached, SendFlags::NOSIGNAL)
        })?;
        Ok(())
    }

    pub fn receive_descriptor(&self) -> io::Result<OwnedFd> {
        let mut space = [MaybeUninit::uninit(); ONE_DESCRIPTOR];
        let mut attached = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::CMSG_CLOEXEC;
        retry_on_intr(|| recvmsg(&self.0, &mut [IoSliceMut::new(&mut [0])], &mut attached, flags))?;
        let descriptor = attached.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        descriptor.ok_or_else(|| io::Error::other("a descriptor did not arrive"))
    }

    /// Makes a call that is blocked on another thread fail.
    pub fn interrupt(&self) {
        let _already_closed = self.0.shutdown(Shutdown::Both);
    }
}

impl From<OwnedFd> for Channel {
    fn from(socket: OwnedFd) -> Channel {
        Channel(socket.into())
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
