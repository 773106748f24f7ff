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
