//! TLS and passwords, against a real PostgreSQL server and beside libpq.

use crate::city::{scan, wanted};
use crate::server::{PASSWORD, Server};
use eywa_sql::Database;

const LINK: &str = "CREATE VIEW link AS
    SELECT CASE WHEN ssl THEN 'TLS' ELSE 'plain' END AS kind FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
const MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

/// A server with two authorities, `own` and `other`. The first has signed `server` and `eywa`.
fn server() -> Server {
    let server = Server::start(LINK);
    let signed = "-CA own.pem -CAkey own.key -addext basicConstraints=CA:FALSE";
    let named = "-addext subjectAltName=DNS:db.test";
    for (name, options) in [
        ("own", ""),
        ("other", ""),
        ("server", &format!("{signed} {named}")),
        ("eywa", signed),
        ("selfsigned", named),
    ] {
        let request = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -keyout {name}.key -out {name}.pem {options}"
        );
        server.run("openssl", request.split_whitespace());
    }
    server
}

fn showing(server: &Server, name: &str) -> String {
    let path = server.path(name);
    format!("-c ssl=on -c ssl_cert_file={0}.pem -c ssl_key_file={0}.key", path.display())
}

/// Every host's name leads to the server on loopback. `FILES` stands for its directory.
fn url(server: &Server, host: &str, query: &str) -> String {
    let query = query.replace("FILES/", server.path("").to_str().unwrap());
    format!("postgres://eywa@{host}:{}/postgres?hostaddr=127.0.0.1&{query}", server.port)
}

/// The kind of link that Eywa makes, or its error.
fn link(url: &str) -> Result<String, String> {
    let database = Database::open(url, Some(PASSWORD), &wanted("link", &["kind"]));
    let rows = scan(&database.map_err(|error| error.to_string())?, &[], &[1]);
    Ok(rows[0][0].text().unwrap().into_owned())
}

#[test]
fn each_sslmode_makes_the_link_that_libpq_makes() {
    let (server, mut seen) = (server(), std::collections::BTreeSet::new());
    let (signed, selfsigned) = (showing(&server, "server"), showing(&server, "selfsigned"));
    for (settings, rule, trusted) in [
        ("", "host", "own"),
        (&signed, "host", "own"),
        (&signed, "hostssl", "own"),
        (&signed, "hostnossl", "own"),
        (&selfsigned, "host", "selfsigned"),
    ] {
        server.restart(settings, &format!("{rule} all all 127.0.0.1/32 trust"));
        for (host, authority) in [
            ("db.test", None),
            ("db.test", Some(trusted)),
            ("db.test", Some("other")),
            ("wrong.test", Some(trusted)),
        ] {
            for mode in MODES {
                let root = authority.map(|name| format!("&sslrootcert=FILES/{name}.pem"));
                let url =
                    url(&server, host, &format!("sslmode={mode}{}", root.unwrap_or_default()));
                let (own, libpq) = (link(&url), server.ask_libpq(&url, "TABLE link"));
                assert_eq!(own.as_ref().ok(), libpq.as_ref(), "{rule} {settings} {url} {own:?}");
                seen.insert(libpq);
            }
        }
    }
    assert_eq!(Vec::from_iter(seen), [None, Some("TLS".into()), Some("plain".into())]);
}

#[test]
fn a_password_leaves_this_machine_in_clear_only_if_the_url_says_so() {
    let server = server();
    let tls = showing(&server, "server");
    for (settings, host, query, expected) in [
        ("", "db.test", "", None),
        ("", "db.test", "sslmode=allow", None),
        ("", "db.test", "sslmode=disable", Some("plain")),
        ("", "localhost", "", Some("plain")),
        (&tls, "db.test", "", None),
        (&tls, "db.test", "sslrootcert=FILES/other.pem", None),
        (&tls, "db.test", "sslrootcert=FILES/own.pem", Some("TLS")),
        (&tls, "db.test", "sslmode=require", Some("TLS")),
    ] {
        server.restart(settings, "host all all 127.0.0.1/32 password");
        match (link(&url(&server, host, query)), expected) {
            (Err(error), None) => assert!(error.contains("password in clear"), "{error}"),
            (link, _) => assert_eq!(link.as_deref().ok(), expected, "{settings} {query} {link:?}"),
        }
    }
    assert!(!server.log().contains("password authentication failed"));
}

#[test]
fn scram_md5_and_a_certificate_log_in() {
    let server = server();
    let tls = format!(
        "{} -c ssl_ca_file={}",
        showing(&server, "server"),
        server.path("own.pem").display()
    );
    server.restart(&tls, "host all all 127.0.0.1/32 scram-sha-256");
    assert_eq!(link(&url(&server, "db.test", "")).unwrap(), "TLS");

    server.sql(
        "postgres",
        &format!("SET password_encryption = md5; ALTER USER eywa PASSWORD '{PASSWORD}'"),
    );
    server.restart("", "host all all 127.0.0.1/32 md5");
    assert_eq!(link(&url(&server, "db.test", "")).unwrap(), "plain");

    server.restart(&tls, "hostssl all all 127.0.0.1/32 cert");
    let identity = "sslcert=FILES/eywa.pem&sslkey=FILES/eywa.key";
    assert_eq!(link(&url(&server, "db.test", identity)).unwrap(), "TLS");
    assert!(link(&url(&server, "db.test", "")).unwrap_err().contains("client certificate"));
}

#[test]
fn a_port_with_another_protocol_is_named_as_such() {
    use std::io::{Read, Write};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    for mode in ["prefer", "disable"] {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let (mut stream, _) = listener.accept().unwrap();
                stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
                stream.read_to_end(&mut Vec::new()).ok();
            });
            let error =
                link(&format!("postgres://eywa@{address}/city?sslmode={mode}")).unwrap_err();
            assert!(error.contains("is not PostgreSQL"), "{error}");
        });
    }
}
