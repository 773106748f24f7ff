//! A TCP relay that records what passes, and can cut its connections.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct Relay {
    pub address: String,
    listener: TcpListener,
    streams: Arc<Mutex<Vec<TcpStream>>>,
    capture: Arc<Mutex<Vec<u8>>>,
}

impl Relay {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        Self { address, listener, streams: Arc::default(), capture: Arc::default() }
    }

    pub fn forward_to(&self, endpoint: &str) {
        let target = endpoint.split_once("tcp://").unwrap().1.to_owned();
        let listener = self.listener.try_clone().unwrap();
        let (streams, capture) = (self.streams.clone(), self.capture.clone());
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(&target) else { continue };
                streams.lock().unwrap().push(near.try_clone().unwrap());
                pump(&near, &far, capture.clone());
                pump(&far, &near, capture.clone());
            }
        });
    }

    pub fn cut(&self) {
        for stream in self.streams.lock().unwrap().drain(..) {
            stream.shutdown(Shutdown::Both).ok();
        }
    }

    pub fn connections(&self) -> usize {
        self.streams.lock().unwrap().len()
    }

    pub fn saw(&self, text: &str) -> bool {
        self.capture.lock().unwrap().windows(text.len()).any(|bytes| bytes == text.as_bytes())
    }

    /// Whether anyone has connected to a relay that does not forward.
    pub fn was_dialled(&self) -> bool {
        self.listener.set_nonblocking(true).unwrap();
        self.listener.accept().is_ok()
    }
}

fn pump(from: &TcpStream, to: &TcpStream, capture: Arc<Mutex<Vec<u8>>>) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            capture.lock().unwrap().extend(&buffer[..count]);
            to.write_all(&buffer[..count]).ok();
        }
        to.shutdown(Shutdown::Both).ok();
    });
}
