//! Checks that a certificate leads to a trusted root.
//!
//! webpki builds and checks the path. It holds a leaf to the web's profile, which PostgreSQL's
//! manual does not follow: its recipes give version 1, `CA:TRUE` and no alternative names. So webpki
//! gets a copy of the leaf in that profile, and the issuer's signature is checked on the original.

use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, SignatureVerificationAlgorithm, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error, RootCertStore};
use x509_cert::der::Encode;
use x509_cert::der::asn1::{ObjectIdentifier, OctetString};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc5280::ID_KP_SERVER_AUTH;
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::{
    BasicConstraints, CertificatePolicies, ExtendedKeyUsage, KeyUsage, NameConstraints,
    SubjectAltName,
};

use super::certificate::{Certificate, Malformed};
use super::names::Names;

/// The extensions that may be critical in a leaf that is its own root, which webpki does not see.
const UNDERSTOOD: [ObjectIdentifier; 6] = [
    BasicConstraints::OID,
    CertificatePolicies::OID,
    ExtendedKeyUsage::OID,
    KeyUsage::OID,
    NameConstraints::OID,
    SubjectAltName::OID,
];

#[derive(Debug)]
pub(super) struct Roots(Vec<CertificateDer<'static>>);

impl Roots {
    /// `None` if no certificate can be read.
    pub(super) fn new(mut certificates: Vec<CertificateDer<'static>>) -> Option<Roots> {
        certificates.retain(|der| Certificate::parse(der).is_ok());
        (!certificates.is_empty()).then_some(Roots(certificates))
    }

    pub(super) fn verify(
        &self,
        leaf_der: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
        algorithms: &[&dyn SignatureVerificationAlgorithm],
    ) -> Result<(), Error> {
        let leaf = Certificate::parse(leaf_der)?;
        leaf.check_dates(now)?;
        if !may_serve(&leaf)? {
            return Err(CertificateError::InvalidPurpose.into());
        }
        if self.0.contains(leaf_der) {
            let is_unknown = |it: &Extension| it.critical && !UNDERSTOOD.contains(&it.extn_id);
            if leaf.extensions()?.iter().any(is_unknown) {
                return Err(CertificateError::UnhandledCriticalExtension.into());
            }
            return Ok(());
        }

        // webpki reads neither a root's dates, purpose and path length, nor any issuer's key usage.
        let presented = intermediates.iter().filter_map(|der| Certificate::parse(der).ok());
        let presented: Vec<_> = presented.collect();
        let mut flaw = None;
        let mut may_issue = |der: &&CertificateDer| {
            let Ok(issuer) = Certificate::parse(der) else { return false };
            let is_named = presented.iter().chain([&leaf]).any(|it| it.names_as_issuer(&issuer));
            is_named && check_issuer(&issuer, now).map_err(|cause| flaw = Some(cause)).is_ok()
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            self.0
                .iter()
                .filter(&mut may_issue)
                .filter(|root| allows_length(root, &presented))
                .cloned(),
        );
        let intermediates: Vec<_> = intermediates.iter().filter(may_issue).cloned().collect();

        let copy = CertificateDer::from(in_web_profile(&leaf)?);
        let copied = Certificate::parse(&copy)?.signed.to_der().map_err(Malformed::from)?;
        let original = leaf.signed.to_der().map_err(Malformed::from)?;
        let on_original =
            |&algorithm| OnOriginal { algorithm, copied: &copied, original: &original };
        let algorithms: Vec<_> = algorithms.iter().map(on_original).collect();
        let algorithms: Vec<_> = algorithms.iter().map(|algorithm| algorithm as _).collect();
        let copy = ParsedCertificate::try_from(&copy)?;
        verify_server_cert_signed_by_trust_anchor(&copy, &roots, &intermediates, now, &algorithms)
            .map_err(|cause| match cause {
                Error::InvalidCertificate(CertificateError::UnknownIssuer) => flaw.unwrap_or(cause),
                cause => cause,
            })
    }
}

fn may_serve(leaf: &Certificate) -> Result<bool, Malformed> {
    let is_for_tls = |usage: KeyUsage| {
        usage.digital_signature() || usage.key_encipherment() || usage.key_agreement()
    };
    Ok(is_for_servers(leaf)? && leaf.extension()?.is_none_or(is_for_tls))
}

fn check_issuer(issuer: &Certificate, now: UnixTime) -> Result<(), Error> {
    let usage = issuer.extension::<KeyUsage>()?;
    let is_authority = match issuer.extension::<BasicConstraints>()? {
        Some(constraints) => constraints.ca,
        // A root of version 1 has no extensions with which to say that it is an authority.
        None => {
            usage.is_some() || (issuer.names_as_issuer(issuer) && issuer.extensions()?.is_empty())
        }
    };
    let flaw = if !is_authority || usage.is_some_and(|usage| !usage.key_cert_sign()) {
        "is not an authority"
    } else if !is_for_servers(issuer)? {
        "is not for servers"
    } else if issuer.check_dates(now).is_err() {
        "has expired, or is not valid yet"
    } else {
        return Ok(());
    };
    Err(Error::General(format!("an issuer of the server's certificate {flaw}")))
}

/// Every intermediate counts, whether or not the path needs it, but for copies of the root.
fn allows_length(root: &[u8], intermediates: &[Certificate]) -> bool {
    let Ok(root) = Certificate::parse(root) else { return false };
    let limit =
        root.extension::<BasicConstraints>().ok().flatten().and_then(|it| it.path_len_constraint);
    let length =
        intermediates.iter().filter(|it| it.key != root.key && !it.names_as_issuer(it)).count();
    limit.is_none_or(|limit| length <= limit.into())
}

fn is_for_servers(certificate: &Certificate) -> Result<bool, Malformed> {
    let purposes = certificate.extension::<ExtendedKeyUsage>()?;
    Ok(purposes.is_none_or(|purposes| purposes.0.contains(&ID_KP_SERVER_AUTH)))
}

/// Unknown extensions stay, so that a critical one is still refused.
fn in_web_profile(leaf: &Certificate) -> Result<Vec<u8>, Malformed> {
    let replaced = [BasicConstraints::OID, CertificatePolicies::OID, SubjectAltName::OID];
    let mut extensions = leaf.extensions()?;
    extensions.retain(|extension| !replaced.contains(&extension.extn_id));
    let names = Names::of(leaf)?.constrained()?;
    if !names.0.is_empty() {
        let extn_value = OctetString::new(names.to_der()?)?;
        extensions.push(Extension { extn_id: SubjectAltName::OID, critical: false, extn_value });
    }
    leaf.with_extensions(&extensions)
}

/// Checks a signature of the leaf's copy against what the issuer really signed. The copy is never
/// an authority, so a server gains nothing by sending it as an intermediate.
#[derive(Debug)]
struct OnOriginal<'a> {
    algorithm: &'a dyn SignatureVerificationAlgorithm,
    copied: &'a [u8],
    original: &'a [u8],
}

impl SignatureVerificationAlgorithm for OnOriginal<'_> {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let message = if message == self.copied { self.original } else { message };
        self.algorithm.verify_signature(key, message, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.signature_alg_id()
    }
}
