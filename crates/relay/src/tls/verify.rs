//! Checks a server's certificate as libpq's modes do. They accept more than the web's rules:
//! PostgreSQL's manual makes self-signed certificates that name their host only as a common name.

use ring::digest;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;

#[derive(Debug)]
pub(super) struct Verifier {
    /// `None` accepts any certificate.
    pub trust: Option<Trust>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
pub(super) struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    checks_name: bool,
}

impl Trust {
    /// `None` if no certificate is usable.
    pub(super) fn new(
        certificates: Vec<CertificateDer<'static>>,
        checks_name: bool,
    ) -> Option<Trust> {
        let mut roots = RootCertStore::empty();
        let (added, _) = roots.add_parsable_certificates(certificates.iter().cloned());
        (added > 0).then_some(Trust { certificates, roots, checks_name })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trust) = &self.trust else { return Ok(ServerCertVerified::assertion()) };
        if trust.certificates.contains(leaf) {
            check_dates(&decode(leaf)?, now)?;
        } else {
            let (parsed, all) = (ParsedCertificate::try_from(leaf)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &trust.roots,
                intermediates,
                now,
                all,
            )?;
        }
        if trust.checks_name && !has_only_common_name(leaf, host) {
            verify_server_name(&ParsedCertificate::try_from(leaf)?, host)?;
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
        let leaf = decode(leaf)?;
        let key = leaf.tbs_certificate().subject_public_key_info().subject_public_key.raw_bytes();
        let mapped = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        mapped
            .flat_map(|(_, algorithms)| *algorithms)
            .any(|algorithm| algorithm.verify_signature(key, message, signed.signature()).is_ok())
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = decode(leaf)?.tbs_certificate().subject_public_key_info().to_der();
        let key = key.map_err(|_| CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// The `tls-server-end-point` channel binding of RFC 5929, where the signature names its hash.
pub(crate) fn end_point_hash(leaf: &CertificateDer<'_>) -> Option<Vec<u8>> {
    let algorithm = match decode(leaf).ok()?.signature_algorithm().oid.to_string().as_str() {
        // RSA with SHA-1 or SHA-256, and ECDSA with SHA-256.
        "1.2.840.113549.1.1.5" | "1.2.840.113549.1.1.11" | "1.2.840.10045.4.3.2" => &digest::SHA256,
        "1.2.840.113549.1.1.12" | "1.2.840.10045.4.3.3" => &digest::SHA384,
        "1.2.840.113549.1.1.13" | "1.2.840.10045.4.3.4" => &digest::SHA512,
        _ => return None,
    };
    Some(digest::digest(algorithm, leaf).as_ref().to_vec())
}

fn decode(leaf: &CertificateDer<'_>) -> Result<Certificate, CertificateError> {
    Certificate::from_der(leaf).map_err(|_| CertificateError::BadEncoding)
}

fn check_dates(leaf: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let validity = leaf.tbs_certificate().validity();
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet)
    } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired)
    } else {
        Ok(())
    }
}

/// Whether the certificate has no alternative names, and `host` as its common name.
fn has_only_common_name(leaf: &CertificateDer<'_>, host: &ServerName<'_>) -> bool {
    let Ok(leaf) = decode(leaf) else { return false };
    let signed = leaf.tbs_certificate();
    matches!(signed.get_extension::<SubjectAltName>(), Ok(None))
        && matches!(signed.subject().common_name(), Ok(Some(name)) if name.value().eq_ignore_ascii_case(&host.to_str()))
}
