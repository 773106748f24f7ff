//! A real MQTT broker, which forgets its sessions when it stops.

use crate::network::run;
use crate::support::Folder;
use eywa_input::Live;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

pub const HOME: &str = "topic = 'home/{room}/#'";

pub struct Mosquitto {
    pub folder: Folder,
    pub port: u16,
    process: Child,
}

impl Mosquitto {
    pub fn start(folder: Folder, port: u16, settings: &str) -> Self {
        // As root it would otherwise change to a user who cannot read the folder.
        let settings = format!("user root\nlistener {port} 127.0.0.1\n{settings}\n");
        folder.write("mosquitto.conf", settings);
        let installed =
            ["/usr/sbin/mosquitto"].into_iter().find(|path| std::fs::exists(path).unwrap());
        let mut command = Command::new(installed.unwrap_or("mosquitto"));
        command.args(["-c", "mosquitto.conf"]).current_dir(folder.path("")).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        assert!(log.any(|line| line.ends_with("running")));
        std::thread::spawn(|| log.count());
        Self { folder, port, process }
    }

    pub fn open(port: u16) -> Self {
        Self::start(Folder::new(), port, "allow_anonymous true")
    }

    pub fn live(&self) -> Live {
        self.live_at(self.port, HOME)
    }

    /// A stream that reads from this port, with these other keys in `mqtt`.
    pub fn live_at(&self, port: u16, keys: &str) -> Live {
        let mqtt = format!("mqtt = {{ url = 'mqtt://127.0.0.1:{port}', {keys} }}");
        self.folder.live(&format!("{mqtt}\ncolumns = {{ room = 'string', n = 'integer' }}"))
    }

    /// Asks by connecting under the id, which leaves a session for it.
    pub fn has_session(&self, client_id: &str) -> bool {
        let length = u8::try_from(client_id.len()).unwrap();
        let head = [0x10, 12 + length, 0, 4, b'M', b'Q', b'T', b'T', 4, 0, 0, 0, 0, length];
        let mut socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        socket.write_all(&[&head, client_id.as_bytes()].concat()).unwrap();
        let mut connack = [0; 4];
        socket.read_exact(&mut connack).unwrap();
        connack == [0x20, 2, 1, 0]
    }

    pub fn publish(&self, arguments: &str) {
        run(
            &self.folder,
            "mosquitto_pub",
            &format!("-h localhost -p {} -q 1 {arguments}", self.port),
        );
    }

    pub fn publish_number(&self, number: u32) {
        self.publish(&format!("-t home/a -m {{\"n\":{number}}}"));
    }
}

impl Drop for Mosquitto {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
