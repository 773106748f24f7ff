//! What the service's HTTP clients and its server have in common.

use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use url::Url;

/// Chooses the cryptography for TLS, unless the program that embeds Eywa has chosen already.
#[expect(
    deprecated,
    reason = "it lacks post-quantum key exchange, but builds for any Raspberry Pi"
)]
pub(crate) fn prepare_tls() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// A client that trusts the system's certificates and follows no redirect.
pub(crate) fn agent(url: &Url) -> ConfigBuilder<AgentScope> {
    prepare_tls();
    let config = ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .http_status_as_error(false)
        .max_redirects(0)
        .user_agent(concat!("eywa/", env!("CARGO_PKG_VERSION")));
    if url.host_str().is_some_and(eywa_input::is_loopback) { config.proxy(None) } else { config }
}
