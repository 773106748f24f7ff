//! A connection for a thread that may block in its sink. A second thread sends the pings, so that
//! the MQTT broker keeps the connection however long a reader pauses.

use super::{Lapse, TICK};
use eywa_model::Diagnostic;
use eywa_mqtt::{MqttConnection, MqttError, PacketReceiver, PacketSender};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::runtime::Runtime;
use tokio::time::timeout;

pub(super) struct MqttLink<'a> {
    runtime: &'a Runtime,
    sender: Mutex<PacketSender>,
    requests: &'a PingRequests,
}

/// Wakes the thread that pings.
#[derive(Default)]
pub(super) struct PingRequests {
    state: Mutex<Requests>,
    changed: Condvar,
}

#[derive(Default)]
struct Requests {
    is_asked: bool,
    is_stopped: bool,
}

/// Stops the thread that pings, also after a panic.
struct PingStopper<'a>(&'a PingRequests);

impl<'a> MqttLink<'a> {
    /// Keeps the connection alive while `work` uses it, and then closes it.
    pub fn hold(
        connection: MqttConnection,
        runtime: &'a Runtime,
        requests: &'a PingRequests,
        work: impl FnOnce(&Self, &mut PacketReceiver) -> Result<(), Lapse>,
    ) -> Result<(), Lapse> {
        let MqttConnection { mut receiver, sender, ping_interval, .. } = connection;
        let link = Self { runtime, sender: Mutex::new(sender), requests };
        lock(&requests.state).is_stopped = false;
        std::thread::scope(|scope| {
            let _stop = PingStopper(requests);
            std::thread::Builder::new()
                .name("eywa-mqtt-ping".to_owned())
                .spawn_scoped(scope, || link.keep_alive(ping_interval))
                .map_err(|error| Diagnostic::new(format!("cannot start a thread: {error}")))?;
            work(&link, &mut receiver)
        })?;
        Ok(link.send(|sender| {
            sender.disconnect();
            Ok(())
        })?)
    }

    /// Sends the packets that `queue` queues, in one write.
    pub fn send<T>(
        &self,
        queue: impl FnOnce(&mut PacketSender) -> Result<T, MqttError>,
    ) -> Result<T, MqttError> {
        let mut sender = lock(&self.sender);
        let queued = queue(&mut sender)?;
        self.runtime.block_on(sender.flush())?;
        Ok(queued)
    }

    /// Waits for up to a tick, and tells whether any bytes came.
    pub fn receive(&self, receiver: &mut PacketReceiver) -> Result<bool, MqttError> {
        let filled = self.runtime.block_on(async { timeout(TICK, receiver.fill()).await });
        filled.map_or(Ok(false), |filled| filled.map(|()| true))
    }

    pub fn pings(&self) -> u64 {
        lock(&self.sender).pings()
    }

    /// A failure only ends the pings, since the thread that reads will meet it too.
    fn keep_alive(&self, interval: Duration) {
        while self.requests.wait(interval) && self.send(|sender| Ok(sender.ping())).is_ok() {}
    }
}

impl PingRequests {
    pub fn ask(&self) {
        lock(&self.state).is_asked = true;
        self.changed.notify_one();
    }

    /// Waits until a ping is asked for or due. Gives false when the pings are to stop.
    fn wait(&self, interval: Duration) -> bool {
        let is_idle = |state: &mut Requests| !state.is_asked && !state.is_stopped;
        let waited = self.changed.wait_timeout_while(lock(&self.state), interval, is_idle);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.is_asked = false;
        !state.is_stopped
    }
}

impl Drop for PingStopper<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).is_stopped = true;
        self.0.changed.notify_one();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
