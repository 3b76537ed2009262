//! Certificates and TLS settings for both legs.

mod certificate;
mod chain;
mod names;
mod p521;
mod pss;
mod verify;

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::NoServerSessionStorage;
use rustls::sign::{CertifiedKey, SigningKey, SingleCertAndKey};
use rustls::{ClientConfig, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use x509_cert::spki::SubjectPublicKeyInfoRef;

use self::certificate::Certificate;
pub(super) use self::certificate::end_point_hash;
use self::chain::Roots;
use self::verify::Verifier;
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
        let inner = pss::inner_key(&key);
        let is_pss = inner.is_some();
        let key = provider.key_provider.load_private_key(inner.unwrap_or(key));
        let key = key.map_err(|cause| bad_key(&cause))?;
        if is_of_another(&*key, &certificate) == Some(true) {
            return Err(bad_key(&"it is not the key of the first certificate in tls_cert"));
        }
        let certified =
            CertifiedKey::new(chain, if is_pss { Arc::new(pss::Key(key)) } else { key });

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
    let UpstreamAddress::Tcp { host, .. } = &proxy.upstream else { return Ok(None) };
    let roots = match (proxy.upstream_tls, &proxy.upstream_ca) {
        (UpstreamTls::Disable, _) => return Ok(None),
        (UpstreamTls::Prefer, _) | (UpstreamTls::Require, None) => None,
        // As in libpq, `require` with a root certificate is `verify-ca`.
        (_, Some(file)) => {
            let unusable = || bad_file("upstream_ca", file, &"none of its certificates is valid");
            Some(Roots::new(certificates("upstream_ca", file)?).ok_or_else(unusable)?)
        }
        (_, None) => {
            let roots = rustls_native_certs::load_native_certs().certs;
            Some(Roots::new(roots).ok_or(RelayError::NoRoots)?)
        }
    };
    let host = (proxy.upstream_tls == UpstreamTls::VerifyFull).then(|| host.clone());
    let provider = provider();
    let verifier = Verifier { roots, host, algorithms: provider.signature_verification_algorithms };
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

fn provider() -> Arc<CryptoProvider> {
    let mut provider = rustls::crypto::aws_lc_rs::default_provider();
    provider.kx_groups = [rustls::crypto::aws_lc_rs::ALL_KX_GROUPS, &[&p521::Group]].concat();
    Arc::new(provider)
}

/// Only a clear mismatch counts: clients may read a certificate that the proxy cannot.
fn is_of_another(key: &dyn SigningKey, certificate: &[u8]) -> Option<bool> {
    let certified = Certificate::parse(certificate).ok()?.public_key().ok()?;
    let own = key.public_key()?;
    let own = SubjectPublicKeyInfoRef::try_from(own.as_ref()).ok()?;
    Some(own.subject_public_key != certified.subject_public_key)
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
