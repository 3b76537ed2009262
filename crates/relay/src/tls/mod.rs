//! Certificates and TLS settings for both legs.

mod verify;

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::NoServerSessionStorage;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, InconsistentKeys, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub(super) use self::verify::end_point_hash;
use self::verify::{Trust, Verifier};
use crate::address::UpstreamAddress;
use crate::error::RelayError;
use crate::settings::ProxySettings;
use crate::words::UpstreamTls;

/// Registered with IANA. Direct TLS requires it.
pub(super) const ALPN: &[u8] = b"postgresql";

/// What the proxy shows to clients.
pub(super) struct Credentials {
    pub acceptor: TlsAcceptor,
    pub certificate: CertificateDer<'static>,
}

impl Credentials {
    pub(super) fn load(
        certificate_file: &Path,
        key_file: &Path,
    ) -> Result<Credentials, RelayError> {
        let chain = certificates("tls_cert", certificate_file)?;
        let certificate = chain[0].clone();
        let bad_key = |cause: &dyn Display| bad_file("tls_key", key_file, cause);
        let key = PrivateKeyDer::from_pem_slice(&read_pem("tls_key", key_file)?);
        let key = key.map_err(|cause| match cause {
            pem::Error::NoItemsFound => bad_key(&"it holds no unencrypted private key in PEM form"),
            cause => bad_key(&cause),
        })?;
        let provider = provider();
        let key = provider.key_provider.load_private_key(key).map_err(|cause| bad_key(&cause))?;
        let certified = CertifiedKey::new(chain, key);
        // Other errors only say that rustls cannot read the certificate, which clients may.
        if certified.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
            return Err(bad_key(&"it is not the key of the first certificate in tls_cert"));
        }

        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|cause| RelayError::Tls(cause.to_string()))?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(certified)));
        config.alpn_protocols = vec![ALPN.to_vec()];
        // PostgreSQL resumes no sessions, so its clients do not expect to.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Credentials { acceptor: Arc::new(config).into(), certificate })
    }
}

/// `None` where the server's leg never has TLS.
pub(super) fn connector(proxy: &ProxySettings) -> Result<Option<TlsConnector>, RelayError> {
    let trust = match (proxy.upstream_tls, &proxy.upstream_ca) {
        _ if matches!(proxy.upstream, UpstreamAddress::Unix(_)) => return Ok(None),
        (UpstreamTls::Disable, _) => return Ok(None),
        (UpstreamTls::Prefer, _) | (UpstreamTls::Require, None) => None,
        // As in libpq, `require` with a root certificate is `verify-ca`.
        (mode, Some(file)) => {
            let trust =
                Trust::new(certificates("upstream_ca", file)?, mode == UpstreamTls::VerifyFull);
            Some(trust.ok_or_else(|| {
                bad_file("upstream_ca", file, &"none of its certificates is valid")
            })?)
        }
        (mode, None) => {
            let roots = rustls_native_certs::load_native_certs().certs;
            Some(Trust::new(roots, mode == UpstreamTls::VerifyFull).ok_or(RelayError::NoRoots)?)
        }
    };
    let provider = provider();
    let verifier = Verifier { trust, algorithms: provider.signature_verification_algorithms };
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|cause| RelayError::Tls(cause.to_string()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![ALPN.to_vec()];
    config.resumption = Resumption::disabled();
    Ok(Some(Arc::new(config).into()))
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone"
)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// At least one.
fn certificates(
    key: &'static str,
    file: &Path,
) -> Result<Vec<CertificateDer<'static>>, RelayError> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read_pem(key, file)?).collect();
    match found.map_err(|cause| bad_file(key, file, &cause))? {
        none if none.is_empty() => Err(bad_file(key, file, &"it holds no certificate in PEM form")),
        certificates => Ok(certificates),
    }
}

fn read_pem(key: &'static str, file: &Path) -> Result<Vec<u8>, RelayError> {
    let text = std::fs::read(file).map_err(|cause| bad_file(key, file, &cause))?;
    Ok(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).to_vec())
}

fn bad_file(key: &'static str, path: &Path, cause: &dyn Display) -> RelayError {
    RelayError::Certificate { key, path: path.into(), cause: cause.to_string() }
}
