//! The network between an input and Mosquitto, which a test can disturb.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

pub struct Wire {
    pub port: u16,
    shared: Shared,
}

type Shared = Arc<(Mutex<State>, Condvar)>;

#[derive(Default)]
pub struct State {
    /// All that the input and the broker have sent.
    pub up: Vec<u8>,
    pub down: Vec<u8>,
    pub loses_up: bool,
    pub loses_down: bool,
    /// What the broker sends is held back.
    pub stalls: bool,
    pub refuses_subscriptions: bool,
    /// A CONNECT of MQTT 5 gets this answer and is hung up on, as by an old broker.
    pub answer_to_5: Option<&'static [u8]>,
    sockets: Vec<TcpStream>,
}

impl Wire {
    pub fn to(broker_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let wire = Self { port: listener.local_addr().unwrap().port(), shared: Shared::default() };
        let shared = wire.shared.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(("127.0.0.1", broker_port)) else { continue };
                for (from, to, is_up) in [(&near, &far, true), (&far, &near, false)] {
                    let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    let shared = shared.clone();
                    std::thread::spawn(move || carry(from, to, is_up, &shared));
                }
                shared.0.lock().unwrap().sockets.extend([near, far]);
            }
        });
        wire
    }

    pub fn edit(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.shared.0.lock().unwrap());
        self.shared.1.notify_all();
    }

    /// Ends the connections, and loses nothing of later ones.
    pub fn reset(&self) {
        self.edit(|state| {
            state.sockets.drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
            (state.loses_up, state.loses_down) = (false, false);
        });
    }

    #[track_caller]
    pub fn wait(&self, done: impl Fn(&State) -> bool) {
        let (state, patience) = (self.shared.0.lock().unwrap(), Duration::from_secs(60));
        assert!(done(
            &self.shared.1.wait_timeout_while(state, patience, |it| !done(it)).unwrap().0
        ));
    }

    /// The first generated client id that has crossed it.
    pub fn client_id(&self) -> String {
        let state = self.shared.0.lock().unwrap();
        let id = state.up.windows(20).find(|bytes| bytes.starts_with(b"eywa"));
        String::from_utf8(id.unwrap().to_vec()).unwrap()
    }
}

pub fn count(bytes: &[u8], part: &[u8]) -> usize {
    bytes.windows(part.len()).filter(|window| *window == part).count()
}

fn carry(mut from: TcpStream, mut to: TcpStream, is_up: bool, shared: &Shared) {
    let mut buffer = [0; 4096];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let bytes = &mut buffer[..length];
        let state = shared.0.lock().unwrap();
        let mut state = shared.1.wait_while(state, |state| state.stalls && !is_up).unwrap();
        if let Some(answer) = state.answer_to_5.filter(|_| count(bytes, b"MQTT\x05") > 0) {
            from.write_all(answer).unwrap();
            break;
        }
        if let (true, [0x90, 4, _, _, 0, code, ..]) = (state.refuses_subscriptions, &mut *bytes) {
            *code = 0x87;
        }
        let is_lost = if is_up { state.loses_up } else { state.loses_down };
        if !is_lost && to.write_all(bytes).is_err() {
            break;
        }
        if is_up { &mut state.up } else { &mut state.down }.extend_from_slice(bytes);
        shared.1.notify_all();
    }
    to.shutdown(Shutdown::Write).ok();
}
