//! The service with programs that are not Eywa's: Mosquitto, OpenSSL and InfluxDB.

use crate::support::{Folder, Process, assert_has, column, free_port, json_lines};
use serde_json::json;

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

#[test]
fn each_result_is_retained_on_its_own_topic() {
    let folder = Folder::new();
    let (_broker, port) = mosquitto(&folder, "");
    folder.edit("levels.rq", "ROWS 1", "ROWS 1 PER room").edit("rooms.csv", "hall", "a/+");
    let to = format!("--to mqtt://127.0.0.1:{port}/rooms/{{{{room|local}}}}/set");
    folder.output(&format!("eywa run levels.rq --node node.toml --changes --each --retain {to}"));
    let retained = |topic: &str| {
        let message =
            folder.output(&format!("mosquitto_sub -h 127.0.0.1 -p {port} -t {topic} -C 1"));
        let message = json_lines(&message).remove(0);
        (message["change"].clone(), message["result"]["level"].clone())
    };
    assert_eq!(retained("rooms/lab/set"), ("added".into(), 1.into()));
    assert_eq!(retained("rooms/a%2F%2B/set"), ("added".into(), (-7).into()));
}

#[test]
fn results_are_points_in_influxdb_whatever_their_text() {
    let (folder, port, control) = (Folder::new(), free_port(), free_port());
    folder.write(
        "influx.conf",
        format!(
            "reporting-enabled = false\nreporting-disabled = true\nbind-address = '127.0.0.1:{control}'\n\
             [meta]\ndir = 'meta'\n[data]\ndir = 'data'\nwal-dir = 'wal'\n\
             [http]\nbind-address = '127.0.0.1:{port}'\n"
        ),
    );
    let influx = folder.start("influxd run -config influx.conf");
    influx.logged("Listening for signals");
    let ask = |query: &str| {
        let mut curl =
            folder.command(&format!("curl -sS http://127.0.0.1:{port}/query?db=home&epoch=s"));
        let answer = Process::new(curl.args(["--data-urlencode", &format!("q={query}")])).end().out;
        json_lines(&answer).remove(0)["results"][0]["series"][0]["values"].clone()
    };
    folder.edit(
        "rooms.ttl",
        "<http://example.org/{rooms.room}>",
        "\"rooms.room\"^^s2sml:literalMap",
    );
    folder.edit("levels.rq", "ROWS 1", "RANGE 10s");
    folder.write("rooms.csv", "time,room,level\n1,lab,5\n1,lab,6\n2,\"a b,c=d\n\"\"\\\",7\n");
    let run = |to: &str| {
        folder.start(&format!(
            "eywa run levels.rq --node node.toml --to influx://127.0.0.1:{port}/{to}"
        ))
    };
    let early = run("home");
    early.logged("database not found");
    ask("CREATE DATABASE home");
    assert_eq!(early.end().code, Some(0));
    let points = ask("SELECT room, level FROM levels WHERE time >= 0");
    let mut points: Vec<_> = points.as_array().unwrap().iter().collect();
    points.sort_by_key(|point| point[2].as_i64());
    assert_eq!(json!(points), json!([[1, "lab", 5], [1, "lab", 6], [2, "a b,c=d%0A\"%5C", 7]]));

    assert_eq!(run("home?measurement=other&tags=level").end().code, Some(0));
    assert_eq!(
        ask("SELECT room FROM other WHERE level = '7' AND time >= 0"),
        json!([[2, "a b,c=d \"\\"]])
    );

    // A report for each row gives one instant several.
    folder.edit("levels.rq", "RANGE 10s", "ROWS 1");
    assert_eq!(run("home?measurement=each").end().code, Some(0));
    assert_eq!(ask("SELECT SUM(level) FROM each WHERE time >= 0")[0][1], 18);
}

#[test]
fn the_outputs_of_many_queries_share_a_few_connections() {
    let folder = Folder::new();
    let (broker, port) = mosquitto(&folder, "");
    let queries = "levels.rq ".repeat(100);
    folder.output(&format!("eywa run {queries} --node node.toml --to mqtt://127.0.0.1:{port}/a"));
    broker.signal("TERM");
    let log = broker.end().err;
    assert_eq!(log.matches("Received PUBLISH").count(), 400);
    assert!(log.matches("New client connected").count() <= 32);
}
