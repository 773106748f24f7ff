//! A bare ZeroMQ hop between two processes, timed as a report is: from when a message is due
//! until a line about it is read from the receiver's output.

use crate::lab::{Lab, helper};
use crate::live::{Play, now};
use anyhow::{Result, ensure};
use omq_tokio::{Message, Options, Socket, SocketType};
use std::io::{BufRead, Write};

/// The seconds that each message took.
#[derive(Default)]
pub struct Hops {
    pub due_to_read: Vec<f64>,
    pub send_to_receive: Vec<f64>,
}

pub fn measure(lab: &Lab, play: Play, messages: usize) -> Result<Hops> {
    let mut receiver = lab.start(&mut helper("receive")?)?;
    let address = receiver.logged("listening on ")?;
    let _sender = lab.start(helper("send")?.args([address, play.length_of(1).to_string()]))?;
    let mut hops = Hops::default();
    // The first message also waits for the connection.
    for line in receiver.output()?.lines().skip(1).take(messages) {
        let read = now();
        let ([due, sent], received): ([i64; 2], i64) = serde_json::from_str(&line?)?;
        hops.due_to_read.push((read - due) as f64 / 1e6);
        hops.send_to_receive.push((received - sent) as f64 / 1e6);
    }
    ensure!(hops.due_to_read.len() == messages, "the receiver of the bare hop ended early");
    Ok(hops)
}

pub fn receive() -> Result<()> {
    runtime()?.block_on(async {
        let router = Socket::new(SocketType::Router, Options::new());
        eprintln!("listening on {}", router.bind("tcp://127.0.0.1:0").await?);
        loop {
            let message = router.recv().await?;
            let (received, times) = (now(), message.part_bytes(1).unwrap_or_default());
            writeln!(std::io::stdout(), "[{},{received}]", str::from_utf8(&times)?)?;
        }
    })
}

/// Sends a message in each `period` microseconds.
pub fn send(address: &str, period: i64) -> Result<()> {
    // Tokio's timers are no finer than a millisecond, so a thread keeps the pace.
    let (pace, mut dues) = tokio::sync::mpsc::channel(1);
    std::thread::spawn(move || {
        let mut due = now();
        while pace.blocking_send(due).is_ok() {
            due += period;
            std::thread::sleep(eywa_model::Duration(due - now()).to_std());
        }
    });
    runtime()?.block_on(async {
        let dealer = Socket::new(SocketType::Dealer, Options::new());
        dealer.connect(address).await?;
        while let Some(due) = dues.recv().await {
            dealer.send(Message::from_slice(format!("[{due},{}]", now()).as_bytes())).await?;
        }
        Ok(())
    })
}

fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
