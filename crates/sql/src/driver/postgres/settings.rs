//! What a URL and the environment say about a connection, read as libpq reads them.
//!
//! No message quotes the URL, which may hold a password by mistake.

use eywa_model::{Diagnostic, Result};
use percent_encoding::percent_decode_str;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

/// Each parameter, and the environment variable that stands in for it.
const PARAMETERS: [(&str, &str); 11] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("application_name", "PGAPPNAME"),
    ("options", "PGOPTIONS"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

/// Where servers usually have their Unix socket.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

pub(super) struct PostgresSettings {
    /// A name, an IP address, or the folder of a Unix socket.
    pub host: String,
    /// Where to connect, in place of the host's own addresses.
    pub address: Option<IpAddr>,
    pub port: u16,
    pub database: String,
    pub user: String,
    pub password: Option<String>,
    pub password_file: Option<PathBuf>,
    pub application_name: String,
    pub options: Option<String>,
    pub ssl_mode: SslMode,
    /// Who must have signed the server's certificate. With `None` it is not checked.
    pub authorities: Option<Authorities>,
    /// The files of the client's certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// From the weakest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Authorities {
    File(PathBuf),
    System,
}

type VariableLookup<'a> = &'a dyn Fn(&str) -> Option<String>;

impl PostgresSettings {
    pub fn new(url: &str, password: Option<&str>, environment: VariableLookup<'_>) -> Result<Self> {
        let mut in_url = parameters(url)?;
        let mut given = BTreeMap::new();
        for (key, variable) in PARAMETERS {
            let value = in_url.remove(key).or_else(|| environment(variable));
            given.extend(value.filter(|value| !value.is_empty()).map(|value| (key, value)));
        }
        for key in in_url.keys() {
            tracing::warn!("the parameter {key:?} in a database's URL has no effect");
        }
        let mut take = |key: &str| given.remove(key);
        let home = environment("HOME").map(PathBuf::from);
        let at_home = |name: &str| home.as_ref().map(|home| home.join(name));
        let usual =
            |name: &str| at_home(&format!(".postgresql/{name}")).filter(|path| path.exists());

        let port = take("port").map_or(Ok(5432), |port| port.parse()).map_err(|_| invalid())?;
        let address = take("hostaddr").map(|address| address.parse::<IpAddr>());
        let address = address.transpose().map_err(|_| invalid())?;
        let host = take("host").or(address.map(|address| address.to_string()));
        let user = take("user").or_else(|| whoami::username().ok()).ok_or_else(invalid)?;
        let (ssl_mode, authorities) =
            trust(take("sslmode"), take("sslrootcert"), usual("root.crt"))?;
        let certificate = take("sslcert").map(PathBuf::from).or_else(|| usual("postgresql.crt"));
        let key = take("sslkey").map(PathBuf::from).or_else(|| usual("postgresql.key"));
        if certificate.is_some() && key.is_none() {
            return Err(Diagnostic::new("the certificate for the database has no key")
                .help("add `sslkey=FILE` to the URL"));
        }
        Ok(Self {
            host: host.unwrap_or_else(|| usual_host(port)),
            address,
            port,
            database: take("dbname").unwrap_or_else(|| user.clone()),
            user,
            password: password.map(str::to_owned).or_else(|| environment("PGPASSWORD")),
            password_file: environment("PGPASSFILE").map(PathBuf::from).or(at_home(".pgpass")),
            application_name: take("application_name").unwrap_or_else(|| "eywa".into()),
            options: take("options"),
            ssl_mode,
            authorities,
            identity: certificate.zip(key),
        })
    }

    /// The Unix socket to connect to, if it is one.
    pub fn socket(&self) -> Option<PathBuf> {
        (self.host.starts_with('/') && self.address.is_none())
            .then(|| socket(&self.host, self.port))
    }
}

fn socket(folder: &str, port: u16) -> PathBuf {
    Path::new(folder).join(format!(".s.PGSQL.{port}"))
}

fn usual_host(port: u16) -> String {
    let folder = SOCKET_FOLDERS.into_iter().find(|folder| socket(folder, port).exists());
    folder.unwrap_or("localhost").to_owned()
}

/// Authorities in a file are the only ones, and they count in every mode.
fn trust(
    mode: Option<String>,
    root: Option<String>,
    usual_root: Option<PathBuf>,
) -> Result<(SslMode, Option<Authorities>)> {
    let authorities = match root {
        Some(system) if system == "system" => Some(Authorities::System),
        root => root.map(PathBuf::from).or(usual_root).map(Authorities::File),
    };
    let mode = match mode.map(|mode| mode.to_lowercase()).as_deref() {
        None if authorities == Some(Authorities::System) => SslMode::VerifyFull,
        Some("disable") => SslMode::Disable,
        Some("allow") => SslMode::Allow,
        Some("prefer") | None => SslMode::Prefer,
        Some("require") => SslMode::Require,
        Some("verify-ca") => SslMode::VerifyCa,
        Some("verify-full") => SslMode::VerifyFull,
        Some(_) => {
            return Err(Diagnostic::new("the database's `sslmode` is unknown")
                .help("write disable, allow, prefer, require, verify-ca or verify-full"));
        }
    };
    match (mode, authorities) {
        (SslMode::VerifyFull, None | Some(Authorities::System)) => {
            Ok((mode, Some(Authorities::System)))
        }
        // Anyone can get a certificate from a public authority, so only the name would tell.
        (SslMode::VerifyCa, None) | (_, Some(Authorities::System)) => {
            Err(Diagnostic::new("only `sslmode=verify-full` can use the system's authorities")
                .help("write that, or name the server's own authority in `sslrootcert=FILE`"))
        }
        other => Ok(other),
    }
}

/// Reads `postgres://[USER@][HOST][:PORT][/NAME][?KEY=VALUE&…]`, with each part as a parameter.
fn parameters(url: &str) -> Result<BTreeMap<String, String>> {
    let (_, rest) = url.split_once("://").ok_or_else(invalid)?;
    let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (user, server) = authority.rsplit_once('@').unwrap_or(("", authority));
    // A password with `/`, `?` or `#` in it pushes the `@` out of the URL's user part.
    if user.contains(':') || rest.contains('@') {
        return Err(holds_password());
    }
    let (host, port) = match server.strip_prefix('[').and_then(|server| server.split_once(']')) {
        Some((address, port)) => (address, port.strip_prefix(':').unwrap_or(port)),
        None => server.split_once(':').unwrap_or((server, "")),
    };
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let database = path.strip_prefix('/').unwrap_or(path);
    let mut pairs = vec![("user", user), ("host", host), ("port", port), ("dbname", database)];
    pairs.retain(|(_, value)| !value.is_empty());
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        pairs.push(pair.split_once('=').ok_or_else(invalid)?);
    }
    let decode = |text| percent_decode_str(text).decode_utf8().map_err(|_| invalid());
    let mut parameters = BTreeMap::new();
    for (key, value) in pairs {
        // An option of TLS must not be lost over a spelling that other drivers take.
        let key = match &*decode(key)? {
            "ssl-mode" => "sslmode".to_owned(),
            "ssl-root-cert" | "ssl-ca" => "sslrootcert".to_owned(),
            "ssl-cert" => "sslcert".to_owned(),
            "ssl-key" => "sslkey".to_owned(),
            key if key.to_lowercase().contains("pass") => return Err(holds_password()),
            key => key.to_owned(),
        };
        parameters.insert(key, decode(value)?.into_owned());
    }
    Ok(parameters)
}

fn invalid() -> Diagnostic {
    Diagnostic::new("the database's URL is not valid")
        .help("write \"postgres://USER@HOST:PORT/NAME\", with one host and no password")
}

fn holds_password() -> Diagnostic {
    Diagnostic::new("the database's URL holds a password")
        .help("put it in an environment variable, and name that in `password_env`")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(url: &str, variables: &[(&str, &str)]) -> Result<PostgresSettings> {
        let environment = |name: &str| {
            variables.iter().find(|(own, _)| *own == name).map(|(_, value)| value.to_string())
        };
        PostgresSettings::new(url, None, &environment)
    }

    #[test]
    fn the_url_comes_before_the_environment() {
        let variables = [("PGHOST", "env"), ("PGPORT", "7"), ("PGUSER", "eve")];
        for (url, expected) in [
            ("postgres://ann@db:6432/city", "ann db 6432 city"),
            ("postgresql://a%40b@[::1]:1/c%20d", "a@b ::1 1 c d"),
            ("postgres://%2Frun%2Fpg/city", "eve /run/pg 7 city"),
            ("postgres://db/city?host=/run&user=bob&dbname=town&other=1", "bob /run 7 town"),
            ("postgres://", "eve env 7 eve"),
        ] {
            let PostgresSettings { user, host, port, database, .. } =
                read(url, &variables).unwrap();
            assert_eq!(format!("{user} {host} {port} {database}"), expected);
        }
        let settings = read("postgres://a@db", &[("PGPASSWORD", "x"), ("PGSSLMODE", "require")]);
        let PostgresSettings { password, ssl_mode, .. } = settings.unwrap();
        assert_eq!((password.as_deref(), ssl_mode), (Some("x"), SslMode::Require));
    }

    #[test]
    fn the_systems_authorities_count_only_with_the_name_and_without_a_file() {
        let home = tempfile::tempdir().unwrap();
        let trust = |query: &str| {
            let variables = [("HOME", home.path().to_str().unwrap())];
            let settings = read(&format!("postgres://a@db?{query}"), &variables).ok()?;
            Some((settings.ssl_mode, settings.authorities))
        };
        let system = Some((SslMode::VerifyFull, Some(Authorities::System)));
        assert_eq!(trust(""), Some((SslMode::Prefer, None)));
        assert_eq!(trust("sslmode=verify-full"), system);
        assert_eq!(trust("sslrootcert=system"), system);
        for refused in ["sslmode=verify-ca", "sslmode=require&sslrootcert=system", "sslmode=on"] {
            assert_eq!(trust(refused), None, "{refused}");
        }
        let root = home.path().join(".postgresql/root.crt");
        std::fs::create_dir(home.path().join(".postgresql")).unwrap();
        std::fs::write(&root, "").unwrap();
        let file = Some(Authorities::File(root));
        assert_eq!(trust("sslmode=verify-full"), Some((SslMode::VerifyFull, file)));
    }

    #[test]
    fn no_url_causes_a_panic_or_gets_its_password_past() {
        let pieces =
            ["/", ":", "@", "?", "#", "&", "=", "[", "]", "%", "%ff", "é", "1", "host", "a"];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut noise =
            || String::from_iter((0..rng.usize(..8)).map(|_| rng.choice(pieces).unwrap()));
        for _ in 0..20_000 {
            read(&format!("postgres://{}", noise()), &[("PGUSER", "eve"), ("PGHOST", "db")]).ok();
            let url = format!("postgres://ann:{}hunter2{}@db/city", noise(), noise());
            let error = read(&url, &[]).err().unwrap_or_else(|| panic!("{url}")).to_string();
            assert!(error.contains("password_env") && !error.contains("hunter2"), "{url}");
        }
    }
}
