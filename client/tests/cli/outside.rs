//! The service with programs that are not Eywa's: Mosquitto and OpenSSL.

use crate::support::{Folder, Process, assert_has, column, free_port};

/// Makes a certificate for 127.0.0.1, and the authority that signs it.
fn certify(folder: &Folder) {
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    folder.output(&format!("{new} -subj /CN=authority -keyout ca.key -out ca.pem"));
    folder.output(&format!(
        "{new} -subj /CN=service -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    ));
}

fn trusting(folder: &Folder, line: &str) -> Process {
    Process::new(folder.command(line).env("SSL_CERT_FILE", "ca.pem"))
}

#[test]
fn reports_reach_an_mqtt_broker_that_was_down_over_tls_with_a_password() {
    let (folder, port) = (Folder::new(), free_port());
    certify(&folder);
    folder.output("mosquitto_passwd -c -b passwords eywa p@ss");
    let user = folder.output("id -un");
    let listener = format!("listener {port} 127.0.0.1\ncertfile cert.pem\nkeyfile key.pem\n");
    let keep = "persistence true\npassword_file passwords\n";
    folder.write("mosquitto.conf", format!("user {user}{keep}{listener}"));
    let mosquitto = || {
        let broker = folder.start("mosquitto -c mosquitto.conf");
        broker.logged("running");
        broker
    };
    // The broker keeps this subscriber's messages while it is away, and across its own restart.
    let subscribe = format!(
        "mosquitto_sub -h 127.0.0.1 -p {port} --cafile ca.pem -u eywa -P p@ss -t a/levels -q 1 -c -i me"
    );
    let broker = mosquitto();
    folder.output(&format!("{subscribe} -E"));
    broker.signal("TERM");
    broker.end();

    let service = trusting(&folder, "eywa serve --node node.toml --http 127.0.0.1:0");
    let url = service.logged("listens at").rsplit(' ').next().unwrap().to_owned();
    let topic = format!("mqtts://eywa:p%40ss@127.0.0.1:{port}/a/levels");
    folder.output(&format!("eywa register levels.rq --to {topic} --service {url}"));
    assert!(!service.logged("will try").contains("p%40ss"));
    let _broker = mosquitto();
    assert_eq!(column(&folder.output(&format!("{subscribe} -C 4")), "level"), [5, -7, 9, 1]);
}

/// Starts Mosquitto with these settings, and gives its port.
fn mosquitto(folder: &Folder, settings: &str) -> (Process, u16) {
    let (user, port) = (folder.output("id -un"), free_port());
    let listener = format!("listener {port} 127.0.0.1\nallow_anonymous true\n");
    folder.write("mosquitto.conf", format!("user {user}{listener}{settings}\n"));
    let broker = folder.start("mosquitto -v -c mosquitto.conf");
    broker.logged("running");
    (broker, port)
}

/// Sends the levels to a topic. Gives the service, its URL, and a subscriber to so many reports.
fn publish_levels(
    folder: &Folder,
    broker: &Process,
    port: u16,
    count: u8,
) -> (Process, String, Process) {
    let subscriber =
        folder.start(&format!("mosquitto_sub -h 127.0.0.1 -p {port} -t levels -q 1 -C {count}"));
    broker.logged("Sending SUBACK");
    let (service, url) = folder.serve("--node node.toml");
    let topic = format!("mqtt://127.0.0.1:{port}/levels");
    folder.output(&format!("eywa register levels.rq --to {topic} --service {url}"));
    (service, url, subscriber)
}

#[test]
fn a_report_that_an_mqtt_broker_forbids_is_sent_again_until_it_is_allowed() {
    let folder = Folder::new();
    folder.write("acl", "topic read levels\n");
    let (broker, port) = mosquitto(&folder, "acl_file acl");
    let (service, _, subscriber) = publish_levels(&folder, &broker, port, 4);
    service.logged("refuses the report: not authorized");
    folder.write("acl", "topic readwrite levels\n");
    broker.signal("HUP");
    assert_eq!(column(&subscriber.end().out, "level"), [5, -7, 9, 1]);
}

#[test]
fn a_report_that_is_too_large_for_an_mqtt_broker_is_set_aside() {
    // Mosquitto announces the first limit when a client connects, and tells the second in a PUBACK.
    for limit in ["max_packet_size 1000", "message_size_limit 1000"] {
        let folder = Folder::new();
        folder.edit("rooms.csv", "hall", &"x".repeat(2000));
        let (broker, port) = mosquitto(&folder, limit);
        let (_service, url, subscriber) = publish_levels(&folder, &broker, port, 3);
        assert_eq!(column(&subscriber.end().out, "level"), [5, 9, 1]);
        assert_has(&folder.output(&format!("eywa list --service {url}")), &["too large"]);
    }
}

#[test]
fn a_run_that_is_stopped_ends_its_own_mqtt_session() {
    for signal in ["INT", "TERM"] {
        let folder = Folder::new();
        let (broker, port) = mosquitto(&folder, "");
        let url = format!("mqtt://127.0.0.1:{port}");
        let mqtt = format!("mqtt = {{ url = '{url}', topic = 'a', client_id = 'gateway' }}");
        folder.edit("node.toml", "file = \"rooms.csv\"", &mqtt);
        let run = folder.start("eywa run levels.rq --node node.toml");
        let granted = broker.logged("Sending SUBACK to eywa");
        let client_id = granted.rsplit(' ').next().unwrap();
        run.signal(signal);
        assert_eq!(run.end().code, Some(0));
        // The CONNACK's first number says whether there was a session.
        folder.output(&format!("mosquitto_sub -h 127.0.0.1 -p {port} -t a -c -E -i {client_id}"));
        broker.logged(&format!("as {client_id} (p2, c0"));
        assert_has(&broker.logged("Sending CONNACK"), &["(0, 0)"]);
    }
}

#[test]
fn the_api_is_served_over_tls_to_those_who_trust_its_certificate() {
    let folder = Folder::new();
    certify(&folder);
    folder.write("token", "0123456789abcdef");
    let tls = "--tls-cert cert.pem --tls-key key.pem";
    let (_service, url) = folder.serve(&format!("--node node.toml --token-file token {tls}"));
    let register = format!("eywa register levels.rq --service {url} --token-file token");
    assert_has(&folder.run(&register).err, &["certificate"]);
    assert_eq!(trusting(&folder, &register).end().out, "eywa://local/levels\n");
}
