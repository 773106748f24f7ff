//! Messages through a real Mosquitto.

mod breaks;
mod mosquitto;
mod sessions;
mod wire;

use crate::network::{SECRET, certify, free_port, run};
use crate::sink::{Log, Running};
use crate::support::{Folder, assert_says};
use eywa_input::{Contact, Hints, Live};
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

#[test]
fn a_stream_has_several_topics_and_leaves_some_out() {
    let mosquitto = Mosquitto::open(free_port());
    let keys =
        "topic = ['z/{room...}/state', 'z/+/state', 'tele/plug-{room}'], exclude = 'z/bridge/#'";
    let running = subscribe(&mosquitto.live_at(mosquitto.port, keys), Log::default());
    let topics = ["z/a/b/state", "z/bridge/state", "z/c/state", "z/c/set", "tele/x", "tele/plug-7"];
    for (n, topic) in topics.iter().enumerate() {
        mosquitto.publish(&format!("-t {topic} -m {{\"n\":{n}}}"));
    }
    assert_eq!(running.rows(3), ["a/b|0", "c|2", "7|5"]);

    let keys = "topic = ['tele/plug-{room}', 'new/{room}']";
    let running = subscribe(&mosquitto.live_at(mosquitto.port, keys), running.stop().0);
    ["z/c/state", "new/d"].iter().for_each(|it| mosquitto.publish(&format!("-t {it} -m n\n6")));
    assert_eq!(running.rows(4)[3..], ["d|6"]);
    assert!(running.stop().0.rejected.is_empty());
}

/// Retained messages are the sample. Gives the summary, the node file and its stream.
fn init_from(mosquitto: &Mosquitto, filter: &str) -> (String, String, Live) {
    let (folder, url) = (Folder::new(), format!("mqtt://127.0.0.1:{}/{filter}", mosquitto.port));
    let hints = Hints { patience: std::time::Duration::from_secs(3), ..Hints::default() };
    let started = eywa_input::init(url.as_ref(), &folder.path(""), &hints).unwrap();
    let node = std::fs::read_to_string(&started.files[0]).unwrap();
    let live = folder.live(node.splitn(3, '\n').last().unwrap());
    (started.summary, node, live)
}

#[test]
fn init_samples_a_topic() {
    let mosquitto = Mosquitto::open(free_port());
    for message in [
        "zigbee2mqtt/bridge/state -m {\"state\":\"online\"}",
        "zigbee2mqtt/hall/left -m {\"battery\":90,\"temperature\":21.5}",
        "zigbee2mqtt/hall/left/availability -m online",
        "zigbee2mqtt/lab -m {\"battery\":80,\"temperature\":19}",
        "home/lab/temp -m 19.5",
        "home/lab/door -m open",
        "home/hall/hum -m 40",
        "tele/a/SENSOR -m {\"Power\":3.5,\"code\":\"ok\"}",
        "tele/b/SENSOR -m {\"Power\":0.5,\"code\":\"hot\"}",
        "tele/a/STATE -m {\"Relay\":\"ON\",\"Uptime\":\"0T01:00:00\"}",
        "radio/east -m {\"id\":7,\"temp\":3.5}{\"id\":9,\"temp\":20.5}",
        "radio/west -m {\"id\":7,\"temp\":3.6}",
    ] {
        mosquitto.publish(&format!("-r -t {message}"));
    }
    let sorted_rows = |live: &Live| {
        let running = subscribe(live, Log::default());
        let mut rows = running.rows(2);
        assert!(running.stop().0.rejected.is_empty());
        rows.sort();
        rows
    };
    let (summary, _, live) = init_from(&mosquitto, "zigbee2mqtt/#");
    assert!(summary.ends_with("Sensor    topic\nReadings  temperature, battery\n"), "{summary}");
    assert_eq!(sorted_rows(&live), ["80|19|lab", "90|21.5|hall/left"]);

    let (summary, node, live) = init_from(&mosquitto, "home/+/+");
    assert!(summary.contains("Sensor    topic2\nQuantity  named by topic3"), "{summary}");
    assert!(node.contains("exclude = [\"home/lab/door\"]"), "{node}");
    assert_eq!(sorted_rows(&live), ["19.5|lab|temp", "40|hall|hum"]);

    let (summary, node, _) = init_from(&mosquitto, "tele/#");
    assert!(summary.ends_with("Sensor    topic\nReadings  Power\n"), "{summary}");
    assert!(!node.contains("derived"), "{node}");
    let (summary, ..) = init_from(&mosquitto, "radio/+");
    assert!(summary.ends_with("Sensor    topic, id\nReadings  temp\n"), "{summary}");
}
