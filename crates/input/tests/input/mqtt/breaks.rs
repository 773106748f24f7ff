//! What the input counts, and what it tells its stream, when the link or the broker fails.

use super::mosquitto::{HOME, Mosquitto};
use super::wire::{Wire, count};
use super::{made, subscribe};
use crate::network::free_port;
use crate::sink::{Log, Running};
use crate::support::Folder;
use eywa_input::Contact;

const PING: &[u8] = b"\xc0\0";
const PULSE: &[u8] = b"{\"n\":1}";

fn wired() -> (Mosquitto, Wire, Running) {
    let mosquitto = Mosquitto::open(free_port());
    let wire = Wire::to(mosquitto.port);
    let running = subscribe(&mosquitto.live_at(wire.port, HOME), Log::default());
    (mosquitto, wire, running)
}

fn is_lost(log: &Log, cause: &str) -> bool {
    matches!(log.contacts.last(), Some(Contact::Lost(why)) if why.message.contains(cause))
}

/// Sends a last message, and gives the rows before it.
fn all_rows(mosquitto: &Mosquitto, running: &Running) -> Vec<String> {
    mosquitto.publish_number(0);
    let mut rows = running.wait(|log| log.rows.last().is_some_and(|row| row == "a|0")).rows;
    rows.pop();
    rows
}

#[test]
fn messages_whose_acknowledgements_were_lost_count_once_however_many_they_are() {
    let settings = "allow_anonymous true\nmax_inflight_messages 500";
    let mosquitto = Mosquitto::start(Folder::new(), free_port(), settings);
    let wire = Wire::to(mosquitto.port);
    let running = subscribe(&mosquitto.live_at(wire.port, HOME), Log::default());
    wire.edit(|state| state.loses_up = true);
    mosquitto.publish("-t home/a -m {\"n\":1} --repeat 200");
    running.rows(200);
    wire.reset();
    assert_eq!(all_rows(&mosquitto, &running), ["a|1"; 200]);
    wire.wait(|state| count(&state.down, PULSE) == 400);
    running.wait(|log| made(log) == [false, false]);
    running.stop().1.unwrap();
}

#[test]
fn a_new_message_with_an_old_id_and_payload_counts() {
    let (mosquitto, wire, running) = wired();
    (0..3).for_each(|_| mosquitto.publish_number(1));
    running.rows(3);
    let port = mosquitto.port;
    drop(mosquitto);
    let mosquitto = Mosquitto::open(port);
    running.wait(|log| made(log).len() == 2);
    wire.edit(|state| state.loses_down = true);
    (0..3).for_each(|_| mosquitto.publish_number(1));
    wire.wait(|state| count(&state.down, PULSE) == 6);
    wire.reset();
    assert_eq!(all_rows(&mosquitto, &running), ["a|1"; 6]);
    running.wait(|log| made(log) == [false, true, false]);
    running.stop().1.unwrap();
}

#[test]
fn the_checkpoint_forgets_messages_once_their_acknowledgements_have_arrived() {
    let (mosquitto, _wire, running) = wired();
    let idle = running.wait(|_| true).checkpoint;
    mosquitto.publish("-t home/a -m {\"n\":1} --repeat 100");
    running.wait(|log| log.rows.len() == 100 && log.checkpoint == idle);
    running.stop().1.unwrap();
}

#[test]
fn a_ping_is_sent_on_demand_and_its_silence_is_told() {
    let (_mosquitto, wire, running) = wired();
    let ping = running.wait(|_| true).ping.unwrap().0;
    // The pings that keep the connection alive would take longer than the test's patience.
    running.wait(|log| {
        ping();
        log.heard > 20
    });
    wire.edit(|state| state.stalls = true);
    ping();
    running.wait(|log| is_lost(log, "does not answer"));
    wire.edit(|state| state.stalls = false);
    running.wait(|log| made(log) == [false, false]);
    running.stop().1.unwrap();
}

#[test]
fn pings_go_on_while_the_sink_blocks_and_nothing_is_acknowledged() {
    let (mosquitto, wire, running) = wired();
    running.edit(|log| log.is_paused = true);
    mosquitto.publish_number(1);
    wire.wait(|state| count(&state.down, PULSE) == 1);
    wire.edit(|state| state.up.clear());
    wire.wait(|state| state.up == [PING, PING].concat());
    running.edit(|log| log.is_paused = false);
    assert_eq!(all_rows(&mosquitto, &running), ["a|1"]);
    assert_eq!(running.stop().0.contacts, [Contact::Made { forgotten: false }]);
}

#[test]
fn a_refused_subscription_is_told_and_tried_again() {
    let mosquitto = Mosquitto::open(free_port());
    let wire = Wire::to(mosquitto.port);
    wire.edit(|state| state.refuses_subscriptions = true);
    let running = Running::start(&mosquitto.live_at(wire.port, HOME), Log::default());
    let log = running.wait(|log| is_lost(log, "subscription to `home/+/#`: not authorized"));
    assert_eq!(log.heard, 0);
    wire.edit(|state| state.refuses_subscriptions = false);
    running.wait(|log| made(log) == [false]);
    mosquitto.publish_number(1);
    assert_eq!(running.rows(1), ["a|1"]);
    running.stop().1.unwrap();
}

#[test]
fn a_break_forgets_messages_if_anyone_uses_qos_0() {
    for (broker, stream, sender) in [("", ", qos = 0", 1), ("max_qos 0", "", 0), ("", "", 0)] {
        let settings = format!("allow_anonymous true\n{broker}");
        let mosquitto = Mosquitto::start(Folder::new(), free_port(), &settings);
        let wire = Wire::to(mosquitto.port);
        let live = mosquitto.live_at(wire.port, &format!("{HOME}{stream}"));
        let running = subscribe(&live, Log::default());
        if broker.is_empty() {
            mosquitto.publish(&format!("-q {sender} -t home/a -m {{\"n\":1}}"));
            running.rows(1);
        }
        wire.reset();
        running.wait(|log| made(log).len() == 2);
        let log = running.stop().0;
        assert_eq!(made(&log), [false, true]);
        assert_eq!(made(&subscribe(&live, log).stop().0), [true]);
    }
}

#[test]
fn a_broker_that_refuses_mqtt_5_is_read_by_3_1_1() {
    for answer in [&b"\x20\x02\0\x01"[..], b""] {
        let mosquitto = Mosquitto::open(free_port());
        mosquitto.publish("-t home/a -r -m {\"n\":1}");
        let wire = Wire::to(mosquitto.port);
        wire.edit(|state| state.answer_to_5 = Some(answer));
        let live = mosquitto.live_at(wire.port, HOME);
        let running = subscribe(&live, Log::default());
        running.rows(1);
        let log = running.stop().0;
        mosquitto.publish_number(2);
        let running = subscribe(&live, log);
        assert_eq!(all_rows(&mosquitto, &running), ["a|1", "a|2"]);
        assert_eq!(made(&running.stop().0), [false]);
    }
}
