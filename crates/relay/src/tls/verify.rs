//! Checks a server's certificate as libpq's modes do.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};
use x509_cert::der::Encode;

use super::certificate::{Certificate, Malformed};
use super::chain::Roots;
use super::names::Names;
use super::pss;

#[derive(Debug)]
pub(super) struct Verifier {
    /// `None` accepts any certificate.
    pub roots: Option<Roots>,
    /// `None` accepts any name.
    pub host: Option<String>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let of_pss_keys =
                pss::ALGORITHMS.iter().map(|it| it as &dyn SignatureVerificationAlgorithm);
            let algorithms: Vec<_> =
                self.algorithms.all.iter().copied().chain(of_pss_keys).collect();
            roots.verify(leaf, intermediates, now, &algorithms)?;
        }
        if let Some(host) = &self.host {
            Names::of(&Certificate::parse(leaf)?)?.check(host, server_name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    // rustls's own signature checks refuse version 1 certificates, which older OpenSSL makes.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let mapped = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = mapped.flat_map(|(_, algorithms)| algorithms.iter().copied());
        verify_by_any(algorithms, message, &Certificate::parse(leaf)?, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let leaf = Certificate::parse(leaf)?;
        if let Some(algorithm) = pss::ALGORITHMS.iter().find(|it| it.scheme == signed.scheme) {
            return verify_by_any([algorithm as _], message, &leaf, signed);
        }
        let key = leaf.key.to_der().map_err(Malformed::from)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let of_pss_keys = pss::ALGORITHMS.iter().map(|algorithm| algorithm.scheme);
        self.algorithms.supported_schemes().into_iter().chain(of_pss_keys).collect()
    }
}

fn verify_by_any<'a>(
    algorithms: impl IntoIterator<Item = &'a dyn SignatureVerificationAlgorithm>,
    message: &[u8],
    leaf: &Certificate,
    signed: &DigitallySignedStruct,
) -> Result<HandshakeSignatureValid, Error> {
    let key = leaf.public_key()?.subject_public_key.raw_bytes();
    algorithms
        .into_iter()
        .any(|algorithm| algorithm.verify_signature(key, message, signed.signature()).is_ok())
        .then(HandshakeSignatureValid::assertion)
        .ok_or(CertificateError::BadSignature.into())
}
