//! Messages through a real Mosquitto.

mod breaks;
mod mosquitto;
mod sessions;
mod wire;

use crate::network::{SECRET, certify, free_port, run};
use crate::sink::{Log, Running};
use crate::support::{Folder, assert_says};
use eywa_input::{Contact, Live};
use mosquitto::Mosquitto;

/// For each time that the link was made, whether the broker had forgotten messages.
fn made(log: &Log) -> Vec<bool> {
    let forgotten = |news: &Contact| match news {
        Contact::Made { forgotten } => Some(*forgotten),
        _ => None,
    };
    log.contacts.iter().filter_map(forgotten).collect()
}

fn subscribe(live: &Live, earlier: Log) -> Running {
    let running = Running::start(live, earlier);
    running.wait(|log| log.heard > 0);
    running
}

#[test]
fn topic_levels_are_columns_and_bad_messages_do_not_stop_the_stream() {
    let mosquitto = Mosquitto::open(free_port());
    let running = subscribe(&mosquitto.live(), Log::default());
    mosquitto.folder.write("large", "x".repeat(2 << 20));
    mosquitto.publish("-t home/hall/x/y -m {\"n\":1}");
    mosquitto.publish("-t home/hall -m {\"n\":");
    mosquitto.publish("-t home/hall -f large");
    mosquitto.publish("-t home/lab -m n\n2\n3");
    assert_eq!(running.rows(3), ["hall|1", "lab|2", "lab|3"]);
    let log = running.stop().0;
    assert_eq!((log.durable, log.rejected.len(), log.rejected[0].0.as_str()), (3, 2, "{\"n\":"));
}

#[test]
fn a_crash_on_either_side_of_a_commit_loses_and_repeats_nothing() {
    for is_stored in [false, true] {
        let mosquitto = Mosquitto::open(free_port());
        let running = subscribe(&mosquitto.live(), Log::default());
        running.edit(|log| log.crash = Some(is_stored));
        mosquitto.publish_number(1);
        running.wait(|log| log.has_ended);
        mosquitto.publish_number(2);
        let running = subscribe(&mosquitto.live(), running.stop().0);
        mosquitto.publish_number(2);
        assert_eq!(running.rows(3), ["a|1", "a|2", "a|2"]);
        running.stop().1.unwrap();
    }
}

#[test]
fn a_retained_message_counts_once() {
    let mosquitto = Mosquitto::open(free_port());
    mosquitto.publish("-t home/a -r -m {\"n\":1}");
    let running = subscribe(&mosquitto.live(), Log::default());
    running.rows(1);
    let running = subscribe(&mosquitto.live(), running.stop().0);
    mosquitto.publish_number(2);
    assert_eq!(running.rows(2), ["a|1", "a|2"]);
    running.stop().1.unwrap();
}

#[test]
fn it_subscribes_again_when_mosquitto_comes_back() {
    let port = free_port();
    let mosquitto = Mosquitto::open(port);
    let running = subscribe(&mosquitto.live(), Log::default());
    drop(mosquitto);
    let mosquitto = Mosquitto::open(port);
    running.wait(|log| made(log).len() == 2);
    mosquitto.publish_number(1);
    assert_eq!(running.rows(1), ["a|1"]);
    assert_eq!(made(&running.stop().0), [false, true]);
}

#[test]
fn tls_and_a_password_are_used() {
    let (folder, port) = (Folder::new(), free_port());
    certify(&folder);
    run(&folder, "mosquitto_passwd", &format!("-b -c passwords eywa {}", SECRET.1));
    let mosquitto = Mosquitto::start(
        folder,
        port,
        "certfile cert.pem\nkeyfile key.pem\npassword_file passwords",
    );
    let live = |username: &str| {
        mosquitto.folder.live(&format!(
            "columns.n = 'integer'\nheader = ['n']\n[stream.mqtt]\nurl = 'mqtts://localhost:{port}'\n\
             topic = 'n'\nqos = 0\nca = 'cert.pem'\nusername = '{username}'\npassword_env = '{}'",
            SECRET.0
        ))
    };
    let running = subscribe(&live("eywa"), Log::default());
    mosquitto.publish(&format!("--cafile cert.pem -u eywa -P {} -t n -m 7", SECRET.1));
    assert_eq!(running.rows(1), ["7"]);
    running.stop().1.unwrap();

    let refused = Running::start(&live("stranger"), Log::default());
    refused.wait(|log| log.has_ended);
    assert_says(refused.stop().1, &["does not let this source in", "password_env"]);
}

#[test]
fn a_password_in_the_url_is_refused_and_not_repeated() {
    let stream =
        Folder::new().stream("mqtt = { url = 'mqtt://me:hunter2@localhost', topic = 'a' }");
    let error = stream.unwrap_err().to_string();
    assert!(error.contains("password_env") && !error.contains("hunter2"), "{error}");
}
