//! Connections in memory, which behave as ZeroMQ's do over TCP: frames come in order and with a
//! delay, and a connection on which one end is silent for the length of the lease is given up.

use super::scheduler::{Life, Process};
use eywa_link::{Address, Connection, Result, Transport};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

const LEASE: Duration = Duration::from_secs(6);
const FIRST_FREE_PORT: usize = 40_000;

/// Who listens where. The addresses are only names: no socket is opened.
#[derive(Default)]
pub struct Listeners(Mutex<BTreeMap<String, (Process, mpsc::UnboundedSender<Connection>)>>);

/// The network's side of a [`Connection`].
struct Wire {
    sent: mpsc::Receiver<Vec<u8>>,
    deliver: mpsc::UnboundedSender<Vec<u8>>,
}

impl Transport for Process {
    fn listen(&self, address: &Address) -> Result<(Address, mpsc::UnboundedReceiver<Connection>)> {
        let mut listeners = self.world.listeners.0.lock().unwrap();
        let mut bound = address.to_string();
        if let Some(host) = bound.strip_suffix(":0") {
            bound = format!("{host}:{}", FIRST_FREE_PORT + listeners.len());
        }
        let (accept, accepted) = mpsc::unbounded_channel();
        listeners.insert(bound.clone(), (self.clone(), accept));
        Ok((bound.parse()?, accepted))
    }

    fn connect(&self, address: &Address) -> oneshot::Receiver<Connection> {
        let (answer, answered) = oneshot::channel();
        let listener = self.world.listeners.0.lock().unwrap().get(&address.to_string()).cloned();
        if let Some((peer, accept)) = listener {
            tokio::spawn(connection([self.clone(), peer], answer, accept));
        }
        answered
    }
}

impl Listeners {
    /// The processes refer to the world, which would otherwise never be freed.
    pub fn clear(&self) {
        self.0.lock().unwrap().clear();
    }
}

fn is_silent(life: &Life) -> bool {
    life.is_paused || life.is_cut_off
}

/// Waits until packets can pass between the two ends, or one of them is dead.
async fn passable(ends: &[Process; 2]) {
    let is_blocked = |life: &Life| is_silent(life) && !life.is_dead;
    while let Some(end) = ends.iter().find(|end| end.life.read(is_blocked)) {
        end.life.until(|life| !is_blocked(life)).await;
    }
}

async fn connection(
    ends: [Process; 2],
    answer: oneshot::Sender<Connection>,
    accept: mpsc::UnboundedSender<Connection>,
) {
    let world = &ends[0].world;
    let latency = Duration::from_millis(world.draw(|rng| rng.u64(1..25)));
    sleep(latency).await;
    passable(&ends).await;
    if ends.iter().any(Process::is_dead) || answer.is_closed() {
        return;
    }
    let [(dialled, mut near), (accepted, mut far)] = [(); 2].map(|()| {
        let ((outgoing, sent), (deliver, incoming)) = (mpsc::channel(8), mpsc::unbounded_channel());
        (Connection { outgoing, incoming }, Wire { sent, deliver })
    });
    if accept.send(accepted).is_err() || answer.send(dialled).is_err() {
        return;
    }
    tokio::select! {
        biased;
        () = breaks(&ends[0]) => {}
        () = breaks(&ends[1]) => {}
        () = pass(&ends, latency, &mut near.sent, &far.deliver) => return,
        () = pass(&ends, latency, &mut far.sent, &near.deliver) => return,
    }
    // Each end learns of a break in its own time, and until then sends into the void.
    for mut wire in [near, far] {
        let unaware = world.draw(|rng| if rng.u8(..4) == 0 { rng.u32(..100) } else { 0 });
        tokio::spawn(timeout(LEASE * unaware / 100, async move {
            let _open = wire.deliver;
            while wire.sent.recv().await.is_some() {}
        }));
    }
}

/// Waits until this end breaks the connection.
async fn breaks(end: &Process) {
    let resets = end.life.read(|life| life.resets);
    let is_broken = |life: &Life| life.is_dead || life.resets != resets;
    loop {
        end.life.until(|life| is_broken(life) || is_silent(life)).await;
        let heard = timeout(LEASE, end.life.until(|life| is_broken(life) || !is_silent(life)));
        if heard.await.is_err() || end.life.read(is_broken) {
            return;
        }
    }
}

/// Carries frames in one direction until their sender closes the connection.
async fn pass(
    ends: &[Process; 2],
    latency: Duration,
    sent: &mut mpsc::Receiver<Vec<u8>>,
    deliver: &mpsc::UnboundedSender<Vec<u8>>,
) {
    let mut frames = Vec::new();
    while sent.recv_many(&mut frames, usize::MAX).await > 0 {
        sleep(latency).await;
        passable(ends).await;
        frames.drain(..).for_each(|frame| drop(deliver.send(frame)));
    }
}
