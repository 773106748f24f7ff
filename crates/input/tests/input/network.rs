//! Ports and certificates for the network inputs.

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Cargo sets this variable for every test, so no test has to change the environment.
pub const SECRET: (&str, &str) = ("CARGO_PKG_NAME", env!("CARGO_PKG_NAME"));

/// Writes `cert.pem` and `key.pem` for `localhost`.
#[cfg(feature = "outside-tests")]
pub fn certify(folder: &crate::support::Folder) {
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem \
                     -out cert.pem -subj /CN=localhost -addext subjectAltName=DNS:localhost \
                     -addext basicConstraints=critical,CA:FALSE";
    run(folder, "openssl", arguments);
}

#[cfg(feature = "outside-tests")]
pub fn run(folder: &crate::support::Folder, program: &str, arguments: &str) -> String {
    let mut command = std::process::Command::new(program);
    let output = command.args(arguments.split(' ')).current_dir(folder.path("")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}
