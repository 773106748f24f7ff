//! Which certificates a server may show, by libpq's rules, and which one the client shows.

use super::settings::{Authorities, PostgresSettings, SslMode};
use eywa_http::tls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use eywa_http::tls::rustls::client::{
    verify_server_cert_signed_by_trust_anchor, verify_server_name,
};
use eywa_http::tls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use eywa_http::tls::rustls::pki_types::pem::PemObject;
use eywa_http::tls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use eywa_http::tls::rustls::server::ParsedCertificate;
use eywa_http::tls::rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, Error, RootCertStore,
    SignatureScheme,
};
use eywa_model::{Diagnostic, Result};
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

pub(super) struct Tls {
    pub connection: ClientConnection,
    /// Whether the server's certificate must come from a trusted authority.
    pub checks_server: bool,
}

#[derive(Debug)]
struct Verifier {
    /// `None` takes any certificate.
    trusted: Option<Trusted>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
struct Trusted {
    roots: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

impl Tls {
    /// The files are read for each connection, so a renewed certificate needs no restart.
    pub fn new(settings: &PostgresSettings) -> Result<Self> {
        let failed = |error: &dyn Display| Diagnostic::new(format!("cannot set up TLS: {error}"));
        let provider = eywa_http::tls::crypto();
        let verifier = Verifier {
            trusted: settings.authorities.as_ref().map(Trusted::load).transpose()?,
            checks_name: settings.ssl_mode == SslMode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        };
        let checks_server = verifier.trusted.is_some();
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| failed(&error))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let config = match &settings.identity {
            Some((certificate, key)) => {
                let key = PrivateKeyDer::from_pem_file(key).map_err(|e| unreadable(key, e))?;
                let config = builder.with_client_auth_cert(certificates(certificate)?, key);
                config.map_err(|error| failed(&error))?
            }
            None => builder.with_no_client_auth(),
        };
        let name = ServerName::try_from(settings.host.clone()).map_err(|error| failed(&error))?;
        let connection = ClientConnection::new(Arc::new(config), name).map_err(|e| failed(&e))?;
        Ok(Self { connection, checks_server })
    }

    pub fn cause(error: &std::io::Error) -> Option<&Error> {
        error.get_ref()?.downcast_ref()
    }

    pub fn explain(error: &std::io::Error) -> Diagnostic {
        let diagnostic = Diagnostic::new(format!("TLS has failed: {error}"));
        let Some(Error::InvalidCertificate(fault)) = Self::cause(error) else { return diagnostic };
        diagnostic.help(match fault {
            CertificateError::UnknownIssuer => {
                "name the authority that signed the server's certificate in `sslrootcert=FILE`"
            }
            _ => {
                "the server's certificate must be in date and of X.509 version 3, and for \
                 `verify-full` have the URL's host in its subjectAltName"
            }
        })
    }
}

impl Trusted {
    fn load(authorities: &Authorities) -> Result<Self> {
        let certificates = match authorities {
            Authorities::File(path) => certificates(path)?,
            Authorities::System => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        Ok(Self { roots, certificates })
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(none) if none.is_empty() => Err(unreadable(path, "it holds no certificate")),
        read => read.map_err(|error| unreadable(path, error)),
    }
}

fn unreadable(path: &Path, why: impl Display) -> Diagnostic {
    Diagnostic::new(format!("cannot use {}: {why}", path.display()))
        .help("certificates and keys are PEM files, and a key has no passphrase")
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(Trusted { roots, certificates }) = &self.trusted else {
            return Ok(ServerCertVerified::assertion());
        };
        let (parsed, all) = (ParsedCertificate::try_from(shown)?, self.algorithms.all);
        match verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, all) {
            // A self-signed certificate usually calls itself an authority, which rustls refuses in a
            // server, after it has checked the dates. libpq takes it if it is itself trusted.
            Err(Error::InvalidCertificate(CertificateError::Other(_)))
                if certificates.contains(shown) => {}
            outcome => outcome?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.trusted.is_none() {
            return Ok(HandshakeSignatureValid::assertion());
        }
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    /// Where any certificate will do, a signature by its key proves nothing. Not looking at it lets
    /// a server with a certificate of X.509 version 1, which rustls cannot read, encrypt the link.
    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.trusted.is_none() {
            return Ok(HandshakeSignatureValid::assertion());
        }
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
