//! From settings to a link that is ready for statements: with or without TLS, then the password.

use super::link::{PostgresLink, ServerError};
use super::password_file;
use super::settings::{PostgresSettings, SslMode};
use super::tls::Tls;
use eywa_model::{Diagnostic, Result};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use std::io;

/// Why one attempt has failed.
enum Failed {
    /// The server may yet take the other kind of link: TLS in place of a plain one, or the reverse.
    OnThisLink(Diagnostic),
    Altogether(Diagnostic),
}

impl From<io::Error> for Failed {
    fn from(error: io::Error) -> Self {
        Self::Altogether(Diagnostic::new(error.to_string()))
    }
}

/// Makes the attempts that libpq makes for the `sslmode`.
pub(super) fn connect(settings: &PostgresSettings) -> Result<PostgresLink> {
    let attempts: &[bool] = match settings.ssl_mode {
        _ if settings.socket().is_some() => &[false],
        SslMode::Disable => &[false],
        SslMode::Allow => &[false, true],
        SslMode::Prefer => &[true, false],
        SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => &[true],
    };
    let mut errors = Vec::new();
    for &with_tls in attempts {
        match attempt(settings, with_tls) {
            Ok(link) => return Ok(link),
            Err(Failed::OnThisLink(error)) => errors.push(error),
            Err(Failed::Altogether(error)) => {
                errors.push(error);
                break;
            }
        }
    }
    errors.dedup_by(|a, b| a.message == b.message);
    let messages: Vec<_> = errors.iter().map(|error| error.message.as_str()).collect();
    let mut all = Diagnostic::new(messages.join("; on a second attempt: "));
    all.help = errors.into_iter().find_map(|error| error.help);
    Err(all)
}

fn attempt(settings: &PostgresSettings, with_tls: bool) -> Result<PostgresLink, Failed> {
    let mut link = PostgresLink::open(settings)?;
    if !with_tls {
        return log_in(link, settings, false);
    }
    if link.offers_tls()? {
        let tls = Tls::new(settings).map_err(Failed::Altogether)?;
        link.start_tls(tls.connection).map_err(|error| Failed::OnThisLink(Tls::explain(&error)))?;
        return log_in(link, settings, tls.checks_server);
    }
    if settings.ssl_mode >= SslMode::Require {
        let error = Diagnostic::new("it does not offer TLS, which `sslmode` asks for");
        return Err(Failed::Altogether(error.help("set `ssl = on` on the server")));
    }
    // The link is a plain one already, so there is no other kind to try.
    log_in(link, settings, false).map_err(
        |(Failed::OnThisLink(error) | Failed::Altogether(error))| Failed::Altogether(error),
    )
}

fn log_in(
    mut link: PostgresLink,
    settings: &PostgresSettings,
    server_is_checked: bool,
) -> Result<PostgresLink, Failed> {
    // PgBouncer refuses a parameter that it does not know, so other settings come later.
    let mut parameters = vec![
        ("user", settings.user.as_str()),
        ("database", &settings.database),
        ("client_encoding", "UTF8"),
        ("application_name", &settings.application_name),
    ];
    parameters.extend(settings.options.as_deref().map(|options| ("options", options)));
    link.send(|out| frontend::startup_message(parameters, out))?;
    loop {
        match receive(&mut link)? {
            Message::AuthenticationOk | Message::BackendKeyData(_) => {}
            Message::ReadyForQuery(_) => {
                link.accept_long_messages();
                return Ok(link);
            }
            Message::AuthenticationCleartextPassword => {
                // With `allow` or `prefer`, anyone on the way can pose as the server, with TLS or
                // without. The other modes say what the user accepts.
                let left_to_server = matches!(settings.ssl_mode, SslMode::Allow | SslMode::Prefer);
                if left_to_server && !server_is_checked && !link.is_local {
                    return Err(Failed::OnThisLink(password_withheld()));
                }
                let password = password(settings)?;
                link.send(|out| frontend::password_message(password.as_bytes(), out))?;
            }
            Message::AuthenticationMd5Password(request) => {
                let (user, password) = (settings.user.as_bytes(), password(settings)?);
                let hash = md5_hash(user, password.as_bytes(), request.salt());
                link.send(|out| frontend::password_message(hash.as_bytes(), out))?;
            }
            Message::AuthenticationSasl(_) => scram(&mut link, &password(settings)?)?,
            _ => return Err(unknown_method()),
        }
    }
}

/// In this exchange the server also proves that it knows the password.
fn scram(link: &mut PostgresLink, password: &str) -> Result<(), Failed> {
    let mut scram = ScramSha256::new(password.as_bytes(), ChannelBinding::unsupported());
    link.send(|out| frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out))?;
    let Message::AuthenticationSaslContinue(challenge) = receive(link)? else {
        return Err(unknown_method());
    };
    scram.update(challenge.data())?;
    link.send(|out| frontend::sasl_response(scram.message(), out))?;
    let Message::AuthenticationSaslFinal(proof) = receive(link)? else {
        return Err(unknown_method());
    };
    Ok(scram.finish(proof.data())?)
}

fn receive(link: &mut PostgresLink) -> Result<Message, Failed> {
    match link.receive() {
        Ok(Message::ErrorResponse(error)) => {
            Err(Failed::OnThisLink(Diagnostic::new(ServerError::new(&error).message)))
        }
        // In TLS 1.3, a server refuses a client's certificate only after the handshake.
        Err(error) if link.is_encrypted() && Tls::cause(&error).is_some() => {
            Err(Failed::OnThisLink(Tls::explain(&error)))
        }
        other => Ok(other?),
    }
}

fn password(settings: &PostgresSettings) -> Result<String, Failed> {
    settings.password.clone().or_else(|| password_file::look_up(settings)).ok_or_else(|| {
        Failed::Altogether(
            Diagnostic::new("it asks for a password, and none is given")
                .help("put it in an environment variable, and name that in `password_env`"),
        )
    })
}

fn password_withheld() -> Diagnostic {
    Diagnostic::new("it asks for the password in clear, on a link that others could read").help(
        "add `sslmode=verify-full` or `sslmode=require` to the URL, or have the server use \
         scram-sha-256; `sslmode=disable` sends the password unprotected",
    )
}

fn unknown_method() -> Failed {
    Failed::Altogether(
        Diagnostic::new("it asks for a way of logging in that Eywa does not have")
            .help("in its pg_hba.conf, choose scram-sha-256, md5, password, cert or peer"),
    )
}
