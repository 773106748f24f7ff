//! Sessions at the broker, across edits of the settings, upgrades and temporary runs.

use super::mosquitto::{HOME, Mosquitto};
use super::wire::{Wire, count};
use super::{made, subscribe};
use crate::network::{free_port, run};
use crate::sink::Log;
use eywa_model::origin;

const GATEWAY: &str = "client_id = 'gateway'";

/// Leaves a session of MQTT 3.1.1 with this subscription.
fn leave_session(mosquitto: &Mosquitto, client_id: &str, filter: &str) {
    let arguments = format!("-p {} -c -q 1 -E -i {client_id} -t {filter}", mosquitto.port);
    run(&mosquitto.folder, "mosquitto_sub", &arguments);
}

/// A checkpoint of the first version, for a session with the id 42.
fn first_version(mosquitto: &Mosquitto, filter: &str, recent: &[u64]) -> Log {
    let digest = origin(&[&format!("mqtt://127.0.0.1:{}", mosquitto.port), filter]);
    let checkpoint = postcard::to_extend(&(digest, 42_u64, true, recent), vec![1]).ok();
    Log { checkpoint, ..Log::default() }
}

#[test]
fn an_edit_of_the_topic_ends_the_old_subscription_and_keeps_the_session() {
    for client_id in ["", "gateway"] {
        let mosquitto = Mosquitto::open(free_port());
        let wire = Wire::to(mosquitto.port);
        let keys = |topic| format!("{topic}, client_id = '{client_id}'");
        let log = subscribe(&mosquitto.live_at(wire.port, &keys("topic = '#'")), Log::default());
        let log = log.stop().0;
        mosquitto.publish("-t work/b -m {\"n\":9}");
        mosquitto.publish_number(1);
        let running = subscribe(&mosquitto.live_at(wire.port, &keys(HOME)), log);
        mosquitto.publish("-t work/c -m {\"n\":9}");
        mosquitto.publish_number(2);
        mosquitto.publish_number(3);
        assert_eq!(running.rows(3), ["a|1", "a|2", "a|3"]);
        wire.wait(|state| count(&state.down, b"work/c") == 0);
        assert_eq!(made(&running.stop().0), [false]);
    }
}

#[test]
fn another_url_for_the_same_broker_keeps_the_session() {
    let mosquitto = Mosquitto::open(free_port());
    let log = subscribe(&mosquitto.live(), Log::default()).stop().0;
    mosquitto.publish_number(1);
    let running = subscribe(&mosquitto.live_at(Wire::to(mosquitto.port).port, HOME), log);
    assert_eq!(running.rows(1), ["a|1"]);
    assert_eq!(made(&running.stop().0), [false]);
}

#[test]
fn another_broker_or_client_id_ends_the_old_session() {
    let (old, new) = (Mosquitto::open(free_port()), Mosquitto::open(free_port()));
    let keys = format!("{HOME}, {GATEWAY}");
    let log = subscribe(&old.live_at(old.port, &keys), Log::default()).stop().0;
    let log = subscribe(&new.live_at(new.port, &keys), log).stop().0;
    assert!(made(&log) == [true] && !old.has_session("gateway"));
    let log = subscribe(&new.live(), log).stop().0;
    assert!(made(&log) == [true] && !new.has_session("gateway"));
}

#[test]
fn a_temporary_sink_has_its_own_session_which_outlasts_a_break_but_not_the_run() {
    let mosquitto = Mosquitto::open(free_port());
    let (keys, wire) = (format!("{HOME}, {GATEWAY}"), Wire::to(mosquitto.port));
    let service = subscribe(&mosquitto.live_at(mosquitto.port, &keys), Log::default());
    let temporary = Log { is_temporary: true, ..Log::default() };
    let trial = subscribe(&mosquitto.live_at(wire.port, &keys), temporary);
    // The CONNECT has a Session Expiry Interval of a minute, for a process that is killed.
    wire.wait(|state| count(&state.up, &[0x11, 0, 0, 0, 60]) == 1);
    wire.edit(|state| state.loses_down = true);
    mosquitto.publish_number(1);
    wire.reset();
    assert_eq!([service.rows(1), trial.rows(1)], [["a|1"], ["a|1"]]);
    trial.stop().1.unwrap();
    assert!(!mosquitto.has_session(&wire.client_id()));
    assert_eq!(service.stop().0.contacts.len(), 1);
}

#[test]
fn a_checkpoint_of_the_first_version_goes_on_with_its_session() {
    let mosquitto = Mosquitto::open(free_port());
    leave_session(&mosquitto, "eywa000000000000002a", "home/+/#");
    mosquitto.publish("-q 0 -t home/a -r -m {\"n\":9}");
    mosquitto.publish_number(1);
    let running = subscribe(&mosquitto.live(), first_version(&mosquitto, "home/+/#", &[]));
    mosquitto.publish_number(2);
    let log = running.wait(|log| log.rows.last().is_some_and(|row| row == "a|2"));
    assert_eq!(log.rows, ["a|1", "a|2"]);
    assert_eq!(made(&running.stop().0), [false]);
}

#[test]
fn a_checkpoint_of_the_first_version_knows_the_messages_that_it_has_had() {
    let mosquitto = Mosquitto::open(free_port());
    leave_session(&mosquitto, "eywa000000000000002a", "home/+/#");
    mosquitto.publish_number(1);
    // This connection is sent the message, and does not acknowledge it.
    assert!(mosquitto.has_session("eywa000000000000002a"));
    let digest = xxhash_rust::xxh3::xxh3_64_with_seed(b"{\"n\":1}", origin(&["home/a"]) ^ 1);
    let running = subscribe(&mosquitto.live(), first_version(&mosquitto, "home/+/#", &[digest]));
    mosquitto.publish_number(2);
    assert_eq!(running.rows(1), ["a|2"]);
    running.stop().1.unwrap();
}

#[test]
fn a_checkpoint_of_the_first_version_for_another_topic_leaves_no_session() {
    let mosquitto = Mosquitto::open(free_port());
    leave_session(&mosquitto, "eywa000000000000002a", "work/#");
    subscribe(&mosquitto.live(), first_version(&mosquitto, "work/#", &[])).stop().1.unwrap();
    assert!(!mosquitto.has_session("eywa000000000000002a"));
}

#[test]
fn subscriptions_that_the_input_does_not_know_add_no_rows() {
    let mosquitto = Mosquitto::open(free_port());
    leave_session(&mosquitto, "gateway", "#");
    let live = mosquitto.live_at(mosquitto.port, &format!("{HOME}, {GATEWAY}"));
    let running = subscribe(&live, Log::default());
    mosquitto.publish("-t work/b -m {\"n\":9}");
    mosquitto.publish_number(1);
    mosquitto.publish_number(2);
    assert_eq!(running.rows(2), ["a|1", "a|2"]);
    running.stop().1.unwrap();
}
