//! What timely takes for a socket to another worker. Its bytes travel in messages on Eywa's links.
//!
//! Timely panics on a socket that breaks. So a pipe never does: it gives timely only whole messages,
//! and when the crew ends it gives the message with which a peer would say goodbye.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use timely::communication::allocator::zero_copy::stream::Stream;
use timely::communication::networking::MessageHeader;

/// A header of zeros, which has no length.
const GOODBYE: [u8; 48] = [0; 48];

#[derive(Clone)]
pub(super) struct Pipe {
    send: Arc<dyn Fn(Vec<u8>) + Send + Sync>,
    incoming: Arc<Mutex<Incoming>>,
}

struct Incoming {
    /// `None` once the goodbye is on its way.
    pieces: Option<mpsc::Receiver<Vec<u8>>>,
    /// Whole messages that have not been read, and the beginning of the next.
    whole: VecDeque<u8>,
    partial: Vec<u8>,
}

impl Pipe {
    /// `send` gets what timely writes. What is to be read goes to the sender, and ends when that is dropped.
    pub fn new(send: impl Fn(Vec<u8>) + Send + Sync + 'static) -> (Self, mpsc::Sender<Vec<u8>>) {
        let (sender, pieces) = mpsc::channel();
        let incoming =
            Incoming { pieces: Some(pieces), whole: VecDeque::new(), partial: Vec::new() };
        (Self { send: Arc::new(send), incoming: Arc::new(Mutex::new(incoming)) }, sender)
    }
}

impl Incoming {
    fn wait(&mut self) {
        while self.whole.is_empty()
            && let Some(pieces) = &self.pieces
        {
            match pieces.recv() {
                Ok(piece) => self.partial.extend(piece),
                Err(_) => self.partial = GOODBYE.into(),
            }
            let mut end = 0;
            while self.pieces.is_some()
                && let Some(header) = MessageHeader::try_read(&self.partial[end..])
            {
                end += header.required_bytes();
                self.pieces.take_if(|_| header.length == 0);
            }
            self.whole.extend(self.partial.drain(..end));
        }
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut incoming = self.incoming.lock().unwrap_or_else(PoisonError::into_inner);
        incoming.wait();
        incoming.whole.read(buffer)
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.send)(bytes.to_vec());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Pipe {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(self.clone())
    }

    fn set_nonblocking(&self, _: bool) -> io::Result<()> {
        Ok(())
    }

    fn shutdown(&self, _: Shutdown) -> io::Result<()> {
        Ok(())
    }
}
